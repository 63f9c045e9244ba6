import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, type TestContext, test, vi } from "vitest";
import { Client, type Handler, type JobAborted } from "../../src/index.js";
import { startPrivateMongod } from "../support/mongod.js";
import { startProxy } from "../support/proxy.js";
import { startTestServer } from "../support/server.js";
import { startCallProxy } from "./call-proxy.js";
import { GENTLY, gate, LEASE_MS, rigFor, sharedServer, untilAborted } from "./rig.js";

// Lease periods have to pass for real here, so the cases run side by side.
vi.setConfig({ maxConcurrency: 6 });
const rig = sharedServer();
const firstAttempt = { state: "succeeded", attempt: 1 };

/** A rig whose server the test can stop, and start again on the same port. */
async function restartable(t: TestContext) {
  let server = await startTestServer();
  t.onTestFinished(() => server.stop());
  return {
    ...rigFor(t, server),
    stopServer: () => server.stop(),
    async startServer() {
      server = await startTestServer({ mongoUri: server.mongoUri, port: Number(new URL(server.url).port) });
    },
  };
}

/** A handler that runs until the test lets it finish, or until it is aborted. */
function heldHandler() {
  const finish = gate();
  const aborted = gate<JobAborted>();
  const handler: Handler = (_, { signal }) =>
    Promise.race([finish.opened, untilAborted(signal).finally(() => aborted.open(signal.reason))]);
  return { handler, finish: finish.open, aborted: aborted.opened };
}

describe.concurrent("when the only server is down", () => {
  test("for less than a lease, running jobs go on, and a job that ended meanwhile is reported", async (t) => {
    const { run, enqueue, running, client, stopServer, startServer } = await restartable(t);
    const [during, after] = [heldHandler(), heldHandler()];
    run((job, context) => (job.payload === "during" ? during : after).handler(job, context), {
      slots: 2,
      leaseMs: 20_000,
    });
    const ids = [await enqueue({ payload: "during" }), await enqueue()] as const;
    await Promise.all(ids.map(running));
    const { leaseExpiresAt } = await client.get(ids[1]);
    await stopServer();
    during.finish();
    await sleep(1000);
    await startServer();
    await t.expect
      .poll(async () => Number((await client.get(ids[1])).leaseExpiresAt), GENTLY)
      .toBeGreaterThan(Number(leaseExpiresAt) + 1000);
    after.finish();
    for (const id of ids) t.expect(await client.wait(id)).toMatchObject(firstAttempt);
  });

  test("for longer, a handler is aborted before its job goes to another runner", async (t) => {
    const { run, enqueue, running, client, using, server } = rig(t);
    const proxy = using(await startProxy(server.url));
    const { handler, aborted } = heldHandler();
    const events: string[] = [];
    void aborted.then(({ kind }) => events.push(kind));
    run(handler, { server: proxy.url, leaseMs: LEASE_MS });
    const id = await enqueue();
    await running(id);
    proxy.drop();
    run(() => void events.push("second runner"));
    t.expect(await client.wait(id)).toMatchObject({ state: "succeeded", history: [{ outcome: "lease_expired" }, {}] });
    t.expect(events).toEqual(["lost", "second runner"]);
  });

  test("for longer, a handler that rides it out resumes its lease", async (t) => {
    const { run, enqueue, running, client, stopServer, startServer, warnings } = await restartable(t);
    const { handler, finish } = heldHandler();
    run(handler, { leaseMs: LEASE_MS, rideOutOutages: true });
    const id = await enqueue();
    await running(id);
    await stopServer();
    await sleep(LEASE_MS + 1000);
    const backAt = Date.now();
    await startServer();
    await t.expect.poll(async () => Number((await client.get(id)).leaseExpiresAt), GENTLY).toBeGreaterThan(backAt);
    finish();
    t.expect(await client.wait(id)).toMatchObject(firstAttempt);
    t.expect(warnings[0]).toMatch(/is unavailable: .* Trying again/);
  });

  test("a handler that rides it out hears afterwards that its job went elsewhere", async (t) => {
    const { run, enqueue, running, client, using, server } = rig(t);
    const proxy = using(await startProxy(server.url));
    const { handler, aborted } = heldHandler();
    run(handler, { server: proxy.url, leaseMs: LEASE_MS, rideOutOutages: true });
    const id = await enqueue();
    await running(id);
    proxy.refuse();
    run(() => "second runner");
    t.expect(await client.wait(id)).toMatchObject({ attempt: 2, result: "second runner" });
    proxy.heal();
    t.expect((await aborted).kind).toBe("lost");
  });

  test("a stopping runner gives up on its report when the lease has run out, and says so", async (t) => {
    const { run, enqueue, running, using, server, warnings } = rig(t);
    const proxy = using(await startProxy(server.url));
    const { handler, finish } = heldHandler();
    const runner = run(handler, { server: proxy.url, leaseMs: LEASE_MS });
    const id = await enqueue();
    await running(id);
    proxy.refuse();
    finish();
    await runner.stop({ drainMs: Infinity });
    t.expect(warnings.join()).toContain(`No server took the outcome of job ${id}`);
  });
});

