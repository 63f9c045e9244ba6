import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { times } from "../support/engine.js";
import { emptyQueue, jobIds, KiB, seconds, timeOf, verdictOf } from "./rig.js";

test("a beat extends the lease, turns the job RUNNING, and keeps what it leaves unset", async () => {
  const { start, stream, get, clock } = await emptyQueue();
  const held = await start({ id: "a" }, { leaseDuration: seconds(30) });
  const { beat } = stream();
  expect(await beat()).toMatchObject({ sequence: 1, push: false, statuses: [] });
  clock.advance(20_000);
  const progress = { fraction: 0, message: "starting" };
  const answer = await beat({ ...held, progress, checkpoint: "page 1" });
  expect(answer).toMatchObject({
    sequence: 2,
    push: false,
    statuses: [{ ...held, lost: false, ttl: seconds(30), cancelRequested: false, code: 0, reason: "" }],
  });
  expect(answer.statuses[0]?.stopIn).toBeUndefined();
  await beat(held);
  const job = await get("a");
  expect(job).toMatchObject({ state: JobState.RUNNING, progress, checkpoint: "page 1" });
  expect(timeOf(job.leaseExpiresAt)).toBe(clock.now() + 30_000);
  await beat({ ...held, progress: { message: "no idea" }, checkpoint: "" });
  const cleared = await get("a");
  expect([cleared.progress?.fraction, cleared.progress?.message, cleared.checkpoint]).toEqual([
    undefined,
    "no idea",
    "",
  ]);
});

test("the next attempt gets the checkpoint, and starts without progress", async () => {
  const { client, start, extend, pass } = await emptyQueue();
  await extend(await start(), { progress: { fraction: 0.5 }, checkpoint: "half" });
  await pass(60);
  const job = (await client.lease({ runnerId: "next" })).leases[0]?.job;
  expect([job?.attempt, job?.checkpoint, job?.progress]).toEqual([2, "half", undefined]);
});

test("requests are answered in order, and all of them after the runner closes its side", async () => {
  const { enqueueAll, lease, stream, get, extend } = await emptyQueue();
  await enqueueAll(times(6, () => ({})));
  const leases = await lease({ maxJobs: 6 });
  const { send, next, halfClose } = stream();
  const requests = times(30, (at) =>
    leases
      .slice(0, at % 7)
      .map((held) => ({ ...held, checkpoint: `${at}` }))
      .reverse(),
  );
  const sent = Promise.all(requests.map((beats) => send(...beats))).then(halfClose);
  for (const [at, beats] of requests.entries()) {
    const { sequence, statuses } = await next();
    expect([sequence, jobIds(statuses)]).toEqual([at + 1, jobIds(beats)]);
  }
  await sent;
  expect(await next()).toBeUndefined();
  expect((await get(leases[0]?.jobId ?? "")).checkpoint).toBe("29");
  for (const held of leases) expect((await extend(held)).lost).toBe(false);
});

test("a bad beat is refused alone, and the stream goes on", async () => {
  const { start, stream, get, clock } = await emptyQueue();
  const held = await start({ id: "a" });
  const { beat } = stream();
  await beat({ ...held, progress: { fraction: 0.25 }, checkpoint: "good" });
  clock.advance(10_000);
  const reason = (text: string) => expect.stringContaining(text);
  const extended = { lost: false, ttl: seconds(60), code: Code.InvalidArgument };
  const { statuses } = await beat(
    { ...held, checkpoint: "x".repeat(65 * KiB) },
    ...[1.5, -0.1, Number.NaN].map((fraction) => ({ ...held, progress: { fraction } })),
    { ...held, jobId: "" },
    { ...held, jobId: "x".repeat(300) },
    { ...held, leaseToken: "" },
    { ...held, jobId: "unknown" },
    { ...held, leaseToken: "wrong", checkpoint: "stolen" },
  );
  expect(statuses).toMatchObject([
    { ...extended, reason: reason("checkpoint is 65 KiB; the limit is 64 KiB") },
    ...times(3, () => ({ ...extended, reason: reason("progress.fraction") })),
    { lost: true, code: Code.InvalidArgument, reason: reason("job_id is required") },
    { lost: true, code: Code.InvalidArgument, reason: reason("the limit is 256 bytes") },
    { lost: true, code: Code.InvalidArgument, reason: reason("lease_token is required") },
    { lost: true, code: Code.NotFound },
    { lost: true, code: 0, leaseToken: "wrong", endedAs: Outcome.UNSPECIFIED },
  ]);
  expect(await get("a")).toMatchObject({ progress: { fraction: 0.25 }, checkpoint: "good" });
  expect((await beat(held)).statuses).toMatchObject([{ lost: false, code: 0 }]);
});

test("a request may carry 1000 beats; one with more extends none, and loses none", async () => {
  const { start, stream, get } = await emptyQueue();
  const held = await start({ id: "a" });
  const { beat } = stream();
  const refusal = { lost: false, code: Code.InvalidArgument, reason: expect.stringContaining("the limit is 1000") };
  expect((await beat(...times(1001, () => held))).statuses).toMatchObject(times(1001, () => refusal));
  expect((await get("a")).state).toBe(JobState.LEASED);
  expect((await beat(...times(1000, () => held))).statuses).toMatchObject(
    times(1000, () => ({ lost: false, code: 0 })),
  );
});

