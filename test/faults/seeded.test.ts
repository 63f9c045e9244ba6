import { onTestFinished, test } from "vitest";
import { databaseFaults } from "./database-faults.js";
import { processFaults } from "./process-faults.js";
import { startReplicaSet } from "./replica-set.js";
import { runWorkload } from "./workload.js";

const { FAULT_SEEDS, FAULT_COUNT, FAULT_ONLY = "" } = process.env;

/** Such as "7", "1-20" or "3,8-10". */
function parseSeeds(text: string) {
  return text.split(",").flatMap((part) => {
    const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(part) ?? [];
    if (!(Number(first) <= Number(last))) throw new Error(`FAULT_SEEDS is "${text}". Give seeds such as 7 or 1-20.`);
    return Array.from({ length: Number(last) - Number(first) + 1 }, (_, at) => Number(first) + at);
  });
}

const count = Number(FAULT_COUNT || (FAULT_SEEDS ? 4 : Infinity));
if (!(count >= 1)) throw new Error(`FAULT_COUNT is "${FAULT_COUNT}". Give a number of faults, such as 4.`);

/** With one member, which is what the embedded database has, reads are confirmed in another way. */
const runs = FAULT_SEEDS
  ? parseSeeds(FAULT_SEEDS).map((seed) => ({ seed, size: 3 }))
  : [
      { seed: 0, size: 3 },
      { seed: 100, size: 1 },
    ];

test.each(runs)(
  "the promises hold under the faults of seed $seed, on a replica set of $size",
  async ({ seed, size }) => {
    const set = await startReplicaSet({ size });
    onTestFinished(set.stop);
    const all = Object.entries({ ...processFaults, ...(size > 1 && databaseFaults(set)) });
    const wanted = all.filter(([name]) => new RegExp(FAULT_ONLY).test(name));
    if (wanted.length === 0) throw new Error(`FAULT_ONLY matches none of: ${all.map(([name]) => name).join("; ")}.`);
    await runWorkload({ mongoUri: set.uri("leasehold"), seed, faults: Object.fromEntries(wanted), count });
  },
);
