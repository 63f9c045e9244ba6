import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { times } from "../support/engine.js";
import { emptyQueue, heldOf, present, seconds } from "./rig.js";

test("50 racing runners on two servers are never granted the same attempt, and leave no job behind", async () => {
  const first = await emptyQueue({ loops: true });
  const second = await first.secondServer();
  const names = times(400, (at) => `${at}`);
  await first.enqueueAll(names.map((id, at) => ({ id, priority: at % 3 })));
  const grants: string[] = [];
  await Promise.all(
    times(50, async (at) => {
      const { client } = at % 2 ? first : second;
      // A runner stops at its first empty answer, so one that mistook a lost race for that could strand a job.
      for (;;) {
        const { leases } = await client.lease({ runnerId: `${at}`, maxJobs: 1 + (at % 4) });
        if (leases.length === 0) return;
        grants.push(...leases.map(({ job }) => `${job?.id} #${job?.attempt}`));
        const completions = leases.map((lease) => ({
          ...heldOf(lease),
          ...(lease.job?.attempt === 1
            ? { outcome: Outcome.RETRY, retryAfter: seconds(0) }
            : { outcome: Outcome.SUCCEEDED }),
        }));
        const { receipts } = await client.batchComplete({ completions });
        expect(receipts).toMatchObject(leases.map(() => ({ code: 0, duplicate: false })));
      }
    }),
  );
  expect(grants.sort()).toEqual(names.flatMap((id) => [`${id} #1`, `${id} #2`]).sort());
  expect((await first.client.listJobs({ states: [JobState.SUCCEEDED], pageSize: 1000 })).jobs).toHaveLength(400);
});

test("two sweepers race beats, completions and new leases over 500 deadlines, and undo nothing", async () => {
  const first = await emptyQueue();
  const second = await first.secondServer();
  await first.enqueueAll(times(500, () => ({})));
  const leases = await first.lease({ runnerId: "old", maxJobs: 500 });
  first.clock.advance(60_000);

  const acknowledged = new Map<string, JobState>();
  const taken: string[] = [];
  const sweeps: Promise<void>[] = [];
  const act = async (at: number) => {
    const server = at % 2 ? first : second;
    const held = present(leases[at]);
    if (at % 3 === 0 && !(await server.extend(held)).lost) acknowledged.set(held.jobId, JobState.RUNNING);
    if (at % 3 === 1) {
      const { receipts } = await server.client.batchComplete({
        completions: [{ ...held, outcome: Outcome.SUCCEEDED }],
      });
      expect([0, Code.FailedPrecondition]).toContain(receipts[0]?.code);
      if (receipts[0]?.code === 0) acknowledged.set(held.jobId, JobState.SUCCEEDED);
    }
    if (at % 10 === 2) for (const { jobId } of await server.lease({ runnerId: "new", maxJobs: 3 })) taken.push(jobId);
    // The sweeps begin while the other calls are in full flow, so that each side wins some.
    if (at === 60) sweeps.push(first.pass(0), second.pass(0));
  };
  await Promise.all(
    times(25, async (lane) => {
      for (let at = lane; at < 500; at += 25) await act(at);
    }),
  );
  await Promise.all(sweeps);

  const { jobs } = await first.client.listJobs({ full: true, pageSize: 1000 });
  expect(jobs).toHaveLength(500);
  expect(acknowledged.size).toBeGreaterThan(0);
  expect(new Set(taken).size).toBe(taken.length);
  for (const { id, state, attempt, history } of jobs) {
    const kept = acknowledged.get(id);
    const swept = taken.includes(id) ? [JobState.LEASED, 2] : [JobState.QUEUED, 1];
    const outcomes =
      kept === undefined ? [Outcome.LEASE_EXPIRED] : kept === JobState.SUCCEEDED ? [Outcome.SUCCEEDED] : [];
    expect([state, attempt, history.map(({ outcome }) => outcome)]).toEqual([...(kept ? [kept, 1] : swept), outcomes]);
  }
});
