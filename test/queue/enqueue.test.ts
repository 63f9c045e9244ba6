import { create } from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { BackoffSchema, ConcurrencySchema, JobSpecSchema, JobState } from "../../gen/leasehold/v1/job_pb.js";
import { times } from "../support/engine.js";
import { emptyQueue, jobIds, seconds, timeOf, verdictOf } from "./rig.js";

const UUID = /^[0-9a-f]{8}-[0-9a-f]{4}-[1-8][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/;

test("an empty spec gets a UUID and every default", async () => {
  const { client, clock, get } = await emptyQueue();
  const { job, created, specDiffers } = await client.enqueue({ spec: {} });
  const now = timestampFromMs(clock.now());
  expect([created, specDiffers]).toEqual([true, false]);
  expect(job).toMatchObject({
    id: expect.stringMatching(UUID),
    spec: { id: job?.id, executor: "default", maxAttempts: 3, backoff: { initial: seconds(1), max: seconds(600) } },
    state: JobState.QUEUED,
    attempt: 0,
    attemptsLeft: 3,
    createdAt: now,
    updatedAt: now,
    readyAt: now,
  });
  expect([job?.finishedAt, job?.leaseExpiresAt, job?.spec?.timeout]).toEqual([undefined, undefined, undefined]);
  expect(await get(job?.id ?? "")).toEqual(job);
});

test("every field of a spec comes back as it was sent", async () => {
  const { enqueue, get, clock } = await emptyQueue();
  const common = {
    executor: "Shell",
    labels: ["GPU", "eu"],
    payload: '{"n": 12345678901234567890}',
    priority: -7,
    maxAttempts: 9,
    timeout: seconds(90.5),
    backoff: { initial: seconds(2), max: seconds(30) },
    metadata: { traceparent: "00-ab-cd-01", empty: "" },
    title: "Nightly build",
    concurrency: { key: "Deploy", limit: 2, supersede: false },
  };
  const absolute = create(JobSpecSchema, {
    ...common,
    id: "absolute",
    start: { case: "runAt", value: timestampFromMs(clock.now() + 1500) },
    startDeadline: { case: "startBy", value: timestampFromMs(clock.now() + 9000) },
  });
  const relative = create(JobSpecSchema, {
    ...common,
    idempotencyKey: "relative",
    start: { case: "delay", value: seconds(4) },
    startDeadline: { case: "startWithin", value: seconds(5) },
  });
  for (const spec of [absolute, relative]) expect((await get((await enqueue(spec)).id)).spec).toEqual(spec);
});

test("the server's default for attempts is a setting, and a long first pause lifts the longest", async () => {
  const { enqueue } = await emptyQueue({ maxAttempts: 5 });
  const job = await enqueue({ backoff: { initial: seconds(3600) } });
  expect(job).toMatchObject({ attemptsLeft: 5, spec: { maxAttempts: 5, backoff: { max: seconds(3600) } } });
});

test("an id names one job across executors, even after it has finished", async () => {
  const { client, start, complete, get, lease } = await emptyQueue();
  const spec = { id: "a", labels: ["x", "Y"], payload: "first" };
  await complete(await start(spec, { labels: ["x", "y"] }));
  const job = await get("a");
  for (const [change, specDiffers] of [
    [{}, false],
    [{ labels: [" y", "X", "x"], executor: "DEFAULT", priority: 5, title: "other" }, false],
    [{ payload: "second" }, true],
    [{ executor: "other" }, true],
    [{ labels: ["x"] }, true],
  ] satisfies [object, boolean][]) {
    expect(await client.enqueue({ spec: { ...spec, ...change } })).toMatchObject({ job, created: false, specDiffers });
  }
  expect(await lease({ executors: ["default", "other"], labels: ["x", "y"] })).toEqual([]);
  expect((await client.enqueue({ spec: { id: "A" } })).created).toBe(true);
});

test("an idempotency key names one job within an executor", async () => {
  const { enqueueAll } = await emptyQueue();
  const { receipts } = await enqueueAll([
    { executor: "shell", idempotencyKey: "k" },
    { executor: " SHELL ", idempotencyKey: "k", payload: "other" },
    { executor: "python", idempotencyKey: "k" },
    { executor: "shell", idempotencyKey: "K" },
  ]);
  expect(receipts).toMatchObject([
    { jobId: expect.stringMatching(UUID), created: true, specDiffers: false },
    { jobId: receipts[0]?.jobId, created: false, specDiffers: true },
    { created: true },
    { created: true },
  ]);
  expect(new Set(jobIds(receipts)).size).toBe(3);
});

test("of many who enqueue one id at once on two servers, one creates it and all get that job", async () => {
  const first = await emptyQueue();
  const second = await first.secondServer();
  const answers = await Promise.all(
    times(30, (at) => (at % 2 ? first : second).client.enqueue({ spec: { id: "a", payload: `${at}` } })),
  );
  const winner = answers.findIndex(({ created }) => created);
  expect(answers.map(({ job, created, specDiffers }) => [job?.spec?.payload, created, specDiffers])).toEqual(
    times(30, (at) => [`${winner}`, at === winner, at !== winner]),
  );
});

test("a batch of 1000 is answered, and leased, in its order", async () => {
  const { enqueueAll, lease } = await emptyQueue();
  const ids = times(1000, (at) => `${(at * 7919) % 1000}`);
  expect(jobIds((await enqueueAll(ids.map((id) => ({ id })))).receipts)).toEqual(ids);
  expect(jobIds(await lease({ maxJobs: 1000 }))).toEqual(ids);
  expect((await enqueueAll([])).receipts).toEqual([]);
});

test("one invalid spec refuses its whole batch", async () => {
  const { enqueueAll, documents } = await emptyQueue();
  expect(await verdictOf(enqueueAll([{}, {}, { priority: 1001 }, {}]))).toMatch(
    /^invalid_argument: specs\[2].priority/,
  );
  expect(await documents.countDocuments()).toBe(0);
});

test("a field that the server does not know is refused, at any depth of a spec", async () => {
  const { enqueue, enqueueAll, documents } = await emptyQueue();
  const $unknown = [{ no: 99, wireType: WireType.Varint, data: Uint8Array.of(1) }];
  const cases = {
    "": { ...create(JobSpecSchema), $unknown },
    ".backoff": { backoff: { ...create(BackoffSchema), $unknown } },
    ".concurrency": { concurrency: { ...create(ConcurrencySchema, { key: "k" }), $unknown } },
  };
  for (const [path, spec] of Object.entries(cases)) {
    expect(await verdictOf(enqueue(spec))).toContain(`invalid_argument: spec${path} has a field number 99`);
    expect(await verdictOf(enqueueAll([{}, spec]))).toContain(
      `invalid_argument: specs[1]${path} has a field number 99`,
    );
  }
  expect(await documents.countDocuments()).toBe(0);
});

test("a job is leased from its delay or its run_at on, and not a millisecond before", async () => {
  const { enqueue, lease, clock } = await emptyQueue();
  const due = clock.now() + 10_000;
  const delayed = await enqueue({ id: "delayed", priority: 9, start: { case: "delay", value: seconds(10) } });
  const timed = await enqueue({ id: "timed", start: { case: "runAt", value: timestampFromMs(due) } });
  await enqueue({ id: "past", start: { case: "runAt", value: timestampFromMs(0) } });
  expect([timeOf(delayed.readyAt), timeOf(timed.readyAt)]).toEqual([due, due]);
  clock.advance(9999);
  expect(jobIds(await lease({ maxJobs: 9 }))).toEqual(["past"]);
  clock.advance(1);
  expect(jobIds(await lease({ maxJobs: 9 }))).toEqual(["delayed", "timed"]);
});

test("a job that misses its start deadline expires and is not run late, whoever notices first", async () => {
  const { enqueueAll, start, lease, get, pass, clock } = await emptyQueue();
  const within = { case: "startWithin", value: seconds(5) } as const;
  await start({ id: "begun", startDeadline: within }, { leaseDuration: seconds(1) });
  await enqueueAll([
    { id: "met by a lease", startDeadline: within },
    { id: "swept", executor: "none", startDeadline: { case: "startBy", value: timestampFromMs(clock.now() + 5000) } },
    { id: "delayed", startDeadline: within, start: { case: "delay", value: seconds(3) } },
  ]);
  clock.advance(5000);
  expect(jobIds(await lease())).toEqual(["delayed"]);
  await pass(0);
  for (const id of ["met by a lease", "swept"]) {
    expect(await get(id)).toMatchObject({
      state: JobState.EXPIRED,
      attempt: 0,
      error: expect.stringContaining("start deadline"),
    });
  }
  expect(jobIds(await lease())).toEqual(["begun"]);
});
