import { QueueError } from "../../queue/errors.js";
import { newSecret } from "../../queue/ids.js";
import type { Job } from "../../queue/job.js";
import { LIMITS } from "../../queue/limits.js";
import { compareRanks, type Offer, type Rank, type Route, rankOf, selects } from "../../queue/route.js";
import { routeOf } from "../../queue/spec.js";
import { expireUnstarted, type Grant, grant, isLate } from "../../queue/transitions.js";
import { Bell } from "../../runtime/bell.js";
import { groupBy, mapWide } from "../../runtime/chunks.js";
import type { Insertion } from "../../store/jobs/insert.js";
import type { Core } from "../core.js";
import type { Controls } from "../runners/controls.js";
import { deal } from "./deal.js";
import { LaneKeeper } from "./lane-keeper.js";
import { firstLanes, type Lane } from "./lanes.js";
import type { Writer } from "./writer.js";

/** One Lease call. */
export interface Demand {
  offer: Offer;
  offerKey: string;
  maxJobs: number;
  lease: Grant;
}

interface Waiter extends Demand {
  /** It goes on waiting when there is nothing for it. */
  patient: boolean;
  /** The lanes have been read since it came, or need not be. */
  looked: boolean;
  /** Rounds in which it got nothing, though there may have been something. */
  misses: number;
  resolve: (jobs: Job[]) => void;
  reject: (error: unknown) => void;
}

/** Waiters that share one read, as their offers select the same lanes. */
interface Party {
  waiters: Waiter[];
  lanes: Lane[];
  wanted: number;
  /** The first lane that was left out of the read: jobs from here on may have a better one before them. */
  bound?: Rank;
}

const MAX_PARTIES = 32;
const MAX_MISSES = 100;
const CROWD = 50;
const LULL_MS = 250;

/**
 * Hands out jobs, in rounds: one read for each set of lanes and one write for all the waiting calls. Calls on one
 * server thus never fight over the oldest job, and one that finds no lane due costs the database nothing.
 */
