import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { AdminService } from "../../gen/leasehold/v1/admin_pb.js";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { LogService } from "../../gen/leasehold/v1/log_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { tokensFromEnvironment } from "../../src/access/tokens.js";
import { startTestServer, type TestServer } from "../support/server.js";
import { bearer, codeOf, grpcClient, openHeartbeat, send } from "../support/wire.js";
import { tokensFile } from "./tokens.js";

const file = tokensFile();
const operator = "operator-token-of-the-environment";
let server: TestServer;
let logged = "";

beforeAll(async () => {
  await file.add("first", ["viewer"]);
  const log = pino({ level: "debug" }, { write: (line) => (logged += line) });
  const tokens = tokensFromEnvironment({ LEASEHOLD_OPERATOR_TOKEN: operator });
  server = await startTestServer({ tokensFile: file.path, tokens, log });
});
afterAll(() => server.stop());

const queue = (token: string) => grpcClient(QueueService, server.url, token);
const admin = (token: string) => grpcClient(AdminService, server.url, token);

describe("withdrawing a token", () => {
  test("ends its stream and its waiting calls, and nobody else's", async () => {
    const token = await file.add("leaving", ["runner", "producer"]);
    const other = await openHeartbeat(server.url, await file.add("staying", ["runner"]));
    const client = queue(token);
    await client.enqueue({ spec: { id: "watched", executor: "unserved" } });
    const stream = await openHeartbeat(server.url, token);
    const wait = { seconds: 50n };
    const log = grpcClient(LogService, server.url, token).readLog({ jobId: "watched", follow: true });
    const open = [
      client.lease({ runnerId: "r", executors: ["nothing"], wait }),
      client.getJob({ jobId: "watched", wait }),
      stream.next(),
      (async () => {
        for await (const _ of log);
      })(),
    ].map(codeOf);
    // Calls on one connection arrive in order, so the two above are waiting once this is answered.
    await client.getJob({ jobId: "watched" });

    await file.revoke("leaving");

    expect(await Promise.all(open)).toEqual(Array(4).fill("unauthenticated"));
    expect(await codeOf(client.getJob({ jobId: "watched" }))).toBe("unauthenticated");
    expect((await other.beat()).sequence).toBe(2);
  });

  test("leaves its leases to a new token of the same name", async () => {
    await queue(operator).enqueue({ spec: { id: "rotated", executor: "rotation" } });
    const before = await file.add("rotating", ["runner"]);
    const { leases } = await queue(before).lease({ runnerId: "r", executors: ["rotation"] });
    const after = await file.add("rotating", ["runner"]);
    const completion = { jobId: "rotated", leaseToken: leases[0]?.leaseToken, outcome: Outcome.SUCCEEDED };
    expect((await queue(after).complete(completion)).state).toBe(JobState.SUCCEEDED);
    expect(await codeOf(admin(before).whoAmI({}))).toBe("unauthenticated");
  });
});

test("another credential cannot recover, extend, log to or end a lease", async () => {
  const [holder, rival] = [await file.add("holder", ["runner"]), await file.add("rival", ["runner"])];
  await queue(operator).enqueue({ spec: { id: "owned", executor: "owned" } });
  const request = { runnerId: "r1", requestId: "q1", executors: ["owned"] };
  const leaseToken = (await queue(holder).lease(request)).leases[0]?.leaseToken as string;

  expect((await queue(rival).lease(request)).leases).toEqual([]);
  const guess = { jobId: "owned", leaseToken: "r1" };
  expect(await codeOf(queue(rival).complete({ ...guess, outcome: Outcome.FAILED }))).toBe("failed_precondition");
  expect((await queue(rival).extend({ beat: guess })).status?.lost).toBe(true);
  const append = grpcClient(LogService, server.url, rival).appendLog({ ...guess, data: Buffer.from("x") });
  expect(await codeOf(append)).toBe("failed_precondition");

  const recovered = (await queue(holder).lease(request)).leases;
  expect(recovered.map((lease) => [lease.leaseToken, lease.job?.attempt])).toEqual([[leaseToken, 1]]);
});

