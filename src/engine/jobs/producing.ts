import { noSuchJob, QueueError } from "../../queue/errors.js";
import { checkFilter, type JobFilter, type Page, pagePosition, pageToken } from "../../queue/filter.js";
import { sequencer } from "../../queue/ids.js";
import { isFinal, type Job, sizeOf } from "../../queue/job.js";
import { checkCount, checkDuration, checkId, checkPageSize, cut, fitting, LIMITS } from "../../queue/limits.js";
import { mayTouch, type Principal, requireExecutor } from "../../queue/principal.js";
import { checkSpec, type Draft, newJob, type SpecInput } from "../../queue/spec.js";
import { cancel } from "../../queue/transitions.js";
import { Bell } from "../../runtime/bell.js";
import type { View } from "../../store/jobs/document.js";
import type { Insertion } from "../../store/jobs/insert.js";
import { listJobs } from "../../store/jobs/list.js";
import { readJobs } from "../../store/jobs/read.js";
import type { Core } from "../core.js";
import type { Dispatcher } from "./dispatcher.js";
import type { FollowUps } from "./follow-ups.js";
import type { Watchers } from "./watchers.js";
import type { Writer } from "./writer.js";

export type Enqueued = Insertion;

export interface ListOptions {
  full?: boolean;
  pageSize?: number;
  pageToken?: string;
}

/** What producers do with jobs: add, cancel and read them. */
export class Producing {
  readonly nextSeq = sequencer();

  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly dispatcher: Dispatcher,
    private readonly watchers: Watchers,
    private readonly followUps: FollowUps,
    readonly defaultMaxAttempts: number,
  ) {}

  /** @param at What the caller named the spec, such as "specs[3]", for messages. */
  check(spec: SpecInput, at = "spec"): Draft {
    return checkSpec(spec, at, this.defaultMaxAttempts);
  }

  /** Returns one result for each draft, in order. With `brief`, a job that existed comes without its large fields. */
  async enqueue(principal: Principal, drafts: readonly Draft[], { brief = false } = {}): Promise<Enqueued[]> {
    checkCount("specs", drafts.length);
    const { database, clock } = this.core;
    const now = clock.now();
    const jobs = drafts.map((draft) => newJob(draft, this.nextSeq(now), now, principal.executors));
    if (principal.executors) {
      for (const { executor } of jobs) requireExecutor(principal, executor);
      // Before anything is added, so that the refusal changes nothing.
      const ids = drafts.flatMap(({ id }) => id ?? []);
      for (const job of (await readJobs(database, ids, { view: "head" }, now)).values()) requireOwnId(principal, job);
    }
    const handedOver = jobs.length === 1 && jobs[0] ? this.dispatcher.handOver(jobs[0]) : undefined;
    const insertions = handedOver ? [handedOver] : this.writer.insert(jobs.map((job) => ({ job, brief })));
    return Promise.all(
      insertions.map(async (inserting) => {
        const insertion = await inserting;
        const { job } = insertion;
        requireOwnId(principal, job);
        // So that a Lease which follows finds the job ready. The job is safe either way.
        if (job.followUpAt !== undefined && !isFinal(job.state)) await this.followUps.follow(job).catch(() => {});
        return insertion;
      }),
    );
  }

  async cancel(principal: Principal, id: string, reason = ""): Promise<Job> {
    const kept = cut(reason, LIMITS.messageBytes);
    const outcome = await this.writer.changeWhole(checkId("job_id", id), (job, now) =>
      mayTouch(principal, job.executor) ? cancel(job, kept, now, this.core.rules) : job,
    );
    if (outcome === undefined || !mayTouch(principal, outcome.after.executor)) throw noSuchJob(id);
    if (outcome.after !== outcome.before) this.core.log.info({ by: principal.name, job: id }, "cancelled a job");
    return outcome.after;
  }

  async get(principal: Principal, id: string, view: View = "full"): Promise<Job> {
    const { database, clock } = this.core;
    const jobs = await readJobs(database, [checkId("job_id", id)], { view, ...database.confirmed }, clock.now());
    const job = jobs.get(id);
    if (job === undefined || !mayTouch(principal, job.executor)) throw noSuchJob(id);
    return job;
  }

  /** The job once it has finished, or as it stands when the time is up. */
  async wait(principal: Principal, id: string, wait: number, signal?: AbortSignal): Promise<Job> {
    const { waits } = this.core;
    if (checkDuration("wait", wait) === 0 || waits.draining) return this.get(principal, id);
    const bell = new Bell();
    const letGo = waits.holdCall(signal, () => bell.ring());
    const unwatch = this.watchers.watch(id, (job) => {
      if (job === undefined || isFinal(job.state)) bell.ring();
    });
    try {
      const until = performance.now() + Math.min(wait, LIMITS.waitMs);
      for (;;) {
        const job = await this.get(principal, id);
        if (isFinal(job.state) || performance.now() >= until || waits.draining) return job;
        if (!signal?.aborted) await bell.wait(until - performance.now() + 1);
        if (signal?.aborted) return job;
      }
    } finally {
      unwatch();
      letGo();
    }
  }

  async list(principal: Principal, filter: JobFilter, options: ListOptions = {}): Promise<Page<Job>> {
    const selection = checkFilter(filter, principal);
    const page = { before: pagePosition(options.pageToken), limit: checkPageSize(options.pageSize ?? 0) };
    const view = options.full ? "full" : "summary";
    const depth = { ...page, view, enoughBytes: LIMITS.responseBytes } as const;
    const { jobs, next } = await listJobs(this.core.database, selection, depth, this.core.clock.now());
    const items = fitting(jobs, sizeOf);
    const position = items.length < jobs.length ? items.at(-1)?.seq : next;
    return { items, nextPageToken: position === undefined ? "" : pageToken(position) };
  }
}

function requireOwnId(principal: Principal, job: Job): void {
  if (!mayTouch(principal, job.executor)) {
    throw new QueueError("forbidden", `This credential may not use the id ${JSON.stringify(job.id)}. Choose another.`);
  }
}
