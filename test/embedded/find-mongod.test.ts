import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { findMongod } from "../../src/embedded/find-mongod.js";
import { mongodPath } from "../support/mongod.js";
import { fakeMongod, read, recordingLog, start, tempFolder, write, writeScript } from "./fixtures.js";

/** A machine with an empty cache, an empty PATH, and a loopback mirror of MongoDB's downloads that has nothing yet. */
async function machine() {
  const root = join(tempFolder(), "a user's home");
  const files = new Map<string, Buffer>();
  const requests: string[] = [];
  const mirror = createServer((request, response) => {
    requests.push(request.url as string);
    const body = files.get(request.url?.split(".").at(-1) as string);
    response.writeHead(body ? 200 : 404, { "content-length": body?.length ?? 0 }).end(body);
  }).listen(0, "127.0.0.1");
  await once(mirror, "listening");
  onTestFinished(() => void mirror.close());

  const [bin, cache] = [join(root, "bin"), join(root, "cache", "leasehold")];
  const env: NodeJS.ProcessEnv = {
    HOME: root,
    PATH: bin,
    XDG_CACHE_HOME: join(root, "cache"),
    MONGOMS_DOWNLOAD_MIRROR: `http://127.0.0.1:${(mirror.address() as AddressInfo).port}`,
    MONGOMS_DISTRO: "ubuntu-22.04",
  };
  const { log, messages } = recordingLog();
  return {
    ...{ root, bin, cache, env, requests, messages },
    cached: join(cache, "mongodb-8.0", "bin", "mongod"),
    find: (series?: string) => findMongod({ log, env, series }),
    /** Offers an archive whose mongod hands over to the real one. */
    publish(checksum?: string) {
      writeScript(join(root, "mongodb", "bin", "mongod"), `exec '${mongodPath()}' "$@"`);
      const archive = execFileSync("tar", ["-czf", "-", "-C", root, "mongodb"]);
      files.set("tgz", archive);
      files.set("md5", Buffer.from(`${checksum ?? createHash("md5").update(archive).digest("hex")}  archive\n`));
    },
    /** A conda tool that notes its arguments and fills the prefix that it is given. */
    addConda(name: string) {
      fakeMongod(join(bin, "package"), "8.0.4");
      const here = '"$(dirname "$0")"';
      const fill = `mkdir -p "$4/bin" && cp ${here}/package "$4/bin/mongod"`;
      writeScript(join(bin, name), `echo "$@" >> ${here}/calls; [ "$3" = --prefix ] && ${fill}`);
      return () => readFileSync(join(bin, "calls"), "utf8").trim().split("\n");
    },
  };
}

test("LEASEHOLD_MONGOD comes before the cache, and the cache before PATH", async () => {
  const { root, bin, cached, env, find } = await machine();
  fakeMongod(join(bin, "mongod"), "7.0.1");
  expect(await find()).toEqual({ path: join(bin, "mongod"), version: "7.0.1", series: "7.0" });
  fakeMongod(cached, "8.0.2");
  expect((await find()).path).toBe(cached);
  env.LEASEHOLD_MONGOD = fakeMongod(join(root, "chosen"), "8.3.3");
  expect((await find()).version).toBe("8.3.3");
});

test("a mongod of the series that made the data comes first, and is installed if it can be", async () => {
  const { bin, find, addConda } = await machine();
  fakeMongod(join(bin, "mongod"), "8.3.1");
  addConda("micromamba");
  expect((await find("8.0")).version).toBe("8.0.4");
  expect((await find("8.3")).version).toBe("8.3.1");
});

test.each([
  ["is missing", undefined, "does not exist"],
  ["is too old", "echo 'db version v6.0.14'", "is version 6.0.14, and 7.0 or later is needed"],
  ["is another program", "echo 'v20.19.0'", "is not mongod"],
  ["lacks a library", "echo 'libssl.so.1.1: not found' >&2; exit 127", "does not run (libssl.so.1.1: not found)"],
  ["needs another processor", "ulimit -c 0; kill -ILL $$", "needs a newer processor"],
])("a LEASEHOLD_MONGOD that %s is an error, though PATH has a mongod", async (_, script, reason) => {
  const { root, bin, env, find } = await machine();
  fakeMongod(join(bin, "mongod"), "8.0.1");
  env.LEASEHOLD_MONGOD = join(root, "chosen");
  if (script) writeScript(env.LEASEHOLD_MONGOD, script);
  await expect(find()).rejects.toThrow(`LEASEHOLD_MONGOD is set, but ${env.LEASEHOLD_MONGOD} ${reason}`);
});

test.each(["micromamba", "mamba", "conda"])("%s installs 8.0 once, past a mongod that is too old", async (tool) => {
  const { bin, cache, cached, find, addConda, messages, requests } = await machine();
  fakeMongod(join(bin, "mongod"), "4.4.29");
  const calls = addConda(tool);
  expect((await find()).path).toBe(cached);
  expect((await find()).path).toBe(cached);
  expect(calls()).toEqual([expect.stringMatching(/--override-channels --channel conda-forge mongodb=8\.0$/)]);
  expect(messages).toEqual([
    expect.stringContaining("is version 4.4.29"),
    expect.stringContaining(`Installing MongoDB 8.0 from conda-forge with ${tool}`),
    ...messages.filter((message) => message.startsWith("Still installing")),
    "Installed MongoDB 8.0.4.",
  ]);
  expect(readdirSync(cache)).toEqual(["mongodb-8.0"]);
  expect(requests).toEqual([]);
});

test("servers that install at the same time all get a mongod, in place of a broken one", async () => {
  const { cache, cached, find, addConda } = await machine();
  writeScript(cached, "exit 1");
  addConda("micromamba");
  const found = await Promise.all([find(), find(), find()]);
  expect(found.map(({ version }) => version)).toEqual(["8.0.4", "8.0.4", "8.0.4"]);
  expect(readdirSync(cache)).toEqual(["mongodb-8.0"]);
});

test("when conda fails, MongoDB's own download is used; a bad checksum leaves nothing behind", async () => {
  const { root, bin, cache, env, find, publish, requests } = await machine();
  writeScript(join(bin, "conda"), "exit 1");
  publish("0".repeat(32));
  await expect(find()).rejects.toThrow(/MongoDB's downloads failed: MD5 check failed/);
  expect(readdirSync(cache)).toEqual([]);

  publish();
  const { uri } = await start(join(root, "data"), env);
  await write(uri, "downloaded");
  expect(await read(uri)).toEqual(["downloaded"]);
  expect(requests.at(-1)).toMatch(/\/mongodb-.*-8\.0\.\d+\.tgz\.md5$/);
});

test("when nothing works, one message tells what was tried and lists the ways out", async () => {
  const { bin, find } = await machine();
  fakeMongod(join(bin, "mongod"), "5.0.3");
  writeScript(join(bin, "mamba"), "echo 'no route to the channel' >&2; exit 1");
  const message = await find().catch((error) => error.message);
  expect(message).toMatch(
    /is version 5\.0\.3.*\n.*with mamba failed: no route to the channel\n.*downloads failed.*404/,
  );
  for (const way of ["--mongo-uri", "LEASEHOLD_MONGOD", "micromamba", "MONGOMS_DOWNLOAD_MIRROR"]) {
    expect(message.split("will do:")[1]).toContain(way);
  }
});
