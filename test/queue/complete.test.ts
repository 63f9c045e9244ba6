import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { emptyQueue, jobIds, present, seconds, timeOf, verdictOf } from "./rig.js";

const { QUEUED, SUCCEEDED, FAILED, CANCELLED, EXPIRED } = JobState;

test("each outcome leads where its comment says: with attempts left, on the last, and after a cancel", async () => {
  const { start, complete, cancel, get, pass } = await emptyQueue();
  const table: [Outcome, JobState[]][] = [
    [Outcome.SUCCEEDED, [SUCCEEDED, SUCCEEDED, SUCCEEDED]],
    [Outcome.FAILED, [FAILED, FAILED, FAILED]],
    [Outcome.RETRY, [QUEUED, FAILED, CANCELLED]],
    [Outcome.CANCELLED, [CANCELLED, CANCELLED, CANCELLED]],
    [Outcome.RELEASED, [QUEUED, QUEUED, CANCELLED]],
    [Outcome.LEASE_EXPIRED, [QUEUED, EXPIRED, CANCELLED]],
  ];
  for (const [outcome, states] of table) {
    for (const [at, state] of states.entries()) {
      const id = `${Outcome[outcome]} ${at}`;
      const held = await start({ id, executor: id, maxAttempts: at === 1 ? 1 : 2 }, { executors: [id] });
      if (at === 2) await cancel(id);
      if (outcome === Outcome.LEASE_EXPIRED) await pass(60);
      else expect(await complete(held, { outcome }), id).toMatchObject({ state, duplicate: false });
      const job = await get(id);
      expect(job, id).toMatchObject({ state, runnerId: "", history: [{ outcome }] });
      expect([job.leaseExpiresAt, job.finishedAt === undefined], id).toEqual([undefined, state === QUEUED]);
    }
  }
});

test("a job shows what its latest attempt reported, and the history of all", async () => {
  const { start, leaseOne, complete, get, clock } = await emptyQueue();
  const began = clock.now();
  const at = (second: number) => timestampFromMs(began + 1000 * second);
  const first = await start({ id: "a" }, { runnerId: "one" });
  clock.advance(2000);
  const report = { result: "partial", error: "disk full", checkpoint: "row 5" };
  await complete(first, { outcome: Outcome.RETRY, retryAfter: seconds(0), ...report });
  expect(await get("a")).toMatchObject(report);
  const second = await leaseOne({ runnerId: "two" });
  clock.advance(3000);
  await complete(second);
  expect(await get("a")).toMatchObject({
    ...{ result: "", error: "", checkpoint: "row 5", attempt: 2, finishedAt: at(5), updatedAt: at(5) },
    history: [
      { number: 1, runnerId: "one", outcome: Outcome.RETRY, error: "disk full", startedAt: at(0), endedAt: at(2) },
      { number: 2, runnerId: "two", outcome: Outcome.SUCCEEDED, error: "", startedAt: at(2), endedAt: at(5) },
    ],
  });
});

test.each([
  { backoff: undefined, pauses: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600] },
  { backoff: { initial: seconds(10), max: seconds(25) }, pauses: [10, 20, 25] },
  { backoff: { initial: seconds(0) }, pauses: [0, 0] },
])("the pauses after a retry are $pauses s, less up to a fifth", async ({ backoff, pauses }) => {
  const { enqueue, lease, leaseOne, complete, get, clock } = await emptyQueue();
  await enqueue({ id: "a", backoff, maxAttempts: 99 });
  for (const pause of pauses) {
    // An attempt that was handed back is not a used one.
    await complete(await leaseOne(), { outcome: Outcome.RELEASED });
    await complete(await leaseOne(), { outcome: Outcome.RETRY });
    const actual = present(timeOf((await get("a")).readyAt)) - clock.now();
    expect(actual).toBeGreaterThanOrEqual(800 * pause);
    expect(actual).toBeLessThanOrEqual(1000 * pause);
    if (pause > 0) expect(await lease()).toEqual([]);
    clock.advance(actual);
  }
});

test("a job that is released or swept keeps its place, unless retry_after gives it another", async () => {
  const { enqueueAll, lease, leaseOne, complete, get, pass } = await emptyQueue();
  await enqueueAll([..."abcde"].map((id) => ({ id })));
  const [, released, postponed, retried] = [await leaseOne(), await leaseOne(), await leaseOne(), await leaseOne()];
  await complete(released, { outcome: Outcome.RELEASED });
  await complete(postponed, { outcome: Outcome.RELEASED, retryAfter: seconds(30) });
  await complete(retried, { outcome: Outcome.RETRY, retryAfter: seconds(61) });
  await pass(60);
  expect(jobIds(await lease({ maxJobs: 9 }))).toEqual([..."abec"]);
  expect(await get("a")).toMatchObject({ attempt: 2, attemptsLeft: 1 });
  expect(await get("b")).toMatchObject({ attempt: 2, attemptsLeft: 2 });
});

