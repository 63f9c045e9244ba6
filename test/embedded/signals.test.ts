import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { fakeMongod, isRunning, mongodPid, read, start, tempFolder, write } from "./fixtures.js";

/** A process that owns an embedded database, and leads a process group as a terminal's foreground job does. */
async function spawnOwner(dataDir: string) {
  const script = fileURLToPath(new URL("owner.mjs", import.meta.url));
  const child = spawn(process.execPath, [script, dataDir], { detached: true });
  onTestFinished(() => void child.kill("SIGKILL"));
  let errors = "";
  child.stderr.on("data", (text) => {
    errors += text;
  });
  const exited = once(child, "exit");
  const [line] = await Promise.race([once(child.stdout, "data"), exited.then(() => Promise.reject(new Error(errors)))]);
  return { uri: `${line}`.trim(), pid: child.pid as number, exited, errors: () => errors };
}

function childrenOf(parent: number) {
  const rows = execFileSync("ps", ["-A", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const pairs = rows.map((row) => row.trim().split(/\s+/).map(Number) as [number, number]);
  return pairs.filter(([, ppid]) => ppid === parent).map(([pid]) => pid);
}

test("Ctrl-C does not reach mongod, so the server can drain; then nothing is left running", async () => {
  const dataDir = tempFolder();
  const owner = await spawnOwner(dataDir);
  const children = childrenOf(owner.pid);
  expect(children).toContain(mongodPid(dataDir));

  process.kill(-owner.pid, "SIGINT");
  expect(await owner.exited).toEqual([0, null]);
  expect(owner.errors()).toBe("");
  const signals = readFileSync(join(dataDir, "mongodb", "mongod.log"), "utf8").match(/"signal":\d+/g);
  expect(signals).toEqual(['"signal":15']);
  await expect.poll(() => children.filter(isRunning)).toEqual([]);
});

test("mongod ends by itself after kill -9 of the server", async () => {
  const dataDir = tempFolder();
  const owner = await spawnOwner(dataDir);
  const children = childrenOf(owner.pid);
  expect(children).toContain(mongodPid(dataDir));
  process.kill(-owner.pid, "SIGKILL");
  await expect.poll(() => children.filter(isRunning)).toEqual([]);
});

test.each(["is still shutting down", "survived", "was killed too"])(
  "after kill -9 of the server, the next one starts with all the data when mongod %s",
  async (fate) => {
    const dataDir = tempFolder();
    const owner = await spawnOwner(dataDir);
    await write(owner.uri, "kept");
    const old = mongodPid(dataDir);

    const tethers = childrenOf(owner.pid).filter((pid) => pid !== old);
    const victims = { survived: tethers, "was killed too": [...tethers, old] }[fate] ?? [];
    process.kill(owner.pid, "SIGSTOP");
    for (const pid of [...victims, owner.pid]) process.kill(pid, "SIGKILL");
    await owner.exited;
    if (fate === "survived") expect(await read(owner.uri)).toEqual(["kept"]);
    if (fate === "was killed too") await expect.poll(() => isRunning(old)).toBe(false);

    const { uri } = await start(dataDir);
    expect(await read(uri)).toEqual(["kept"]);
    expect(isRunning(old)).toBe(false);
  },
);

test("a process that has since been given the old mongod's id is left alone", async () => {
  const dataDir = tempFolder();
  const bystander = spawn("cat");
  onTestFinished(() => void bystander.kill());
  mkdirSync(join(dataDir, "mongodb"));
  writeFileSync(join(dataDir, "mongodb", "mongod.lock"), `${bystander.pid}\n`);
  const mongod = fakeMongod(join(dataDir, "never-starts"), "8.0.0");
  await expect(start(dataDir, { LEASEHOLD_MONGOD: mongod })).rejects.toThrow("did not start");
  expect(isRunning(bystander.pid as number)).toBe(true);
});
