/** The queue that one writes in an afternoon: the MongoDB driver alone, with one write to lease and one to complete. */
import { randomUUID } from "node:crypto";
import { MongoClient } from "mongodb";
import { range } from "../harness/measure.js";
import { numberOf, payloadOf, verifyStored } from "./jobs.js";

const CALLERS = 100;

export async function open({ mongoUri }) {
  const mongo = new MongoClient(mongoUri, { writeConcern: { w: "majority", journal: true } });
  const jobs = mongo.db("baseline").collection("jobs");
  await jobs.createIndex({ state: 1, _id: 1 });
  const documentOf = (n) => ({ state: "queued", attempt: 0, payload: payloadOf(n) });

  async function drain(handler) {
    for (;;) {
      const token = randomUUID();
      const lease = { $set: { state: "leased", token, deadline: Date.now() + 30_000 }, $inc: { attempt: 1 } };
      const job = await jobs.findOneAndUpdate({ state: "queued" }, lease, { sort: { _id: 1 } });
      if (job === null) return;
      const result = handler(numberOf(job.payload));
      await jobs.updateOne({ _id: job._id, token }, { $set: { state: "succeeded", result } });
    }
  }

  return {
    reset: () => jobs.deleteMany({}),
    enqueueBatch: (numbers) => jobs.insertMany(numbers.map(documentOf)),
    work(_slots, handler) {
      const callers = Promise.all(range(CALLERS).map(() => drain(handler)));
      return () => callers;
    },
    waiting: () => jobs.countDocuments({ state: { $in: ["queued", "leased"] } }),
    async verify(count) {
      const stored = jobs.find({ state: "succeeded" }).map((job) => [numberOf(job.payload), job.result, job.attempt]);
      verifyStored(count, await stored.toArray());
    },
    close: () => mongo.close(),
  };
}
