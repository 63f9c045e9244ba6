/**
 * The state machine. Each function takes a job as it was read and returns it as it should be, or the same object when
 * its guard does not hold. The store writes the difference only if the job's `rev` is still the one that was read, so
 * every condition checked here holds at the moment of the write.
 */
import {
  amend,
  type FinalState,
  isFinal,
  isWaiting,
  type Job,
  type Lease,
  type Outcome,
  type Progress,
} from "./job.js";
import { LIMITS } from "./limits.js";
import { awaitingSlot, DEFAULT_BACKOFF, FOLLOW_UP_DELAY_MS } from "./spec.js";

/** The settings that transitions depend on. */
export interface Rules {
  cancelGraceMs: number;
  /** The executor whose jobs leave an event in the outbox when they finish. */
  announcedExecutor?: string;
}

export type Grant = Omit<Lease, "token" | "deadline" | "startedAt"> & Pick<Job, "request">;

export function grant(job: Job, terms: Grant, token: string, now: number): Job {
  if (job.state !== "queued" || job.readyAt > now || isLate(job, now)) return job;
  const { runner, credential, byName, duration, request } = terms;
  const deadline = now + Math.min(duration, job.spec.timeout ?? Infinity);
  return amend(job, {
    state: "leased",
    attempt: job.attempt + 1,
    attemptsLeft: job.attemptsLeft - 1,
    lease: { token, runner, credential, byName, startedAt: now, duration, deadline },
    request,
    progress: undefined,
    startBy: undefined,
    updatedAt: now,
  });
}

/** The time past which no heartbeat extends the lease: Infinity when neither a timeout nor a cancel bounds it. */
export function stopAt(job: Job, lease: Lease, rules: Rules): number {
  const cancelAt = job.cancel ? job.cancel.at + rules.cancelGraceMs : Infinity;
  return Math.max(lease.deadline, Math.min(timeoutAt(job, lease), cancelAt));
}

function timeoutAt(job: Job, lease: Lease): number {
  return lease.startedAt + (job.spec.timeout ?? Infinity);
}

function renewed(job: Job, lease: Lease, duration: number, now: number, rules: Rules): Lease {
  return { ...lease, deadline: Math.max(lease.deadline, Math.min(now + duration, stopAt(job, lease, rules))) };
}

export interface Beat {
  progress?: Progress;
  checkpoint?: string;
  /** For this beat alone, in place of the lease's own. */
  duration?: number;
}

/** @param lease The job's lease, which the caller has proved to be its own. */
export function extend(job: Job, lease: Lease, beat: Beat, now: number, rules: Rules): Job {
  return amend(job, {
    state: "running",
    lease: renewed(job, lease, beat.duration ?? lease.duration, now, rules),
    progress: beat.progress ?? job.progress,
    checkpoint: beat.checkpoint ?? job.checkpoint,
    updatedAt: now,
  });
}

/** Renews a lease for a repeat of the call that took it. */
export function recover(job: Job, request: string, now: number, rules: Rules): Job {
  const { lease } = job;
  if (lease === undefined || job.request !== request) return job;
  return amend(job, { lease: { ...renewed(job, lease, lease.duration, now, rules), recovered: true }, updatedAt: now });
}

export interface Ending {
  outcome: Outcome;
  result?: string;
  error?: string;
  retryAfter?: number;
  checkpoint?: string;
}

/** @param lease The job's lease, which the caller has the right to end. */
export function endAttempt(job: Job, lease: Lease, ending: Ending, now: number, rules: Rules): Job {
  const { outcome, error } = ending;
  const { token, runner, credential, byName, startedAt } = lease;
  const attempt = { number: job.attempt, token, runner, credential, byName, startedAt, endedAt: now, outcome };
  // A narrow read lacks the texts of earlier attempts, so they are overwritten even when there is nothing to say.
  const blank = job.attempt > 1 || job.retriedAt !== undefined ? "" : undefined;
  const ended: Job = amend(job, {
    lease: undefined,
    attemptsLeft: job.attemptsLeft + (outcome === "released" ? 1 : 0),
    history: [...job.history.slice(1 - LIMITS.history), error ? { ...attempt, error } : attempt],
    result: ending.result || blank,
    error: error || blank,
    checkpoint: ending.checkpoint ?? job.checkpoint,
    updatedAt: now,
  });
  if (outcome === "succeeded" || outcome === "failed" || outcome === "cancelled") {
    return finish(ended, outcome, now, rules);
  }
  if (outcome === "retry" && ended.attemptsLeft <= 0) return finish(ended, "failed", now, rules);
  if (job.cancel) return finish(ended, "cancelled", now, rules);
  if (ended.attemptsLeft <= 0) return finish(ended, "expired", now, rules);
  const pause = ending.retryAfter ?? (outcome === "retry" ? backoff(job) : undefined);
  return amend(ended, { state: "queued", readyAt: pause === undefined ? job.readyAt : now + pause });
}

