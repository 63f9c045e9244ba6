import { expect, test } from "vitest";
import { tokensFile } from "../access/tokens.js";
import { DEFINITION, pluck, rest, serve, task, tasks } from "./harness.js";

const file = tokensFile();
const operator = { name: "operator" };

test("a run goes from open to claimed to succeeded, and every repeat is harmless", async () => {
  const { api } = await serve();
  const created = await api.post("/ops-runs", task("a", { labels: ["x"], target_repo: "org/repo" }));
  expect(created).toMatchObject({
    status: 201,
    body: { idempotency_key: `${DEFINITION}:a:event-1`, state: "open", priority: "medium", attempt: 0, result: null },
  });
  expect(await api.post("/ops-runs", task("a", { title: "other" }))).toMatchObject({ status: 200, body: created.body });

  const [run] = await api.claim();
  expect(run).toMatchObject({ id: created.body.id, state: "claimed", claim_owner: "w", attempt: 1 });
  const leaseOf = (held) => Date.parse(held.lease_until) - Date.parse(held.updated_at);
  expect(leaseOf(run)).toBe(900_000);
  expect(await api.claim()).toEqual([]);
  const call = (verb: string, fields = {}) => api.post(`/ops-runs/${run.id}/${verb}`, { worker_id: "w", ...fields });
  expect(leaseOf((await call("heartbeat", { lease_seconds: 2000 })).body)).toBe(2_000_000);

  const done = await call("complete", { result: { ok: true } });
  expect(done.body).toMatchObject({ state: "succeeded", result: { ok: true }, claim_owner: null, lease_until: null });
  expect(await call("complete", { result: "changed" })).toEqual(done);
  expect(await call("fail")).toMatchObject({ status: 409, body: { detail: "This attempt has already succeeded." } });
  expect((await call("heartbeat")).status).toBe(409);
  expect(done.text).not.toContain(run.lease_token);
});

test("a fail reopens at once while attempts remain, and an old token is refused", async () => {
  const { api } = await serve({ opsRuns: { maxAttempts: 2 } });
  const [{ id }, other] = await api.emit([task("a"), task("b", { priority: "low" })]);
  const call = (verb: string, fields = {}) => api.post(`/ops-runs/${id}/${verb}`, { worker_id: "w", ...fields });
  const [first] = await api.claim();
  for (const _ of [1, 2]) {
    expect((await call("fail", { error: "one", reopen: true })).body).toMatchObject({ state: "open", error: "one" });
  }
  expect((await call("complete")).status).toBe(409);
  expect(await api.claim()).toMatchObject([{ id, attempt: 2 }]);
  for (const verb of ["heartbeat", "complete"]) {
    expect((await call(verb, { lease_token: first.lease_token })).status).toBe(409);
  }
  expect((await call("fail", { error: "two", reopen: true })).body).toMatchObject({ state: "failed", error: "two" });

  await api.claim();
  expect((await api.post(`/ops-runs/${other.id}/fail`, { worker_id: "w" })).body.state).toBe("failed");
});

test("claims and listings match labels in both modes, by priority and then age", async () => {
  const { api } = await serve();
  await api.emit([
    task("low", { labels: ["a"], priority: "low" }),
    task("both", { labels: ["a", "B"], target_repo: "org/x" }),
    task("none"),
    task("b", { labels: ["b"] }),
    task("high", { labels: ["a"], priority: "high" }),
  ]);
  const listed = async (query: string) => pluck(await api.all(`/ops-runs?limit=2&${query}`), "source_id");
  const claimed = async (fields: object) => pluck(await api.claim({ limit: 9, ...fields }), "source_id");
  expect(await listed("labels=a,b")).toEqual(["high", "b", "both", "low"]);
  expect(await listed("labels=a&labels=b&labels_mode=all")).toEqual(["both"]);
  expect(await listed(`target_repo=org/x&activity_definition_id=${DEFINITION.toUpperCase()}`)).toEqual(["both"]);
  expect(await claimed({ labels: ["a", "b"], labels_mode: "all", worker_id: "v" })).toEqual(["both"]);
  expect(await listed("claim_owner=v")).toEqual(["both"]);
  expect(await claimed({ labels: ["a", "z"] })).toEqual(["high", "low"]);
  expect(await listed("state=open")).toEqual(["b", "none"]);
  expect(await claimed({})).toEqual(["none", "b"]);
});