test("a loss is pushed, and a lease that its own Complete ended is forgotten without a push", async () => {
  const { start, stream, complete, pass } = await emptyQueue();
  const [done, neglected] = [await start(), await start()];
  const { beat, next } = stream();
  await beat(done, neglected);
  await complete(done);
  await pass(60);
  expect(await next()).toMatchObject({
    sequence: 0,
    push: true,
    statuses: [
      { ...neglected, lost: true, endedAs: Outcome.LEASE_EXPIRED, reason: expect.stringContaining("ran out") },
    ],
  });
  expect(await beat(done)).toMatchObject({ push: false, statuses: [{ lost: true, endedAs: Outcome.SUCCEEDED }] });
});

test("a cancel on another server is pushed once, and repeated in every later answer", async () => {
  const first = await emptyQueue({ loops: true });
  const second = await first.secondServer();
  const held = await first.start({ id: "a" });
  const { beat, next } = first.stream();
  await beat(held);
  await second.cancel("a", "wrong branch");
  const status = { ...held, lost: false, cancelRequested: true, reason: "wrong branch", stopIn: seconds(60) };
  const push = await next();
  expect(push).toMatchObject({ sequence: 0, push: true, statuses: [status] });
  expect(push.statuses[0]?.ttl).toBeUndefined();
  await second.cancel("a", "again");
  for (const sequence of [2, 3]) expect(await beat(held)).toMatchObject({ sequence, statuses: [status] });
});

test("a cancel that came while the stream was down is in the first answer of the next, on any server", async () => {
  const first = await emptyQueue();
  const second = await first.secondServer();
  const held = await first.start({ id: "a" });
  const broken = first.stream();
  await broken.beat(held);
  broken.drop();
  await expect.poll(() => first.engine.core.waits.openStreams).toBe(0);
  await second.cancel("a", "stop");
  for (const server of [first, second]) {
    const answer = await server.stream().beat(held);
    expect(answer).toMatchObject({ push: false, statuses: [{ lost: false, cancelRequested: true, reason: "stop" }] });
  }
});

test("a handler that hangs while its beats go on is stopped at its timeout, and told so", async () => {
  const { client, enqueue, leaseOne, stream, extend, get, pass } = await emptyQueue();
  await enqueue({ id: "a", timeout: seconds(100), maxAttempts: 2 });
  const held = await leaseOne();
  const { beat, next } = stream();
  await pass(30);
  expect((await beat(held)).statuses).toMatchObject([{ ttl: seconds(60), stopIn: seconds(70) }]);
  await pass(50);
  expect((await beat(held)).statuses).toMatchObject([{ ttl: seconds(20), stopIn: seconds(20) }]);
  await pass(20);
  const lost = { lost: true, endedAs: Outcome.TIMED_OUT, reason: expect.stringContaining("timeout") };
  expect(await next()).toMatchObject({ push: true, statuses: [lost] });
  expect(await extend(held)).toMatchObject(lost);
  const last = await client.lease({ runnerId: "r", leaseDuration: seconds(3600) });
  expect(last.leases).toMatchObject([{ ttl: seconds(100) }]);
  await pass(100);
  expect(await get("a")).toMatchObject({ state: JobState.EXPIRED, error: expect.stringContaining("timeout of 100 s") });
});

test.each([
  { lease: 10, ends: 25 },
  { lease: 40, ends: 40 },
])("a handler that ignores a cancel keeps a lease of $lease s for $ends s, with a grace of 25 s", async (times) => {
  const { start, cancel, extend, get, pass } = await emptyQueue({ cancelGraceMs: 25_000 });
  const held = await start({ id: "a" }, { leaseDuration: seconds(times.lease) });
  await cancel("a");
  for (let left = times.ends; left > 0; left -= 5) {
    const ttl = seconds(Math.min(left, times.lease));
    expect(await extend(held)).toMatchObject({ lost: false, cancelRequested: true, ttl, stopIn: seconds(left) });
    await pass(5);
  }
  expect(await extend(held)).toMatchObject({
    lost: true,
    cancelRequested: true,
    reason: expect.stringContaining("cancelled"),
  });
  expect((await get("a")).state).toBe(JobState.CANCELLED);
});

test("a lease past its deadline works until it is swept, and no beat revives it after that", async () => {
  const { start, extend, get, pass, clock } = await emptyQueue();
  const held = await start({ id: "a" });
  clock.advance(600_000);
  expect(await extend(held)).toMatchObject({ ...held, lost: false, ttl: seconds(60) });
  await pass(59.999);
  expect((await get("a")).state).toBe(JobState.RUNNING);
  await pass(0.001);
  const swept = await get("a");
  expect(await extend(held, { checkpoint: "late" })).toMatchObject({ lost: true, endedAs: Outcome.LEASE_EXPIRED });
  expect(await get("a")).toEqual(swept);
  expect(swept).toMatchObject({ state: JobState.QUEUED, runnerId: "" });
  expect(await verdictOf(extend({ ...held, jobId: "unknown" }))).toMatch(/^not_found/);
});

test("a server that has just started takes no lease until its sweep grace is over", async () => {
  const { start, get, pass } = await emptyQueue({ sweepGraceMs: 15_000 });
  await start({ id: "a" }, { leaseDuration: seconds(1) });
  await pass(14);
  expect((await get("a")).state).toBe(JobState.LEASED);
  // On a stalled machine the server sees an outage, and begins its grace again.
  await expect.poll(() => pass(15).then(() => get("a"))).toMatchObject({ state: JobState.QUEUED });
});
