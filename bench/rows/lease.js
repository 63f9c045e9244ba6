import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { LabelMatch } from "../../dist/gen/leasehold/v1/queue_pb.js";
import { alternate, median, now, ratio, repeat } from "../harness/measure.js";
import { largeServer, seed } from "../harness/seed.js";
import { startLeasehold } from "../harness/services.js";
import { connect, queue } from "../harness/wire.js";
import { batchesOf, payloadOf, QUEUE } from "../systems/jobs.js";

const EMPTY = "empty queue";

/** Times the Lease call alone, in a cycle of enqueue, lease and complete that leaves the queue as long as it was. */
function leaser(context, name, server, { labels = () => [], offer = {} } = {}) {
  const wire = connect(context, server);
  async function cycle(n) {
    await wire.call(queue.enqueue, { spec: { executor: QUEUE, labels: labels(), payload: payloadOf(n) } });
    const started = now();
    const leases = await wire.lease(offer);
    const elapsed = now() - started;
    assert.equal(leases.length, 1, "Lease missed a job that was ready.");
    assert.equal(leases[0].job.attempt, 1);
    await wire.complete(leases[0]);
    return elapsed;
  }
  // The longer warm-up brings a new server level with one that earlier rows have used.
  return { name, sample: async ({ warmUp }) => median(await repeat(context.size(warmUp ? 150 : 50, 10), cycle)) };
}

async function againstEmpty(context, contenders, atMost) {
  const empty = leaser(context, EMPTY, await startLeasehold(context));
  const series = await alternate(context.rounds, "ms", [...contenders, empty]);
  return { series, checks: contenders.flatMap(({ name }) => ratio(series, name, EMPTY, { atMost })) };
}

export const leaseBacklog = {
  title: "Lease behind a million unmatched or future jobs",
  async run(context) {
    const server = await largeServer(context);
    // The 100,000 queued jobs that it has already are unmatched too.
    await seed(server, { unmatched: context.size(400_000, 4000), future: context.size(500_000, 5000) });
    return againstEmpty(context, [leaser(context, "behind a million", server)], 1.5);
  },
};

export const leaseRoutes = {
  title: "Lease with 10,000 live routes",
  async run(context) {
    const server = await startLeasehold(context);
    const wire = connect(context, server);
    const labels = () => ["shared", randomUUID()];
    for (const batch of batchesOf(context.size(10_000, 500))) {
      const specs = batch.map((n) => ({ executor: QUEUE, labels: labels(), payload: payloadOf(n) }));
      await wire.call(queue.batchEnqueue, { specs });
    }
    const offer = { labels: ["shared"], labelMatch: LabelMatch.ALL };
    const contenders = [
      leaser(context, "matching one", server),
      leaser(context, "matching all", server, { labels, offer }),
    ];
    return againstEmpty(context, contenders, 3);
  },
};
