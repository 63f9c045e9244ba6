import type { Collection } from "mongodb";
import type { FinalState } from "../../queue/job.js";
import type { Database } from "../database.js";

export type ActivityKind = "enqueued" | FinalState;

/** What happened to one executor's jobs in one minute. */
export interface Activity {
  minute: number;
  executor: string;
  counts: Partial<Record<ActivityKind, number>>;
}

function activityOf(database: Database): Collection<Activity & { _id: string }> {
  return database.collection("activity");
}

function floor(minute: number): string {
  return String(minute).padStart(15, "0");
}

export async function addActivity(database: Database, rows: readonly Activity[]): Promise<void> {
  const operations = rows.map(({ minute, executor, counts }) => ({
    updateOne: {
      filter: { _id: `${floor(minute)}:${executor}` },
      update: {
        $setOnInsert: { minute, executor },
        $inc: Object.fromEntries(Object.entries(counts).map(([kind, count]) => [`counts.${kind}`, count])),
      },
      upsert: true,
    },
  }));
  await database.run("activity", () => activityOf(database).bulkWrite(operations, { ordered: false }));
}

export function readActivity(database: Database, since: number): Promise<Activity[]> {
  return database.run("activity", () =>
    activityOf(database)
      .find({ _id: { $gte: floor(since) } })
      .toArray(),
  );
}

export async function purgeActivity(database: Database, before: number): Promise<void> {
  await database.run("purge", () => activityOf(database).deleteMany({ _id: { $lt: floor(before) } }));
}
