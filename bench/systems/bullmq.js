import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { dataOf, QUEUE, verifyStored } from "./jobs.js";

export function open(address) {
  const connection = new Redis({ ...address, maxRetriesPerRequest: null });
  const queue = new Queue(QUEUE, { connection });
  return {
    reset: () => connection.flushdb(),
    enqueue: (n) => queue.add(QUEUE, dataOf(n)),
    enqueueBatch: (numbers) => queue.addBulk(numbers.map((n) => ({ name: QUEUE, data: dataOf(n) }))),
    work(concurrency, handler) {
      const worker = new Worker(QUEUE, async (job) => handler(job.data.n), { connection, concurrency });
      return () => worker.close();
    },
    waiting: () => queue.getJobCountByTypes("waiting", "active"),
    async verify(count) {
      const stored = (await queue.getCompleted()).map((job) => [job.data.n, job.returnvalue, job.attemptsStarted]);
      verifyStored(count, stored);
    },
    async close() {
      await queue.close();
      connection.disconnect();
    },
  };
}
