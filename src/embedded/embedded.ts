import { resolve } from "node:path";
import type { Logger } from "../runtime/logger.js";
import { reasonOf, startLoop } from "../runtime/loop.js";
import { type DataFolder, openDataFolder } from "./data-folder.js";
import { findMongod } from "./find-mongod.js";
import { fullDiskAt } from "./full-disk.js";
import { launch, logPathOf, uriOf } from "./launch.js";
import type { MongodBinary } from "./mongod-binary.js";
import { firstProblem, LOG_LIMIT_BYTES, rotateLog } from "./mongod-log.js";
import type { MongodProcess } from "./mongod-process.js";
import { endOrphan } from "./orphan.js";
import { WRITE_BACK_MS, WriteBack } from "./write-back.js";

/** Every acknowledged write is in the journal, so a slow shutdown can be cut short without loss. */
const STOP_GRACE_MS = 4000;
const CHECK_MS = 30_000;
const FIRST_RETRY_MS = 250;

export interface EmbeddedOptions {
  dataDir: string;
  log: Logger;
  /** Where PATH, LEASEHOLD_MONGOD and the like are read. */
  env?: NodeJS.ProcessEnv;
}

export interface Embedded {
  /** The same for as long as it runs, also after mongod has been restarted. */
  uri: string;
  stop(): Promise<void>;
}

/** In the working folder, so that two projects never run each other's jobs. */
export function defaultDataDir(): string {
  return resolve(".leasehold");
}

/** Runs a mongod that only this user can reach, and restarts it if it dies. A failure's message is meant for the user. */
export async function startEmbedded({ dataDir, log, env = process.env }: EmbeddedOptions): Promise<Embedded> {
  if (process.platform === "win32") {
    throw new Error("The embedded MongoDB needs Unix sockets. On Windows, pass --mongo-uri or run Leasehold in WSL.");
  }
  const folder = await openDataFolder(resolve(dataDir));
  let mongod: MongodProcess | undefined;
  try {
    const [binary] = await Promise.all([findMongod({ log, env, series: folder.series }), endOrphan(folder, log)]);
    mongod = await launch(binary, folder, new AbortController().signal);
    if (folder.series === undefined) await folder.recordSeries(binary.series);
    log.debug({ folder: folder.path, mongod: binary.path, version: binary.version }, "the embedded MongoDB is ready");
    return supervise(mongod, binary, folder, log);
  } catch (error) {
    await mongod?.end("SIGKILL");
    await folder.release();
    throw error;
  }
}

function supervise(first: MongodProcess, binary: MongodBinary, folder: DataFolder, log: Logger): Embedded {
  let mongod = first;
  let ended: string | undefined;
  let retryMs = FIRST_RETRY_MS;

  async function step(signal: AbortSignal): Promise<number> {
    if (ended === undefined) {
      await rotateLog(logPathOf(folder), LOG_LIMIT_BYTES);
      return CHECK_MS;
    }
    const [disk, said] = await Promise.all([fullDiskAt(folder.path), firstProblem(logPathOf(folder))]);
    log.error({ disk, said }, `The embedded mongod ${ended}. Starting it again.`);
    try {
      mongod = await launch(binary, folder, signal);
    } catch (error) {
      if (!signal.aborted) log.error(reasonOf(error));
      ended = "is still down";
      retryMs = Math.min(2 * retryMs, CHECK_MS);
      return retryMs;
    }
    log.info("The embedded mongod runs again.");
    retryMs = FIRST_RETRY_MS;
    watch();
    return CHECK_MS;
  }

  function watch(): void {
    ended = undefined;
    void mongod.exited.then(({ description }) => {
      ended = description;
      loop.wake();
    });
  }

  async function stop(): Promise<void> {
    // On a slow disk, waiting for it would use up the time that mongod needs to stop.
    void writing.stop();
    await loop.stop();
    await mongod.end("SIGTERM", STOP_GRACE_MS);
    await folder.release();
  }

  watch();
  const loop = startLoop({ name: "embedded mongod", intervalMs: FIRST_RETRY_MS, log, runOnce: step });
  const writeBack = new WriteBack(folder.path);
  const writing = startLoop({ name: "write-back", intervalMs: WRITE_BACK_MS, log, runOnce: () => writeBack.runOnce() });
  let stopped: Promise<void> | undefined;
  return { uri: uriOf(folder), stop: () => (stopped ??= stop()) };
}