test("a repeated Complete answers duplicate on any server, whatever has happened since", async () => {
  const first = await emptyQueue();
  const second = await first.secondServer();
  const held = await first.start({ id: "a" });
  await first.complete(held, { outcome: Outcome.RETRY, retryAfter: seconds(0), error: "first report" });
  expect(await first.complete(held)).toMatchObject({ state: QUEUED, duplicate: true });
  const next = await second.leaseOne();
  expect(await second.complete(held)).toMatchObject({ state: JobState.LEASED, duplicate: true });
  await first.complete(next, { result: "done" });
  first.clock.advance(1);
  const job = await first.get("a");
  for (const token of [held, next]) {
    expect(await second.complete(token, { outcome: Outcome.FAILED })).toMatchObject({
      state: SUCCEEDED,
      duplicate: true,
    });
  }
  expect(await first.get("a")).toEqual(job);
  expect(job).toMatchObject({ result: "done", history: [{ error: "first report" }, {}] });
});

test("each completion of a batch succeeds or is refused on its own", async () => {
  const { client, start, get } = await emptyQueue();
  const [a, b] = [await start({ id: "a" }), await start({ id: "b" })];
  const outcome = Outcome.SUCCEEDED;
  const { receipts } = await client.batchComplete({
    completions: [
      { ...a, outcome, result: "first" },
      { ...a, outcome, result: "second" },
      { ...b },
      { ...b, outcome, leaseToken: a.leaseToken },
      { ...b, outcome, jobId: "unknown" },
      { ...b, outcome: Outcome.FAILED },
    ],
  });
  expect(receipts).toMatchObject([
    { jobId: "a", code: 0, message: "", state: SUCCEEDED, duplicate: false },
    { jobId: "a", code: 0, state: SUCCEEDED, duplicate: true },
    { jobId: "b", code: Code.InvalidArgument, message: "outcome is required." },
    { jobId: "b", code: Code.FailedPrecondition, message: expect.stringContaining("lost") },
    { jobId: "unknown", code: Code.NotFound },
    { jobId: "b", code: 0, state: FAILED, duplicate: false },
  ]);
  expect((await get("a")).result).toBe("first");
});

test("a runner whose lease went to another changes nothing, even under one runner id and in one batch", async () => {
  const first = await emptyQueue();
  const second = await first.secondServer();
  const stale = await first.start({ id: "a" });
  await second.pass(60);
  const fresh = await second.leaseOne();
  const before = await first.get("a");
  expect(await first.extend(stale, { checkpoint: "stale" })).toMatchObject({ lost: true });
  expect(await verdictOf(first.complete(stale, { result: "stale" }))).toMatch(
    /^failed_precondition: The lease is lost/,
  );
  expect(await first.get("a")).toEqual(before);

  const order = [stale, fresh, stale].map((held) => ({ ...held, checkpoint: held === fresh ? "fresh" : "stale" }));
  expect((await first.stream().beat(...order)).statuses.map(({ lost }) => lost)).toEqual([true, false, true]);
  const completions = order.map((held) => ({ ...held, outcome: Outcome.SUCCEEDED, result: held.checkpoint }));
  const { receipts } = await first.client.batchComplete({ completions });
  expect(receipts.map(({ code }) => code)).toEqual([Code.FailedPrecondition, 0, Code.FailedPrecondition]);
  expect(await first.get("a")).toMatchObject({ result: "fresh", checkpoint: "fresh", attempt: 2 });
});

test("a cancel ends a queued job outright, keeps its first reason, and leaves a finished job as it is", async () => {
  const { enqueue, start, complete, cancel, lease, get, clock } = await emptyQueue();
  await complete(await start({ id: "done" }));
  await enqueue({ id: "a", payload: "input" });
  const cancelled = await cancel("a", "first");
  expect(cancelled).toMatchObject({ state: CANCELLED, cancelRequested: true, cancelReason: "first", attempt: 0 });
  expect(cancelled).toEqual(await get("a"));
  const done = await get("done");
  clock.advance(1000);
  expect([await cancel("a", "second"), await cancel("done", "late")]).toEqual([cancelled, done]);
  expect(await lease()).toEqual([]);
  expect(await verdictOf(cancel("unknown"))).toBe('not_found: No job has the id "unknown".');
});

test("cancelling a dead runner's job every second moves no deadline, and the job ends CANCELLED", async () => {
  const { start, cancel, get, pass, clock } = await emptyQueue();
  await start({ id: "a" }, { leaseDuration: seconds(5) });
  const leaseExpiresAt = timestampFromMs(clock.now() + 5000);
  for (let second = 0; second < 5; second++) {
    expect(await cancel("a", `${second}`)).toMatchObject({ state: JobState.LEASED, cancelReason: "0", leaseExpiresAt });
    await pass(1);
  }
  expect(await get("a")).toMatchObject({ state: CANCELLED, attempt: 1 });
});
