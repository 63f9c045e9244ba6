import assert from "node:assert/strict";
import { alternate, ratio, timed } from "../harness/measure.js";
import { contendersOf, openProducer } from "../systems/systems.js";
import { fill, jobsFor } from "../systems/workbench.js";

const JOBS = 8000;
/** These take a call for each job, so they get only their share of the jobs. */
const WITHOUT_BATCHES = ["agenda", "temporal"];

export const enqueue = {
  title: "Batch enqueue",
  async run(context) {
    const keys = ["leasehold", "agenda", "graphile", "pg-boss", "bullmq", "temporal"];
    const contenders = await contendersOf(context, keys, async (system, address) => {
      const producer = await openProducer(context, system, address);
      async function sample() {
        const count = jobsFor(context, WITHOUT_BATCHES.includes(system.module) ? system : {}, JOBS);
        await producer.reset();
        const ms = await timed(() => fill(producer, count));
        assert.equal(await producer.waiting(), count);
        return (1000 * count) / ms;
      }
      return { name: system.name, sample };
    });
    const series = await alternate(context.rounds, "jobs/s", contenders);
    return { series, checks: ratio(series, "Leasehold", "BullMQ", { atLeast: 1 }) };
  },
};
