import { setTimeout as sleep } from "node:timers/promises";
import { MongoClient } from "mongodb";
import { median, now, peakMemoryMiB, percentile } from "../harness/measure.js";
import { startChild } from "../harness/processes.js";
import { startLeasehold } from "../harness/services.js";
import { openProducer, SYSTEMS } from "../systems/systems.js";
import { fill } from "../systems/workbench.js";

const RUNNERS = new URL("simulated-runners.js", import.meta.url);

function single(name, value, unit) {
  return { name, unit, samples: [value] };
}

export const fleet = {
  title: "5,000 runners, each with a stream, a lease and a waiting call, for 3 minutes",
  async run(context) {
    const count = context.size(5000, 200);
    const server = await startLeasehold(context);
    const producer = await openProducer(context, SYSTEMS.leasehold, server);
    await fill(producer, count);
    const runners = startChild(context.scope, RUNNERS);
    const { lost, broken, beatMs } = await runners.call("hold", server.url, count, context.size(180_000, 11_000));
    if (lost === 0) await producer.verify(count);
    return {
      series: [
        single("heartbeat answer, median", median(beatMs), "ms"),
        single("heartbeat answer, 99th percentile", percentile(beatMs, 99), "ms"),
      ],
      checks: [
        { label: "leases lost", value: lost, unit: "", atMost: 0 },
        { label: "calls and streams broken", value: broken, unit: "", atMost: 0 },
        { label: "server's peak memory", value: peakMemoryMiB(server.pid), unit: " MiB", atMost: 1536 },
      ],
    };
  },
};

/** Returns a function that counts the database's operations since this call. Each statement of a bulk write is one. */
async function startCounting(admin) {
  const read = async () => {
    const { opcounters } = await admin.command({ serverStatus: 1 });
    return ["insert", "query", "update", "delete", "getmore", "command"].reduce(
      (sum, kind) => sum + opcounters[kind],
      0,
    );
  };
  const [before, started] = [await read(), now()];
  // One operation is the reading itself.
  return async () => ({ operations: (await read()) - before - 1, seconds: (now() - started) / 1000 });
}

async function countFor(admin, seconds) {
  const count = await startCounting(admin);
  await sleep(1000 * seconds);
  return count();
}

export const idle = {
  title: "1,000 idle runners, database operations",
  async run(context) {
    const count = context.size(1000, 200);
    const windowSeconds = context.size(10, 3);
    const server = await startLeasehold(context);
    const mongo = new MongoClient(server.mongoUri);
    context.scope.defer(() => mongo.close());
    const admin = mongo.db().admin();
    const runners = startChild(context.scope, RUNNERS);
    await sleep(1000);

    const alone = await countFor(admin, windowSeconds);
    const countAll = await startCounting(admin);
    const [waiting] = await Promise.all([
      sleep(800 * windowSeconds).then(() => countFor(admin, windowSeconds)),
      runners.call("waitOnce", server.url, count, 2 * windowSeconds),
    ]);
    const all = await countAll();

    const rateOf = ({ operations, seconds }) => operations / seconds;
    const perRunner = ({ operations, seconds }) => Math.max(0, operations - rateOf(alone) * seconds) / count;
    return {
      series: [
        single("with no runner", rateOf(alone), "ops/s"),
        single("while all wait", rateOf(waiting), "ops/s"),
        single("for each Lease call, background included", all.operations / count, "ops"),
      ],
      checks: [
        { label: "for each Lease call, above the background", value: perRunner(all), unit: "", atMost: 1 },
        // "None", with room for the jitter of the background loops.
        { label: "for each waiting runner, above the background", value: perRunner(waiting), unit: "", atMost: 0.05 },
      ],
    };
  },
};
