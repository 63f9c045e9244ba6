import type { AnyBulkWriteOperation, Collection } from "mongodb";
import type { Database } from "../database.js";
import { takenIds } from "../errors.js";

/** One job's right to run under a concurrency key, for as long as the job has this ticket. */
export interface Slot {
  job: string;
  ticket: string;
  limit: number;
}

/** A key has a document only while some job holds a slot of it. */
export interface KeyDocument {
  _id: string;
  rev: number;
  slots: Slot[];
}

function keysOf(database: Database): Collection<KeyDocument> {
  return database.collection("keys");
}

/** Confirmed, because a job is made ready on the strength of its slot. */
export async function readKeys(database: Database, keys: readonly string[]): Promise<Map<string, KeyDocument>> {
  const documents = await database.run("keys", () =>
    keysOf(database)
      .find({ _id: { $in: keys } }, { batchSize: keys.length + 1, ...database.confirmed })
      .toArray(),
  );
  return new Map(documents.map((document) => [document._id, document]));
}

export interface SlotChange {
  key: string;
  before: KeyDocument | undefined;
  slots: Slot[];
}

/** Writes each key whose document is still as it was read. Those that a later read shows with `rev` were written. */
export async function writeSlots(database: Database, changes: readonly SlotChange[], rev: number): Promise<void> {
  const operations = changes.map(({ key, before, slots }): AnyBulkWriteOperation<KeyDocument> => {
    if (before === undefined) return { insertOne: { document: { _id: key, rev, slots } } };
    const filter = { _id: key, rev: before.rev };
    return slots.length === 0 ? { deleteOne: { filter } } : { updateOne: { filter, update: { $set: { rev, slots } } } };
  });
  await database.run("slots", () => takenIds(keysOf(database).bulkWrite(operations, { ordered: false })));
}
