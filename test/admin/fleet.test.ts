import { expect, onTestFinished, test } from "vitest";
import { AdminService, WaitReason } from "../../gen/leasehold/v1/admin_pb.js";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { times } from "../support/engine.js";
import { startTestServer } from "../support/server.js";
import { codeOf, grpcClient } from "../support/wire.js";

const patiently = { timeout: 30_000 };
const wait = { seconds: 40n };

async function serve(mongoUri?: string) {
  const server = await startTestServer({ mongoUri });
  onTestFinished(() => server.stop());
  const [queue, admin] = [grpcClient(QueueService, server.url), grpcClient(AdminService, server.url)];
  const metrics = async () => (await fetch(`${server.url}/metrics`)).text();
  return { ...server, queue, admin, metrics };
}

async function twoServers() {
  const a = await serve();
  return [a, await serve(a.mongoUri)] as const;
}

test("a pause holds at once where it was made and soon on the other server, and its end wakes a waiting call", async () => {
  const [a, b] = await twoServers();
  await a.queue.enqueue({ spec: { id: "j", executor: "Scan" } });
  await a.admin.pauseExecutor({ executor: " SCAN " });
  const lease = { runnerId: "r", executors: ["scan"] };
  expect((await a.queue.lease(lease)).leases).toEqual([]);
  await expect
    .poll(async () => (await b.admin.explainJob({ jobId: "j" })).waiting?.reason, patiently)
    .toBe(WaitReason.PAUSED);
  const waiting = b.queue.lease({ ...lease, wait });
  await expect.poll(() => b.engine.core.waits.openCalls, patiently).toBe(1);
  await a.admin.resumeExecutor({ executor: "scan" });
  expect((await waiting).leases).toHaveLength(1);
});

test("a drain answers a call that is waiting on the other server, and gives the runner nothing until it is undone", async () => {
  const [a, b] = await twoServers();
  expect(await codeOf(a.admin.drainRunner({ runnerId: "r" }))).toBe("not_found");
  const waiting = b.queue.lease({ runnerId: "r", labels: ["GPU"], wait });
  await expect
    .poll(async () => (await a.admin.listRunners({})).runners, patiently)
    .toMatchObject([{ id: "r", executors: ["default"], labels: ["gpu"], live: true, jobsHeld: 0, draining: false }]);
  await a.admin.drainRunner({ runnerId: "r" });
  expect(await waiting).toMatchObject({ leases: [], draining: true });
  await b.queue.enqueue({ spec: {} });
  expect(await b.queue.lease({ runnerId: "r" })).toMatchObject({ leases: [], draining: true });
  await b.admin.resumeRunner({ runnerId: "r" });
  expect((await b.queue.lease({ runnerId: "r" })).leases).toHaveLength(1);
  await expect
    .poll(async () => (await a.admin.listRunners({})).runners, patiently)
    .toMatchObject([{ jobsHeld: 1, draining: false }]);
});

test("a bulk action takes what its dry run counted, in pages, from either server", async () => {
  const [a, b] = await twoServers();
  const specs = times(600, () => ({ labels: ["old"] }));
  await Promise.all([
    a.queue.batchEnqueue({ specs }),
    b.queue.batchEnqueue({ specs }),
    a.queue.enqueue({ spec: { id: "other" } }),
  ]);
  const filter = { labels: ["old"] };
  const counted = await a.admin.cancelJobs({ filter, dryRun: true });
  await a.queue.enqueue({ spec: { id: "newer", labels: ["old"] } });
  const first = await b.admin.cancelJobs({ filter, pageToken: counted.nextPageToken });
  const last = await a.admin.cancelJobs({ filter, pageToken: first.nextPageToken });
  expect([counted.count, first.count, last.count, last.nextPageToken]).toEqual([1200n, 1000n, 200n, ""]);
  expect((await b.queue.listJobs({ states: [JobState.QUEUED] })).jobs.map(({ id }) => id)).toEqual(["newer", "other"]);
  expect((await b.admin.retryJobs({ filter })).count).toBe(1000n);
  expect((await a.admin.retryJobs({ filter, dryRun: true })).count).toBe(200n);
  expect(await codeOf(a.admin.cancelJobs({}))).toBe("invalid_argument");
});

test("both servers give the same counts and gauges, and each counts its own work", async () => {
  const [a, b] = await twoServers();
  await a.queue.batchEnqueue({ specs: [...times(5, () => ({})), { id: "gpu", labels: ["gpu"] }] });
  const { leases } = await b.queue.lease({ runnerId: "r", maxJobs: 4 });
  const [done, failed, running] = leases.map(({ job, leaseToken }) => ({ jobId: job?.id, leaseToken }));
  await b.queue.complete({ ...done, outcome: Outcome.SUCCEEDED });
  await a.queue.complete({ ...failed, outcome: Outcome.FAILED });
  await a.queue.extend({ beat: running });
  await Promise.all([a.admin.getStats({}), b.admin.getStats({})]);

  for (const { admin, metrics } of [a, b]) {
    const { executors, throughput, unmatched } = await admin.getStats({});
    const counts = { queued: 2n, leased: 1n, running: 1n, succeeded: 1n, failed: 1n, cancelled: 0n };
    expect(executors).toMatchObject([{ executor: "default", counts, liveRunners: 1, oldestReadyAge: {} }]);
    expect(unmatched).toMatchObject([{ labels: ["gpu"], waiting: { missingLabels: ["gpu"] } }]);
    const total = (kind: "enqueued" | "succeeded") => throughput.reduce((sum, minute) => sum + minute[kind], 0n);
    expect([throughput.length, total("enqueued"), total("succeeded")]).toEqual([60, 6n, 1n]);
    const text = await metrics();
    expect(text).toContain('leasehold_jobs{executor="default",state="queued"} 2\n');
    expect(text).toContain('leasehold_live_runners{executor="default"} 1\n');
    expect(text).toContain("leasehold_store_up 1\n");
    expect(text).toMatch(/leasehold_oldest_unmatched_age_seconds\{executor="default"\} \d+\.\d/);
  }
  const [ofA, ofB] = [await a.metrics(), await b.metrics()];
  expect(ofA).toContain('leasehold_jobs_enqueued_total{executor="default"} 6\n');
  expect(ofA).toContain('leasehold_attempts_total{executor="default",outcome="failed"} 1\n');
  expect(ofB).toContain('leasehold_job_wait_seconds_count{executor="default"} 4\n');
  expect(ofB).toContain('leasehold_job_run_seconds_count{executor="default"} 1\n');
  expect(ofB).toContain('leasehold_call_seconds_count{method="Lease",code="ok"} 1\n');

  await a.queue.batchEnqueue({ specs: times(150, (at) => ({ executor: `e${at}` })) });
  expect(new Set((await a.metrics()).match(/executor="[^"]*"/g)).size).toBe(101);
});
