import { isFinal, type Job } from "../../queue/job.js";
import { clearFollowUp } from "../../queue/transitions.js";
import { Grouper } from "../../runtime/grouper.js";
import { deleteJobs } from "../../store/jobs/list.js";
import { BATCH, readMarked } from "../../store/jobs/lookups.js";
import { readJobs } from "../../store/jobs/read.js";
import { deleteLogs } from "../../store/logs/chunks.js";
import { addEvents } from "../../store/outbox/events.js";
import type { Core } from "../core.js";
import { settleKeys, supersede } from "../keys/admission.js";
import type { Writer } from "./writer.js";

/** Puts an event in the outbox for each job of one executor that finishes. */
export interface Announcer {
  /** Folded. */
  executor: string;
  /** The event's body, from the whole job. */
  describe(job: Job): string;
}

/** Whole jobs are read this many at a time, as each may be megabytes. */
const WHOLE_JOBS = 50;

/**
 * Does the work that a transition marked on its job, then clears the mark. Each part may be done twice, so a server
 * that dies half way leaves nothing that the next pass of any server does not finish.
 */
export class FollowUps {
  private readonly groups: Grouper<Job, undefined>;

  /** @param announced Called when the outbox has gained an event. */
  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly announcer: Announcer | undefined,
    private readonly announced: () => void,
  ) {
    const run = async (jobs: Job[]): Promise<undefined[]> => {
      await this.work(jobs);
      return jobs.map(() => undefined);
    };
    this.groups = new Grouper({ run, blamesItem: () => false });
  }

  /** Does a marked job's work now. */
  follow(job: Job): Promise<void> {
    return this.groups.submit(job);
  }

  /** The same, where nobody waits for it. If it fails, the mark is still there for `step`. */
  start(job: Job): void {
    this.follow(job).catch(() => {});
  }

  /** Picks up the marks that are due. Returns zero, as the pause before the next step, when there may be more. */
  async step(): Promise<number | undefined> {
    const marked = await readMarked(this.core.database, this.core.clock.now());
    await Promise.all(marked.map((job) => this.follow(job)));
    return marked.length === BATCH ? 0 : undefined;
  }

  idle(): Promise<void> {
    return this.groups.idle();
  }

  private async work(marked: readonly Job[]): Promise<void> {
    const { core, writer } = this;
    const now = core.clock.now();
    const doomed = marked.filter(({ deleting }) => deleting);
    if (doomed.length > 0) {
      const logged = doomed.filter(({ attempt }) => attempt > 0).map(({ seq }) => seq);
      await deleteLogs(core.database, logged);
      await deleteJobs(core.database, doomed);
    }
    const jobs = marked.filter(({ deleting }) => !deleting);
    for (const job of jobs) if (job.superseding) await supersede(core, writer, job);
    const keys = new Set(jobs.flatMap(({ spec }) => spec.concurrency?.key ?? []));
    await settleKeys(core, writer, [...keys], now);
    await this.announce(jobs.filter(({ state, executor }) => isFinal(state) && executor === this.announcer?.executor));
    const seen = new Map(jobs.map((job) => [job.id, job]));
    await writer.apply([...seen.values()], (job) => clearFollowUp(job, seen.get(job.id) ?? job, now));
  }

  /** A job cannot be retried or deleted while it is marked, so one that still is, is as it finished. */
  private async announce(finished: Job[]): Promise<void> {
    const { database, clock } = this.core;
    while (this.announcer && finished.length > 0) {
      const ids = finished.splice(0, WHOLE_JOBS).map(({ id }) => id);
      const jobs = await readJobs(database, ids, { view: "full", ...database.confirmed }, clock.now());
      const events = [];
      for (const job of jobs.values()) {
        if (!isFinal(job.state) || job.followUpAt === undefined || job.deleting) continue;
        events.push({ id: `finished-${job.seq}-${job.retriedAt ?? 0}`, body: this.announcer.describe(job) });
      }
      await addEvents(database, events, clock.now());
      this.announced();
    }
  }
}
