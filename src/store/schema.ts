import { type Db, type IndexDescription, MongoServerError } from "mongodb";
import type { Database, Keyed } from "./database.js";
import { takenIds } from "./errors.js";

/** Raise this, with a migration, for any change that an older server would misread. */
export const FORMAT_VERSION = 1;

const NAMESPACE_EXISTS = 48;
const SIGNALS_BYTES = 8 * 1024 * 1024;

function having(field: string): Pick<IndexDescription, "partialFilterExpression"> {
  return { partialFilterExpression: { [field]: { $exists: true } } };
}

/** A plain job enters `ready` and `listing`, then `deadline` and `request`. The rest hold only jobs that use a feature. */
const INDEXES: Record<string, IndexDescription[]> = {
  jobs: [
    {
      name: "ready",
      // `state` is in the key as well as in the filter, or the planner would not skip from lane to lane.
      key: { state: 1, lane: 1, "spec.priority": -1, readyAt: 1, seq: 1 },
      partialFilterExpression: { state: "queued" },
    },
    { name: "listing", key: { phase: 1, executor: 1, seq: 1 } },
    { name: "deadline", key: { "lease.deadline": 1 }, sparse: true },
    { name: "request", key: { request: 1 }, sparse: true },
    { name: "tags", key: { tags: 1, seq: 1 }, ...having("tags") },
    { name: "startBy", key: { startBy: 1 }, sparse: true },
    { name: "followUp", key: { followUpAt: 1 }, sparse: true },
    {
      name: "keyed",
      key: { "spec.concurrency.key": 1, state: 1, "spec.priority": -1, readyAt: 1, seq: 1 },
      ...having("ticket"),
    },
  ],
  schedules: [{ name: "next", key: { dueAt: 1 }, sparse: true }],
  outbox: [
    { name: "due", key: { dueAt: 1 }, sparse: true },
    { name: "delivered", key: { deliveredAt: 1 }, sparse: true },
  ],
  spawns: [
    { name: "listing", key: { seq: 1 } },
    { name: "trigger", key: { trigger: 1, seq: 1 } },
  ],
};

/** Refuses a format that is too new, and makes whatever is missing. Any number of servers may run it at once. */
export async function prepare(database: Database): Promise<void> {
  const meta = database.collection("meta");
  const format = await meta.findOne({ _id: "format" });
  if (format && !(format.version <= FORMAT_VERSION)) {
    throw new Error(
      `The database "${database.db.databaseName}" is in format ${format.version}, and this version of Leasehold ` +
        `reads up to format ${FORMAT_VERSION}. Upgrade Leasehold; nothing was changed.`,
    );
  }
  await Promise.all([
    ...Object.entries(INDEXES).map(([name, indexes]) => database.patient.collection(name).createIndexes(indexes)),
    createSignals(database.db),
  ]);
  if (!format) await takenIds(meta.insertMany([{ _id: "format", version: FORMAT_VERSION }], { ordered: false }));
}

async function createSignals(db: Db): Promise<void> {
  try {
    await db.createCollection<Keyed>("signals", { capped: true, size: SIGNALS_BYTES });
  } catch (error) {
    if (!(error instanceof MongoServerError && error.code === NAMESPACE_EXISTS)) throw error;
  }
}
