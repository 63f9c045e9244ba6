import { setTimeout as sleep } from "node:timers/promises";
import { EventService } from "../../dist/gen/leasehold/v1/event_pb.js";
import { startCollector } from "../harness/collector.js";
import { alternate, cpuSeconds, ratio } from "../harness/measure.js";
import { largeServer, startLargeServer } from "../harness/seed.js";
import { startLeasehold } from "../harness/services.js";
import { CURRENT, chosenVersions, RELEASE } from "../harness/versions.js";
import { Wire } from "../harness/wire.js";
import { figure } from "../report/text.js";
import { EVENTS } from "../systems/leasehold-subscribed.js";
import { contendersOf, SYSTEMS } from "../systems/systems.js";
import { fill, jobsFor, openWorkbench } from "../systems/workbench.js";

const JOBS = 8000;
const PEERS = ["baseline", "agenda", "graphile", "graphile-batched", "pg-boss", "bullmq", "temporal"];

async function drainer(context, system, address, slots, name = system.name) {
  const { producer, worker } = await openWorkbench(context, system, address);
  const pids = { mongod: address.mongodPid, server: address.pid, runner: worker.pid, driver: process.pid };
  const processes = Object.entries(system.version ? pids : {});
  const totals = { jobs: 0, cpu: processes.map(() => 0) };
  const perJob = ({ jobs, cpu }) =>
    processes.map(([role], at) => `${role} ${figure((1e6 * cpu[at]) / jobs)}`).join(", ");
  async function sample({ warmUp }) {
    const jobs = jobsFor(context, system, JOBS);
    await producer.reset();
    await fill(producer, jobs);
    await producer.prepare?.();
    const before = processes.map(([, pid]) => cpuSeconds(pid));
    const seconds = (await worker.call("drain", slots, jobs)) / 1000;
    const cpu = processes.map(([, pid], at) => cpuSeconds(pid) - before[at]);
    await producer.verify(jobs);
    if (!warmUp) {
      Object.assign(totals, { jobs: totals.jobs + jobs, cpu: totals.cpu.map((sum, at) => sum + cpu[at]) });
      const used = perJob({ jobs, cpu });
      console.log(`  ${name}: ${jobs} jobs in ${seconds.toFixed(2)} s${used && `; µs of CPU a job: ${used}`}`);
    }
    return jobs / seconds;
  }
  const notes = () => (system.version && totals.jobs > 0 ? [`${name}, µs of CPU a job: ${perJob(totals)}`] : []);
  return { name, sample, notes };
}

/** @param targets Each is two series' names, and the least that the first may be of the second. */
async function compare(context, contenders, targets) {
  const series = await alternate(context.rounds, "jobs/s", contenders);
  return {
    series,
    notes: contenders.flatMap(({ notes }) => notes?.() ?? []),
    checks: targets.flatMap(([name, other, atLeast]) => ratio(series, name, other, { atLeast })),
  };
}

function drainRow(title, slots, keys, leastRatios) {
  const targets = Object.entries({ [RELEASE.name]: 1, ...leastRatios }).map((target) => [CURRENT.name, ...target]);
  async function run(context) {
    const contenders = await contendersOf(context, keys, (system, address) => drainer(context, system, address, slots));
    return compare(context, contenders, targets);
  }
  return { title, run };
}

export const drain500 = drainRow("Drain, 500 slots", 500, ["leasehold", "release", ...PEERS], {
  [RELEASE.name]: 1.35,
  baseline: 15,
  "graphile-worker": 1,
  "pg-boss": 1,
});
export const drain100 = drainRow("Drain, 100 slots", 100, ["leasehold", "release", ...PEERS], { baseline: 10 });
export const drainUnary = drainRow(
  "Drain, 200 one-slot runners, unary calls",
  200,
  ["unary", "unary-release", "baseline"],
  { baseline: 1.5 },
);

export const drainObserved = {
  title: "Drain, 500 slots, with a subscription or with traces",
  async run(context) {
    const [plain, subscribed, traced] = ["neither", "one subscription", "traces"];
    const collector = await startCollector(context);
    const servers = await Promise.all(
      [{}, {}, { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url }].map((env) => startLeasehold(context, CURRENT, env)),
    );
    const wire = new Wire(servers[1].url);
    await wire.call(EventService.method.putSubscription, { definition: { name: "all", spec: { executor: EVENTS } } });
    wire.close();
    const system = SYSTEMS.leasehold;
    const contenders = [
      await drainer(context, system, servers[0], 500, plain),
      await drainer(context, { ...system, module: "leasehold-subscribed" }, servers[1], 500, subscribed),
      await drainer(context, system, servers[2], 500, traced),
    ];
    const outcome = await compare(context, contenders, [
      [subscribed, plain, 0.5],
      [traced, plain, 0.8],
    ]);
    // A job's creation, its wait and its attempt. The SDK sends a batch that is not full after 5 s.
    const spans = 3 * jobsFor(context, system, JOBS) * (context.rounds + 1);
    for (let waits = 0; waits < 60 && collector.spans < spans; waits++) await sleep(100);
    outcome.checks.push({ label: "spans lost", value: spans - collector.spans, unit: "", atMost: 0 });
    return outcome;
  },
};

export const drainHistory = {
  title: "Drain, 500 slots, with a million finished jobs stored",
  limitMinutes: 15,
  async run(context) {
    const [large, fresh] = ["a million stored", "fresh database"];
    const releaseLarge = `${large}, ${RELEASE.name}`;
    const contenders = [];
    const add = async (system, server, name) => contenders.push(await drainer(context, system, server, 500, name));
    if (chosenVersions(context).includes(CURRENT)) {
      await add(SYSTEMS.leasehold, await largeServer(context), large);
      await add(SYSTEMS.leasehold, await startLeasehold(context), fresh);
    }
    if (chosenVersions(context).includes(RELEASE)) {
      await add(SYSTEMS.release, await startLargeServer(context, RELEASE), releaseLarge);
    }
    return compare(context, contenders, [
      [large, fresh, 0.8],
      [large, releaseLarge, 1],
    ]);
  },
};
