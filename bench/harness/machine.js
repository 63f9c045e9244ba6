import { lstatSync, mkdirSync, readFileSync, realpathSync, statfsSync } from "node:fs";
import { availableParallelism, cpus, totalmem } from "node:os";

const FILE_SYSTEMS = { 61267: "ext4", 1481003842: "XFS", 2435016766: "Btrfs", 2035054128: "overlayfs" };
/** tmpfs and ramfs, where a flush to disk costs nothing. */
const IN_MEMORY = [0x01021994, 0x858458f6];

/** Makes the folder for data and programs. PostgreSQL may run as another user, so it is not in the home folder. */
export function prepareFolder(path) {
  mkdirSync(path, { recursive: true, mode: 0o755 });
  if (lstatSync(path).uid !== process.getuid()) throw new Error(`${path} belongs to another user. Pass another --dir.`);
  if (IN_MEMORY.includes(statfsSync(path).type)) throw new Error(`${path} is in memory. Pass a --dir on a real disk.`);
  return realpathSync(path);
}

export function describeMachine(folder) {
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB of memory`;
  const disk = FILE_SYSTEMS[statfsSync(folder).type] ?? "a disk";
  return `${availableParallelism()} cores (${cpus()[0].model.trim()}) with ${memory}, Linux, data on ${disk}`;
}

export function libraryVersions() {
  const { dependencies } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));
  const names = ["agenda", "graphile-worker", "pg-boss", "bullmq", "@temporalio/worker"];
  const peers = names.map((name) => [name, dependencies[name]]);
  return { Node: process.versions.node, ...Object.fromEntries(peers) };
}
