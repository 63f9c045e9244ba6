import { compareRanks, type Offer, parseLane, type Rank, type Route, selects } from "../../queue/route.js";
import type { LaneHead } from "../../store/jobs/ready.js";

/** A lane, ranked as its first job. The rank may be too early, as when another server took that job. */
export interface Lane extends Route, Rank {
  key: string;
  /** When this server last learned that the lane has a job, on the count of `Lanes.mark`. */
  learned: number;
}

/** No label is empty, so these keys of the label index are free. */
const UNLABELLED = "";
const EVERY = " ";

/** What this server knows of the lanes that have queued jobs. It picks which of them a Lease needs to read. */
export class Lanes {
  private readonly byKey = new Map<string, Lane>();
  /** By executor, then by label. */
  private readonly index = new Map<string, Map<string, Set<Lane>>>();
  private learned = 0;

  get size(): number {
    return this.byKey.size;
  }

  all(): IterableIterator<Lane> {
    return this.byKey.values();
  }

  /** Notes that a lane has this job. */
  add({ lane: key, readyAt, seq }: LaneHead): void {
    const lane = this.byKey.get(key) ?? this.create(key, readyAt, seq);
    if (lane === undefined) return;
    lane.learned = ++this.learned;
    if (readyAt < lane.readyAt || (readyAt === lane.readyAt && seq < lane.seq)) Object.assign(lane, { readyAt, seq });
  }

  /** To take before a read of the database, and give to `replace` with its result. */
  mark(): number {
    return this.learned;
  }

  /** Takes a read's word for these lanes, or for all, except where something newer has been learned since `mark`. */
  replace(heads: readonly LaneHead[], mark: number, keys?: readonly string[]): void {
    const found = new Set(heads.map(({ lane }) => lane));
    for (const key of keys ?? this.byKey.keys()) {
      const lane = this.byKey.get(key);
      if (lane === undefined || lane.learned > mark) continue;
      if (found.has(key)) lane.readyAt = Infinity;
      else this.remove(lane);
    }
    for (const head of heads) this.add(head);
  }

  /** The lanes with a job that is due and that the offer selects, in no order. */
  due(offer: Offer, now: number, skip?: (executor: string) => boolean): Lane[] {
    const lanes: Lane[] = [];
    const anchors = anchorsOf(offer);
    for (const executor of offer.executors) {
      const byLabel = skip?.(executor) ? undefined : this.index.get(executor);
      for (const anchor of anchors) {
        for (const lane of byLabel?.get(anchor) ?? []) {
          if (lane.readyAt > now || !selects(offer, lane.labels)) continue;
          // A lane is filed under each of its labels, and counted under the first that was looked up.
          if (anchors.length === 1 || anchor === (lane.labels.find((label) => anchors.includes(label)) ?? UNLABELLED)) {
            lanes.push(lane);
          }
        }
      }
    }
    return lanes;
  }

  /** When the next lane falls due. */
  nextDue(now: number): number {
    let next = Infinity;
    for (const { readyAt } of this.byKey.values()) if (readyAt > now && readyAt < next) next = readyAt;
    return next;
  }

  private create(key: string, readyAt: number, seq: string): Lane | undefined {
    const route = parseLane(key);
    if (route === undefined) return undefined;
    // With a spread, V8 gives lanes many hidden classes, and a pass over thousands is several times slower.
    const { executor, labels, priority } = route;
    const lane = { executor, labels, priority, key, readyAt, seq, learned: 0 };
    this.byKey.set(key, lane);
    const byLabel = this.index.get(lane.executor) ?? new Map<string, Set<Lane>>();
    this.index.set(lane.executor, byLabel);
    for (const label of filingOf(lane)) byLabel.set(label, (byLabel.get(label) ?? new Set<Lane>()).add(lane));
    return lane;
  }

  private remove(lane: Lane): void {
    this.byKey.delete(lane.key);
    const byLabel = this.index.get(lane.executor);
    for (const label of filingOf(lane)) {
      const filed = byLabel?.get(label);
      if (filed?.delete(lane) && filed.size === 0) byLabel?.delete(label);
    }
    if (byLabel?.size === 0) this.index.delete(lane.executor);
  }
}

function filingOf({ labels }: Lane): string[] {
  return [EVERY, ...(labels.length === 0 ? [UNLABELLED] : labels)];
}

/** Keys of the label index, under at least one of which every lane that the offer selects is filed. */
function anchorsOf({ match, labels }: Offer): string[] {
  if (match === "subset") return [UNLABELLED, ...labels];
  if (labels.length === 0) return [EVERY];
  return match === "any" ? labels : labels.slice(0, 1);
}

/** The first `count` lanes in the order of the queue, without sorting all of thousands. */
export function firstLanes(lanes: readonly Lane[], count: number): Lane[] {
  let best: Lane[] = [];
  let worst: Lane | undefined;
  for (const lane of lanes) {
    if (worst !== undefined && compareRanks(lane, worst) >= 0) continue;
    if (best.push(lane) < 2 * count) continue;
    best = best.sort(compareRanks).slice(0, count);
    worst = best.at(-1);
  }
  return best.sort(compareRanks).slice(0, count);
}
