// Builds dist/. It first installs the dependencies if need be. With --if-stale it builds only after a change.
// It imports nothing but Node, as it is the first thing to run in a fresh clone.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const STAMP = "dist/.inputs";
const DASHBOARD = "src/dashboard/vite.config.ts";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const manifest = readJson("package.json");
const ifStale = process.argv.includes("--if-stale");

if (!isSupportedNode()) fail(`Leasehold needs Node ${manifest.engines.node}, and this is ${process.version}.`);
const inputs = hashInputs();
const mustBuild = !ifStale || !existsSync(STAMP) || readFileSync(STAMP, "utf8") !== inputs;
// `prepare` follows an install, and must not undo an --omit=dev unless it has to build.
if ((mustBuild || process.env.npm_lifecycle_event !== "prepare") && !isInstalled()) await install();
if (mustBuild) await build();

function isSupportedNode() {
  const oldest = manifest.engines.node.replace(">=", "");
  return process.versions.node.localeCompare(oldest, "en", { numeric: true }) >= 0;
}

/** Compares the lock file with npm's own record of what it put in node_modules. */
function isInstalled() {
  if (!existsSync("node_modules/.package-lock.json")) return false;
  const installed = readJson("node_modules/.package-lock.json").packages;
  return Object.entries(readJson("package-lock.json").packages).every(
    ([path, wanted]) => path === "" || wanted.optional || installed[path]?.version === wanted.version,
  );
}

async function install() {
  console.error("Installing the dependencies...");
  // Run by `npm pack --dry-run --json`, this inherits those flags as variables.
  const flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--no-json", "--no-dry-run"];
  if (!(await run("npm", ["ci", ...flags]))) fail("npm ci failed.");
}

function hashInputs() {
  const hash = createHash("sha256");
  const sources = ["src", "gen"].flatMap((top) => readdirSync(top, { recursive: true }).map((path) => join(top, path)));
  for (const path of ["package.json", "package-lock.json", "tsconfig.json", "scripts/build.mjs", ...sources.sort()]) {
    if (statSync(path, { throwIfNoEntry: false })?.isFile()) hash.update(`${path}\0`).update(readFileSync(path));
  }
  return hash.digest("hex");
}

async function build() {
  console.error("Building...");
  rmSync("dist", { recursive: true, force: true });
  const steps = [runTool("typescript", "tsc", [])];
  if (existsSync(DASHBOARD)) steps.push(runTool("vite", "vite", ["build", "-c", DASHBOARD, "--logLevel", "warn"]));
  const passed = await Promise.all(steps);
  if (existsSync(manifest.bin.leasehold)) chmodSync(manifest.bin.leasehold, 0o755);
  if (passed.includes(false)) fail("The build failed.");
  writeFileSync(STAMP, inputs);
}

function runTool(dependency, name, args) {
  const folder = join("node_modules", dependency);
  return run(process.execPath, [join(folder, readJson(join(folder, "package.json")).bin[name]), ...args]);
}

/** Everything goes to standard error, which keeps the output of `npm pack --json` and the like clean. */
async function run(command, args) {
  const shell = process.platform === "win32" && command === "npm";
  const [code] = await once(spawn(command, args, { stdio: ["ignore", 2, 2], shell }), "close");
  return code === 0;
}

function readJson(path) {
  return JSON.parse(readFileSync(path, "utf8"));
}

function fail(message) {
  console.error(message);
  process.exit(1);
}
