import type { AnyBulkWriteOperation, Document } from "mongodb";
import type { Attempt, Job } from "../../queue/job.js";
import { LIMITS } from "../../queue/limits.js";
import { chunks, groupBy } from "../../runtime/chunks.js";
import type { Database, Keyed } from "../database.js";
import { jobsOf, phaseOf } from "./document.js";

/** A job as it was read, and as it should be. */
export interface Change {
  before: Job;
  after: Job;
}

interface Patch {
  id: string;
  guard: number;
  set: Document;
  unset: string[];
  /** To add to a history that has entries already, whose errors a narrow read has left out. */
  append: Attempt[];
}

/** Below this many, separate statements are as fast as a shared one, and the driver may retry them. */
const FEW = 4;
/** In a shared statement each job searches the list of ids from its start, so the cost grows with the square. */
const MAX_SHARED = 64;

/**
 * Writes each change in one atomic update of its job, if the job still has the `rev` that was read. Returns whether
 * all of them did; if not, or after an error, any of them may have been written.
 */
export async function writeChanges(database: Database, changes: readonly Change[]): Promise<boolean> {
  const patches = changes.map(patchOf);
  // While chunks move, an updateMany through mongos can miss a document or reach it twice.
  const separately = patches.length < FEW || database.topology === "sharded";
  const alike = groupBy(separately ? [] : patches, ({ unset, append }) => `${unset}${append.length > 0}`);
  const shapes = [...alike.values()].flatMap((same) => chunks(same, MAX_SHARED));
  const operations = separately ? patches.map(single) : shapes.map(shared);
  const variables = Object.fromEntries(
    shapes.map((shape, at) => [`ids${at}`, { $literal: shape.map(({ id }) => id) }]),
  );
  const { matchedCount } = await database.run("update", () =>
    jobsOf(database).bulkWrite(operations, { ordered: false, let: separately ? undefined : variables }),
  );
  return matchedCount === patches.length;
}

function patchOf({ before, after }: Change): Patch {
  const patch: Patch = { id: before.id, guard: before.rev, set: {}, unset: [], append: [] };
  const [was, is]: [Document, Document] = [before, after];
  for (const field in is) {
    const value: unknown = is[field];
    if (value === was[field]) continue;
    if (value === undefined) patch.unset.push(field);
    else if (field !== "history" || before.history.length === 0) patch.set[field] = value;
    else patch.append = after.history.filter((attempt) => !before.history.includes(attempt));
  }
  if (phaseOf(after.state) !== phaseOf(before.state)) patch.set.phase = phaseOf(after.state);
  return patch;
}

function single({ id, guard, set, unset, append }: Patch): AnyBulkWriteOperation<Keyed> {
  const update: Document = { $set: set };
  if (unset.length > 0) update.$unset = Object.fromEntries(unset.map((field) => [field, ""]));
  if (append.length > 0) update.$push = { history: { $each: append, $slice: -LIMITS.history } };
  return { updateOne: { filter: { _id: id, rev: guard }, update } };
}

/**
 * One statement for many jobs, at about twice the speed of one each. Every job picks its own values out of arrays that
 * are in the order of the ids. They are all inside `$literal`, where a user's "$" means nothing.
 */
function shared(patches: Patch[], shape: number): AnyBulkWriteOperation<Keyed> {
  const own = (value: (patch: Patch) => unknown): Document => ({
    $arrayElemAt: [{ $literal: patches.map(value) }, { $indexOfArray: [`$$ids${shape}`, "$_id"] }],
  });
  const { guard, set = {}, unset = [], append = [] } = patches[0] ?? {};
  const common: Document = {};
  for (const field in set) if (patches.every((patch) => patch.set[field] === set[field])) common[field] = set[field];
  const rest = (patch: Patch): Document => {
    const values: Document = {};
    for (const field in patch.set) if (!(field in common)) values[field] = patch.set[field];
    return values;
  };
  const parts: unknown[] = ["$$ROOT", { $literal: common }, own(rest)];
  if (append.length > 0) {
    const history = { $concatArrays: ["$history", own((patch) => patch.append)] };
    parts.push({ history: { $slice: [history, -LIMITS.history] } });
  }
  const update: Document[] = [{ $replaceWith: { $mergeObjects: parts } }];
  if (unset.length > 0) update.push({ $unset: unset });
  const unchanged = patches.every((patch) => patch.guard === guard)
    ? { rev: guard }
    : { $expr: { $eq: ["$rev", own((patch) => patch.guard)] } };
  return { updateMany: { filter: { _id: { $in: patches.map(({ id }) => id) }, ...unchanged }, update, hint: "_id_" } };
}
