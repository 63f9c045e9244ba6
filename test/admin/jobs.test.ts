import { expect, test } from "vitest";
import type { Job } from "../../src/queue/job.js";
import { anyone, ids, steppedEngine, times } from "../support/engine.js";

const DAY = 86_400_000;

test("a waiting job says why", async () => {
  const { engine, enqueue, lease, clock } = await steppedEngine();
  const why = (id: string) => engine.explaining.explain(anyone, id);
  await enqueue({ id: "held" }, { id: "next" }, { id: "later", delay: 5000 }, { id: "scan", executor: "scan" });
  await enqueue({ id: "big", labels: ["linux", "gpu"] });
  await lease({ labels: ["linux"], duration: 120_000 });
  expect(await why("held")).toBeUndefined();
  expect(await why("next")).toMatchObject({ reason: "runners-busy" });
  expect(await why("later")).toMatchObject({ reason: "not-due", until: clock.now() + 5000 });
  expect(await why("scan")).toMatchObject({ reason: "no-runner", message: 'No live runner has the executor "scan".' });
  expect(await why("big")).toMatchObject({ reason: "missing-labels", missingLabels: ["gpu"] });

  await engine.stopping.pause(anyone, "default", { duration: 100_000 });
  expect(await why("next")).toMatchObject({ reason: "paused", until: clock.now() + 100_000 });
  clock.advance(100_000);
  expect(await why("next")).toMatchObject({ reason: "runners-busy" });
  clock.advance(20_000);
  expect(await why("next")).toMatchObject({ reason: "no-runner" });
});

test("a retry gives fresh attempts, goes on counting them, and drops the checkpoint unless asked", async () => {
  const { engine, enqueue, lease, complete } = await steppedEngine();
  await enqueue({ id: "j", maxAttempts: 2 });
  await expect(engine.operating.retry(anyone, "j", false)).rejects.toMatchObject({ kind: "wrong-state" });
  let [job] = (await lease()) as [Job];
  for (const [keep, checkpoint, attempt] of [
    [true, "half", 2],
    [false, "", 3],
  ] as const) {
    await complete(job, { outcome: "failed", checkpoint: "half" });
    await engine.operating.retry(anyone, "j", keep);
    [job] = (await lease()) as [Job];
    expect(job).toMatchObject({ attempt, attemptsLeft: 1, checkpoint });
  }
});

test("a delete takes a finished job with its logs, and frees its id", async () => {
  const { engine, enqueue, lease, complete, collection } = await steppedEngine();
  await enqueue({ id: "j" });
  const [job] = (await lease()) as [Job];
  await engine.logWriting.append(anyone, { jobId: "j", token: job.lease?.token, offset: 0, data: Buffer.from("text") });
  await expect(engine.operating.delete(anyone, "j")).rejects.toMatchObject({ kind: "wrong-state" });
  await complete(job);
  await engine.operating.delete(anyone, "j");
  expect(await collection("logs").countDocuments()).toBe(0);
  expect(await enqueue({ id: "j" })).toMatchObject([{ state: "queued", attempt: 0 }]);
  await expect(complete(job)).rejects.toMatchObject({ kind: "lease-lost" });
});

test("retention on two servers takes finished jobs and their logs by when they finished, and no others", async () => {
  const first = await steppedEngine({ retentionMs: DAY });
  const { engine, enqueue, lease, complete, collection, clock, mongoUri } = first;
  const second = await steppedEngine({ retentionMs: DAY, clock, mongoUri });
  const keeping = await steppedEngine({ retentionMs: Infinity, clock, mongoUri });
  await enqueue({ id: "slow" }, ...times(300, () => ({})), { id: "never", executor: "none" });
  const [slow, logged, ...rest] = (await lease({ maxJobs: 1000 })) as [Job, Job, ...Job[]];
  await engine.logWriting.append(anyone, {
    jobId: logged.id,
    token: logged.lease?.token,
    offset: 0,
    data: Buffer.from("text"),
  });
  await Promise.all([logged, ...rest].map((job) => complete(job)));
  clock.advance(DAY - 1);
  await complete(slow);
  await engine.retention.runOnce();
  clock.advance(1);
  await keeping.engine.retention.runOnce();
  expect(await collection("jobs").countDocuments()).toBe(302);

  await Promise.all(
    [first, second].map(async (server) => {
      while ((await server.engine.retention.runOnce()) !== undefined);
    }),
  );
  expect(ids((await engine.jobs.list(anyone, {})).items)).toEqual(["never", "slow"]);
  expect(await collection("logs").countDocuments()).toBe(0);
});

