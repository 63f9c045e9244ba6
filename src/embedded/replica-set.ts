import { setTimeout as delay } from "node:timers/promises";
import { type Db, MongoClient, MongoServerError } from "mongodb";
import type { MongodProcess } from "./mongod-process.js";

const POLL_MS = 15;
const NOT_YET = new Set([
  "NotYetInitialized",
  "ConfigurationInProgress",
  "NotPrimaryOrSecondary",
  "InterruptedDueToReplStateChange",
]);

/** Polls while mongod runs. There is no time limit, as recovery after a crash takes as long as the journal needs. */
export async function pollWhileRunning(mongod: MongodProcess, done: () => Promise<boolean>): Promise<void> {
  const ended = mongod.exited.then(({ description }) => Promise.reject(new Error(`mongod ${description}`)));
  while (!(await Promise.race([ended, done()]))) await delay(POLL_MS);
}

/** Makes a listening mongod the primary of a one-member replica set, in which it is known as `host`. */
export async function becomePrimary(mongod: MongodProcess, uri: string, host: string): Promise<void> {
  const client = new MongoClient(uri, { directConnection: true, serverSelectionTimeoutMS: 10_000 });
  const admin = client.db("admin");
  let configured = false;
  try {
    await pollWhileRunning(mongod, async () => {
      if (!configured) configured = await configure(client, admin, host);
      return (await admin.command({ hello: 1 })).isWritablePrimary === true;
    });
  } finally {
    await client.close();
  }
}

/** False when mongod is not ready to be told. */
async function configure(client: MongoClient, admin: Db, host: string): Promise<boolean> {
  const members = [{ _id: 0, host }];
  try {
    const stored = await client.db("local").collection("system.replset").findOne();
    if (stored === null) {
      const { parsed } = await admin.command({ getCmdLineOpts: 1 });
      await admin.command({ replSetInitiate: { _id: parsed.replication.replSet, members } });
    } else if (stored.members[0].host !== host) {
      // The data folder has moved, and mongod does not know itself under the old socket's name.
      await admin.command({ replSetReconfig: { ...stored, members }, force: true });
    }
    return true;
  } catch (error) {
    if (error instanceof MongoServerError && NOT_YET.has(error.codeName ?? "")) return false;
    throw error;
  }
}
