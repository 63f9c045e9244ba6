import fc from "fast-check";
import { expect, test } from "vitest";
import type { QueueError } from "../../src/queue/errors.js";
import type { Job } from "../../src/queue/job.js";
import { anyone, ids, steppedEngine } from "../support/engine.js";
import { CANCEL_GRACE, Model, type ModelJob } from "./model.js";

const sometimes = <T>(value: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), fc.constant(undefined), value);
const id = fc.constantFrom(..."abcdefghij");
const labels = fc.subarray(["x", "y"]);
const executor = fc.constantFrom("p", "p", "p", "q");
const seconds = fc.constantFrom(1000, 2000, 5000);
const spec = fc.record({
  id,
  executor,
  labels,
  priority: fc.constantFrom(0, 0, 5),
  maxAttempts: fc.integer({ min: 1, max: 3 }),
  delay: sometimes(seconds),
  timeout: sometimes(seconds),
  startWithin: sometimes(seconds),
  concurrency: fc.option(
    fc.record({
      key: fc.constantFrom("k", "k", "l"),
      limit: fc.constantFrom(1, 1, 2, 3),
      supersede: fc.constantFrom(false, false, false, true),
    }),
    { freq: 2, nil: undefined },
  ),
});
const op = <K extends string, T extends object>(
  weight: number,
  kind: K,
  fields: { [P in keyof T]: fc.Arbitrary<T[P]> },
) => ({
  weight,
  arbitrary: fc.record(fields).map((values) => ({ kind, ...(values as T) })),
});
/** Counted back from the latest lease, so that most are current and some are stale. */
const lease = fc.nat(3);
const operation = fc.oneof(
  op(5, "enqueue", { spec }),
  op(6, "lease", {
    executor,
    labels: fc.oneof(fc.constant(["x", "y"]), labels),
    match: fc.constantFrom("subset", "any", "all"),
    maxJobs: fc.integer({ min: 1, max: 5 }),
    duration: seconds,
  }),
  op(3, "beat", { lease }),
  op(4, "complete", {
    lease,
    outcome: fc.constantFrom("succeeded", "failed", "retry", "retry", "cancelled", "released"),
    pause: fc.constantFrom(0, 1500),
  }),
  op(1, "cancel", { id }),
  op(2, "retry", { id }),
  op(3, "time", { ms: fc.constantFrom(500, 999, 1000, 3000) }),
);

test("the store agrees with the model through random operations and clock steps", { timeout: 240_000 }, async () => {
  const queue = await steppedEngine({ cancelGraceMs: CANCEL_GRACE });
  const { engine, clock } = queue;
  const kindOf = (error: QueueError) => error.kind;
  const met = new Set<string>();

  const property = fc.asyncProperty(fc.array(operation, { minLength: 40, maxLength: 70 }), async (operations) => {
    await Promise.all(["jobs", "keys"].map((name) => queue.collection(name).deleteMany({})));
    const model = new Model(clock.now());
    const leases: Job[] = [];
    for (const [step, action] of operations.entries()) {
      clock.advance(action.kind === "time" ? action.ms : 0);
      model.now = clock.now();
      const held = "lease" in action ? leases.at(-1 - action.lease) : undefined;
      if (action.kind === "enqueue") {
        const [enqueued] = await engine.jobs.enqueue(anyone, [engine.jobs.check(action.spec)]);
        expect(enqueued?.created).toBe(model.enqueue(action.spec));
      } else if (action.kind === "lease") {
        const jobs = await queue.lease({ ...action, executors: [action.executor] });
        expect(ids(jobs)).toEqual(
          model.lease(action.executor, action.labels, action.match, action.maxJobs, action.duration),
        );
        leases.push(...jobs);
      } else if (action.kind === "beat" && held) {
        expect(await queue.beat(held)).toMatchObject(model.beat(held.id, held.attempt));
      } else if (action.kind === "complete" && held) {
        const { outcome, pause } = action;
        const retryAfter = outcome === "retry" || (outcome === "released" && pause > 0) ? pause : undefined;
        const answer = await queue.complete(held, { outcome, retryAfter, result: `$${step}` }).catch(kindOf);
        const seen = typeof answer === "string" || answer.state !== "held" ? answer : { ...answer, state: "queued" };
        expect(seen).toEqual(model.complete(held.id, held.attempt, outcome, `$${step}`, retryAfter));
        met.add(typeof answer === "string" ? answer : `duplicate ${answer.duplicate}`);
      } else if (action.kind === "cancel") {
        await engine.jobs.cancel(anyone, action.id).catch(kindOf);
        model.cancel(action.id);
      } else if (action.kind === "retry") {
        const answer = await engine.operating.retry(anyone, action.id, false).then(() => "retried", kindOf);
        expect(answer).toBe(model.retry(action.id));
      }
      await (action.kind === "time" ? queue.pass() : engine.followUps.idle());
      model.settle();

      const stored = await queue.collection("jobs").find().toArray();
      expect(stored.length).toBe(model.jobs.size);
      for (const job of stored) {
        const { state, attempt, attemptsLeft, readyAt, lease, result, outcomes, hasSlot, spec } = model.jobs.get(
          job._id,
        ) as ModelJob;
        const waitsForSlot = state === "queued" && spec.concurrency && !hasSlot;
        expect({ ...job, result: job.result ?? "", step }).toMatchObject({
          state: waitsForSlot ? "held" : state,
          ...{ attempt, attemptsLeft, readyAt, result, step },
          history: [...outcomes].map(([number, outcome]) => ({ number, outcome })),
        });
        expect(job.lease?.deadline).toBe(lease?.deadline);
        for (const outcome of outcomes.values()) met.add(outcome);
        if (state === "expired" && attempt === 0) met.add("missed its start");
        if (waitsForSlot && readyAt <= model.now) met.add(`held at limit ${spec.concurrency?.limit}`);
        if (job.cancel?.reason.startsWith("Superseded")) met.add("superseded");
      }
    }
  });
  await fc.assert(property, { seed: Number(process.env.MODEL_SEED ?? 7420), numRuns: 30, endOnFailure: true });

  // The seed has to reach the corners, or agreement means little.
  expect([...met]).toEqual(
    expect.arrayContaining([
      ...["lease-expired", "timed-out", "released", "retry", "lease-lost", "duplicate true"],
      ...["missed its start", "held at limit 1", "held at limit 2", "superseded"],
    ]),
  );
});
