import { randomUUID } from "node:crypto";
import { invalid } from "./errors.js";
import { derivedId, newSecret } from "./ids.js";
import type { Backoff, Concurrency, Job, Metadata, Spec } from "./job.js";
import {
  checkCount,
  checkDuration,
  checkId,
  checkName,
  checkNames,
  checkRange,
  checkSize,
  LIMITS,
  tooLarge,
} from "./limits.js";
import { DEFAULT_EXECUTOR, fold, foldAll, laneOf, type Route } from "./route.js";

export const DEFAULT_BACKOFF: Backoff = { initial: 1000, max: 600_000 };

/** A spec as a producer sent it. An empty text or a zero count is as good as none. */
export interface SpecInput extends Partial<Omit<Spec, "backoff" | "concurrency">> {
  id?: string;
  payload?: string;
  backoff?: Partial<Backoff>;
  concurrency?: Partial<Concurrency>;
}

/** A job that may be enqueued. */
export interface Draft {
  id?: string;
  payload: string;
  spec: Spec;
}

/** @param at What the caller named the spec, such as "specs[3]", for messages. */
export function checkSpec(input: SpecInput, at: string, defaultMaxAttempts: number): Draft {
  const spec: Spec = {
    executor: input.executor?.trim() ? checkName(`${at}.executor`, input.executor) : DEFAULT_EXECUTOR,
    labels: checkNames(`${at}.labels`, input.labels ?? []),
    priority: checkRange(`${at}.priority`, input.priority ?? 0, -LIMITS.priority, LIMITS.priority),
    maxAttempts: checkRange(`${at}.max_attempts`, input.maxAttempts || defaultMaxAttempts, 1, LIMITS.maxAttempts),
  };
  if (input.id && input.idempotencyKey) throw invalid(`${at} has both id and idempotency_key; set only one.`);
  if (input.idempotencyKey) spec.idempotencyKey = checkId(`${at}.idempotency_key`, input.idempotencyKey);
  if (input.runAt !== undefined) spec.runAt = input.runAt;
  if (input.delay !== undefined) spec.delay = checkDuration(`${at}.delay`, input.delay);
  if (input.timeout !== undefined) spec.timeout = checkDuration(`${at}.timeout`, input.timeout, 1);
  if (input.backoff) spec.backoff = checkBackoff(`${at}.backoff`, input.backoff);
  if (input.metadata?.length) spec.metadata = checkMetadata(`${at}.metadata`, input.metadata);
  if (input.title) spec.title = checkSize(`${at}.title`, input.title, LIMITS.titleBytes);
  if (input.concurrency) spec.concurrency = checkConcurrency(`${at}.concurrency`, input.concurrency);
  if (input.startBy !== undefined) spec.startBy = input.startBy;
  if (input.startWithin !== undefined) spec.startWithin = checkDuration(`${at}.start_within`, input.startWithin, 1);
  if (spec.startBy !== undefined && spec.runAt !== undefined && spec.startBy <= spec.runAt) {
    throw invalid(`${at}.start_by is not after ${at}.run_at, so the job could never run.`);
  }
  const advice = "Store large inputs elsewhere and pass a reference.";
  return {
    id: input.id ? checkId(`${at}.id`, input.id) : undefined,
    payload: checkSize(`${at}.payload`, input.payload ?? "", LIMITS.payloadBytes, advice),
    spec,
  };
}

function checkBackoff(at: string, input: Partial<Backoff>): Backoff {
  const initial = checkDuration(`${at}.initial`, input.initial ?? DEFAULT_BACKOFF.initial);
  const max = checkDuration(`${at}.max`, input.max ?? Math.max(initial, DEFAULT_BACKOFF.max));
  if (input.initial !== undefined && max < initial) throw invalid(`${at}.max is less than ${at}.initial.`);
  return { initial: Math.min(initial, max), max };
}

export function checkMetadata(at: string, pairs: Metadata): Metadata {
  checkCount(at, pairs.length, LIMITS.metadataPairs);
  let size = 0;
  for (const text of pairs.flat()) size += Buffer.byteLength(checkSize(at, text, LIMITS.metadataBytes));
  if (size > LIMITS.metadataBytes) throw tooLarge(at, size, LIMITS.metadataBytes);
  return pairs;
}

function checkConcurrency(at: string, input: Partial<Concurrency>): Concurrency {
  return {
    key: checkId(`${at}.key`, input.key ?? ""),
    limit: checkRange(`${at}.limit`, input.limit || 1, 1, LIMITS.items),
    supersede: input.supersede ?? false,
  };
}

export function routeOf(spec: Spec): Route {
  return { executor: fold(spec.executor), labels: spec.labels.length === 0 ? [] : foldAll(spec.labels) };
}

/** @param scope The executors whose jobs this one may supersede. Absent is all. */
export function newJob({ id, payload, spec }: Draft, seq: string, now: number, scope?: readonly string[]): Job {
  const route = routeOf(spec);
  const readyAt = Math.max(now, spec.runAt ?? now + (spec.delay ?? 0));
  const job: Job = {
    id: id ?? (spec.idempotencyKey === undefined ? randomUUID() : derivedId(route.executor, spec.idempotencyKey)),
    rev: 0,
    seq,
    spec,
    executor: route.executor,
    lane: laneOf(route, spec.priority),
    state: "queued",
    readyAt,
    createdAt: now,
    updatedAt: now,
    attempt: 0,
    attemptsLeft: spec.maxAttempts,
    history: [],
    payload,
  };
  const startBy = spec.startWithin === undefined ? spec.startBy : readyAt + spec.startWithin;
  if (startBy !== undefined) job.startBy = startBy;
  if (spec.concurrency?.supersede) job.superseding = { executors: scope && [...scope] };
  return spec.concurrency ? { ...job, ...awaitingSlot(now) } : job;
}

/** The server that marks a job does the work at once. Other servers step in after this long. */
export const FOLLOW_UP_DELAY_MS = 1000;

export function awaitingSlot(now: number): Pick<Job, "state" | "ticket" | "followUpAt"> {
  return { state: "held", ticket: newSecret(), followUpAt: now + FOLLOW_UP_DELAY_MS };
}

export function specDiffers(a: Job, b: Job): boolean {
  return a.payload !== b.payload || laneOf(routeOf(a.spec), 0) !== laneOf(routeOf(b.spec), 0);
}
