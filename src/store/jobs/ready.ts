import type { Document } from "mongodb";
import { type Job, sizeOf } from "../../queue/job.js";
import { compareRanks, parseLane, rankOf } from "../../queue/route.js";
import { chunks } from "../../runtime/chunks.js";
import type { Database } from "../database.js";
import { jobsOf } from "./document.js";
import { findJobs, setAside } from "./read.js";

/** The first job of a lane. */
export interface LaneHead {
  lane: string;
  readyAt: number;
  seq: string;
}

/** The planner merges up to 200 sorted index ranges. Past that it reads them whole and sorts. */
export const MAX_MERGED_RANGES = 199;
/** A reply holds 16 MiB, so one with more than this in it may have been cut short. */
const FULL_REPLY_BYTES = 6 * 1024 * 1024;
/** Through mongos, up to this many lanes are read with a query each. */
const MAX_LANE_QUERIES = 100;

export const QUEUE_ORDER = { "spec.priority": -1, readyAt: 1, seq: 1 } as const;

/**
 * Some lanes, from a time before which they are known to have nothing. MongoDB keeps the index entries of jobs that have
 * left the queue for some minutes, and a read that starts at the front of a lane steps over them all.
 */
export interface Stretch {
  lanes: readonly string[];
  from: number;
}

/** It reads one key of the `ready` index for each lane, except through mongos, where it reads every queued job. */
function groupHeads(database: Database, stretch?: Stretch): Promise<Document[]> {
  const pipeline = [
    { $match: { state: "queued", ...(stretch && { ...within(stretch.lanes), readyAt: { $gte: stretch.from } }) } },
    { $sort: { state: 1, lane: 1, ...QUEUE_ORDER } },
    {
      $group: {
        _id: "$lane",
        priority: { $first: "$spec.priority" },
        readyAt: { $first: "$readyAt" },
        seq: { $first: "$seq" },
      },
    },
  ];
  return jobsOf(database).aggregate(pipeline, { batchSize: 100_000 }).toArray();
}

/**
 * A shard skips from lane to lane only when it is asked for their names alone. Those may come from copies that a moved
 * chunk left behind, which the query for each head leaves out.
 */
async function shardedHeads(database: Database, stretch?: Stretch): Promise<Document[]> {
  const jobs = jobsOf(database);
  const naming = [{ $match: { state: "queued" } }, { $group: { _id: "$lane" } }];
  const lanes = stretch?.lanes ?? (await jobs.aggregate(naming).toArray()).map(({ _id }) => _id);
  if (lanes.length > MAX_LANE_QUERIES) return groupHeads(database, stretch);
  const options = { sort: QUEUE_ORDER, hint: "ready", projection: { "spec.priority": 1, readyAt: 1, seq: 1 } };
  const rows = await Promise.all(
    lanes.map(async (lane) => {
      const where: Document = stretch
        ? { ...within([lane]), readyAt: { $gte: stretch.from } }
        : { lane: { $eq: lane } };
      const head = await jobs.findOne({ state: "queued", ...where }, options);
      return head ? [{ ...head, _id: lane, priority: head.spec?.priority }] : [];
    }),
  );
  return rows.flat();
}

/** The heads of a stretch, or of all lanes that have jobs. */
export async function readLaneHeads(database: Database, now: number, stretch?: Stretch): Promise<LaneHead[]> {
  const read = database.topology === "sharded" ? shardedHeads : groupHeads;
  const rows = await database.run("lanes", () => read(database, stretch));
  const heads: LaneHead[] = [];
  for (const { _id: lane, priority, readyAt, seq } of rows) {
    const route = typeof lane === "string" ? parseLane(lane) : undefined;
    if (route && route.priority === priority && Number.isFinite(readyAt) && typeof seq === "string") {
      heads.push({ lane, readyAt, seq });
      continue;
    }
    // No lease would ever come across this document. Until it is gone, it also hides the lane's true head.
    const keys = Object.entries({ lane, "spec.priority": priority, readyAt, seq });
    const damaged = Object.fromEntries(keys.map(([field, value]) => [field, { $eq: value ?? null }]));
    await setAside(database, { state: "queued", ...damaged }, now);
    if (route) heads.push({ lane, readyAt: 0, seq: "" });
  }
  return heads;
}

/** The priority is implied by the lane. Naming it lets the index seek straight to a time. */
function within(lanes: readonly string[]): Document {
  const priorities = new Set(lanes.map((lane) => parseLane(lane)?.priority));
  return { lane: { $in: lanes }, "spec.priority": priorities.size === 1 ? [...priorities][0] : undefined };
}

export interface Candidates {
  /** In the order of the queue. */
  jobs: Job[];
  /** The lanes have no other job that is due. */
  exhausted: boolean;
}

/** The first jobs of these lanes that are due, by the `ready` index. */
export async function readCandidates(
  database: Database,
  { lanes, from }: Stretch,
  limit: number,
  now: number,
): Promise<Candidates> {
  const options = { view: "full", sort: QUEUE_ORDER, hint: "ready", limit, singleBatch: true } as const;
  const parts = await Promise.all(
    chunks(lanes, MAX_MERGED_RANGES).map((some) => {
      const filter = { state: "queued", ...within(some), readyAt: { $gte: from, $lte: now } };
      return findJobs(database, "candidates", filter, { ...options, batchSize: limit + 1 }, now);
    }),
  );
  const byRank = (a: Job, b: Job): number => compareRanks(rankOf(a), rankOf(b));
  const cutShort = (part: Job[]): boolean =>
    part.length === limit || part.reduce((bytes, job) => bytes + sizeOf(job), 0) > FULL_REPLY_BYTES;
  // Beyond the end of a part that was cut short, the other parts are not known to come next.
  const [end] = parts.flatMap((part) => (cutShort(part) ? part.slice(-1) : [])).sort(byRank);
  const merged = parts.length === 1 ? parts.flat() : parts.flat().sort(byRank);
  const jobs = merged.filter((job) => job.state === "queued" && (parts.length === 1 || !end || byRank(job, end) <= 0));
  return { jobs: jobs.slice(0, limit), exhausted: end === undefined && jobs.length <= limit };
}
