import type { Job } from "../../queue/job.js";
import { LIMITS } from "../../queue/limits.js";
import { chunks } from "../../runtime/chunks.js";
import { readJobs } from "../../store/jobs/read.js";
import type { Core } from "../core.js";

/** Gets a durable state of the job, without its large fields; or nothing, if it is gone. It may get one twice. */
export type Listener = (job: Job | undefined) => void;

const POLL_MS = 2000;

/** Tells streams and waiting calls of changes to their jobs: this server's at once, others' by a hint or a poll. */
export class Watchers {
  private readonly listeners = new Map<string, Set<Listener>>();
  private readonly doubted = new Set<string>();
  private pollAt = 0;

  /** @param wake Has `step` run soon. */
  constructor(
    private readonly core: Core,
    private readonly wake: () => void,
  ) {}

  watch(id: string, listener: Listener): () => void {
    const listeners = this.listeners.get(id) ?? new Set();
    this.listeners.set(id, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && listeners.size === 0) this.listeners.delete(id);
    };
  }

  notify(job: Job): void {
    for (const listener of this.listeners.get(job.id) ?? []) listener(job);
  }

  /** Has these jobs read again, or all, as far as anyone is watching them. */
  doubt(ids: Iterable<string> = this.listeners.keys()): void {
    for (const id of ids) if (this.listeners.has(id)) this.doubted.add(id);
    if (this.doubted.size > 0) this.wake();
  }

  /** Returns the pause before the next step. */
  async step(): Promise<number> {
    const { database, clock } = this.core;
    const started = performance.now();
    const polling = started >= this.pollAt;
    const ids = [...(polling ? this.listeners.keys() : this.doubted)];
    this.doubted.clear();
    for (const some of chunks(ids, LIMITS.items)) {
      // One that starts to listen during the read may know of a later state than the read returns.
      const audiences = some.map((id) => ({ id, listeners: [...(this.listeners.get(id) ?? [])] }));
      const jobs = await readJobs(database, some, { view: "head", ...database.confirmed }, clock.now());
      for (const { id, listeners } of audiences) {
        for (const listener of listeners) if (this.listeners.get(id)?.has(listener)) listener(jobs.get(id));
      }
    }
    const ended = performance.now();
    if (polling) this.pollAt = ended + Math.min(Math.max(POLL_MS, 30 * (ended - started)), 10_000);
    return this.pollAt - ended;
  }
}
