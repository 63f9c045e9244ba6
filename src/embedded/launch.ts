import { rm } from "node:fs/promises";
import { totalmem } from "node:os";
import { dirname, join } from "node:path";
import { reasonOf } from "../runtime/loop.js";
import { type DataFolder, inUse } from "./data-folder.js";
import { isListening } from "./folder-lock.js";
import { fullDiskAt } from "./full-disk.js";
import type { MongodBinary } from "./mongod-binary.js";
import { firstProblem, rotateLog } from "./mongod-log.js";
import { type MongodProcess, spawnMongod } from "./mongod-process.js";
import { lastMongodPid } from "./orphan.js";
import { becomePrimary, pollWhileRunning } from "./replica-set.js";

const NAME = "leasehold";

/** Settings that save time and disk, and leave durability as it is. */
export const LEAN_ARGUMENTS = [
  ...["--setParameter", "diagnosticDataCollectionEnabled=false"],
  // Nothing reads old snapshots, and for as long as they are kept, scans step over the index entries of finished jobs.
  ...["--setParameter", "minSnapshotHistoryWindowInSeconds=5"],
  // There is no other member for clients to move to, so the 15 s that mongod would wait for that are wasted.
  ...["--setParameter", "shutdownTimeoutMillisForSignaledShutdown=0"],
  // Every start reads the whole of the last journal file, and two are always allocated. The default is 100 MB each.
  ...["--wiredTigerEngineConfigString", "log=(file_max=10MB)"],
];

export function uriOf(folder: DataFolder): string {
  return `mongodb://${encodeURIComponent(folder.socket)}/${NAME}?directConnection=true`;
}

export function logPathOf(folder: DataFolder): string {
  return join(folder.path, "mongod.log");
}

/** Starts mongod on the folder and resolves when it takes writes. After a failure or an abort, it does not run. */
export async function launch(binary: MongodBinary, folder: DataFolder, signal: AbortSignal): Promise<MongodProcess> {
  await rotateLog(logPathOf(folder), 0);
  await rm(folder.socket, { force: true });
  signal.throwIfAborted();
  const mongod = spawnMongod(binary.path, argumentsFor(folder));
  const abort = (): void => void mongod.end("SIGKILL");
  signal.addEventListener("abort", abort);
  try {
    await pollWhileRunning(mongod, () => isListening(folder.socket));
    await becomePrimary(mongod, uriOf(folder), folder.socket);
    return mongod;
  } catch (error) {
    await mongod.end("SIGKILL");
    signal.throwIfAborted();
    throw await explain(error, binary, folder);
  } finally {
    signal.removeEventListener("abort", abort);
  }
}

function argumentsFor(folder: DataFolder): string[] {
  // mongod would take half of the memory for its cache and 5% of the disk for its oplog, as if it were alone here.
  const memoryGiB = Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY) / 2 ** 30;
  const cacheGiB = Math.min(4, Math.max(0.25, memoryGiB / 4));
  return [
    ...["--dbpath", folder.path, "--bind_ip", folder.socket, "--nounixsocket"],
    ...["--replSet", NAME, "--oplogSize", "990", "--wiredTigerCacheSizeGB", cacheGiB.toFixed(2)],
    ...["--logpath", logPathOf(folder), "--logappend", "--quiet", "--slowms", "1000"],
    ...LEAN_ARGUMENTS,
  ];
}

async function explain(error: unknown, binary: MongodBinary, folder: DataFolder): Promise<Error> {
  const problem = await firstProblem(logPathOf(folder));
  if (problem?.includes("DBPathInUse")) {
    return inUse(dirname(folder.path), `another mongod (process ${(await lastMongodPid(folder)) ?? "unknown"})`);
  }
  const lines = [`The embedded MongoDB did not start: ${reasonOf(error)}.`];
  const fullDisk = await fullDiskAt(folder.path);
  if (fullDisk !== undefined) lines.push(fullDisk);
  if (problem !== undefined) lines.push(`It said: ${problem}`);
  if (folder.series !== undefined && folder.series !== binary.series) {
    lines.push(
      `The data was made by MongoDB ${folder.series}, and ${binary.path} is ${binary.version}. ` +
        `Set LEASEHOLD_MONGOD to a mongod ${folder.series}.`,
    );
  }
  return new Error([...lines, `Its log is ${logPathOf(folder)}.`].join("\n"));
}
