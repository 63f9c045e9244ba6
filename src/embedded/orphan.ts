import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import type { Logger } from "../runtime/logger.js";
import type { DataFolder } from "./data-folder.js";

const POLL_MS = 25;
const POLLS_FOR_EACH_SIGNAL = 200;

/** The process id that mongod keeps in its lock file. It outlasts a crash, and may since have been reused. */
export async function lastMongodPid(folder: DataFolder): Promise<number | undefined> {
  const pid = Number(await readFile(join(folder.path, "mongod.lock"), "utf8").catch(() => ""));
  return Number.isInteger(pid) && pid > 1 ? pid : undefined;
}

/**
 * Ends a mongod that a killed server left behind. The caller holds the folder, so a mongod on the folder's socket has
 * no server. Any other process is left alone.
 */
export async function endOrphan(folder: DataFolder, log: Logger): Promise<void> {
  const pid = await lastMongodPid(folder);
  if (pid === undefined) return;
  const isOrphan = async (): Promise<boolean> => (await commandLineOf(pid)).includes(` --bind_ip ${folder.socket} `);
  if (!(await isOrphan())) return;

  log.info(`Ending the mongod (process ${pid}) that the last server left behind.`);
  for (const signal of ["SIGTERM", "SIGKILL"]) {
    try {
      process.kill(pid, signal);
    } catch {
      return;
    }
    for (let polls = 0; polls < POLLS_FOR_EACH_SIGNAL; polls++) {
      await delay(POLL_MS);
      if (!(await isOrphan())) return;
    }
  }
}

/** Empty for a process that has ended, even one that nobody has reaped. */
async function commandLineOf(pid: number): Promise<string> {
  try {
    if (process.platform === "linux") return (await readFile(`/proc/${pid}/cmdline`, "utf8")).replaceAll("\0", " ");
    return (await promisify(execFile)("ps", ["-ww", "-o", "args=", "-p", `${pid}`])).stdout;
  } catch {
    return "";
  }
}
