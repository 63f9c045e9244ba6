import assert from "node:assert/strict";
import { MongoBackend, MongoChangeStreamNotificationChannel } from "@agendajs/mongo-backend";
import { Agenda } from "agenda";
import { MongoClient } from "mongodb";
import { inParallel } from "../harness/measure.js";
import { dataOf, QUEUE } from "./jobs.js";

/** Agenda's default. */
const MAX_SLOTS = 20;

export async function open({ mongoUri }) {
  const mongo = new MongoClient(mongoUri, { writeConcern: { w: "majority", journal: true } });
  const db = mongo.db("agenda");
  const jobs = db.collection("agendaJobs");
  const backend = () => new MongoBackend({ mongo: db, ensureIndex: true });
  const producer = new Agenda({ backend: backend() });
  await producer.ready;
  const enqueue = (n) => producer.now(QUEUE, dataOf(n));
  return {
    reset: () => jobs.deleteMany({}),
    enqueue,
    // It has no call for a batch.
    enqueueBatch: (numbers) => inParallel(numbers, MAX_SLOTS, enqueue),
    async work(slots, handler) {
      const concurrency = Math.min(slots, MAX_SLOTS);
      const agenda = new Agenda({
        backend: backend(),
        notificationChannel: new MongoChangeStreamNotificationChannel({ db }),
        processEvery: 100,
        maxConcurrency: concurrency,
      });
      agenda.define(QUEUE, async (job) => handler(job.attrs.data.n), { concurrency });
      await agenda.start();
      return () => agenda.stop();
    },
    waiting: () => jobs.countDocuments({ lastFinishedAt: null }),
    async verify(count) {
      assert.equal(await jobs.countDocuments({ lastFinishedAt: { $ne: null }, failedAt: null }), count);
    },
    close: () => mongo.close(),
  };
}
