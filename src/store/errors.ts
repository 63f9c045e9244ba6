import { MongoBulkWriteError, MongoError, MongoServerError } from "mongodb";
import { QueueError } from "../queue/errors.js";

export const DUPLICATE_KEY = 11000;

/** The codes for which one document is to blame. The failure of one write in a bulk comes with no name for its code. */
const DATA_FAULTS = new Map<unknown, string>([
  [2, "BadValue"],
  [14, "TypeMismatch"],
  [28, "PathNotViable"],
  [121, "DocumentValidationFailure"],
  [10334, "BSONObjectTooLarge"],
  [DUPLICATE_KEY, "DuplicateKey"],
  [17419, "the document would be too large"],
  [17420, "the document would be too large"],
  [28664, "a stored list is not a list"],
]);

/** What the driver's own errors mean, by their names. */
const DRIVER_FAULTS = new Map([
  ["MongoServerSelectionError", "no primary can be reached"],
  ["MongoNetworkError", "the connection broke"],
  ["MongoNetworkTimeoutError", "it did not answer in time"],
  ["MongoPoolClearedError", "the connection broke"],
  ["PoolClearedOnNetworkError", "the connection broke"],
  ["MongoWaitQueueTimeoutError", "no connection became free in time"],
]);

/** Whatever went wrong in the database, a write may or may not have happened. */
export class StoreError extends QueueError {
  /** @param badData One document is to blame, and the database is well. */
  constructor(
    cause: string,
    readonly badData = false,
  ) {
    super("unavailable", `The database gave no result (${cause}), so the outcome is unknown. Repeat the call.`);
  }
}

export function errorOfCode(code: unknown, name?: string): StoreError {
  return new StoreError(name ?? DATA_FAULTS.get(code) ?? `code ${code}`, DATA_FAULTS.has(code));
}

export function isBadData(error: unknown): boolean {
  return error instanceof StoreError ? error.badData : !(error instanceof QueueError);
}

/** The driver's error is not kept: its message and properties can quote a document or the connection string. */
export function asStoreError(error: unknown): unknown {
  // The driver passes on a socket's own error, such as EPIPE, when it is the write of a command that fails.
  if (error instanceof Error && "syscall" in error) return new StoreError("the connection broke");
  if (!(error instanceof MongoError)) return error;
  if (!(error instanceof MongoServerError)) return new StoreError(DRIVER_FAULTS.get(error.name) ?? error.name);
  // A bulk write wraps whatever stopped it, a broken connection included.
  if (error.errorResponse instanceof MongoError) return asStoreError(error.errorResponse);
  const unconfirmed = error instanceof MongoBulkWriteError && error.result.getWriteConcernError();
  if (unconfirmed) return new StoreError(`a majority did not confirm the write, code ${error.code}`);
  return errorOfCode(error.code, error.codeName);
}

/**
 * Waits for an unordered bulk write, and returns the code of each operation that failed, by its place. The others are
 * durable. It throws if the write as a whole has no sure result.
 */
export async function failedWrites(write: Promise<unknown>): Promise<Map<number, number>> {
  try {
    await write;
    return new Map();
  } catch (error) {
    if (!(error instanceof MongoBulkWriteError) || error.result.getWriteConcernError()) throw error;
    const failures = [error.writeErrors].flat();
    // Without this, a connection that broke after a first batch with failures would read as success for the rest.
    if (!failures.some(({ code }) => code === error.code)) throw error;
    return new Map(failures.map(({ index, code }) => [index, code]));
  }
}

/** Waits for an unordered bulk write, and returns the places of the operations whose `_id` was taken. */
export async function takenIds(write: Promise<unknown>): Promise<number[]> {
  const failures = await failedWrites(write);
  for (const code of failures.values()) if (code !== DUPLICATE_KEY) throw errorOfCode(code);
  return [...failures.keys()];
}
