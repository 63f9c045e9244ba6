import type { Logger } from "../runtime/logger.js";
import { reasonOf } from "../runtime/loop.js";
import { cachedMongod, INSTALLED_SERIES, installMongod } from "./install-mongod.js";
import { inspectMongod, type MongodBinary, programsOnPath } from "./mongod-binary.js";

export interface FindOptions {
  log: Logger;
  env?: NodeJS.ProcessEnv;
  /** The release series that made the data, such as "8.0". A mongod of that series is taken before any other. */
  series?: string | undefined;
}

/** Gives LEASEHOLD_MONGOD, else a mongod from the cache or PATH, else one that it installs into the cache. */
export async function findMongod({ log, env = process.env, series }: FindOptions): Promise<MongodBinary> {
  if (env.LEASEHOLD_MONGOD) {
    // A choice that does not work is reported, not replaced by a guess.
    return inspectMongod(env.LEASEHOLD_MONGOD).catch((error: unknown) => {
      throw noMongod([`LEASEHOLD_MONGOD is set, but ${reasonOf(error)}`]);
    });
  }

  const problems: string[] = [];
  let otherSeries: MongodBinary | undefined;
  for (const path of [...(await cachedMongod(env)), ...(await programsOnPath("mongod", env))]) {
    try {
      const binary = await inspectMongod(path);
      if (series === undefined || binary.series === series) return binary;
      otherSeries ??= binary;
    } catch (error) {
      problems.push(reasonOf(error));
    }
  }
  if (otherSeries !== undefined && series !== INSTALLED_SERIES) return otherSeries;

  for (const problem of problems) log.warn(`Passing over a mongod: ${problem}`);
  if (problems.length === 0) problems.push("no mongod is on PATH");
  const installed = await installMongod({ log, env, onProblem: (problem) => problems.push(problem) });
  const binary = installed ?? otherSeries;
  if (binary === undefined) throw noMongod(problems);
  return binary;
}

function noMongod(problems: string[]): Error {
  return new Error(
    [
      "Leasehold needs MongoDB, and has no mongod to run:",
      ...problems.map((problem) => `  - ${problem}`),
      "Any one of these will do:",
      "  - Pass --mongo-uri (or set LEASEHOLD_MONGO_URI) to use a MongoDB that already runs.",
      "  - Put mongod 7.0 or later on PATH, or set LEASEHOLD_MONGOD to its path.",
      "  - Put micromamba, mamba or conda on PATH, and Leasehold installs mongod from conda-forge.",
      "  - Set HTTPS_PROXY, or MONGOMS_DOWNLOAD_MIRROR to a mirror of MongoDB's downloads.",
    ].join("\n"),
  );
}
