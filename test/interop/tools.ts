import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm, symlink } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";

export const run = promisify(execFile);

const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "leasehold-interop");

/** The path of a Python that has these packages (as pip names them). Their programs are in the same folder. */
export async function pythonWith(packages: string[]): Promise<string> {
  const { stdout: version } = await run("python3", ["--version"]);
  const folder = await cached("python", [version, ...packages], async (venv) => {
    await run("python3", ["-m", "venv", venv]);
    await run(join(venv, "bin", "python"), ["-m", "pip", "install", "--quiet", ...packages]);
  });
  return join(folder, "bin", "python");
}

/** The path of a program: the one on PATH, or else the one in a conda-forge package, which is installed once. */
export async function tool(name: string, condaPackage = name): Promise<string> {
  const found = onPath(name);
  if (found) return found;
  const folder = await cached(name, [condaPackage], async (prefix) => {
    const conda = ["micromamba", "mamba", "conda"].map(onPath).find(Boolean);
    if (!conda) throw new Error(`This test needs ${name}. Put it on PATH, or install micromamba, which can fetch it.`);
    await run(conda, ["create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", condaPackage]);
  });
  return join(folder, "bin", name);
}

function onPath(name: string): string | undefined {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

/** An environment cannot be moved, so it is built in a folder of its own and published by a link once it is whole. */
async function cached(name: string, inputs: string[], build: (folder: string) => Promise<void>): Promise<string> {
  const link = join(cache, `${name}-${createHash("sha256").update(inputs.join("\n")).digest("hex").slice(0, 12)}`);
  if (existsSync(link)) return link;
  await mkdir(cache, { recursive: true });
  const home = await mkdtemp(`${link}-`);
  try {
    await build(join(home, "env"));
  } catch (error) {
    await rm(home, { recursive: true, force: true });
    throw error;
  }
  await symlink(join(home, "env"), join(home, "link"));
  await rename(join(home, "link"), link);
  return link;
}
