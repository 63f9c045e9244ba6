import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MongoClient } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { lockFolder } from "../../src/embedded/folder-lock.js";
import { rotateLog } from "../../src/embedded/mongod-log.js";
import { spawnMongod } from "../../src/embedded/mongod-process.js";
import { Database } from "../../src/store/database.js";
import { mongodPath } from "../support/mongod.js";
import { fakeMongod, isRunning, mongodPid, read, socketOf, start, tempFolder, write, writeScript } from "./fixtures.js";

const modeOf = (path: string) => statSync(path).mode & 0o777;

test("mongod is a journaled replica set that only its owner can reach, and stops when told", async () => {
  const dataDir = tempFolder();
  mkdirSync(join(dataDir, "mongodb"));
  for (const folder of [dataDir, join(dataDir, "mongodb")]) chmodSync(folder, 0o755);
  const { uri, stop } = await start(dataDir);

  const client = new MongoClient(uri);
  const status = await client.db("admin").command({ serverStatus: 1 });
  const { parsed } = await client.db("admin").command({ getCmdLineOpts: 1 });
  await client.close();
  expect(status.repl).toMatchObject({ isWritablePrimary: true, hosts: [socketOf(uri)] });
  expect(status.wiredTiger.log["log sync operations"]).toBeGreaterThan(0);
  expect(parsed.net).toEqual({ bindIp: socketOf(uri), unixDomainSocket: { enabled: false } });
  expect([dirname(socketOf(uri)), join(dataDir, "mongodb"), dataDir].map(modeOf)).toEqual([0o700, 0o700, 0o755]);

  execFileSync("git", ["init", "--quiet", dataDir]);
  expect(execFileSync("git", ["-C", dataDir, "status", "--porcelain"], { encoding: "utf8" })).toBe("");

  const pid = mongodPid(dataDir);
  await Promise.all([stop(), stop()]);
  expect(isRunning(pid)).toBe(false);
});

test("the data moves with its folder to long and odd paths, where a second server is still refused", async () => {
  const root = tempFolder();
  const names = ["My Queue", "long".repeat(40), "a,b:c 100% é"];
  let dataDir = join(root, "first");
  mkdirSync(dataDir);
  for (const [index, name] of names.entries()) {
    renameSync(dataDir, join(root, name));
    dataDir = join(root, name);
    const { uri, stop } = await start(dataDir);
    await expect(start(dataDir)).rejects.toThrow(
      `The data folder ${dataDir} is in use by another Leasehold server (process ${process.pid}).`,
    );
    await write(uri, `${index}`);
    expect(await read(uri)).toHaveLength(index + 1);
    expect(modeOf(dirname(socketOf(uri)))).toBe(0o700);
    await stop();
    expect(existsSync(dirname(socketOf(uri)))).toBe(index === 0);
  }
});

test("of many that race for a folder, at most one holds it, and it is free afterwards", async () => {
  const folder = tempFolder();
  const results = await Promise.allSettled(Array.from({ length: 8 }, () => lockFolder(folder)));
  const unlocks = results.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
  expect(unlocks.length).toBeLessThanOrEqual(1);
  await unlocks[0]?.();
  await (await lockFolder(folder))();
});

test("a mongod that dies is started again, through failed tries, with every acknowledged write", async () => {
  const dataDir = tempFolder();
  const broken = join(dataDir, "broken");
  const wrapper = fakeMongod(join(dataDir, "wrapper"), "8.0.0", `[ ! -e '${broken}' ] && exec '${mongodPath()}' "$@"`);
  const { uri, messages } = await start(dataDir, { LEASEHOLD_MONGOD: wrapper });
  await write(uri, "before");

  writeFileSync(broken, "");
  process.kill(mongodPid(dataDir), "SIGKILL");
  await expect.poll(() => messages.join("\n")).toMatch(/was killed by SIGKILL.*\n.*did not start/);
  rmSync(broken);
  await expect.poll(() => messages).toContain("The embedded mongod runs again.");
  await write(uri, "after");
  expect(await read(uri)).toEqual(["after", "before"]);
});

test("a mongod that someone else runs on the folder is named and left alone", async () => {
  const dataDir = tempFolder();
  const path = join(dataDir, "mongodb");
  mkdirSync(path);
  const own = spawnMongod(mongodPath(), ["--dbpath", path, "--bind_ip", join(dataDir, "m.sock"), "--nounixsocket"]);
  onTestFinished(() => own.end("SIGKILL"));
  await expect.poll(() => mongodPid(dataDir)).toBe(own.pid);
  await expect(start(dataDir)).rejects.toThrow(`is in use by another mongod (process ${own.pid})`);
  expect(isRunning(own.pid as number)).toBe(true);
});

test("a start that fails tells what mongod said and which version made the data, and frees the folder", async () => {
  const dataDir = tempFolder();
  mkdirSync(join(dataDir, "mongodb"));
  writeFileSync(join(dataDir, "mongodb", "leasehold-series"), "99.0\n");
  writeFileSync(join(dataDir, "mongodb", "storage.bson"), "not BSON");
  for (const _ of ["first", "second"]) {
    await expect(start(dataDir)).rejects.toThrow(
      /did not start: mongod .*\nIt said: .*metadata.*\nThe data was made by MongoDB 99\.0.*\nIts log is .*mongod\.log/,
    );
  }
});

test("a mongod that refuses the kernel on standard output is quoted, whenever it refuses", async () => {
  const folder = tempFolder();
  const msg = "MongoDB cannot start: this kernel is not supported.";
  const refusal = `echo '${JSON.stringify({ t: {}, s: "F", c: "CONTROL", msg })}'; exit 1`;
  for (const path of [
    writeScript(join(folder, "at-once"), refusal),
    fakeMongod(join(folder, "later"), "8.0.0", refusal),
  ]) {
    await expect(start(folder, { LEASEHOLD_MONGOD: path })).rejects.toThrow(`(${msg})`);
  }
});

test("a data folder that cannot be made is named", async () => {
  const file = join(tempFolder(), "file");
  writeFileSync(file, "");
  await expect(start(file)).rejects.toThrow(`The data folder ${file} cannot be used: ENOTDIR`);
});

test("mongod's log is set aside only when it is over the limit", async () => {
  const path = join(tempFolder(), "mongod.log");
  writeFileSync(path, "12345");
  await rotateLog(path, 5);
  expect(existsSync(`${path}.1`)).toBe(false);
  await rotateLog(path, 4);
  expect([path, `${path}.1`].map((file) => readFileSync(file, "utf8"))).toEqual(["", "12345"]);
});

test("a command that is written to the socket of a mongod that has just died is unavailable, and no bug", async () => {
  const dataDir = tempFolder();
  const { uri } = await start(dataDir);
  const database = await Database.connect(uri);
  onTestFinished(() => database.close());
  process.kill(mongodPid(dataDir), "SIGKILL");
  // This process waits without its event loop, so the driver has not seen the socket close.
  const untilRefused = `(function probe() {
    net.connect(process.argv[1], function () { this.destroy(); probe(); }).on("error", () => {});
  })()`;
  execFileSync(process.execPath, ["--eval", untilRefused, socketOf(uri)]);
  await expect(database.readTime()).rejects.toThrow("The database gave no result (the connection broke)");
});
