/** Faults of the runners, the servers and the network between them. They suit any database. */
import { setTimeout as sleep } from "node:timers/promises";
import type { TcpProxy } from "../support/proxy.js";
import type { Call } from "./history.js";
import { restartInTurn } from "./servers.js";
import { LEASE_MS } from "./traffic.js";
import { until } from "./until.js";
import type { Faults, Scene } from "./workload.js";

/** Keeps a process stopped for as long as `meanwhile` takes. */
export async function whileStopped<T>(pid: number, meanwhile: () => Promise<T>) {
  process.kill(pid, "SIGSTOP");
  try {
    return await meanwhile();
  } finally {
    process.kill(pid, "SIGCONT");
  }
}

/** Waits for a call that ends after this moment and matches. */
function nextCall({ history }: Scene, what: string, matches: (call: Call) => unknown) {
  const since = Date.now();
  return until(what, () =>
    history.count((call) => call.returned >= since && call.returned < Infinity && matches(call)),
  );
}

const aCallInDoubt = (scene: Scene) => nextCall(scene, "a call to fail", ({ status }) => status === "unknown");

/** Harms a runner until a lease that it held has gone to another. */
async function untilTakenOver(
  { history, runners, random }: Scene,
  harm: (runner, over: () => Promise<unknown>) => unknown,
) {
  const heldBy = (name: string) => {
    const calls = history.calls();
    const ended = new Set(calls.filter(({ op }) => op === "complete").map(({ token }) => token));
    const fresh = calls.filter(
      ({ op, client, safeUntil = 0 }) => op === "lease" && client === name && safeUntil > Date.now() + 1000,
    );
    return fresh.filter(({ token }) => !ended.has(token));
  };
  const order = random.shuffle(runners);
  const runner = await until("a runner to hold jobs", () => order.find(({ name }) => heldBy(name).length >= 2));
  const leases = heldBy(runner.name);
  const expired = ({ job, view }: Call) =>
    leases.some(
      (lease) =>
        lease.job === job &&
        view?.history.some(({ number, outcome }) => number === lease.view?.attempt && outcome === "LEASE_EXPIRED"),
    );
  let fired = true;
  // It may have completed them all in the instant before.
  await harm(runner, () => until("a takeover", () => history.count(expired), 15_000).catch(() => (fired = false)));
  return fired;
}

function onNetwork(harm: (proxy: TcpProxy) => void, fired: (scene: Scene) => Promise<unknown>) {
  return async (scene: Scene) => {
    for (const proxy of scene.proxies) harm(proxy);
    await fired(scene);
    for (const proxy of scene.proxies) proxy.heal();
  };
}

function dropping(direction: "toServer" | "toClient") {
  return onNetwork(
    (proxy) => proxy.drop(direction),
    async ({ proxies }) => {
      const dropped = () => proxies.reduce((sum, proxy) => sum + proxy.dropped(), 0);
      const earlier = dropped();
      await sleep(1500);
      await until("bytes to be dropped", () => dropped() > earlier);
    },
  );
}

function delaying(direction: "toServer" | "toClient") {
  const slow = ({ op, status, invoked, returned }: Call) =>
    op === "beat" && status === "done" && returned - invoked >= 1200;
  return onNetwork(
    (proxy) => proxy.delay(1200, direction),
    (scene) => Promise.all([sleep(3000), nextCall(scene, "a slow heartbeat", slow)]),
  );
}

export const processFaults: Faults = {
  "kill -9 of a runner": (scene) =>
    until("a runner to die with a lease", () =>
      untilTakenOver(scene, async (runner, over) => {
        await runner.kill();
        scene.runners.splice(scene.runners.indexOf(runner), 1);
        scene.addRunner();
        await over();
      }),
    ),
  "SIGSTOP of a runner": (scene) =>
    until("a runner to stop with a lease", () => untilTakenOver(scene, ({ pid }, over) => whileStopped(pid, over))),
  "kill -9 of a server": async (scene) => {
    const server = scene.random.pick(scene.servers);
    await Promise.all([aCallInDoubt(scene), server.process.kill()]);
    await server.start();
  },
  "SIGSTOP of a server": async (scene) => {
    const server = scene.random.pick(scene.servers);
    await whileStopped(server.process.pid, () => Promise.all([sleep(2 * LEASE_MS + 500), aCallInDoubt(scene)]));
  },
  "a rolling restart": ({ servers }) => restartInTurn(servers),
  "an outage longer than every lease": async (scene) => {
    await Promise.all([aCallInDoubt(scene), ...scene.servers.map(({ process }) => process.kill())]);
    await sleep(LEASE_MS + 1000);
    await Promise.all(scene.servers.map((server) => server.start()));
  },
  "dropped requests": dropping("toServer"),
  "dropped responses": dropping("toClient"),
  "delayed requests": delaying("toServer"),
  "delayed responses": delaying("toClient"),
  "cut connections": async (scene) => {
    const fired = aCallInDoubt(scene);
    for (let cuts = 0; cuts < 8; cuts++) {
      for (const proxy of scene.proxies) proxy.delay(100);
      await sleep(200 + scene.random.below(300));
      for (const proxy of scene.proxies) proxy.cut();
    }
    for (const proxy of scene.proxies) proxy.heal();
    await fired;
  },
  "a server clock 5 minutes off": async ({ servers, random, progress }) => {
    const [server, sign] = [random.pick(servers), random.pick([1, -1])];
    await server.process.stop();
    await server.start(sign * 300_000);
    await until("a wrong clock", () => sign * server.clockError() >= 299_000);
    await Promise.all([sleep(LEASE_MS + 1000), progress()]);
  },
  "server clocks that jump": async ({ servers, progress }) => {
    for (const server of [...servers, ...servers]) {
      const earlier = server.clockError();
      process.kill(server.process.pid, "SIGUSR2");
      await until("the clock to jump", () => Math.abs(server.clockError() - earlier) >= 299_000);
      await Promise.all([sleep(1000), progress(2)]);
    }
  },
};
