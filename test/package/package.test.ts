import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { isRunning, mongodPid } from "../embedded/fixtures.js";
import { scratchFolder } from "../support/mongod.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const scratch = scratchFolder({ onDisk: true });
const repository = join(scratch.path, "repository");

/** A user's shell: nothing that `npm run` added, so that this clone's tools cannot stand in for missing ones. */
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_ENV$|VITEST)/.test(name))),
  PATH: process.env.PATH?.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};

async function run(cwd: string, program: string, ...args: string[]) {
  try {
    return await promisify(execFile)(program, args, { cwd, env });
  } catch (error) {
    throw new Error(`${error}\n${(error as { stdout: string }).stdout}`);
  }
}

/** Leads a process group, as a terminal's foreground job does. */
function background(cwd: string, program: string, ...args: string[]) {
  const child = spawn(program, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const pid = child.pid as number;
  let output = "";
  let open = true;
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (text) => {
      output += text;
    });
  }
  const closed = once(child, "close").finally(() => {
    open = false;
  });
  onTestFinished(async () => {
    if (open) process.kill(-pid, "SIGTERM");
    await closed;
  });
  async function url() {
    const listening = () => /listening on (http\S+)\n/.exec(output)?.[1];
    await expect.poll(() => !open || listening(), { timeout: 300_000 }).toBeTruthy();
    expect(listening(), output).toBeDefined();
    return listening() as string;
  }
  return { pid, closed, url, output: () => output };
}

async function runsAJob(cwd: string, server: string) {
  background(cwd, "npx", "--no", "--", "leasehold", "work", "--server", server, "--", "sh");
  const enqueue = ["leasehold", "enqueue", "--server", server, "--follow", "echo $((6 * 7 * 1001))"];
  expect((await run(cwd, "npx", "--no", "--", ...enqueue)).stdout).toContain("42042");
}

async function clone(name: string) {
  await run(scratch.path, "git", "clone", "--quiet", repository, name);
  return join(scratch.path, name);
}

// A repository whose one commit is the working tree, so that changes are tested before they are committed.
beforeAll(async () => {
  const { stdout } = await run(root, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of stdout.split("\0")) {
    if (file !== "" && existsSync(join(root, file))) cpSync(join(root, file), join(repository, file));
  }
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"];
  await run(repository, "git", "init", "--quiet");
  await run(repository, "git", "add", "--all");
  await run(repository, "git", ...author, "commit", "--quiet", "--message", "Snapshot");
});
afterAll(scratch.remove);

test("in a fresh clone npm start installs, builds and serves, and later does only what is needed", async () => {
  const folder = await clone("a fresh clone");
  const start = () => background(folder, "npm", "start", "--", "--listen", "127.0.0.1:0");

  const first = start();
  await runsAJob(folder, await first.url());
  expect(first.output()).toMatch(/Installing the dependencies.*Building/s);
  const mongod = mongodPid(join(folder, ".leasehold"));
  process.kill(first.pid, "SIGTERM");
  expect(await first.closed).toEqual([0, null]);
  expect(isRunning(mongod)).toBe(false);
  expect((await run(folder, "git", "status", "--porcelain")).stdout).toBe("");

  const second = start();
  const jobs = await run(folder, "npx", "--no", "--", "leasehold", "jobs", "list", "--server", await second.url());
  expect(jobs.stdout).toMatch(/succeeded/i);
  expect(second.output()).not.toMatch(/Installing|Building/);
  process.kill(-second.pid, "SIGINT");
  expect(await second.closed).toEqual([0, null]);

  appendFileSync(join(folder, "src/index.ts"), "// changed\n");
  const third = start();
  await third.url();
  expect(third.output()).toContain("Building");
  expect(third.output()).not.toContain("Installing");
});

const sources = {
  async "a tarball"() {
    const folder = await clone("packed");
    const [{ filename }] = JSON.parse((await run(folder, "npm", "pack", "--json")).stdout);
    return join(folder, filename);
  },
  "a git URL": async () => `git+${pathToFileURL(repository)}`,
};

test.each(Object.entries(sources))("installed from %s, the CLI and the library work", async (name, source) => {
  const folder = join(scratch.path, `from ${name}`);
  mkdirSync(folder);
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  await run(folder, "npm", "install", await source());

  const installed = join(folder, "node_modules", "leasehold");
  const protos = (top: string) => readdirSync(join(top, "proto"), { recursive: true }).sort();
  expect(protos(installed)).toEqual(protos(root));
  expect(readdirSync(installed)).not.toContain("test");

  const url = await background(folder, "npx", "--no", "--", "leasehold", "serve", "--listen", "127.0.0.1:0").url();
  await runsAJob(folder, url);

  const page = await fetch(url, { headers: { accept: "text/html" } });
  const script = await fetch(new URL(/<script[^>]* src="([^"]+)"/.exec(await page.text())?.[1] ?? "none", page.url));
  expect([script.status, script.headers.get("content-type")]).toEqual([200, expect.stringContaining("javascript")]);

  const tools = ["typescript", "@types/node"].map((tool) => `${tool}@${manifest.devDependencies[tool]}`);
  await run(folder, "npm", "install", "--save-dev", ...tools);
  cpSync(join(root, "test/package/consumer.ts.txt"), join(folder, "consumer.ts"));
  const strict = ["--strict", "--module", "nodenext", "--target", "es2023", "--types", "node"];
  await run(folder, "node_modules/.bin/tsc", ...strict, "consumer.ts");
  const { stdout } = await run(folder, process.execPath, "consumer.js", url);
  expect(JSON.parse(stdout)).toEqual({ state: "succeeded", result: "HELLO", grpc: true, driver: false });
});
