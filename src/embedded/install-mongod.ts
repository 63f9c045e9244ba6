import { spawn } from "node:child_process";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join } from "node:path";
import type { Logger } from "../runtime/logger.js";
import { reasonOf } from "../runtime/loop.js";
import { executables, inspectMongod, lastLine, type MongodBinary, programsOnPath } from "./mongod-binary.js";

const SERIES = "8.0";

export interface InstallOptions {
  log: Logger;
  env: NodeJS.ProcessEnv;
  onProblem(problem: string): void;
}

function installFolder(env: NodeJS.ProcessEnv): string {
  const cache = env.XDG_CACHE_HOME && isAbsolute(env.XDG_CACHE_HOME) ? env.XDG_CACHE_HOME : join(homedir(), ".cache");
  return join(cache, "leasehold", `mongodb-${SERIES}`);
}

/** The mongod that an earlier start installed, if there is one. */
export function cachedMongod(env: NodeJS.ProcessEnv): Promise<string[]> {
  return executables([join(installFolder(env), "bin", "mongod")]);
}

export async function installMongod({ log, env, onProblem }: InstallOptions): Promise<MongodBinary | undefined> {
  const folder = installFolder(env);
  const tools = await Promise.all(["micromamba", "mamba", "conda"].map((name) => programsOnPath(name, env)));
  for (const tool of tools.flat()) {
    log.info(`Installing MongoDB ${SERIES} into ${folder} with ${basename(tool)}. This happens once.`);
    await mkdir(dirname(folder), { recursive: true });
    const scratch = await mkdtemp(`${folder}.partial-`);
    try {
      const args = ["create", "--yes", "--prefix", join(scratch, "env"), "--override-channels", "-c", "conda-forge"];
      await new Promise<void>((resolve, reject) => {
        const child = spawn(tool, [...args, `mongodb=${SERIES}`], { env, stdio: ["ignore", "ignore", "pipe"] });
        let errors = "";
        child.stderr.on("data", (text) => {
          errors += text;
        });
        child.once("error", reject);
        child.once("close", (code) => (code === 0 ? resolve() : reject(new Error(lastLine(errors)))));
      });
      await rename(join(scratch, "env"), folder).catch(() => {});
      return await inspectMongod(join(folder, "bin", "mongod"));
    } catch (error) {
      onProblem(`${basename(tool)} failed: ${reasonOf(error)}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  return undefined;
}
