import { digest } from "../../queue/ids.js";
import { type Job, sizeOf } from "../../queue/job.js";
import { checkDuration, checkId, checkRange, fitting, LIMITS } from "../../queue/limits.js";
import { type Principal, requireExecutor } from "../../queue/principal.js";
import { checkOffer, compareRanks, type LabelMatch, offerKey, rankOf } from "../../queue/route.js";
import { endAttempt, recover } from "../../queue/transitions.js";
import { Bell } from "../../runtime/bell.js";
import { groupBy } from "../../runtime/chunks.js";
import { Grouper } from "../../runtime/grouper.js";
import { readByRequests } from "../../store/jobs/lookups.js";
import { type Core, shuttingDown } from "../core.js";
import type { Controls } from "../runners/controls.js";
import type { Roster } from "../runners/roster.js";
import type { Demand, Dispatcher } from "./dispatcher.js";
import type { Writer } from "./writer.js";

export interface LeaseInput {
  runner: string;
  executors?: readonly string[];
  labels?: readonly string[];
  match?: LabelMatch;
  maxJobs?: number;
  duration?: number;
  wait?: number;
  requestId?: string;
  /** Lets the runner id stand in for the token of these leases. */
  byName?: boolean;
}

export interface Leased {
  /** Whole, and each with its lease. */
  jobs: Job[];
  draining: boolean;
}

/** A call with a request id, while it runs on this server. */
interface Call {
  repeated: boolean;
  interrupt: () => void;
  ended?: Promise<unknown>;
}

const DEFAULT_LEASE_MS = 60_000;
const LONG_WAIT_MS = 1000;
/** A drained runner's call is held a little, so that a runner which knows nothing of drains does not spin. */
const DRAINED_WAIT_MS = 2000;

/** The Lease call: its checks, its wait, and what becomes of leases whose response is lost. */
export class Leasing {
  private readonly calls = new Map<string, Call>();
  private readonly lookups: Grouper<string, Job[]>;

  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly dispatcher: Dispatcher,
    private readonly controls: Controls,
    private readonly roster: Roster,
  ) {
    const run = async (requests: string[]): Promise<Job[][]> => {
      const jobs = await readByRequests(core.database, requests, core.clock.now());
      const byRequest = groupBy(jobs, ({ request }) => request);
      return requests.map((request) => byRequest.get(request) ?? []);
    };
    this.lookups = new Grouper({ run, blamesItem: () => false });
  }

  async lease(principal: Principal, input: LeaseInput, signal?: AbortSignal): Promise<Leased> {
    const demand = checkDemand(principal, input);
    const wait = Math.min(checkDuration("wait", input.wait ?? 0), LIMITS.waitMs);
    if (this.core.waits.draining) throw shuttingDown();
    const { request, runner } = demand.lease;
    this.roster.sawLease(runner, principal.name, demand.offer, demand.offerKey, wait);

    const call: Call = { repeated: false, interrupt: () => {} };
    const first = request === undefined ? undefined : this.calls.get(request);
    if (request !== undefined) this.calls.set(request, call);
    const served = this.serve(demand, wait, call, first, signal);
    call.ended = served.catch(() => {});
    try {
      const jobs = await served;
      if (signal?.aborted && !call.repeated) {
        this.roster.sawLeave(runner, principal.name);
        await this.release(jobs);
        return { jobs: [], draining: false };
      }
      return { jobs, draining: this.controls.isDrained(runner, demand.offer) };
    } finally {
      if (request !== undefined && this.calls.get(request) === call) this.calls.delete(request);
    }
  }

  private async serve(demand: Demand, wait: number, call: Call, first?: Call, signal?: AbortSignal): Promise<Job[]> {
    const { waits } = this.core;
    const started = performance.now();
    if (first) {
      first.repeated = true;
      first.interrupt();
      await first.ended;
    }
    const { request, runner } = demand.lease;
    if (request !== undefined && wait >= LONG_WAIT_MS) await this.dispatcher.awaitLull(demand.offer);
    const recovered = request === undefined ? [] : await this.recover(request);
    if (recovered.length > 0 || signal?.aborted || call.repeated || waits.draining) return recovered;

    const remaining = wait - (performance.now() - started);
    const drained = this.controls.isDrained(runner, demand.offer);
    if (remaining <= 0) return this.dispatcher.take(demand, false).jobs;
    const letGo = waits.holdCall(signal, () => call.interrupt());
    const timer = setTimeout(() => call.interrupt(), drained ? Math.min(remaining, DRAINED_WAIT_MS) : remaining);
    try {
      if (drained) {
        const bell = new Bell();
        call.interrupt = () => bell.ring();
        await bell.wait();
        return [];
      }
      const { jobs, hurry } = this.dispatcher.take(demand, true);
      call.interrupt = hurry;
      return await jobs;
    } finally {
      clearTimeout(timer);
      letGo();
    }
  }

  private async recover(request: string): Promise<Job[]> {
    const found = await this.lookups.submit(request);
    if (found.length === 0) return [];
    const changes = await this.writer.apply(found, (job, now) => recover(job, request, now, this.core.rules), "full");
    const held = changes.filter(({ before, after }) => after !== before).map(({ after }) => after);
    return fitting(
      held.sort((a, b) => compareRanks(rankOf(a), rankOf(b))),
      sizeOf,
    );
  }

  /** Hands back jobs that were claimed for a caller who has left, unless a repeat of its call has had them. */
  private async release(jobs: readonly Job[]): Promise<void> {
    const ending = { outcome: "released", error: "The runner left before it was told of the lease." } as const;
    const releases = jobs.map(({ id, lease: granted }) =>
      this.writer.change(id, (job, now) => {
        const { lease } = job;
        const unseen = lease && lease.token === granted?.token && !lease.recovered && job.state === "leased";
        return unseen ? endAttempt(job, lease, ending, now, this.core.rules) : job;
      }),
    );
    await Promise.all(releases);
  }
}

function checkDemand(principal: Principal, input: LeaseInput): Demand {
  const runner = checkId("runner_id", input.runner);
  const offer = checkOffer(input.executors ?? [], input.labels ?? [], input.match ?? "subset");
  const { min, max } = LIMITS.leaseMs;
  const demand = {
    offer,
    offerKey: offerKey(offer),
    maxJobs: checkRange("max_jobs", input.maxJobs ?? 0, 0, LIMITS.items) || 1,
    lease: {
      runner,
      credential: principal.name,
      byName: input.byName,
      request: input.requestId ? digest(principal.name, runner, checkId("request_id", input.requestId)) : undefined,
      duration: checkDuration("lease_duration", input.duration ?? DEFAULT_LEASE_MS, min, max),
    },
  };
  for (const executor of offer.executors) requireExecutor(principal, executor);
  return demand;
}
