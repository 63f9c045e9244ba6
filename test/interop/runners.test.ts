import { readFile } from "node:fs/promises";
import { delimiter, dirname, resolve } from "node:path";
import { timestampMs } from "@bufbuild/protobuf/wkt";
import { type Client, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { LogService } from "../../gen/leasehold/v1/log_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { startProxy } from "../support/proxy.js";
import { startTestServer, type TestServer } from "../support/server.js";
import { pythonWith, run, tool } from "./tools.js";
import { blocksOf, watch } from "./walk-through.js";

/** Runs the block of an example's README that has `words` in it, with `program` first on PATH. */
async function followReadme(folder, words, program) {
  const block = (await blocksOf(`${folder}/README.md`)).find((text) => text.includes(words));
  const PATH = dirname(program) + delimiter + process.env.PATH;
  await run("bash", ["-ec", block], { cwd: folder, env: { ...process.env, PATH } });
}

const builds = {
  async Python() {
    const requirements = await readFile("examples/python-runner/requirements.txt", "utf8");
    const python = await pythonWith(requirements.trim().split("\n"));
    await followReadme("examples/python-runner", "grpc_tools.protoc", python);
    return [python, "examples/python-runner/runner.py"];
  },
  async Go() {
    await followReadme("examples/go-runner", "go build", await tool("go", "go-nocgo"));
    return [resolve("examples/go-runner/runner")];
  },
};

describe.each(Object.keys(builds))("the %s runner", (language) => {
  let command: string[];
  let server: TestServer;
  let queue: Client<typeof QueueService>;
  let logs: Client<typeof LogService>;

  beforeAll(async () => {
    command = await builds[language]();
  });

  beforeEach(async () => {
    server = await startTestServer({ sweepGraceMs: 0 });
    const transport = createConnectTransport({ baseUrl: server.url, httpVersion: "1.1" });
    queue = createClient(QueueService, transport);
    logs = createClient(LogService, transport);
  });

  afterEach(() => server.stop());

  const start = (leaseSeconds, url = server.url) =>
    watch(command[0], command.slice(1), { LEASEHOLD_SERVER: url, LEASE_SECONDS: String(leaseSeconds) });
  const enqueue = (id, payload) => queue.enqueue({ spec: { id, executor: "count", payload } });
  const get = async (jobId) => (await queue.getJob({ jobId })).job;
  const reaches = (id, state) => expect.poll(async () => JobState[(await get(id)).state]).toBe(JobState[state]);

  test("holds a job by Heartbeat past its first deadline, across a broken connection, and completes it", async () => {
    const proxy = await startProxy(server.url);
    start(6, proxy.url);
    await enqueue("long", '{"count": 9}');
    await reaches("long", JobState.RUNNING);
    const firstDeadline = timestampMs((await get("long")).leaseExpiresAt);
    proxy.cut();

    await reaches("long", JobState.SUCCEEDED);
    const job = await get("long");
    expect(job).toMatchObject({ attempt: 1, result: '{"counted": 9}', checkpoint: "9" });
    expect(timestampMs(job.finishedAt)).toBeGreaterThan(firstDeadline);
    let log = "";
    for await (const { data } of logs.readLog({ jobId: "long" })) log += Buffer.from(data);
    expect(log).toBe("1\n2\n3\n4\n5\n6\n7\n8\n9\n");
    await proxy.close();
  });

  test("is pushed a cancel, and then completes another job", async () => {
    // With this lease the second beat is 20 minutes away, so only a push can bring the cancel.
    start(3600);
    await enqueue("endless", '{"count": 9999}');
    await reaches("endless", JobState.RUNNING);
    await queue.cancel({ jobId: "endless" });
    await reaches("endless", JobState.CANCELLED);
    expect((await get("endless")).history).toMatchObject([{ outcome: Outcome.CANCELLED }]);

    await enqueue("next", '{"count": 0}');
    await reaches("next", JobState.SUCCEEDED);
  });

  test("fails a bad payload for good, and hands its job back on SIGTERM", async () => {
    const runner = start(3600);
    await enqueue("bad", "not JSON");
    await reaches("bad", JobState.FAILED);
    expect(await get("bad")).toMatchObject({ attempt: 1, error: expect.stringContaining("payload must look like") });

    await enqueue("endless", '{"count": 9999}');
    await reaches("endless", JobState.RUNNING);
    runner.child.kill("SIGTERM");
    expect(await runner.exited).toMatchObject({ code: 0 });
    expect(await get("endless")).toMatchObject({ state: JobState.QUEUED, history: [{ outcome: Outcome.RELEASED }] });
  });
});