test("a stale claim is reopened by the next claim, and expires when it has no attempt left", async () => {
  let now = Date.now();
  const { api } = await serve({
    clock: { now: () => now },
    loops: false,
    sweepGraceMs: 0,
    opsRuns: { maxAttempts: 2 },
  });
  const [{ id }] = await api.emit(tasks(1));
  now += 5000;
  expect(await api.status()).toMatchObject({ counts: { open: 1 }, oldest_open_age_seconds: 5, stale_claims: 0 });
  await api.claim({ lease_seconds: 10 });
  now += 11_000;
  expect(await api.status()).toMatchObject({ counts: { claimed: 1 }, oldest_open_age_seconds: null, stale_claims: 1 });
  expect(await api.claim({ worker_id: "v", lease_seconds: 10 })).toMatchObject([{ id, attempt: 2 }]);
  expect((await api.post(`/ops-runs/${id}/complete`, { worker_id: "w" })).status).toBe(409);
  now += 11_000;
  expect((await api.post("/ops-runs/expire-leases")).body).toEqual({ reopened: 0, expired: 1 });
  expect((await api.get(`/ops-runs/${id}`)).body.state).toBe("expired");
});

test("a cancel reaches the worker by its heartbeat, and a cancelled job reads as failed", async () => {
  const { api, server } = await serve();
  const [held, waiting] = await api.emit(tasks(2));
  await api.claim();
  for (const { id } of [held, waiting]) await server.engine.jobs.cancel(operator, id, "not needed");
  const beat = await api.post(`/ops-runs/${held.id}/heartbeat`, { worker_id: "w" });
  expect(beat.body).toMatchObject({ state: "claimed", cancel_requested: true });
  expect(await api.all("/ops-runs?state=failed")).toMatchObject([
    { id: waiting.id, state: "failed", cancel_requested: true, error: "not needed" },
  ]);
  expect((await api.status()).counts).toEqual({ open: 0, claimed: 1, succeeded: 0, failed: 1, expired: 0 });
});

test("a job from an RPC reads sensibly, whatever its payload and result hold", async () => {
  const { api, server } = await serve();
  const { jobs, leasing, attempts } = server.engine;
  const cases = [
    ["plain text", "done {", { description: "plain text", result: "done {" }],
    ["", "", { description: "", result: null }],
    ["null", " [1] ", { description: "null", result: [1] }],
    ['{"x":1}', "NaN", { description: '{"x":1}', result: "NaN" }],
    ['{"title":"t","description":7,"source_type":"x","activity_definition_id":"y"}', "1", { title: "t", result: 1 }],
  ] as const;
  for (const [index, [payload, result, shown]] of cases.entries()) {
    const id = `Job/${index} é`;
    await jobs.enqueue(operator, [jobs.check({ id, executor: "Ops-Run", payload, priority: 500 })]);
    const [job] = (await leasing.lease({ name: "anonymous" }, { runner: "w", executors: ["ops-run"] })).jobs;
    const path = `/ops-runs/${encodeURIComponent(id)}`;
    expect((await api.post(`${path}/complete`, { worker_id: "w" })).status).toBe(409);
    await attempts.complete(
      { name: "anonymous" },
      { jobId: id, token: job.lease.token },
      { outcome: "succeeded", result },
    );
    const expected = { id, priority: "high", activity_definition_id: null, source_type: null, ...shown };
    expect((await api.get(path)).body).toMatchObject(expected);
  }
});

test("a job of another executor is no run", async () => {
  const { api, server } = await serve();
  const { jobs, leasing } = server.engine;
  await jobs.enqueue(operator, [jobs.check({ id: "held" }), jobs.check({ id: "waiting" })]);
  const [{ lease }] = (await leasing.lease({ name: "anonymous" }, { runner: "w" })).jobs;
  expect((await api.get("/ops-runs/held")).status).toBe(404);
  for (const verb of ["heartbeat", "complete", "fail"]) {
    expect((await api.post(`/ops-runs/held/${verb}`, { worker_id: "w", lease_token: lease.token })).status).toBe(404);
  }
  expect([await api.claim(), await api.all("/ops-runs?")]).toEqual([[], []]);
});

test("a worker is its credential and its id, and a credential for other executors is refused everywhere", async () => {
  const own = await file.add("own", ["operator"], ["ops-run"]);
  const other = await file.add("other", ["runner"]);
  const elsewhere = await file.add("elsewhere", ["operator"], ["build"]);
  const { server } = await serve({ tokensFile: file.path });
  const api = rest(server.url, own);
  await api.emit(tasks(1));
  const [{ id, lease_token }] = await api.claim();
  for (const verb of ["heartbeat", "complete", "fail"]) {
    const path = `/ops-runs/${id}/${verb}`;
    expect((await api.post(path, { worker_id: "v", lease_token })).status).toBe(409);
    expect((await rest(server.url, other).post(path, { worker_id: "w", lease_token })).status).toBe(409);
  }
  const routes = server.routes.filter(({ path }) => path.startsWith("/ops"));
  expect(routes).toHaveLength(11);
  for (const { method, path } of routes) {
    const answer = await rest(server.url, elsewhere)[method === "GET" ? "get" : "post"](path.replace(":id", id));
    expect(answer, path).toMatchObject({ status: 403, body: { detail: expect.stringContaining('"ops-run"') } });
  }
});
