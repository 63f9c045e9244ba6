/** The jobs that each of the sparse indexes exists to find. */
import type { Job } from "../../queue/job.js";
import type { Database } from "../database.js";
import { findJobs } from "./read.js";
import { QUEUE_ORDER } from "./ready.js";

/** How many jobs a background step takes at a time. */
export const BATCH = 500;

/** Not confirmed: a lease that a stale read misses is one that nobody received, and it expires. */
export function readByRequests(database: Database, requests: readonly string[], now: number): Promise<Job[]> {
  const filter = { request: { $in: requests }, lease: { $exists: true } };
  return findJobs(database, "recover", filter, { view: "full", hint: "request" }, now);
}

export function readOverdue(
  database: Database,
  { executors, confirmed }: { executors?: readonly string[]; confirmed: boolean },
  now: number,
): Promise<Job[]> {
  const filter = { "lease.deadline": { $lte: now }, executor: executors && { $in: executors } };
  const depth = confirmed ? { ...database.linearizable, limit: BATCH } : { limit: 1 };
  return findJobs(database, "overdue", filter, { view: "head", hint: "deadline", ...depth }, now);
}

export function readLate(database: Database, now: number): Promise<Job[]> {
  return findJobs(database, "late", { startBy: { $lte: now } }, { view: "head", hint: "startBy", limit: BATCH }, now);
}

export function readMarked(database: Database, now: number): Promise<Job[]> {
  const options = { view: "head", hint: "followUp", limit: BATCH, ...database.durable } as const;
  return findJobs(database, "marked", { followUpAt: { $lte: now } }, options, now);
}

/** The jobs that are next in line for a slot of this key. */
export function readHeld(database: Database, key: string, limit: number, now: number): Promise<Job[]> {
  const filter = { "spec.concurrency.key": key, ticket: { $exists: true }, state: "held", readyAt: { $lte: now } };
  const options = { view: "head", hint: "keyed", sort: QUEUE_ORDER, limit, ...database.confirmed } as const;
  return findJobs(database, "held", filter, options, now);
}

/** Unfinished jobs of a key that were there before this one. One that an operator has retried since is newer. */
export function readSuperseded(database: Database, by: Job, key: string, now: number): Promise<Job[]> {
  const executors = by.superseding?.executors;
  const filter = {
    "spec.concurrency.key": key,
    ticket: { $exists: true },
    seq: { $lt: by.seq },
    retriedAt: { $not: { $gt: by.createdAt } },
    cancel: { $exists: false },
    executor: executors && { $in: executors },
  };
  const options = { view: "head", hint: "keyed", limit: BATCH, ...database.confirmed } as const;
  return findJobs(database, "superseded", filter, options, now);
}
