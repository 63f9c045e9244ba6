/** A job is a standalone activity, which needs no workflow. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, Connection } from "@temporalio/client";
import { inParallel } from "../harness/measure.js";
import { within } from "../harness/scope.js";
import { dataOf, QUEUE, verifyStored } from "./jobs.js";

/** Temporal has no batch call, so this many calls are in flight instead. */
const CALLS = 50;
const POLLERS = 50;

export async function open({ address }) {
  const connection = await Connection.connect({ address });
  const { activity } = new Client({ connection });
  /** The handles of the jobs since the last reset. Older jobs stay, as Temporal would delete them in another's turn. */
  let jobs = [];
  let enqueued = 0;
  let worker;

  async function enqueue(n) {
    const options = { id: randomUUID(), taskQueue: QUEUE, args: [dataOf(n)], startToCloseTimeout: "1h" };
    jobs.push(await activity.start(QUEUE, options));
    enqueued++;
  }

  /** Reads the jobs, and then lets the server update its search index, so that this work falls into no timed turn. */
  async function readJobs() {
    const stored = [];
    await inParallel(jobs, CALLS, async (job) => {
      stored.push(await job.describe({ includeInput: true, includeOutcome: true }));
    });
    const finished = stored.filter(({ status }) => status === "COMPLETED");
    const query = finished.length > 0 ? "ExecutionStatus = 'Completed'" : "";
    const indexed = async () => {
      while ((await activity.count(query)).count < enqueued) await sleep(50);
    };
    await within(30_000, "Updating Temporal's search index", indexed());
    return finished;
  }

  return {
    reset() {
      jobs = [];
    },
    enqueue,
    enqueueBatch: (numbers) => inParallel(numbers, CALLS, enqueue),
    prepare: readJobs,
    async work(slots, handler) {
      worker = await startWorker(address, slots, handler);
      return worker.stop;
    },
    // The search index lags, and reading each job takes time, so a worker counts the results that await an answer.
    waiting: async () => (worker ? worker.unanswered() : jobs.length - (await readJobs()).length),
    async verify(count) {
      const rowOf = async (job) => [(await job.getInput())[0].n, await job.getResult(), job.attempt];
      verifyStored(count, await Promise.all((await readJobs()).map(rowOf)));
    },
    close: () => connection.close(),
  };
}

let runtimeInstalled = false;

async function startWorker(address, slots, handler) {
  // It is large, and the producer does not need it.
  const { DefaultLogger, NativeConnection, Runtime, Worker } = await import("@temporalio/worker");
  if (!runtimeInstalled) Runtime.install({ logger: new DefaultLogger("ERROR"), shutdownSignals: [] });
  runtimeInstalled = true;
  const connection = await NativeConnection.connect({ address });
  let unanswered = 0;
  const worker = await Worker.create({
    connection,
    taskQueue: QUEUE,
    maxConcurrentActivityTaskExecutions: slots,
    maxConcurrentActivityTaskPolls: Math.min(POLLERS, slots),
    activities: {
      async [QUEUE]({ n }) {
        unanswered++;
        return handler(n);
      },
    },
  });
  // The SDK has no public hook for the moment when the server has answered that a result is stored.
  const { nativeWorker } = worker;
  const complete = nativeWorker.completeActivityTask.bind(nativeWorker);
  nativeWorker.completeActivityTask = (completion) => complete(completion).finally(() => unanswered--);
  const running = worker.run();
  return {
    unanswered: () => unanswered,
    async stop() {
      worker.shutdown();
      await running;
      await connection.close();
    },
  };
}
