import { setMaxListeners } from "node:events";
import { type Page, pageOf, pagePosition } from "../../queue/filter.js";
import { checkPageSize, fitting } from "../../queue/limits.js";
import { reasonOf } from "../../runtime/loop.js";
import { addEvents, claimEvents, countUndelivered, type OutboxEvent, settleEvents } from "../../store/outbox/events.js";
import { addSpawns, listSpawns, type Spawn, type SpawnInput } from "../../store/outbox/spawn-log.js";
import type { Core } from "../core.js";

export type { OutboxEvent, Spawn, SpawnInput };

/** Delivers one event, or rejects. The error's message is logged. */
export type Deliver = (event: OutboxEvent, signal: AbortSignal) => Promise<void>;

const BATCH = 32;
const DELIVERY_TIMEOUT_MS = 10_000;
/** How long a server that died during a delivery keeps the others off the event. */
const CLAIM_MS = DELIVERY_TIMEOUT_MS + 5000;
const BACKOFF_MS = { initial: 1000, max: 300_000 };

/** Events that await delivery to a sink, at least once and in no fixed order, and the log of emitted tasks. */
export class Outbox {
  private failing = false;

  /** @param wake Has `step` run soon. */
  constructor(
    private readonly core: Core,
    private readonly nextSeq: (now: number) => string,
    private readonly wake: () => void,
  ) {}

  /** An event whose id has been added before is left out, whether or not it was delivered. */
  async add(events: readonly OutboxEvent[]): Promise<void> {
    await addEvents(this.core.database, events, this.core.clock.now());
    this.wake();
  }

  undelivered(): Promise<number> {
    return countUndelivered(this.core.database);
  }

  /** Returns for each entry whether it is new. */
  logSpawns(entries: readonly SpawnInput[]): Promise<boolean[]> {
    const now = this.core.clock.now();
    const spawns = entries.map((entry) => ({ ...entry, seq: this.nextSeq(now), createdAt: now }));
    return addSpawns(this.core.database, spawns);
  }

  /** Newest first. */
  async listSpawns(query: { trigger?: string; pageSize?: number; pageToken?: string }): Promise<Page<Spawn>> {
    const limit = checkPageSize(query.pageSize ?? 0);
    const page = { trigger: query.trigger, before: pagePosition(query.pageToken), limit: limit + 1 };
    const found = await listSpawns(this.core.database, page);
    const items = fitting(found.slice(0, limit), ({ body }) => Buffer.byteLength(body) + 1024);
    return pageOf(items, items.length < found.length, ({ seq }) => seq);
  }

  /** Tries the events that are due. Returns zero, as the pause before the next step, when there may be more. */
  async step(deliver: Deliver, stop: AbortSignal): Promise<number | undefined> {
    const { database, clock, log } = this.core;
    const events = await claimEvents(database, BATCH, clock.now() + CLAIM_MS, clock.now());
    if (events.length === 0) return undefined;
    let failure: string | undefined;
    const results = await Promise.all(
      events.map(async ({ id, body, failures }) => {
        try {
          await withTimeout(stop, (signal) => deliver({ id, body }, signal));
          return { id };
        } catch (error) {
          failure = reasonOf(error);
          const pause = Math.min(BACKOFF_MS.initial * 2 ** failures, BACKOFF_MS.max);
          return { id, retryAt: clock.now() + Math.ceil(pause * (1 - 0.2 * Math.random())) };
        }
      }),
    );
    await settleEvents(database, results, clock.now());
    if (failure !== undefined && !this.failing) log.warn({ reason: failure }, "the sink did not take an event");
    this.failing = failure !== undefined;
    return results.some(({ retryAt }) => retryAt === undefined) ? 0 : undefined;
  }
}

async function withTimeout(stop: AbortSignal, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const own = new AbortController();
  const abort = (): void => own.abort(new Error("The delivery took too long, or the server is stopping."));
  const timer = setTimeout(abort, stop.aborted ? 0 : DELIVERY_TIMEOUT_MS);
  setMaxListeners(BATCH, stop);
  stop.addEventListener("abort", abort);
  try {
    await work(own.signal);
  } finally {
    clearTimeout(timer);
    stop.removeEventListener("abort", abort);
  }
}
