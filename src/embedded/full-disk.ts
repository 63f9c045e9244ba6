import { statfs } from "node:fs/promises";

/** mongod needs room for three journal files of 10 MB. */
const NEEDED_MIB = 32;

/** Says so if the folder's disk is too full for mongod, whose own log then often ends before it names the cause. */
export async function fullDiskAt(folder: string): Promise<string | undefined> {
  const disk = await statfs(folder).catch(() => undefined);
  if (disk === undefined) return undefined;
  const freeMiB = Math.floor((disk.bavail * disk.bsize) / 2 ** 20);
  return freeMiB < NEEDED_MIB ? `The disk of ${folder} is full: ${freeMiB} MiB are free. Make room on it.` : undefined;
}
