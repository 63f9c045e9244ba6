import { createHash } from "node:crypto";
import { chmod, lstat, mkdir, mkdtemp, readFile, realpath, rmdir, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { reasonOf } from "../runtime/loop.js";
import { FolderInUse, lockFolder } from "./folder-lock.js";

/** A socket's path may have 103 bytes on macOS, and the names in the folder need 21 of them. */
const LONGEST_SOCKET_FOLDER = 80;
/** mongod reads a comma as a list of addresses, and a colon or a bracket as part of a TCP address. */
const PLAIN_PATH = /^[\w/. @+~-]+$/;

export interface DataFolder {
  /** Holds mongod's files. Only its owner can enter it. */
  path: string;
  socket: string;
  /** The MongoDB release series that made the data, if there is any. */
  series: string | undefined;
  recordSeries(series: string): Promise<void>;
  release(): Promise<void>;
}

/** Makes the folder if need be, closes it to other users, and holds it against other servers. */
export async function openDataFolder(dataDir: string): Promise<DataFolder> {
  try {
    // A subfolder, so that the permissions of a folder that the user chose are left alone.
    const path = await makePrivate(join(dataDir, "mongodb"));
    const seriesFile = join(path, "leasehold-series");
    const series = (await readFile(seriesFile, "utf8").catch(() => "")).trim() || undefined;
    await writeFile(join(path, ".gitignore"), "*\n");
    return { path, series, recordSeries: (made) => writeFile(seriesFile, `${made}\n`), ...(await lockSockets(path)) };
  } catch (error) {
    if (error instanceof FolderInUse) throw inUse(dataDir, `another Leasehold server (process ${error.pid})`);
    throw new Error(`The data folder ${dataDir} cannot be used: ${reasonOf(error)}. Pass another with --data-dir.`);
  }
}

export function inUse(dataDir: string, holder: string): Error {
  return new Error(
    `The data folder ${dataDir} is in use by ${holder}. Stop that one, or pass another folder with --data-dir. ` +
      "For several servers to share a queue, give each the same --mongo-uri.",
  );
}

async function makePrivate(folder: string): Promise<string> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const path = await realpath(folder);
  const { uid } = await stat(path);
  if (uid !== process.geteuid?.()) throw new Error(`${path} belongs to another user (uid ${uid})`);
  await chmod(path, 0o700);
  return path;
}

async function isPrivate(path: string): Promise<boolean> {
  const stats = await lstat(path);
  return stats.isDirectory() && stats.uid === process.geteuid?.() && (stats.mode & 0o077) === 0;
}

/** Sockets go beside the data when they can, and otherwise in a private folder with a short name. */
async function lockSockets(path: string): Promise<Pick<DataFolder, "socket" | "release">> {
  if (path.length <= LONGEST_SOCKET_FOLDER && PLAIN_PATH.test(path) && (await isPrivate(path))) {
    try {
      return { socket: join(path, "mongod.sock"), release: await lockFolder(path) };
    } catch (error) {
      // Any other failure is taken for a file system that has no sockets.
      if (error instanceof FolderInUse) throw error;
    }
  }
  const folder = await shortFolderFor(path);
  const unlock = await lockFolder(folder);
  return {
    socket: join(folder, "mongod.sock"),
    async release() {
      await unlock();
      await rmdir(folder).catch(() => {});
    },
  };
}

/** In /tmp, not TMPDIR: that can be long, and two servers must arrive at the same folder to find each other. */
async function shortFolderFor(path: string): Promise<string> {
  const name = createHash("sha256").update(`${process.geteuid?.()} ${path}`).digest("hex").slice(0, 16);
  const folder = `/tmp/leasehold-${name}`;
  await mkdir(folder, { mode: 0o700 }).catch(() => {});
  return (await isPrivate(folder)) ? folder : mkdtemp(`${folder}-`);
}