describe.concurrent("a runner keeps its lease", () => {
  test("by moving to another server, past one that is not there", async (t) => {
    const { run, enqueue, running, client, using, server } = rig(t);
    const [absent, first] = [using(await startProxy(server.url)), using(await startProxy(server.url))];
    absent.refuse();
    run(() => sleep(2 * LEASE_MS), { server: [absent.url, first.url, server.url], leaseMs: LEASE_MS });
    const id = await enqueue();
    await running(id);
    first.refuse();
    t.expect(await client.wait(id)).toMatchObject(firstAttempt);
    t.expect(absent.accepted()).toBeGreaterThan(0);
  });

  test("by leaving a server that answers but has lost its database", async (t) => {
    const mongod = await startPrivateMongod();
    t.onTestFinished(() => mongod.stop());
    const database = await startProxy(mongod.uri);
    t.onTestFinished(() => database.close());
    const cutOff = await startTestServer({ mongoUri: database.url });
    t.onTestFinished(() => cutOff.stop());
    const sound = await startTestServer({ mongoUri: mongod.uri });
    t.onTestFinished(() => sound.stop());
    const { run, enqueue, running, client } = rigFor(t, sound);
    run((_, { signal }) => sleep(12_000, undefined, { signal }), { server: [cutOff.url, sound.url], leaseMs: 10_000 });
    const id = await enqueue();
    await running(id);
    database.refuse();
    t.expect(await client.wait(id)).toMatchObject(firstAttempt);
    database.heal();
  });

  test.for(["both", "toClient"] as const)("when a proxy silently drops its traffic (%s)", async (direction, t) => {
    const { run, enqueue, running, client, using, server } = rig(t);
    const proxy = using(await startProxy(server.url));
    run(({ payload }, { signal }) => payload && sleep(12_000, undefined, { signal }), {
      server: proxy.url,
      leaseMs: 10_000,
    });
    const id = await enqueue({ payload: "long" });
    await running(id);
    proxy.blackhole(direction);
    t.expect(await client.wait(id)).toMatchObject(firstAttempt);
    t.expect(await client.wait(await enqueue())).toMatchObject(firstAttempt);
    t.expect(proxy.dropped()).toBeGreaterThan(0);
  });

  test("and its waiting call, when the server is only slow", async (t) => {
    const { run, enqueue, client, using, server } = rig(t);
    const calls = using(await startCallProxy(server.url));
    const proxy = using(await startProxy(calls.url));
    run(() => {}, { server: proxy.url, leaseMs: 4000 });
    await t.expect.poll(() => calls.calls("Lease")).toBe(1);
    proxy.delay(1500, "toClient");
    await t.expect.poll(() => calls.calls("Heartbeat")).toBeGreaterThan(1);
    await sleep(2500);
    proxy.heal();
    t.expect(calls.calls("Lease")).toBe(1);
    t.expect(await client.wait(await enqueue())).toMatchObject(firstAttempt);
  });

  test("when a proxy cuts silent calls and caps the age of streams, and still gets work while idle", async (t) => {
    const { run, enqueue, using, server } = rig(t);
    const proxy = using(await startCallProxy(server.url, { silentMs: 2500, maxAgeMs: 4000 }));
    run((_, { signal }) => sleep(2 * LEASE_MS, undefined, { signal }), { server: proxy.url, leaseMs: LEASE_MS });
    await t.expect.poll(() => proxy.cuts("Lease")).toBeGreaterThan(0);
    const producer = using(new Client({ server: proxy.url, retryForMs: 1000 }));
    t.expect(await producer.wait(await enqueue())).toMatchObject(firstAttempt);
    t.expect(proxy.cuts("Heartbeat")).toBeGreaterThan(1);
  });

  test("when a handler spins from its first line, and keeps those of the jobs that came with it", async (t) => {
    const { spawnRunner, run, enqueue, running, client, logOf } = rig(t);
    const ids = [await enqueue({ payload: "spin" }), await enqueue()] as const;
    const cancelled = await enqueue();
    const runner = spawnRunner(
      `({ id, payload }, { log }) => {
        console.log("began", id);
        log("live");
        for (const end = performance.now() + ${2 * LEASE_MS + 1500}; payload && performance.now() < end; );
      }`,
      { slots: 3 },
    );
    await running(cancelled);
    run(() => "the runner that waits");
    await client.cancel(cancelled);
    await t.expect
      .poll(async () => `${await logOf(ids[0])} ${(await client.get(ids[0])).state}`, GENTLY)
      .toBe("live running");
    for (const id of ids) t.expect(await client.wait(id)).toMatchObject({ ...firstAttempt, result: "" });
    t.expect((await client.wait(cancelled)).state).toBe("cancelled");
    t.expect(runner.output()).not.toContain(cancelled);
  });

  test("when the lease is granted while the handlers' thread is blocked", async (t) => {
    const { spawnRunner, enqueue, running, client } = rig(t);
    const runner = spawnRunner(
      `async ({ payload }) => {
        if (!payload) return;
        await sleep(10);
        console.log("blocking");
        block(${2 * LEASE_MS + 1500});
      }`,
      { slots: 2 },
    );
    const blocker = await enqueue({ payload: "block" });
    await runner.said("blocking");
    const id = await enqueue();
    await running(id);
    for (const each of [id, blocker]) t.expect(await client.wait(each)).toMatchObject(firstAttempt);
  });

  test("for three more periods after SIGTERM, takes no more jobs, completes once and exits", async (t) => {
    const { spawnRunner, enqueue, running, client } = rig(t);
    const runner = spawnRunner(
      `async (_, { signal }) => {
        await new Promise((resolve) => process.once("SIGTERM", resolve));
        await sleep(${LEASE_MS});
        console.log("draining");
        await sleep(${2 * LEASE_MS}, undefined, { signal });
      }`,
      { slots: 2 },
    );
    const id = await enqueue();
    await running(id);
    runner.child.kill("SIGTERM");
    await runner.said("draining");
    const next = await enqueue();
    t.expect(await runner.exited).toBe(0);
    t.expect(await client.get(id)).toMatchObject({ ...firstAttempt, history: [{ outcome: "succeeded" }] });
    t.expect(await client.get(next)).toMatchObject({ state: "queued", attempt: 0 });
  });

  test.for([5, -5])("when its clock is off by %i minutes", async (minutes, t) => {
    const { spawnRunner, enqueue, client, folder } = rig(t);
    const shim = join(folder, "skew.cjs");
    writeFileSync(
      shim,
      `const now = Date.now;
      globalThis.Date = class extends Date {
        static now() { return now() + ${minutes * 60_000}; }
        constructor(...args) { super(...(args.length ? args : [Date.now()])); }
      };
      require("fs").writeSync(1, "skewed thread " + require("worker_threads").threadId + "\\n");`,
    );
    const handler = `(_, { signal }) => sleep(${2 * LEASE_MS}, undefined, { signal })`;
    const runner = spawnRunner(handler, {}, { NODE_OPTIONS: `--require "${shim}"` });
    t.expect(await client.wait(await enqueue({ timeoutMs: 120_000 }))).toMatchObject(firstAttempt);
    t.expect(runner.output()).toBe("skewed thread 0\nskewed thread 1\n");
  });
});
