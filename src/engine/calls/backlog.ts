import { digest } from "../../queue/ids.js";
import { type Principal, requireExecutor, spanOf } from "../../queue/principal.js";
import { chargeUpTo, type RateState } from "../../queue/rate.js";
import { checkResources, type Resources } from "../../queue/resources.js";
import { checkOffer, parseLane, qualifiedExecutor, suits } from "../../queue/route.js";
import { groupBy, mapWide } from "../../runtime/chunks.js";
import { countInLanes, type LaneCount, MAX_COUNTED } from "../../store/jobs/backlog.js";
import { countLeases } from "../../store/jobs/counts.js";
import type { Core } from "../core.js";
import type { Conditions } from "../dispatch/conditions.js";
import type { LaneKeeper } from "../dispatch/lane-keeper.js";
import type { Lane } from "../dispatch/lanes.js";

/** The queued jobs of one lane. */
export interface LaneBacklog {
  lane: Lane;
  due: number;
  /** Of those that are due, how many could be leased now. */
  ready: number;
  notDue: number;
}

export interface RunnerKind {
  executors: readonly string[];
  labels: readonly string[];
  capacity: Resources;
  secrets: boolean;
}

/** One query names this many lanes. Each of the rest counts as its first job alone. */
const LANES_PER_COUNT = 1000;
/** A count that stopped at its limit is the dearest, and says only "at least this many". It stands for this long. */
const FULL_COUNT_KEPT_MS = 10_000;

/** Counts what is waiting in the lanes, and how much of it could start. */
export class Backlog {
  private readonly fullCounts = new Map<string, { counts: LaneCount[]; until: number }>();

  constructor(
    private readonly core: Core,
    private readonly keeper: LaneKeeper,
    private readonly conditions: Conditions,
  ) {}

  /** The work there is for runners of one kind. It rejects if the database cannot tell. */
  async demand(principal: Principal, kind: RunnerKind): Promise<{ ready: number; running: number }> {
    const { clock, database } = this.core;
    const namespaces = spanOf(principal);
    const capacity = checkResources("capacity", kind.capacity);
    const offer = { ...checkOffer(kind.executors, kind.labels, "subset"), namespaces, capacity, secrets: kind.secrets };
    for (const executor of offer.executors) requireExecutor(principal, executor);
    const [leases] = await Promise.all([countLeases(database.at("bulk"), clock.now()), this.refreshLanes()]);
    const lanes = await this.count(this.keeper.lanes.due(offer, clock.now()), { isLarge: true });
    const held = leases.filter(({ lane }) => [parseLane(lane)].some((route) => route && suits(offer, route)));
    return {
      ready: lanes.reduce((sum, { ready }) => sum + ready, 0),
      running: held.reduce((sum, { count }) => sum + count, 0),
    };
  }

  async refreshLanes(): Promise<void> {
    if (this.keeper.cheapToRefresh) await this.keeper.refresh();
  }

  /** @param isLarge More jobs may be queued than one count takes in, so each executor needs counts of its own. */
  async count(lanes: readonly Lane[], { isLarge }: { isLarge: boolean }): Promise<LaneBacklog[]> {
    if (lanes.length === 0) return [];
    const { clock, database } = this.core;
    await this.conditions.refresh(lanes);
    const now = clock.now();
    const counts = isLarge
      ? await this.countApart(lanes, now)
      : await countInLanes(database.at("bulk"), undefined, now);
    const byLane = groupBy(counts, ({ lane }) => lane);
    const leasesLeft = new Map<string, number>();
    const rates = new Map<string, RateState>();
    const complete = counts.reduce((sum, { count }) => sum + count, 0) < MAX_COUNTED && lanes.length <= LANES_PER_COUNT;
    return lanes.map((lane) => {
      const { namespace, rate } = lane;
      const counted = (due: boolean): number =>
        byLane.get(lane.key)?.find((row) => row.due === due)?.count ??
        (!complete && lane.readyAt <= now === due ? 1 : 0);
      const left = leasesLeft.get(namespace) ?? this.conditions.leasesLeft(namespace);
      let ready = this.conditions.closedUntil(lane) > now ? 0 : Math.min(counted(true), left);
      if (rate) {
        const [allowed, after] = chargeUpTo(
          rates.get(rate.key) ?? this.conditions.rates.stateOf(rate.key),
          rate,
          ready,
          now,
        );
        ready = allowed;
        rates.set(rate.key, after);
      }
      leasesLeft.set(namespace, left - ready);
      return { lane, due: counted(true), ready, notDue: counted(false) };
    });
  }

  /** Counts apart what could hide the rest: other executors' jobs, closed lanes, and jobs that are not due. */
  private async countApart(lanes: readonly Lane[], now: number): Promise<LaneCount[]> {
    const groupOf = (lane: Lane): string => {
      const isOpen = this.conditions.closedUntil(lane) <= now && lane.rate === undefined;
      return `${lane.readyAt <= now && isOpen} ${qualifiedExecutor(lane)}`;
    };
    const queries = [...groupBy(lanes, groupOf).values()].flatMap((some) => {
      const keys = some.slice(0, LANES_PER_COUNT).map(({ key }) => key);
      return [true, false].map((due) => ({ lanes: keys, due }));
    });
    for (const [key, { until }] of this.fullCounts) if (until <= now) this.fullCounts.delete(key);
    return (await mapWide(queries, 4, (which) => this.countOrRecall(which, now))).flat();
  }

  private async countOrRecall(which: { lanes: string[]; due: boolean }, now: number): Promise<LaneCount[]> {
    const key = digest(String(which.due), ...which.lanes.toSorted());
    const kept = this.fullCounts.get(key);
    if (kept) return kept.counts;
    const counts = await countInLanes(this.core.database.at("bulk"), which, now);
    const isFull = counts.reduce((sum, { count }) => sum + count, 0) >= MAX_COUNTED;
    if (isFull) this.fullCounts.set(key, { counts, until: now + FULL_COUNT_KEPT_MS });
    return counts;
  }
}
