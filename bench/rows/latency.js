import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../../dist/src/index.js";
import { alternate, median, now, percentile, range, ratio, repeat, timed } from "../harness/measure.js";
import { startLeasehold, startSecondServer } from "../harness/services.js";
import { payloadOf } from "../systems/jobs.js";
import { contendersOf, SYSTEMS } from "../systems/systems.js";
import { openWorkbench } from "../systems/workbench.js";

/** Long enough for a worker to store the last job and be waiting again. */
export const REST_MS = 20;
/** A slow queue gets as many samples as fit into this time. */
const TURN_MS = 1000;

/** One turn: the median time from an enqueue to the start of its handler. */
export async function timePickups(context, { producer, worker }) {
  async function pickUp(n) {
    await sleep(REST_MS);
    const sent = now();
    const [started] = await Promise.all([worker.call("timeOf", `start ${n}`), producer.enqueue(n)]);
    return started - sent;
  }
  await producer.reset();
  await worker.call("listen", 10, false);
  // The first job also waits for the worker to connect.
  await pickUp(0);
  const delays = [];
  const end = now() + context.size(TURN_MS, 300);
  while (now() < end) delays.push(await pickUp(delays.length + 1));
  await worker.call("stop");
  await producer.verify(delays.length + 1);
  return median(delays);
}

export const pickup = {
  title: "Enqueue to handler start, idle runner, median",
  async run(context) {
    const keys = ["leasehold", "release", "agenda", "graphile", "pg-boss", "bullmq", "temporal"];
    const contenders = await contendersOf(context, keys, async (system, address) => {
      const workbench = await openWorkbench(context, system, address);
      return { name: system.name, sample: () => timePickups(context, workbench) };
    });
    const series = await alternate(context.rounds, "ms", contenders);
    const checks = [
      ...ratio(series, "Leasehold", "graphile-worker", { atMost: 3 }),
      ...ratio(series, "Leasehold", "BullMQ", { atMost: 2 }),
    ];
    return { series, checks };
  },
};

export const cancel = {
  title: "Cancel to abort signal, across two servers",
  async run(context) {
    const first = await startLeasehold(context);
    const second = await startSecondServer(context, first);
    const { producer, worker } = await openWorkbench(context, SYSTEMS.leasehold, first, second);
    const client = new Client({ server: first.url });
    context.scope.defer(() => client.close());

    async function timeCancels() {
      const count = context.size(100, 10);
      await worker.call("listen", count, true);
      const receipts = await producer.enqueueBatch(range(count));
      await Promise.all(range(count).map((n) => worker.call("timeOf", `start ${n}`)));
      await sleep(500);
      const delays = await repeat(count, async (n) => {
        await sleep(REST_MS);
        const sent = now();
        const [aborted] = await Promise.all([worker.call("timeOf", `abort ${n}`), client.cancel(receipts[n].id)]);
        return aborted - sent;
      });
      await worker.call("stop");
      for (const { id } of receipts) assert.equal((await client.get(id)).state, "cancelled");
      return percentile(delays, 99);
    }

    async function timeEnqueues() {
      const enqueue = (n) => timed(() => client.enqueue({ executor: "unserved", payload: payloadOf(n) }));
      return median(await repeat(context.size(100, 10), enqueue));
    }

    const series = await alternate(context.rounds, "ms", [
      { name: "99th percentile", sample: timeCancels },
      { name: "idle Enqueue", sample: timeEnqueues },
    ]);
    return { series, checks: ratio(series, "99th percentile", "idle Enqueue", { atMost: 10 }) };
  },
};
