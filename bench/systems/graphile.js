import assert from "node:assert/strict";
import { Logger, makeWorkerUtils, run } from "graphile-worker";
import { dataOf, QUEUE } from "./jobs.js";

const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});

export async function open({ connectionString }, { batched }) {
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  const query = (text) => utils.withPgClient((client) => client.query(text));
  const waiting = async () => Number((await query("select count(*) from graphile_worker._private_jobs")).rows[0].count);
  return {
    reset: () => query("truncate graphile_worker._private_jobs"),
    enqueue: (n) => utils.addJob(QUEUE, dataOf(n)),
    enqueueBatch: (numbers) => utils.addJobs(numbers.map((n) => ({ identifier: QUEUE, payload: dataOf(n) }))),
    prepare: () => query("analyze graphile_worker._private_jobs"),
    async work(slots, handler) {
      const batching = {
        localQueue: { size: Math.max(500, slots + 1) },
        completeJobBatchDelay: 0,
        failJobBatchDelay: 0,
      };
      const runner = await run({
        logger,
        noHandleSignals: true,
        taskList: { [QUEUE]: ({ n }) => void handler(n) },
        preset: { worker: { connectionString, concurrentJobs: slots, ...(batched && batching) } },
      });
      return () => runner.stop();
    },
    waiting,
    // It deletes a job that has succeeded.
    verify: async () => assert.equal(await waiting(), 0),
    close: () => utils.release(),
  };
}