test("a token limited to some executors learns nothing of the others", async () => {
  const token = await file.add("team-a", ["producer", "runner", "viewer"], ["Team-A"]);
  await queue(operator).enqueue({ spec: { id: "theirs", executor: "team-b", payload: "their secret" } });
  await queue(operator).lease({ runnerId: "their-runner", executors: ["team-b-idle"] });
  const client = queue(token);
  await client.enqueue({ spec: { id: "ours", executor: "team-a" } });

  expect((await client.listJobs({})).jobs.map(({ id }) => id)).toEqual(["ours"]);
  expect(await codeOf(client.getJob({ jobId: "theirs" }))).toBe("not_found");
  expect(await codeOf(client.cancel({ jobId: "theirs" }))).toBe("not_found");
  expect(await codeOf(admin(token).explainJob({ jobId: "theirs" }))).toBe("not_found");
  const log = grpcClient(LogService, server.url, token).readLog({ jobId: "theirs" });
  expect(await codeOf(log[Symbol.asyncIterator]().next())).toBe("not_found");
  expect(await codeOf(client.enqueue({ spec: { executor: "team-b" } }))).toBe("permission_denied");
  expect(await codeOf(client.lease({ runnerId: "r", executors: ["team-b"] }))).toBe("permission_denied");

  const seen = [
    await client.enqueue({ spec: { id: "theirs", executor: "team-a" } }).catch(String),
    await admin(token).getStats({}),
    await admin(token).listRunners({}),
    await send(`${server.url}/metrics`, { headers: bearer(token) }),
  ];
  const text = JSON.stringify(seen, (_, value) => (typeof value === "bigint" ? `${value}` : value));
  expect(text).not.toMatch(/team-b|their secret|their-runner/);
});

test("a broken tokens file changes nothing, and a removed one withdraws its tokens without opening the server", async () => {
  const token = await file.add("steady", ["viewer"]);
  await admin(token).whoAmI({});
  const good = readFileSync(file.path);

  writeFileSync(file.path, good.subarray(0, 40));
  await expect.poll(() => logged).toContain("the tokens file is broken");
  expect((await admin(token).whoAmI({})).name).toBe("steady");

  rmSync(file.path);
  await expect.poll(async () => (await send(`${server.url}/metrics`, { headers: bearer(token) })).status).toBe(401);
  expect((await send(`${server.url}/metrics`)).status).toBe(401);

  writeFileSync(file.path, good);
  expect((await admin(token).whoAmI({})).name).toBe("steady");
});

test("an operator's action is logged by name, and no secret reaches a log, a metric, a listing or an error", async () => {
  const token = await file.add("on-call", ["operator"]);
  const payload = "payload-hunter2";
  await queue(token).enqueue({ spec: { id: "quiet", executor: "quiet", payload } });
  const leaseToken = (await queue(token).lease({ runnerId: "r", executors: ["quiet"] })).leases[0]
    ?.leaseToken as string;
  await admin(token).pauseExecutor({ executor: "quiet" });

  const post = async (method: string, body: string) =>
    (await send(`${server.url}/leasehold.v1.QueueService/${method}`, { body, headers: bearer(token) })).text;
  const errors = [
    await post("Enqueue", `{"spec": {"payload": ${payload}}}`),
    await post("Enqueue", `{"spec": "${payload}"}`),
    await post("Enqueue", `{"spec": {"payload": "${payload}", "maxAttempts": -1}}`),
    await post("Complete", `{"jobId": "quiet", "leaseToken": "${leaseToken}"}`),
    await post("Extend", `{"beat": "${leaseToken}"}`),
  ];
  for (const error of errors) expect(JSON.parse(error).code).toBe("invalid_argument");
  const metrics = (await send(`${server.url}/metrics`, { headers: bearer(token) })).text;
  const listing = await post("ListJobs", '{"full": true}');

  expect(logged.split("\n").filter((line) => line.includes("on-call") && line.includes("quiet"))).toHaveLength(1);
  for (const secret of [token, operator, leaseToken, "hunter2", "payload-h"]) {
    expect([logged, metrics, ...errors].join("\n")).not.toContain(secret);
  }
  expect(listing).toContain(payload);
  expect(listing).not.toContain(leaseToken);
});

describe("tokens in variables", () => {
  const callers = (env: Record<string, string>) =>
    tokensFromEnvironment(env).map(({ caller }) => [caller.name, ...caller.roles]);

  test("each has a role, and a name that no other kind of credential can have", () => {
    const env = {
      LEASEHOLD_PRODUCER_TOKEN: "a",
      LEASEHOLD_RUNNER_TOKEN: "b",
      LEASEHOLD_OPERATOR_TOKEN: "c",
      ACTIVITY_CORE_WORKER_TOKEN: "d",
      ACTIVITY_CORE_OPERATOR_TOKEN: "e",
    };
    const roles = ["producer", "runner", "operator", "runner", "operator"];
    expect(callers(env)).toEqual(Object.keys(env).map((variable, index) => [`env:${variable}`, roles[index]]));
  });

  test("one token in two variables has both roles, a final newline is dropped, and an empty one is unset", () => {
    const env = { LEASEHOLD_PRODUCER_TOKEN: "a\n", LEASEHOLD_RUNNER_TOKEN: "a", LEASEHOLD_OPERATOR_TOKEN: " " };
    expect(callers(env)).toEqual([["env:LEASEHOLD_PRODUCER_TOKEN", "producer", "runner"]]);
  });

  test("one that no header could carry is refused at the start", () => {
    expect(() => callers({ LEASEHOLD_RUNNER_TOKEN: "a\nb" })).toThrow("LEASEHOLD_RUNNER_TOKEN holds a character");
  });
});
