import { alternate, cpuSeconds, ratio } from "../harness/measure.js";
import { largeServer } from "../harness/seed.js";
import { startLeasehold } from "../harness/services.js";
import { contendersOf, SYSTEMS } from "../systems/systems.js";
import { fill, jobsFor, openWorkbench } from "../systems/workbench.js";

const JOBS = 8000;
const EVERYONE = ["leasehold", "baseline", "agenda", "graphile", "graphile-batched", "pg-boss", "bullmq"];

async function drainer(context, system, address, slots, name = system.name) {
  const { producer, worker } = await openWorkbench(context, system, address);
  const ours = system.service === "leasehold";
  const processes = Object.entries(ours ? { server: address.pid, runner: worker.pid, mongod: address.mongodPid } : {});
  async function sample({ warmUp }) {
    const count = jobsFor(context, system, JOBS);
    await producer.reset();
    await fill(producer, count);
    await producer.prepare?.();
    const before = processes.map(([, pid]) => cpuSeconds(pid));
    const seconds = (await worker.call("drain", slots, count)) / 1000;
    const cpu = processes.map(([role, pid], at) => `${role} ${(cpuSeconds(pid) - before[at]).toFixed(2)}`).join(", ");
    await producer.verify(count);
    if (!warmUp) console.log(`  ${name}: ${count} jobs in ${seconds.toFixed(2)} s${cpu && `; CPU seconds: ${cpu}`}`);
    return count / seconds;
  }
  return { name, sample };
}

function drainRow(title, slots, keys, targets) {
  async function run(context) {
    const contenders = await contendersOf(context, keys, (system, address) => drainer(context, system, address, slots));
    const series = await alternate(context.rounds, "jobs/s", contenders);
    const checks = Object.entries(targets).flatMap(([peer, atLeast]) => ratio(series, "Leasehold", peer, { atLeast }));
    return { series, checks };
  }
  return { title, run };
}

export const drain500 = drainRow("Drain, 500 slots", 500, EVERYONE, {
  baseline: 15,
  "graphile-worker": 1,
  "pg-boss": 1,
});
export const drain100 = drainRow("Drain, 100 slots", 100, EVERYONE, { baseline: 10 });
export const drainUnary = drainRow("Drain, 200 one-slot runners, unary calls", 200, ["unary", "baseline"], {
  baseline: 1.5,
});

export const drainHistory = {
  title: "Drain, 500 slots, with a million finished jobs stored",
  async run(context) {
    const series = await alternate(context.rounds, "jobs/s", [
      await drainer(context, SYSTEMS.leasehold, await largeServer(context), 500, "a million stored"),
      await drainer(context, SYSTEMS.leasehold, await startLeasehold(context), 500, "fresh database"),
    ]);
    return { series, checks: ratio(series, "a million stored", "fresh database", { atLeast: 0.8 }) };
  },
};
