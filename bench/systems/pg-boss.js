import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import PgBoss from "pg-boss";
import { range } from "../harness/measure.js";
import { dataOf, QUEUE } from "./jobs.js";

const LOOPS = 2;
/** The shortest polling interval that pg-boss allows its own workers. */
const POLL_MS = 500;

export async function open({ connectionString }) {
  const boss = new PgBoss({ connectionString, supervise: false, schedule: false });
  boss.on("error", console.error);
  await boss.start();
  await boss.createQueue(QUEUE);
  const query = (text) => boss.getDb().executeSql(text);
  const count = async (where) => Number((await query(`select count(*) from pgboss.job where ${where}`)).rows[0].count);
  return {
    reset: () => query("truncate pgboss.job"),
    enqueue: (n) => boss.send(QUEUE, dataOf(n)),
    enqueueBatch: (numbers) => boss.insert(numbers.map((n) => ({ name: QUEUE, data: dataOf(n) }))),
    prepare: () => query("analyze pgboss.job"),
    // Its own `work` rests after every batch, even a full one. These loops rest only when the queue is empty.
    work(slots, handler) {
      let stopping = false;
      const loops = range(Math.min(LOOPS, slots)).map(async () => {
        while (!stopping) {
          const jobs = await boss.fetch(QUEUE, { batchSize: Math.ceil(slots / LOOPS), priority: false });
          for (const job of jobs) handler(job.data.n);
          const ids = jobs.map(({ id }) => id);
          await (ids.length > 0 ? boss.complete(QUEUE, ids) : sleep(POLL_MS));
        }
      });
      return () => {
        stopping = true;
        return Promise.all(loops);
      };
    },
    waiting: () => count("state < 'completed'"),
    verify: async (expected) => assert.equal(await count("state = 'completed' and retry_count = 0"), expected),
    close: () => boss.stop({ graceful: false }),
  };
}