export class Dispatcher {
  readonly keeper: LaneKeeper;
  /** Oldest first. A waiter that is in a round is taken out of `parked` and `awake`, but stays here. */
  private readonly waiters = new Set<Waiter>();
  private readonly parked = new Set<Waiter>();
  private readonly awake = new Set<Waiter>();
  private readonly lull = new Bell();
  private lullEnded: Promise<unknown> | undefined;
  private stirred = false;
  private running: Promise<void> | undefined;
  private round: Promise<void> | undefined;
  private handingOver: Promise<void> | undefined;
  /** How many jobs other servers took from under the last round. */
  private lost = 0;

  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly controls: Controls,
  ) {
    this.keeper = new LaneKeeper(core, () => this.wake());
  }

  /** `hurry` ends the wait. Jobs that are being claimed for the call at that moment are still returned. */
  take(demand: Demand, patient: boolean): { jobs: Promise<Job[]>; hurry: () => void } {
    // The spread comes last, or V8 would give each of thousands of waiters a hidden class of its own.
    const waiter: Waiter = { patient, looked: patient, misses: 0, resolve: () => {}, reject: () => {}, ...demand };
    const jobs = new Promise<Job[]>((resolve, reject) => Object.assign(waiter, { resolve, reject }));
    this.admit(waiter);
    const hurry = (): void => {
      waiter.patient = false;
      if (this.parked.has(waiter)) this.answer(waiter, []);
    };
    return { jobs, hurry };
  }

  /**
   * Stores a new job as leased already, if a waiting call would be given it next, which saves that call a read and a
   * write. The producer is shown the job as it was before the lease. Returns nothing if there is no such call.
   */
  handOver(job: Job): Promise<Insertion> | undefined {
    const now = this.core.clock.now();
    const waiter = this.running || this.controls.pauseOf(job.executor) ? undefined : this.parkedFor(routeOf(job.spec));
    if (waiter === undefined || this.keeper.lanes.due(waiter.offer, now).length > 0) return undefined;
    const granted = grant(job, waiter.lease, newSecret(), now);
    const [inserting] = granted === job ? [] : this.writer.insert([{ job: granted, brief: false }]);
    if (inserting === undefined) return undefined;
    this.remove(waiter);
    const ended = inserting.then(
      ({ created }) => (created ? waiter.resolve([granted]) : this.admit(waiter)),
      waiter.reject,
    );
    this.handingOver = Promise.all([this.handingOver, ended]).then(() => {});
    return inserting.then((insertion) => (insertion.created ? { ...insertion, job } : insertion));
  }

  /**
   * Holds a call that would only join a crowd of idle ones, until there is work or a moment has passed. Those that are
   * let go together share their next query.
   */
  async awaitLull(offer: Offer): Promise<void> {
    if (this.parked.size < CROWD || this.keeper.lanes.due(offer, this.core.clock.now()).length > 0) return;
    this.lullEnded ??= this.lull.wait(LULL_MS).finally(() => {
      this.lullEnded = undefined;
    });
    await this.lullEnded;
  }

  /** Has every waiting call look again. */
  wake(): void {
    if (this.lullEnded) this.lull.ring();
    if (this.waiters.size === 0) return;
    this.stirred = true;
    this.run();
  }

  /** Resolves when no job is being claimed on the strength of what was known before this call. */
  async settled(): Promise<void> {
    await Promise.all([this.round, this.handingOver]);
  }

  async idle(): Promise<void> {
    while (this.running) await this.running;
  }

  private admit(waiter: Waiter): void {
    this.waiters.add(waiter);
    this.awake.add(waiter);
    this.run();
  }

  private parkedFor({ executor, labels }: Route): Waiter | undefined {
    for (const waiter of this.parked) {
      const { offer, lease } = waiter;
      const suits = offer.executors.includes(executor) && selects(offer, labels);
      if (suits && !this.controls.isDrained(lease.runner, offer)) return waiter;
    }
    return undefined;
  }

  private run(): void {
    this.running ??= Promise.resolve().then(async () => {
      while (this.stirred || this.awake.size > 0) {
        const batch = [...(this.stirred ? this.waiters : this.awake)];
        this.stirred = false;
        this.awake.clear();
        this.round = this.serve(batch).catch((error: unknown) => {
          for (const waiter of [...batch, ...this.awake]) if (!this.parked.has(waiter)) this.fail(waiter, error);
        });
        await this.round;
      }
      this.running = undefined;
      this.lost = 0;
    });
  }

  private async serve(batch: Waiter[]): Promise<void> {
    const parties = this.form(batch);
    if (parties.length > 0) await this.claim(parties);
    // A call that does not wait is told "nothing" only after a look at the database, while that is cheap.
    const unsure = batch.filter((waiter) => !waiter.looked && this.awake.has(waiter));
    if (unsure.length > 0 && this.keeper.cheapToRefresh) await this.keeper.refresh();
    for (const waiter of unsure) waiter.looked = true;
  }

  /** Sorts waiters by the lanes that they can take from, and settles those that have none. */
  private form(batch: Waiter[]): Party[] {
    const now = this.core.clock.now();
    const paused = (executor: string): boolean => this.controls.pauseOf(executor) !== undefined;
    const selections = new Map<string, { key: string; lanes: Lane[] }>();
    const able: { waiter: Waiter; key: string; lanes: Lane[] }[] = [];
    for (const waiter of batch) {
      if (this.controls.isDrained(waiter.lease.runner, waiter.offer)) {
        this.answer(waiter, []);
        continue;
      }
      let selection = selections.get(waiter.offerKey);
      if (selection === undefined) {
        const lanes = this.keeper.lanes.due(waiter.offer, now, paused);
        selection = { lanes, key: lanes.length > 16 ? waiter.offerKey : lanes.map(({ key }) => key).join() };
        selections.set(waiter.offerKey, selection);
      }
      if (selection.lanes.length === 0) {
        this.leaveEmpty(waiter);
      } else {
        this.parked.delete(waiter);
        able.push({ waiter, ...selection });
      }
    }
    const groups = [...groupBy(able, ({ key }) => key).values()];
    for (const { waiter } of groups.slice(MAX_PARTIES).flat()) this.awake.add(waiter);
    return groups.slice(0, MAX_PARTIES).map((group) => {
      const waiters = group.map(({ waiter }) => waiter);
      const wanted = Math.min(
        waiters.reduce((sum, { maxJobs }) => sum + maxJobs, 0),
        LIMITS.items,
      );
      // If the heads are right, as many lanes as jobs are enough. After a miss they were not, so take more.
      const breadth = (wanted + 3) * 4 ** Math.min(waiters[0]?.misses ?? 0, 6);
      const lanes = firstLanes(group[0]?.lanes ?? [], breadth + 1);
      const next = lanes[breadth];
      return { waiters, wanted, lanes: lanes.slice(0, breadth), bound: next && { ...next } };
    });
  }

  private async claim(parties: Party[]): Promise<void> {
    const { clock, rules } = this.core;
    const reads = await mapWide(parties, 8, async (party) => ({
      party,
      ...(await this.keeper.readCandidates(party.lanes, party.wanted + this.lost)),
    }));

    const takers = new Map<Job, Waiter | undefined>();
    const taken = new Set<string>();
    const stale = new Set<Lane>();
    const again = new Set<Waiter>();
    for (const { party, jobs, exhausted } of reads) {
      const { bound, waiters } = party;
      const usable = jobs.filter((job) => !taken.has(job.id) && (!bound || compareRanks(rankOf(job), bound) < 0));
      for (const [job, waiter] of deal(this.dodge(usable, party.wanted), waiters, clock.now())) {
        takers.set(job, waiter);
        taken.add(job.id);
      }
      const whole = exhausted && bound === undefined && jobs.every(({ id }) => taken.has(id));
      if (!whole) for (const waiter of waiters) again.add(waiter);
      if (exhausted || party.lanes.length > 1) for (const lane of party.lanes) stale.add(lane);
    }

    const grants = new Map<string, { candidate: Job; waiter: Waiter | undefined; granted?: Job }>();
    for (const [candidate, waiter] of takers) grants.set(candidate.id, { candidate, waiter });
    const left = await this.writer.apply([...takers.keys()], (job, now) => {
      const entry = grants.get(job.id);
      if (entry?.candidate !== job) return job;
      if (isLate(job, now) || entry.waiter === undefined) return expireUnstarted(job, now, rules);
      entry.granted = grant(job, entry.waiter.lease, newSecret(), now);
      return entry.granted;
    });

    const won = new Map<Waiter, Job[]>();
    for (const { after } of left) {
      const { waiter, granted } = grants.get(after.id) ?? {};
      if (!waiter || !granted?.lease || after.lease?.token !== granted.lease.token) continue;
      const jobs = won.get(waiter) ?? [];
      won.set(waiter, jobs);
      jobs.push(granted);
      grants.delete(after.id);
    }
    const losses = [...grants.values()].filter(({ waiter }) => waiter !== undefined).length;
    this.lost = Math.min(losses, LIMITS.items);

    for (const waiter of parties.flatMap(({ waiters }) => waiters)) {
      const jobs = won.get(waiter);
      if (jobs) this.answer(waiter, jobs);
      else if (losses === 0 && !again.has(waiter)) this.leaveEmpty(waiter);
      else if (takers.size > losses || ++waiter.misses < MAX_MISSES) this.awake.add(waiter);
      else this.fail(waiter, new QueueError("unavailable", "Other servers took every job first. Repeat the call."));
    }
    if (stale.size > 0) await this.keeper.reread([...stale]);
  }

  /** After a lost race, leaves the very first jobs to the other server, as long as that passes no priority over. */
  private dodge(jobs: Job[], wanted: number): Job[] {
    const skip = Math.min(this.lost, jobs.length - wanted);
    return skip > 0 && jobs[0]?.spec.priority === jobs.at(-1)?.spec.priority ? jobs.slice(skip) : jobs;
  }

  private leaveEmpty(waiter: Waiter): void {
    waiter.misses = 0;
    if (waiter.patient) this.parked.add(waiter);
    else if (waiter.looked) this.answer(waiter, []);
    else this.awake.add(waiter);
  }

  private answer(waiter: Waiter, jobs: Job[]): void {
    this.remove(waiter);
    waiter.resolve(jobs);
  }

  private fail(waiter: Waiter, error: unknown): void {
    this.remove(waiter);
    waiter.reject(error);
  }

  private remove(waiter: Waiter): void {
    this.waiters.delete(waiter);
    this.parked.delete(waiter);
    this.awake.delete(waiter);
  }
}
