/** Times are milliseconds since 1970 on the database's clock, and durations are milliseconds. */

export const FINAL_STATES = ["succeeded", "failed", "cancelled", "expired"] as const;
/** `held` waits for a slot of its concurrency key. Callers see it as queued. */
export const STATES = ["held", "queued", "leased", "running", ...FINAL_STATES] as const;
export const RUNNER_OUTCOMES = ["succeeded", "failed", "retry", "cancelled", "released"] as const;
export const OUTCOMES = [...RUNNER_OUTCOMES, "lease-expired", "timed-out"] as const;

export type FinalState = (typeof FINAL_STATES)[number];
export type State = (typeof STATES)[number];
export type RunnerOutcome = (typeof RUNNER_OUTCOMES)[number];
export type Outcome = (typeof OUTCOMES)[number];

/** Pairs, because a user's key must never become the name of a stored field. */
export type Metadata = [key: string, value: string][];

/** A checked spec with its defaults filled in, less the id and the payload. */
export interface Spec {
  idempotencyKey?: string;
  executor: string;
  labels: string[];
  priority: number;
  maxAttempts: number;
  runAt?: number;
  delay?: number;
  timeout?: number;
  /** Absent is `DEFAULT_BACKOFF`. */
  backoff?: Backoff;
  metadata?: Metadata;
  title?: string;
  concurrency?: Concurrency;
  startBy?: number;
  startWithin?: number;
}

export interface Backoff {
  initial: number;
  max: number;
}

export interface Concurrency {
  key: string;
  limit: number;
  supersede: boolean;
}

/** Who has, or had, an attempt. */
export interface Holder {
  token: string;
  runner: string;
  credential: string;
  /** The runner id may stand in for the token, as for a REST claim. */
  byName?: boolean;
  startedAt: number;
}

export interface Lease extends Holder {
  duration: number;
  deadline: number;
  /** A repeat of that call has returned this lease. */
  recovered?: boolean;
}

export interface Attempt extends Holder {
  number: number;
  outcome: Outcome;
  error?: string;
  endedAt: number;
}

export interface Progress {
  fraction?: number;
  message: string;
}

/**
 * A job as it is stored. Values are never changed in place: a transition returns a new one, and the store writes
 * the fields that differ. A narrow read leaves out the large fields, so a transition sets those and never reads them.
 */
export interface Job {
  id: string;
  /** Changes with every write. A write names the one that it was decided on. */
  rev: number;
  /** Unique, and ordered by creation. It also tells a job from an earlier one that had the same id. */
  seq: string;
  spec: Spec;
  /** The spec's executor, folded. */
  executor: string;
  /** See `laneOf`. */
  lane: string;
  state: State;
  readyAt: number;
  createdAt: number;
  updatedAt: number;
  finishedAt?: number;
  attempt: number;
  attemptsLeft: number;
  lease?: Lease;
  /**
   * Stands for the credential, the runner id and the request id of the call that took the latest lease. It outlives the
   * lease: a lookup in an index whose entries are all soon removed has to step over the removed ones.
   */
  request?: string;
  cancel?: { at: number; reason: string };
  progress?: Progress;
  history: Attempt[];
  payload?: string;
  result?: string;
  error?: string;
  checkpoint?: string;
  /** The deadline to start, until the first lease. */
  startBy?: number;
  /** Names this run of a job with a concurrency key, until it finishes. An operator's retry draws a new one. */
  ticket?: string;
  retriedAt?: number;
  /** There is work to do on other documents, from this time on. */
  followUpAt?: number;
  /** The key's older jobs are still to be cancelled: those of these executors, or of all. */
  superseding?: { executors?: string[] };
  /** The job is to be deleted once its logs are. */
  deleting?: boolean;
  /** The stored document could not be decoded, and this is what could be saved of it. */
  setAside?: boolean;
}

/** A copy with some fields changed. Every copy has the same shape, which makes it several times faster than a spread. */
export function amend(job: Job, fields: Partial<Job>): Job {
  const copy: { [Field in keyof Required<Job>]: Job[Field] } = {
    id: job.id,
    rev: job.rev,
    seq: job.seq,
    spec: job.spec,
    executor: job.executor,
    lane: job.lane,
    state: job.state,
    readyAt: job.readyAt,
    createdAt: job.createdAt,
    updatedAt: job.updatedAt,
    finishedAt: job.finishedAt,
    attempt: job.attempt,
    attemptsLeft: job.attemptsLeft,
    lease: job.lease,
    request: job.request,
    cancel: job.cancel,
    progress: job.progress,
    history: job.history,
    payload: job.payload,
    result: job.result,
    error: job.error,
    checkpoint: job.checkpoint,
    startBy: job.startBy,
    ticket: job.ticket,
    retriedAt: job.retriedAt,
    followUpAt: job.followUpAt,
    superseding: job.superseding,
    deleting: job.deleting,
    setAside: job.setAside,
  };
  return Object.assign(copy, fields);
}

export function isFinal(state: State): state is FinalState {
  return FINAL_STATES.some((final) => final === state);
}

export function isWaiting(state: State): boolean {
  return state === "queued" || state === "held";
}

/** At least as many bytes as the job takes in a response. */
export function sizeOf(job: Job): number {
  const { spec } = job;
  const large = bytes(job.payload) + bytes(job.result) + bytes(job.error) + bytes(job.checkpoint);
  let short = 2 * job.id.length + spec.executor.length + (job.lease?.runner.length ?? 0);
  for (const text of [spec.idempotencyKey, spec.title, spec.concurrency?.key, job.cancel?.reason]) {
    short += text?.length ?? 0;
  }
  short += job.progress?.message.length ?? 0;
  for (const label of spec.labels) short += label.length + 1;
  let lists = 0;
  for (const [key, value] of spec.metadata ?? []) lists += bytes(key) + bytes(value) + 12;
  for (const attempt of job.history) lists += bytes(attempt.runner) + bytes(attempt.error) + 64;
  return 384 + large + 3 * short + lists;
}

function bytes(text: string | undefined): number {
  return text === undefined ? 0 : Buffer.byteLength(text);
}
