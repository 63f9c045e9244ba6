import type { Collection } from "mongodb";
import type { Offer } from "../../queue/route.js";
import type { Database } from "../database.js";

/** What the servers last saw of a runner. */
export interface Sighting {
  _id: string;
  credential: string;
  /** Absent until a server reports one of its Lease calls. */
  offer?: Offer;
  seenAt: number;
  /** When its latest waiting call ends, or ended. */
  waitingUntil?: number;
}

function runnersOf(database: Database): Collection<Sighting> {
  return database.collection("runners");
}

export async function writeSightings(database: Database, sightings: readonly Sighting[]): Promise<void> {
  const operations = sightings.map(({ _id, seenAt, ...rest }) => ({
    updateOne: { filter: { _id }, update: { $set: rest, $max: { seenAt } }, upsert: true },
  }));
  await database.run("runners", () => runnersOf(database).bulkWrite(operations, { ordered: false }));
}

export interface SightingQuery {
  since: number;
  /** The runner has one of these. */
  executors?: readonly string[];
  ids?: readonly string[];
  afterId?: string;
  limit?: number;
}

/** By id. The collection has one small document for each runner of the last day, so it needs no other index. */
export function readSightings(database: Database, query: SightingQuery): Promise<Sighting[]> {
  const { since, executors, ids, afterId = "", limit } = query;
  const filter = {
    _id: { $gt: afterId, ...(ids && { $in: ids }) },
    seenAt: { $gte: since },
    ...(executors && { "offer.executors": { $in: executors } }),
  };
  return database.run("runners", () =>
    runnersOf(database)
      .find(filter, { sort: { _id: 1 }, limit, batchSize: 10_000 })
      .toArray(),
  );
}

export async function purgeSightings(database: Database, before: number): Promise<void> {
  await database.run("purge", () => runnersOf(database).deleteMany({ seenAt: { $lt: before } }));
}
