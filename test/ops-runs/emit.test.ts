import { MongoClient } from "mongodb";
import { expect, onTestFinished, test } from "vitest";
import { startPrivateMongod } from "../support/mongod.js";
import { spawnServer, startTestServer } from "../support/server.js";
import { pluck, rest, serve, startSink, task, tasks } from "./harness.js";

async function spawned(env: NodeJS.ProcessEnv) {
  const server = await spawnServer([], env);
  onTestFinished(() => server.kill());
  return { server, api: rest(server.url) };
}

test("with the sink down and a kill -9 in mid-emit, a repeat leaves one of each, and every event arrives", async () => {
  const mongod = await startPrivateMongod();
  const client = await MongoClient.connect(mongod.uri);
  onTestFinished(async () => {
    await client.close();
    await mongod.stop();
  });
  const sink = await startSink();
  sink.mode = "down";
  const env = { ...sink.env, LEASEHOLD_MONGO_URI: mongod.uri };
  const database = client.db(client.db().databaseName === "test" ? "leasehold" : undefined);
  const stored = (collection: string) => database.collection(collection).countDocuments();
  const admin = client.db("admin");
  const batch = tasks(40);

  // The database holds one step of the emit, so each kill falls at a known point: after the runs, then the events.
  for (const [collection, command, expected] of [
    ["outbox", "update", [40, 0, 0]],
    ["spawns", "insert", [40, 40, 0]],
  ] as const) {
    const { server, api } = await spawned(env);
    const namespace = `${database.databaseName}.${collection}`;
    const data = { failCommands: [command], namespace, blockConnection: true, blockTimeMS: 60_000, errorCode: 8 };
    const { count } = await admin.command({ configureFailPoint: "failCommand", mode: "alwaysOn", data });
    const emit = api.emit(batch).catch(() => "cut off");
    await admin.command({ waitForFailPoint: "failCommand", timesEntered: count + 1, maxTimeMS: 60_000 });
    await server.kill();
    const { inprog } = await admin.command({ currentOp: 1, [`command.${command}`]: collection });
    for (const { opid } of inprog) await admin.command({ killOp: 1, op: opid });
    await admin.command({ configureFailPoint: "failCommand", mode: "off" });
    expect(await emit).toBe("cut off");
    expect(await Promise.all(["jobs", "outbox", "spawns"].map(stored))).toEqual(expected);
  }

  const { api } = await spawned(env);
  const ids = pluck(await api.emit(batch), "id").sort();
  await api.emit(batch);
  expect(new Set(ids).size).toBe(40);
  expect(pluck(await api.all("/ops-runs?limit=15"), "id").sort()).toEqual(ids);
  expect(pluck(await api.all("/ops/spawn-log?limit=15"), "run_id").sort()).toEqual(ids);
  const [run] = await api.claim();
  await api.post(`/ops-runs/${run.id}/complete`, { worker_id: "w" });
  await expect.poll(async () => (await api.status()).undelivered_sink_events).toBe(41);
  await expect.poll(() => sink.paths.length).toBeGreaterThan(0);

  sink.mode = "up";
  await expect.poll(async () => (await api.status()).undelivered_sink_events, { interval: 250 }).toBe(0);
  expect(
    sink
      .events("task.emitted")
      .map(({ data }) => data.run_id)
      .sort(),
  ).toEqual(ids);
  expect(sink.events("run.finished")).toMatchObject([{ data: { id: run.id, state: "succeeded" } }]);
  expect(sink.badSignatures).toBe(0);
});

test("a sink that never answers holds up no emit and no claim", async () => {
  const sink = await startSink();
  sink.mode = "silent";
  const { api } = await serve({ opsRuns: { sink: sink.settings } });
  await api.emit([task(1)]);
  await expect.poll(() => sink.paths).not.toEqual([]);
  await api.emit([task(2)]);
  expect(await api.claim({ limit: 2 })).toHaveLength(2);
  expect((await api.status()).undelivered_sink_events).toBe(2);
});

test("a redirect is not followed, and the event is sent again", async () => {
  const sink = await startSink();
  sink.mode = "redirect";
  const { api } = await serve({ opsRuns: { sink: sink.settings } });
  await api.emit([task("é")]);
  await expect.poll(() => sink.paths).not.toEqual([]);
  sink.mode = "up";
  await expect.poll(() => sink.events("task.emitted")).toMatchObject([{ data: { source_id: "é" } }]);
  expect(new Set(sink.paths)).toEqual(new Set(["/hook"]));
});

test("one key twice in an emit is one run, and the spawn log is filtered by event", async () => {
  const { api } = await serve();
  const items = await api.emit([task(1), task(1), task(1, { triggering_event_id: "event-2" })]);
  expect(pluck(items, "created")).toEqual([true, false, true]);
  expect(await api.all("/ops/spawn-log?triggering_event_id=event-1")).toMatchObject([
    { run_id: items[1].id, source_type: "rule", source_id: "1", emitted_by: "anonymous" },
  ]);
  expect(await api.emit([])).toEqual([]);
  expect(await api.status()).toMatchObject({ undelivered_sink_events: 0, sink_configured: false });
});

test("with OPS_RUN_QUEUE_ENABLED off, an emit is 202 and opens no run, but is logged and announced", async () => {
  const sink = await startSink();
  const { api } = await spawned({ ...sink.env, OPS_RUN_QUEUE_ENABLED: "OFF" });
  expect((await api.post("/ops-runs", task(0))).status).toBe(202);
  expect(await api.post("/ops-runs/emit", { tasks: tasks(2) })).toMatchObject({ status: 202, body: { items: [] } });
  expect(await api.all("/ops-runs?")).toEqual([]);
  expect(pluck(await api.all("/ops/spawn-log?"), "run_id")).toEqual([null, null]);
  await expect.poll(() => sink.events("task.emitted").length).toBe(2);
});

test("OPS_RUN_LEASE_SECONDS and OPS_RUN_MAX_ATTEMPTS are heeded", async () => {
  const { api } = await spawned({ OPS_RUN_LEASE_SECONDS: "120", OPS_RUN_MAX_ATTEMPTS: "1" });
  await api.emit(tasks(1));
  const [run] = await api.claim();
  expect(Date.parse(run.lease_until) - Date.parse(run.updated_at)).toBe(120_000);
  expect((await api.post(`/ops-runs/${run.id}/fail`, { worker_id: "w", reopen: true })).body.state).toBe("failed");
});

test("a bad sink setting stops the start, and says which", async () => {
  const { settings } = await startSink();
  for (const [change, message] of [
    [{ secret: "" }, "needs LEASEHOLD_SINK_SECRET"],
    [{ secret: "a passphrase that is long enough, but is not base64" }, "needs LEASEHOLD_SINK_SECRET"],
    [{ url: "/hook" }, "starts with http://"],
    [{ url: settings.url.replace("//", "//user:password@") }, "may not hold a user"],
  ] as const) {
    await expect(startTestServer({ opsRuns: { sink: { ...settings, ...change } } })).rejects.toThrow(message);
  }
});
