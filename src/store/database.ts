import {
  type Collection,
  type Db,
  type Document,
  type FindOptions,
  MongoClient,
  type MongoClientOptions,
  MongoError,
} from "mongodb";
import { asStoreError } from "./errors.js";
import { watchSoleMember } from "./sole-member.js";

export type Topology = "standalone" | "replica-set" | "sharded";

/** A document that is keyed by text. */
export interface Keyed extends Document {
  _id: string;
}

export interface DatabaseOptions {
  observe?: (operation: string, seconds: number) => void;
  /** Has the driver emit an event for each command. */
  monitorCommands?: boolean;
}

/** These win over the URI: the promises rest on the first two, and a bounded answer on the timeouts. */
const REQUIRED: MongoClientOptions = {
  writeConcern: { w: "majority", journal: true, wtimeoutMS: 5000 },
  readPreference: "primary",
  socketTimeoutMS: 8000,
  connectTimeoutMS: 5000,
  serverSelectionTimeoutMS: 5000,
  waitQueueTimeoutMS: 5000,
  heartbeatFrequencyMS: 2000,
  ignoreUndefined: true,
};

/** The connection to MongoDB, which every operation of the store goes through. */
export class Database {
  private patientClient: MongoClient | undefined;

  private constructor(
    private readonly uri: string,
    readonly client: MongoClient,
    readonly db: Db,
    readonly topology: Topology,
    private readonly hasSoleMember: () => boolean,
    private readonly options: DatabaseOptions,
  ) {}

  static async connect(uri: string, options: DatabaseOptions = {}): Promise<Database> {
    let client: MongoClient | undefined;
    try {
      client = new MongoClient(uri, { ...REQUIRED, monitorCommands: options.monitorCommands ?? false });
      const hasSoleMember = watchSoleMember(client);
      const named = /^[^/]+\/\/[^/]+\/[^?]/.test(uri);
      const db = client.db(named ? undefined : "leasehold");
      const hello = await db.command({ hello: 1 });
      // MongoDB 7.0 speaks version 21 of the wire protocol.
      if (hello.maxWireVersion < 21) throw new Error("it is older than 7.0, the first version that Leasehold runs on");
      const topology = hello.msg === "isdbgrid" ? "sharded" : hello.setName ? "replica-set" : "standalone";
      return new Database(uri, client, db, topology, hasSoleMember, options);
    } catch (error) {
      await client?.close();
      // A complaint about the URI's form may quote it, password and all.
      const quotes = client === undefined && uri.includes("@");
      const reason = quotes || !(error instanceof Error) ? "its URI is not valid" : error.message;
      throw new Error(`Cannot use MongoDB: ${reason}. Check --mongo-uri, and that the database is running.`);
    }
  }

  collection<T extends Document = Keyed>(name: string): Collection<T> {
    return this.db.collection<T>(name);
  }

  /** The same database with no limit on time, for index builds and counts of millions. It connects on first use. */
  get patient(): Db {
    this.patientClient ??= new MongoClient(this.uri, { ...REQUIRED, socketTimeoutMS: 0 });
    return this.patientClient.db(this.db.databaseName);
  }

  /**
   * For a read that an answer rests on with no write behind it, such as "lost" or "not found". It sees every
   * acknowledged write and nothing that can be rolled back, and fails on a primary that has been cut off.
   *
   * Where no other member can take over, a majority read is just as sure. A linearizable one would wait there for the
   * journal's next periodic flush, which is 100 ms away. It can be older than a plain read that was made before it.
   */
  get confirmed(): FindOptions {
    return this.hasSoleMember() ? { ...this.durable, maxTimeMS: 5000 } : this.linearizable;
  }

  /** A confirmed read that also shows that a replica set takes writes, as it makes one. */
  get linearizable(): FindOptions {
    return this.topology === "standalone" ? {} : { readConcern: { level: "linearizable" }, maxTimeMS: 5000 };
  }

  /** For a read that may be stale, but shows nothing that can be rolled back. */
  get durable(): FindOptions {
    return this.topology === "standalone" ? {} : { readConcern: { level: "majority" }, maxTimeMS: 7000 };
  }

  /** Times an operation, and turns the driver's errors into the queue's. */
  async run<T>(operation: string, work: () => Promise<T>): Promise<T> {
    const started = performance.now();
    try {
      return await work();
    } catch (error) {
      throw asStoreError(error);
    } finally {
      this.options.observe?.(operation, (performance.now() - started) / 1000);
    }
  }

  /** Deletes up to `limit` of the documents that match, and returns how many. */
  purge(name: string, filter: Document, limit: number): Promise<number> {
    return this.run("purge", async () => {
      const collection = this.collection(name);
      const found = await collection.find(filter, { limit, projection: { _id: 1 } }).toArray();
      if (found.length > 0) await collection.deleteMany({ _id: { $in: found.map(({ _id }) => _id) } });
      return found.length;
    });
  }

  readTime(): Promise<number> {
    return this.run("clock", async () => {
      const { localTime } = await this.db.command({ hello: 1 });
      if (!(localTime instanceof Date)) throw new MongoError("The database did not tell its time.");
      return localTime.getTime();
    });
  }

  /** Ends the operations in flight too. */
  async close(): Promise<void> {
    await Promise.all([this.client.close(), this.patientClient?.close()]);
  }
}