test("a large count is taken in the background, is the same on both servers, and says when it was taken", async () => {
  const { engine, enqueue, clock, mongoUri } = await steppedEngine();
  const second = await steppedEngine({ clock, mongoUri });
  for (let batch = 0; batch < 11; batch++) await enqueue(...times(1000, () => ({})));
  const countedAt = clock.now();
  await engine.insight.stats(anyone);
  await enqueue({});
  clock.advance(600_000);
  expect(await second.engine.insight.stats(anyone)).toMatchObject({
    countedAt,
    executors: [{ counts: { queued: 11_000 } }],
  });
  await second.engine.insight.runOnce();
  expect(await engine.insight.stats(anyone)).toMatchObject({
    countedAt: clock.now(),
    executors: [{ counts: { queued: 11_001 } }],
  });
});

test("an operator that is limited to one executor cannot drain, or resume, another's runner by taking its id", async () => {
  const { engine, enqueue, lease } = await steppedEngine();
  const limited = { name: "ours", executors: ["ours"] };
  const impostor = () => engine.leasing.lease(limited, { runner: "r", executors: ["ours"] });
  await enqueue({}, {});
  await impostor();
  await engine.stopping.drain(limited, "r");
  expect((await impostor()).draining).toBe(true);
  expect(await lease()).toHaveLength(1);

  await engine.stopping.drain(anyone, "r");
  await engine.stopping.undrain(limited, "r");
  expect(await lease()).toEqual([]);
  await engine.stopping.undrain(anyone, "r");
  expect(await lease()).toHaveLength(1);
});

test("a server's counters start at zero for every executor that has jobs", async () => {
  const first = await steppedEngine();
  await first.enqueue({ executor: "build" });
  const { engine } = await steppedEngine({ mongoUri: first.mongoUri });
  const scraped = await engine.metrics.registry.metrics();
  expect(scraped).toContain('leasehold_attempts_total{executor="build",outcome="lease_expired"} 0\n');
  expect(scraped).toContain('leasehold_jobs_finished_total{executor="build",state="failed"} 0\n');
});

test("a bulk retry leaves out the jobs that failed after its count", async () => {
  const { engine, enqueue, lease, complete, clock } = await steppedEngine();
  await enqueue({ id: "early" }, { id: "late" });
  const [early, late] = await lease({ maxJobs: 2 });
  await complete(early, { outcome: "failed" });
  const retryAll = (options) => engine.operating.retryAll(anyone, { states: ["failed"] }, false, options);
  const { count, nextPageToken: pageToken } = await retryAll({ dryRun: true });
  clock.advance(1);
  await complete(late, { outcome: "failed" });
  expect([count, (await retryAll({ dryRun: false, pageToken })).count]).toEqual([1, 1]);
  expect(await engine.operating.count(anyone, { states: ["failed"] })).toEqual({ count: 1, capped: false });
});

test("a count of ready jobs that stopped at its limit stands for 10 s, and a smaller one is taken for each call", async () => {
  const { engine, enqueue, lease, clock } = await steppedEngine();
  for (let batch = 0; batch < 10; batch++) await enqueue(...times(1000, () => ({ executor: "many" })));
  await enqueue({ executor: "few" }, { executor: "few" });
  const ready = async () =>
    Object.fromEntries((await engine.insight.stats(anyone)).executors.map(({ executor, ready }) => [executor, ready]));
  expect(await ready()).toEqual({ many: 10_000, few: 2 });
  await lease({ executors: ["many"] });
  await lease({ executors: ["few"] });
  expect(await ready()).toEqual({ many: 10_000, few: 1 });
  clock.advance(10_000);
  expect(await ready()).toEqual({ many: 9999, few: 1 });
});
