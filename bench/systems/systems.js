/**
 * The queues that are compared. Each module's `open(address, options)` gives:
 *
 * - `reset()`, which removes or forgets the measured jobs, and `close()`;
 * - `enqueue(n)` and `enqueueBatch(numbers)`, which resolve once the jobs are stored;
 * - `work(slots, handler)`, which starts workers that store what `handler(n)` returns, and gives a function to stop them;
 * - `waiting()`, how many jobs have not finished, and `verify(count)`, which throws unless that many have;
 * - optionally `prepare()`, to run between filling the queue and draining it.
 *
 * Those with pipelines also give:
 *
 * - `enqueueChain(numbers)`, for jobs of which each needs the one before;
 * - `fanOut(count)`, which runs a job that adds so many steps, and a fan-in after them. It resolves once all is stored
 *   as finished, with the number of right results that the fan-in has read.
 */
import { service } from "../harness/services.js";
import { CURRENT, RELEASE } from "../harness/versions.js";

const UNARY = { options: { unary: true }, share: 0.25 };

function leasehold(version) {
  return { name: version.name, module: "leasehold", service: version.key, version };
}

/** `share` cuts a slow queue's number of jobs, so that its turn takes seconds as the others' do. */
export const SYSTEMS = {
  leasehold: leasehold(CURRENT),
  release: leasehold(RELEASE),
  unary: { ...leasehold(CURRENT), ...UNARY },
  "unary-release": { ...leasehold(RELEASE), ...UNARY },
  baseline: { name: "baseline", module: "baseline", service: "mongodb", share: 0.05 },
  agenda: { name: "Agenda", module: "agenda", service: "mongodb", share: 0.025 },
  graphile: { name: "graphile-worker", module: "graphile", service: "postgres", share: 0.5 },
  "graphile-batched": {
    name: "graphile-worker, batched",
    module: "graphile",
    service: "postgres",
    options: { batched: true },
  },
  "pg-boss": { name: "pg-boss", module: "pg-boss", service: "postgres" },
  bullmq: { name: "BullMQ", module: "bullmq", service: "redis" },
  temporal: { name: "Temporal, dev server", module: "temporal", service: "temporal", share: 0.015 },
};

export async function openProducer({ scope }, system, address) {
  const { open } = await import(`./${system.module}.js`);
  const producer = await open(address, system.options ?? {});
  scope.defer(() => producer.close());
  return producer;
}

/** Starts the services of those systems that `--only` lets through, and makes a contender of each. */
export async function contendersOf(context, keys, make) {
  const { only } = context;
  const namesOf = (key) => [key, SYSTEMS[key].version?.key ?? SYSTEMS[key].module];
  const chosen = keys.filter((key) => only.length === 0 || namesOf(key).some((name) => only.includes(name)));
  const systems = chosen.map((key) => SYSTEMS[key]);
  await Promise.allSettled(systems.map((system) => service(context, system.service)));
  const contenders = [];
  for (const system of systems) {
    const contender = service(context, system.service).then((address) => make(system, address));
    contenders.push(await contender.catch((error) => ({ name: system.name, sample: () => Promise.reject(error) })));
  }
  return contenders;
}
