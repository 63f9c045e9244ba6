import { MongoBulkWriteError, MongoError, MongoServerError } from "mongodb";
import { QueueError } from "../queue/errors.js";

const DUPLICATE_KEY = 11000;
/** BadValue, TypeMismatch, PathNotViable, DocumentValidationFailure, the sizes, and a `$concatArrays` of no array. */
const DATA_FAULTS = new Set<unknown>([2, 14, 28, 121, 10334, 17419, 17420, 28664]);

/** Whatever went wrong in the database, a write may or may not have happened. */
export class StoreError extends QueueError {
  /** One document is to blame, and the database is well. */
  readonly badData: boolean;

  // The driver's error is not kept: its message and properties can quote a document or the connection string.
  constructor(error: MongoError) {
    const name = error instanceof MongoServerError ? (error.codeName ?? `code ${error.code}`) : error.name;
    super("unavailable", `The database gave no result (${name}), so the outcome is unknown. Repeat the call.`);
    this.badData = DATA_FAULTS.has(error.code);
  }
}

export function isBadData(error: unknown): boolean {
  return error instanceof StoreError ? error.badData : !(error instanceof QueueError);
}

export function asStoreError(error: unknown): unknown {
  return error instanceof MongoError ? new StoreError(error) : error;
}

/** Waits for an unordered bulk write, and returns the places of the operations whose `_id` was taken. */
export async function takenIds(write: Promise<unknown>): Promise<number[]> {
  try {
    await write;
    return [];
  } catch (error) {
    if (!(error instanceof MongoBulkWriteError) || error.result.getWriteConcernError()) throw error;
    const failures = [error.writeErrors].flat();
    if (failures.length === 0) throw error;
    const other = failures.find(({ code }) => code !== DUPLICATE_KEY);
    if (other) throw new MongoServerError({ code: other.code });
    // Without this, a connection that broke after a first batch with duplicates would read as success.
    if (error.code !== DUPLICATE_KEY) throw error;
    return failures.map(({ index }) => index);
  }
}
