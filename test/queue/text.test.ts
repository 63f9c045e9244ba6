import { expect, test } from "vitest";
import { Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { ids } from "../support/engine.js";
import { connect, frame, pathOf, rawCall, send } from "../support/wire.js";
import { emptyQueue, jobIds, seconds } from "./rig.js";

/** Texts that a decoder, a query or a pipeline could take for something else. */
const NAMES = [
  "\ufeffmark",
  "$state",
  "$$ROOT",
  "$",
  "$$ids0",
  '{"$ne":null}',
  "a.b",
  "__proto__",
  "constructor",
  "e\u0301",
  "\u00e9",
  "\ufeff\ufffd😀",
  '"\\',
  ".*",
];
const TEXTS = [...NAMES, "\ufeff", "\0", "a\0b", " \r\n\t ", "12345678901234567890.0"];

test.each([
  { how: "each in a write of its own", size: 1 },
  { how: "in grouped writes", size: TEXTS.length },
])("users' text comes back byte for byte, $how", async ({ size }) => {
  const { client, enqueueAll, lease, stream, get, cancel } = await emptyQueue();
  const { beat } = stream();
  for (let from = 0; from < TEXTS.length; from += size) {
    const texts = TEXTS.slice(from, from + size);
    const names = texts.map((text, at) => (NAMES.includes(text) ? text : `job ${from + at}`));
    const specs = texts.map((text, at) => ({ id: names[at], payload: text, title: text, metadata: { key: text } }));
    await enqueueAll(specs);
    // The second attempt adds to a history, which is another kind of write than the one that starts it.
    for (const outcome of [Outcome.RETRY, Outcome.RELEASED]) {
      const leases = await lease({ runnerId: "$runner", requestId: "$request", maxJobs: size });
      expect(jobIds(leases)).toEqual(names);
      await beat(...leases.map((held, at) => ({ ...held, progress: { message: texts[at] }, checkpoint: texts[at] })));
      const completions = leases.map((held, at) => ({
        ...held,
        outcome,
        result: texts[at],
        error: texts[at],
        retryAfter: seconds(0),
      }));
      await client.batchComplete({ completions });
    }
    for (const [at, text] of texts.entries()) {
      await cancel(names[at] ?? "", text);
      const attempt = { runnerId: "$runner", error: text };
      expect(await get(names[at] ?? "")).toMatchObject({
        ...{ id: names[at], spec: specs[at], result: text, error: text, checkpoint: text, cancelReason: text },
        progress: { message: text },
        history: [attempt, attempt],
      });
    }
  }
});

test("such text as an executor, a label, a key or a runner id selects only its own job", async () => {
  const { client, enqueueAll, lease } = await emptyQueue();
  const names = NAMES.filter((name) => name !== "e\u0301");
  await enqueueAll(names.map((name) => ({ id: name, executor: name, labels: [name], concurrency: { key: name } })));
  for (const name of names) {
    expect(jobIds(await lease({ runnerId: name, executors: [name], labels: [name], maxJobs: 99 }))).toEqual([name]);
    for (const filter of [{ executor: name }, { labels: [name] }, { runnerId: name }, { concurrencyKey: name }]) {
      expect(ids((await client.listJobs(filter)).jobs)).toEqual([name]);
    }
  }
});

test("any text is a metadata key, in JSON and in binary, and can be filtered by", async () => {
  const { url, client, enqueue, get } = await emptyQueue();
  const post = async (rpc: typeof QueueService.method.enqueue | typeof QueueService.method.listJobs, body: object) =>
    JSON.parse((await send(url + pathOf(rpc), { body: JSON.stringify(body) })).text);
  const pairs = [...TEXTS, ""].map((key) => [key, `${key} value`] as const).sort();
  const metadata = Object.fromEntries(pairs);
  await enqueue({ id: "bare" });
  await post(QueueService.method.enqueue, { spec: { id: "json", metadata } });
  await enqueue({ id: "binary", metadata });
  for (const id of ["json", "binary"])
    expect(Object.entries((await get(id)).spec?.metadata ?? {}).sort()).toEqual(pairs);
  for (const pair of pairs) {
    const filter = { metadata: Object.fromEntries([pair]) };
    expect(ids((await client.listJobs(filter)).jobs)).toEqual(["binary", "json"]);
    const { jobs } = await post(QueueService.method.listJobs, filter);
    expect(ids(jobs)).toEqual(["binary", "json"]);
    expect(Object.entries(jobs[0].spec.metadata).sort()).toEqual(pairs);
  }
});

test("text that is not UTF-8 is refused, not mended", async () => {
  const { url, documents } = await emptyQueue();
  const { enqueue } = QueueService.method;
  const notUtf8 = Buffer.concat([Buffer.from('{"spec":{"payload":"'), Buffer.of(0xff), Buffer.from('"}}')]);
  for (const body of ['{"spec":{"payload":"\\ud800"}}', '{"spec":{"metadata":{"\\ud800":""}}}', notUtf8]) {
    expect.soft(JSON.parse((await send(url + pathOf(enqueue), { body })).text).code).toBe("invalid_argument");
  }
  const call = rawCall(connect(url), enqueue);
  // spec { payload: "\xff" }
  call.stream.end(frame(Uint8Array.of(0x0a, 3, 0x2a, 1, 0xff)));
  expect((await call.ended()).code).toBe("invalid_argument");
  expect(await documents.countDocuments()).toBe(0);
});
