import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, test } from "vitest";
import { JobState, Outcome } from "../../gen/leasehold/v1/job_pb.js";
import type { ListJobsRequestSchema } from "../../gen/leasehold/v1/queue_pb.js";
import { ids, times } from "../support/engine.js";
import { emptyQueue, type Queue, seconds, verdictOf } from "./rig.js";

type Filter = Omit<MessageInitShape<typeof ListJobsRequestSchema>, "$typeName">;

async function pagesOf({ client }: Queue, filter: Filter, between = async () => {}) {
  const pages: string[][] = [];
  let pageToken = "";
  do {
    const page = await client.listJobs({ ...filter, pageToken });
    pages.push(ids(page.jobs));
    pageToken = page.nextPageToken;
    await between();
  } while (pageToken !== "");
  return pages;
}

test("GetJob waits through a retry for the job to finish on another server", async () => {
  const first = await emptyQueue({ loops: true });
  const second = await first.secondServer();
  const held = await second.start({ id: "a" });
  const call = first.client.getJob({ jobId: "a", wait: seconds(50) });
  await first.waiting(1);
  await second.complete(held, { outcome: Outcome.RETRY, retryAfter: seconds(0) });
  await second.complete(await second.leaseOne(), { result: "42" });
  expect((await call).job).toMatchObject({ state: JobState.SUCCEEDED, result: "42", attempt: 2 });
});

test("GetJob's wait ends with the job as it stands, or when its caller leaves", async () => {
  const { client, enqueue, waiting } = await emptyQueue();
  const job = await enqueue({ id: "a" });
  expect((await client.getJob({ jobId: "a", wait: seconds(0.05) })).job).toEqual(job);
  expect(await verdictOf(client.getJob({ jobId: "A", wait: seconds(50) }))).toMatch(/^not_found/);
  const leaving = new AbortController();
  const call = verdictOf(client.getJob({ jobId: "a", wait: seconds(50) }, { signal: leaving.signal }));
  await waiting(1);
  leaving.abort();
  await Promise.all([call, waiting(0)]);
  expect((await client.getJob({ jobId: "a", wait: seconds(50) }, { timeoutMs: 5000 })).job).toEqual(job);
});

test("a listing has the jobs that pass every filter, newest first, at any page size", async () => {
  const queue = await emptyQueue();
  const { enqueue, start, extend, complete, cancel, pass, clock } = queue;
  const began = clock.now();
  const at = (second: number) => timestampFromMs(began + 1000 * second);
  const ask = { executors: ["shell"], labels: ["gpu", "eu"] };
  const steps = [
    () => start({ id: "x", maxAttempts: 1 }, { leaseDuration: seconds(1) }),
    async () => complete(await start({ id: "s", executor: "Shell", labels: ["GPU"], metadata: { team: "a" } }, ask)),
    async () => complete(await start({ id: "f", metadata: { team: "a", env: "prod" } }), { outcome: Outcome.FAILED }),
    () => start({ id: "l", executor: "shell", labels: ["gpu", "eu"] }, { ...ask, runnerId: "one" }),
    async () => extend(await start({ id: "r", concurrency: { key: "K" } }, { runnerId: "two" })),
    () => enqueue({ id: "h", concurrency: { key: "K" }, metadata: { team: "A" } }),
    async () => cancel((await enqueue({ id: "c", labels: ["eu"] })).id),
    () => enqueue({ id: "q", executor: "shell", labels: ["eu"] }),
  ];
  for (const step of steps) {
    await step();
    await pass(1);
  }
  const { QUEUED, LEASED, RUNNING, SUCCEEDED, FAILED, CANCELLED, EXPIRED } = JobState;
  const cases: [Filter, string][] = [
    [{}, "qchrlfsx"],
    [{ states: [QUEUED] }, "qh"],
    [{ states: [LEASED] }, "l"],
    [{ states: [RUNNING, LEASED] }, "rl"],
    [{ states: [RUNNING, FAILED, FAILED] }, "rf"],
    [{ states: [SUCCEEDED, CANCELLED, EXPIRED] }, "csx"],
    [{ executor: " SHELL" }, "qls"],
    [{ executor: "none" }, ""],
    [{ labels: ["Gpu"] }, "ls"],
    [{ labels: ["eu", "gpu"] }, "l"],
    [{ labels: ["eu"], executor: "shell", states: [QUEUED] }, "q"],
    [{ metadata: { team: "a" } }, "fs"],
    [{ metadata: { team: "a", env: "prod" } }, "f"],
    [{ metadata: { team: "prod" } }, ""],
    [{ runnerId: "one" }, "l"],
    [{ runnerId: "r" }, ""],
    [{ runnerId: "one", labels: ["eu"] }, "l"],
    [{ runnerId: "two", states: [LEASED] }, ""],
    [{ concurrencyKey: "K" }, "hr"],
    [{ concurrencyKey: "k" }, ""],
    [{ createdAfter: at(5) }, "qc"],
    [{ createdBefore: at(2) }, "sx"],
    [{ createdAfter: at(0.999), createdBefore: at(3.001), executor: "shell" }, "ls"],
    [{ createdAfter: timestampFromMs(-1e12), createdBefore: timestampFromMs(2e14) }, "qchrlfsx"],
  ];
  for (const [index, [filter, expected]] of cases.entries()) {
    for (const pageSize of [0, 1]) {
      expect((await pagesOf(queue, { ...filter, pageSize })).flat().join(""), `case ${index}`).toBe(expected);
    }
  }
});

test("only a full listing has payload, result, checkpoint and history", async () => {
  const { client, start, complete, get } = await emptyQueue();
  const held = await start({ id: "a", payload: "p", title: "t", metadata: { k: "v" } });
  await complete(held, { outcome: Outcome.FAILED, result: "r", error: "e", checkpoint: "c" });
  const job = await get("a");
  expect((await client.listJobs({ full: true })).jobs).toEqual([job]);
  const summary = { ...job, spec: { ...job.spec, payload: "" }, result: "", checkpoint: "", history: [] };
  expect((await client.listJobs({})).jobs).toEqual([summary]);
});

test("pages of 100 show each job once, over 250 executors, while jobs arrive and finish", async () => {
  const queue = await emptyQueue();
  const names = times(300, (at) => `${at}`);
  await queue.enqueueAll(names.map((id, at) => ({ id, executor: `executor ${at % 250}` })));
  let turn = 0;
  const pages = await pagesOf(queue, {}, async () => {
    await Promise.all([queue.enqueue(), queue.cancel(`${turn}`), queue.cancel(`${299 - turn}`)]);
    turn++;
  });
  expect(pages.map(({ length }) => length)).toEqual([100, 100, 100]);
  expect(pages.flat()).toEqual(names.toReversed());
});
