import { create } from "@bufbuild/protobuf";
import { JobFilterSchema, type JobFilter as WireFilter } from "../../gen/leasehold/v1/admin_pb.js";
import type { Job as WireJob } from "../../gen/leasehold/v1/job_pb.js";
import { invalid } from "./error.js";
import { type StoredSpec, specOf } from "./spec.js";
import { checkKeys, checkList, dateOf, nameOf, numberOf, sureDateOf, toTimestamp } from "./values.js";

const STATES = ["queued", "leased", "running", "succeeded", "failed", "cancelled", "expired"] as const;
const OUTCOMES = ["succeeded", "failed", "retry", "cancelled", "released", "lease_expired", "timed_out"] as const;

export type JobState = (typeof STATES)[number];

/** One ended lease. */
export interface Attempt {
  number: number;
  runnerId: string;
  outcome: (typeof OUTCOMES)[number] | "unknown";
  error: string;
  startedAt: Date;
  endedAt: Date;
}

/** A job as it stands. Text that is not set is "". */
export interface Job extends StoredSpec {
  id: string;
  state: JobState | "unknown";
  /** How many leases the job has had. */
  attempt: number;
  attemptsLeft: number;
  cancelRequested: boolean;
  cancelReason: string;
  runnerId: string;
  leaseExpiresAt?: Date;
  result: string;
  error: string;
  checkpoint: string;
  progress?: { fraction?: number; message: string };
  /** The latest 20 ended attempts, oldest first. */
  history: Attempt[];
  createdAt: Date;
  updatedAt: Date;
  readyAt?: Date;
  finishedAt?: Date;
}

/** Passes the jobs that meet every field that is set. */
export interface JobFilter {
  states?: readonly JobState[];
  executor?: string;
  /** The job has all of these. */
  labels?: readonly string[];
  metadata?: Readonly<Record<string, string>>;
  /** The job is held by this runner. */
  runnerId?: string;
  concurrencyKey?: string;
  createdAfter?: Date;
  createdBefore?: Date;
}

export function jobOf(job: WireJob): Job {
  return {
    id: job.id,
    state: nameOf(STATES, job.state),
    ...specOf(job.spec),
    attempt: job.attempt,
    attemptsLeft: job.attemptsLeft,
    cancelRequested: job.cancelRequested,
    cancelReason: job.cancelReason,
    runnerId: job.runnerId,
    leaseExpiresAt: dateOf(job.leaseExpiresAt),
    result: job.result,
    error: job.error,
    checkpoint: job.checkpoint,
    progress: job.progress && { fraction: job.progress.fraction, message: job.progress.message },
    history: job.history.map((attempt) => ({
      number: attempt.number,
      runnerId: attempt.runnerId,
      outcome: nameOf(OUTCOMES, attempt.outcome),
      error: attempt.error,
      startedAt: sureDateOf(attempt.startedAt),
      endedAt: sureDateOf(attempt.endedAt),
    })),
    createdAt: sureDateOf(job.createdAt),
    updatedAt: sureDateOf(job.updatedAt),
    readyAt: dateOf(job.readyAt),
    finishedAt: dateOf(job.finishedAt),
  };
}

export function toWireFilter(filter: JobFilter): WireFilter {
  checkKeys(
    filter,
    ["states", "executor", "labels", "metadata", "runnerId", "concurrencyKey", "createdAfter", "createdBefore"],
    "A filter",
  );
  if (filter.states !== undefined && !Array.isArray(filter.states)) throw invalid("states must be an array.");
  return create(JobFilterSchema, {
    ...filter,
    states: filter.states?.map((state) => numberOf(STATES, state, "A state")),
    labels: checkList(filter.labels, "labels"),
    createdAfter: toTimestamp(filter.createdAfter, "createdAfter"),
    createdBefore: toTimestamp(filter.createdBefore, "createdBefore"),
  });
}
