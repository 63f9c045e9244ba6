import { z } from "zod";
import type { Database } from "./database.js";

const signalSchema = z.object({
  from: z.string(),
  /** Lanes that gained a job, each with the earliest of them. */
  lanes: z.array(z.object({ lane: z.string(), readyAt: z.number(), seq: z.string() })).optional(),
  /** Jobs that were cancelled, lost their lease, finished or logged. */
  jobs: z.array(z.string()).optional(),
  /** A pause or a drain changed. */
  controls: z.boolean().optional(),
  /** The sender has just begun to listen, and wants to hear who else is there. */
  hello: z.boolean().optional(),
});

/** A hint from one server to the others. Any may be lost or come twice. */
export type Signal = z.infer<typeof signalSchema>;

/** A hint need not survive a crash, so it waits for no disk and no majority. */
export async function sendSignal(database: Database, signal: Signal, now: number): Promise<void> {
  const signals = database.collection<Signal & { at: number }>("signals");
  await database.run("signal", () =>
    signals.insertOne({ ...signal, at: now }, { writeConcern: { w: 1, journal: false } }),
  );
}

/**
 * Calls `hear` with each signal sent from `since` on, until the cursor dies or `stop` fires. This tails a capped
 * collection where one might expect a change stream: one small document stands for a whole grouped write, mongod need
 * not filter its oplog for each server, and it is as prompt through mongos and on a standalone.
 */
export async function tailSignals(
  database: Database,
  since: number,
  stop: AbortSignal,
  hear: (signal: Signal) => void,
): Promise<void> {
  const options = { tailable: true, awaitData: true, maxAwaitTimeMS: 5000, signal: stop };
  const cursor = database.collection("signals").find({ at: { $gte: since } }, options);
  try {
    for await (const document of cursor) {
      const { data } = signalSchema.safeParse(document);
      if (data) hear(data);
    }
  } finally {
    await cursor.close();
  }
}