function backoff({ spec, attemptsLeft }: Job): number {
  const { initial, max } = spec.backoff ?? DEFAULT_BACKOFF;
  const doublings = Math.min(spec.maxAttempts - attemptsLeft - 1, 64);
  return Math.ceil(Math.min(initial * 2 ** doublings, max) * (1 - 0.2 * Math.random()));
}

export function expireLease(job: Job, now: number, rules: Rules): Job {
  const { lease } = job;
  if (lease === undefined) return job;
  if (lease.deadline > now) return job;
  if (lease.deadline >= timeoutAt(job, lease)) {
    const error = `The attempt outran its timeout of ${(lease.deadline - lease.startedAt) / 1000} s.`;
    return endAttempt(job, lease, { outcome: "timed-out", error }, now, rules);
  }
  const error = job.cancel
    ? "The lease ran out after the job was cancelled."
    : "The lease ran out: its runner sent no heartbeat in time.";
  return endAttempt(job, lease, { outcome: "lease-expired", error }, now, rules);
}

export function isLate(job: Job, now: number): boolean {
  return job.startBy !== undefined && job.startBy <= now;
}

export function expireUnstarted(job: Job, now: number, rules: Rules): Job {
  if (!isWaiting(job.state) || !isLate(job, now)) return job;
  return finish(amend(job, { error: "No runner leased the job before its start deadline." }), "expired", now, rules);
}

export function cancel(job: Job, reason: string, now: number, rules: Rules): Job {
  if (isFinal(job.state) || job.cancel) return job;
  const asked: Job = amend(job, { cancel: { at: now, reason }, updatedAt: now });
  return job.lease ? asked : finish(asked, "cancelled", now, rules);
}

function finish(job: Job, state: FinalState, now: number, rules: Rules): Job {
  const marked = job.ticket !== undefined || job.executor === rules.announcedExecutor;
  return amend(job, {
    state,
    finishedAt: now,
    updatedAt: now,
    startBy: undefined,
    ticket: undefined,
    followUpAt: marked ? now + FOLLOW_UP_DELAY_MS : job.followUpAt,
  });
}

/** Makes a job ready, once its key's document has a slot for this ticket. */
export function admit(job: Job, ticket: string, now: number): Job {
  return job.state === "held" && job.ticket === ticket ? amend(job, { state: "queued", updatedAt: now }) : job;
}

/** Finished, with no follow-up work left that needs the job as it is. */
export function isSettled(job: Job): boolean {
  return isFinal(job.state) && job.followUpAt === undefined;
}

export function retry(job: Job, keepCheckpoint: boolean, now: number): Job {
  if (!isSettled(job) || job.setAside) return job;
  return amend(job, {
    state: "queued",
    readyAt: now,
    attemptsLeft: job.spec.maxAttempts,
    cancel: undefined,
    finishedAt: undefined,
    progress: undefined,
    checkpoint: keepCheckpoint ? job.checkpoint : "",
    retriedAt: Math.max(now, (job.retriedAt ?? 0) + 1),
    updatedAt: now,
    ...(job.spec.concurrency && awaitingSlot(now)),
  });
}

export function markForDeletion(job: Job, now: number): Job {
  return isSettled(job) ? amend(job, { deleting: true, followUpAt: now + FOLLOW_UP_DELAY_MS }) : job;
}

/** Clears the mark that `seen` had, unless the job has since finished or started over, which marks it anew. */
export function clearFollowUp(job: Job, seen: Job, now: number): Job {
  const same = job.seq === seen.seq && job.ticket === seen.ticket && job.retriedAt === seen.retriedAt;
  if (!same || job.followUpAt === undefined || job.deleting) return job;
  // A job asks for a slot when it is due, not before.
  const followUpAt = job.state === "held" && job.readyAt > now ? job.readyAt : undefined;
  return amend(job, { followUpAt, superseding: undefined });
}
