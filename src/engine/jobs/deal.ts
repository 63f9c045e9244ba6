import { type Job, sizeOf } from "../../queue/job.js";
import { LIMITS } from "../../queue/limits.js";
import { type Grant, isLate } from "../../queue/transitions.js";

interface Taker {
  maxJobs: number;
  lease: Grant;
}

/** Fills each waiter in turn, as far as its count and a response's size allow. A job that is late goes to none. */
export function* deal<Waiter extends Taker>(
  jobs: readonly Job[],
  waiters: readonly Waiter[],
  now: number,
): Generator<[Job, Waiter | undefined]> {
  let [at, count, bytes] = [0, 0, 0];
  for (const job of jobs) {
    if (isLate(job, now)) {
      yield [job, undefined];
      continue;
    }
    // The most that `sizeOf` counts for a runner's id, so that a repeat of the call can return all of these too.
    const size = sizeOf(job) + 3 * LIMITS.idBytes;
    if (count > 0 && (count === waiters[at]?.maxJobs || bytes + size > LIMITS.responseBytes)) {
      [at, count, bytes] = [at + 1, 0, 0];
    }
    const waiter = waiters[at];
    if (waiter === undefined) return;
    [count, bytes] = [count + 1, bytes + size];
    yield [job, waiter];
  }
}
