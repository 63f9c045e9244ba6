import type { Job } from "../../queue/job.js";
import { Grouper, type GrouperOptions } from "../../runtime/grouper.js";
import { isBadData } from "../../store/errors.js";
import { headOf, type View } from "../../store/jobs/document.js";
import { type Insertion, insertJobs, type Newcomer } from "../../store/jobs/insert.js";
import { type Outcome, type Step, transition } from "../../store/jobs/transition.js";
import type { Change } from "../../store/jobs/write.js";
import type { Core } from "../core.js";

export type Decide = Step["decide"];

/** A durable write of one job. `before` is absent for a new one. */
export interface Written {
  before?: Job;
  after: Job;
}

interface Request extends Step {
  bytes: number;
}

const MAX_REMEMBERED = 20_000;
const LARGE_GROUP = 200;

/** Every write of a job by this server goes through here, and is reported to `written` before it is acknowledged. */
export class Writer {
  /** Held jobs as this server last wrote them, so that a heartbeat or a Complete needs no read. */
  private readonly held = new Map<string, Job>();
  private readonly inserts: Grouper<Newcomer, Insertion>;
  /** Takes calls while `inserts` is busy with a large group, so that one is encoded while MongoDB stores the other. */
  private readonly overflow: Grouper<Newcomer, Insertion>;
  private readonly updates: Grouper<Request, Outcome>;

  constructor(
    private readonly core: Core,
    private readonly written: (writes: readonly Written[]) => void,
  ) {
    const inserting: GrouperOptions<Newcomer, Insertion> = {
      run: (newcomers) => this.runInserts(newcomers),
      blamesItem: isBadData,
      weigh: ({ job: { payload = "", spec } }) =>
        3 * payload.length + (spec.metadata || spec.labels.length > 8 ? 6000 : 0),
    };
    this.inserts = new Grouper(inserting);
    this.overflow = new Grouper(inserting);
    this.updates = new Grouper({
      run: (requests) => this.runUpdates(requests),
      blamesItem: isBadData,
      weigh: ({ bytes }) => bytes,
    });
  }

  /** The jobs of one call are written in their order. */
  insert(newcomers: readonly Newcomer[]): Promise<Insertion>[] {
    const grouper = this.inserts.load > this.overflow.load + LARGE_GROUP ? this.overflow : this.inserts;
    return newcomers.map((newcomer) => grouper.submit(newcomer));
  }

  /**
   * Changes a job, in a write that it shares with other calls. The job is read without its large fields.
   * @param bytes The most that the change adds in users' text.
   */
  change(id: string, decide: Decide, bytes = 0): Promise<Outcome> {
    return this.updates.submit({ id, decide, bytes });
  }

  /** Changes a job that the caller is to be shown whole. */
  async changeWhole(id: string, decide: Decide): Promise<Outcome> {
    const [outcome] = await this.run([{ id, decide }], "full", true);
    return outcome;
  }

  /** Changes jobs that were just read, and returns each as it was left. One that needed no change may be stale. */
  async apply(jobs: readonly Job[], decide: Decide, view: View = "head"): Promise<Change[]> {
    const known = new Map(jobs.map((job) => [job.id, job]));
    const steps = [...known.keys()].map((id) => ({ id, decide }));
    return (await this.run(steps, view, false, known)).filter((outcome) => outcome !== undefined);
  }

  /** Drops what is remembered of leases that have run out, which another server may have ended. */
  forgetOverdue(now: number): void {
    for (const [id, { lease }] of this.held) if (lease === undefined || lease.deadline < now) this.held.delete(id);
  }

  async idle(): Promise<void> {
    await Promise.all([this.inserts.idle(), this.overflow.idle(), this.updates.idle()]);
  }

  private async runInserts(newcomers: Newcomer[]): Promise<Insertion[]> {
    const insertions = await insertJobs(this.core.database, newcomers, this.core.clock.now());
    this.report(insertions.filter(({ created }) => created).map(({ job }) => ({ after: job })));
    return insertions;
  }

  private async runUpdates(requests: Request[]): Promise<Outcome[]> {
    try {
      return await this.run(requests, "head", true, this.held);
    } catch (error) {
      for (const { id } of requests) this.held.delete(id);
      throw error;
    }
  }

  private run(
    steps: readonly Step[],
    view: View,
    confirm: boolean,
    known?: ReadonlyMap<string, Job>,
  ): Promise<Outcome[]> {
    const { database, clock } = this.core;
    const written = (changes: Change[]): void => this.report(changes);
    return transition(database, steps, { view, confirm, known, written }, clock);
  }

  private report(writes: readonly Written[]): void {
    for (const { after } of writes) {
      this.held.delete(after.id);
      if (after.lease && this.held.size < MAX_REMEMBERED) this.held.set(after.id, headOf(after));
    }
    this.written(writes);
  }
}
