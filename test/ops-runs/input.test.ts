import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { cleanEnv, cliPath, startTestServer, type TestServer } from "../support/server.js";
import { grpcClient } from "../support/wire.js";
import { DEFINITION, rest, task } from "./harness.js";

let server: TestServer;
let api: ReturnType<typeof rest>;
beforeAll(async () => {
  server = await startTestServer();
  api = rest(server.url);
});
afterAll(() => server.stop());

async function completeWith(label: string, result: string) {
  await api.emit([task(label, { labels: [label] })]);
  const [{ id }] = await api.claim({ labels: [label] });
  return { id, ...(await api.post(`/ops-runs/${id}/complete`, `{"worker_id":"w","result":${result}}`)) };
}

test("9007199254740993 in a result keeps its digits over REST, gRPC and the CLI", async () => {
  const result = '{"n":9007199254740993,"more":[1.10,-0,1e400,0.1234567890123456789012]}';
  const { id, text } = await completeWith("digits", result);
  for (const answer of [
    text,
    (await api.get(`/ops-runs/${id}`)).text,
    (await api.get("/ops-runs?labels=digits")).text,
  ]) {
    expect(answer).toContain(`"result":${result}`);
  }
  expect((await grpcClient(QueueService, server.url).getJob({ jobId: id })).job?.result).toBe(result);
  for (const flags of [[], ["--json"]]) {
    const args = [cliPath, "jobs", "get", id, "--server", server.url, ...flags];
    expect((await promisify(execFile)(process.execPath, args, { env: cleanEnv() })).stdout).toContain(
      "9007199254740993",
    );
  }
});

test.each([
  '{"__proto__":{"a":1},"constructor":2}',
  '{"isLosslessNumber":true,"value":"x","text":"y","toJSON":1}',
  '"\\ud800 \\u0000"',
  "false",
  "0",
  '""',
])("the result %s comes back as it was sent", async (result) => {
  expect((await completeWith(result.replaceAll(",", ""), result)).text).toContain(`"result":${result},`);
});

test("nulls, unknown fields, a byte order mark, a trailing slash and upper-case UUIDs are accepted", async () => {
  const fields = { activity_definition_id: DEFINITION.toUpperCase(), priority: null, idempotency_key: null, extra: 1 };
  const sent = task("lenient", { ...fields, labels: ["lenient"], title: "t".repeat(5000) });
  const { body: run } = await api.post("/ops-runs/", `\ufeff${JSON.stringify(sent)}`);
  expect(run).toMatchObject({
    idempotency_key: `${DEFINITION}:lenient:event-1`,
    priority: "medium",
    title: sent.title,
  });
  const claim = '{"worker_id":"w","labels":["lenient"],"labels_mode":null,"limit":null,"lease_seconds":60.0}';
  expect((await api.post("/ops-runs/claim/", claim)).body.items).toHaveLength(1);
  const failed = await api.post(`/ops-runs/${run.id.toUpperCase()}/fail/`, {
    worker_id: "w",
    lease_token: null,
    error: null,
    reopen: null,
  });
  expect(failed.body).toMatchObject({ id: run.id, state: "failed" });
});

const deep = (levels: number) => `{"worker_id":"w","result":${"[".repeat(levels)}${"]".repeat(levels)}}`;

test.each([
  ["worker_id is required.", "/claim", ""],
  ["worker_id is blank.", "/claim", { worker_id: " " }],
  ["worker_id must be text.", "/claim", { worker_id: 7 }],
  ["labels must be an array.", "/claim", { worker_id: "w", labels: "a,b" }],
  ["labels[1] is blank.", "/claim", { worker_id: "w", labels: ["a", ""] }],
  ["limit must be at least 1.", "/claim", { worker_id: "w", limit: 0 }],
  ["limit must be a whole number.", "/claim", { worker_id: "w", limit: 1.5 }],
  ["lease_seconds must be at most 86400.", "/claim", { worker_id: "w", lease_seconds: 900_000 }],
  ['"worker_id" is given twice', "/claim", '{"worker_id":"a","worker_id":"b"}'],
  ["The body must be a JSON object.", "/claim", "[]"],
  ["The body is not JSON", "/claim", "{'worker_id': 'w'}"],
  ["The body is not JSON", "/x/complete", '{"worker_id":"w","result":.5}'],
  ["not valid UTF-8", "/claim", Buffer.from([0x22, 0xff, 0x22])],
  ["reopen must be true or false.", "/x/fail", { worker_id: "w", reopen: "false" }],
  ["result is nested too deeply", "/x/complete", deep(101)],
  ["nested too deeply", "/x/complete", deep(40_000)],
  ["result is 1.1 MiB", "/x/complete", { worker_id: "w", result: "x".repeat(1_150_000) }],
  ["priority must be one of: low, medium, high.", "", task(1, { priority: 10 })],
  ["activity_definition_id must be a UUID.", "", task(1, { activity_definition_id: "daily" })],
  ["idempotency_key", "", task("x".repeat(250))],
  ["tasks[1].source_id is required when", "/emit", { tasks: [task("kept out"), task(2, { source_id: null })] }],
  ["tasks[0].target_repo has a lone surrogate", "/emit", { tasks: [task(1, { target_repo: "\ud800" })] }],
])("a bad body is a 422 that says: %s", async (detail, path, body) => {
  const before = await api.all("/ops/spawn-log?");
  expect(await api.post(`/ops-runs${path}`, body)).toMatchObject({
    status: 422,
    body: { detail: expect.stringContaining(detail) },
  });
  expect(await api.all("/ops/spawn-log?")).toEqual(before);
});

test.each(["state=queued", "state=open&state=failed", "limit=ten", "limit=1001", "cursor=abc", "labels_mode=subset"])(
  "the query %s is a 422 that names the field",
  async (query) => {
    const { status, body } = await api.get(`/ops-runs?${query}`);
    expect([status, body.detail.split(" ")[0]]).toEqual([422, query.split("=")[0]]);
  },
);

test("a body over the limit is a 413", async () => {
  expect((await api.post("/ops-runs", task(1, { description: "x".repeat(5_000_000) }))).status).toBe(413);
});

test("the OpenAPI document has every route", async () => {
  const { paths } = (await api.get("/openapi.json")).body;
  const described = Object.keys(paths).flatMap((path) => Object.keys(paths[path]).map((method) => `${method} ${path}`));
  const served = server.routes
    .filter(({ path }) => path.startsWith("/ops"))
    .map(({ method, path }) => `${method.toLowerCase()} ${path.replace(":id", "{id}")}`);
  expect(described.sort()).toEqual(served.sort());
  expect(paths["/ops-runs/claim"].post.requestBody.content["application/json"].schema.required).toEqual(["worker_id"]);
});
