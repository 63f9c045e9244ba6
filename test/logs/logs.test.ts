import { expect, onTestFinished, test } from "vitest";
import { Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { LogService, type ReadLogResponse } from "../../gen/leasehold/v1/log_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { Database } from "../../src/store/database.js";
import { startTestServer } from "../support/server.js";
import { codeOf, grpcClient } from "../support/wire.js";

async function leasedJob(logCapBytes?: number) {
  const server = await startTestServer({ logCapBytes });
  onTestFinished(() => server.stop());
  const [queue, logs] = [grpcClient(QueueService, server.url), grpcClient(LogService, server.url)];
  await queue.enqueue({ spec: { id: "j" } });
  const lease = async () => ({ jobId: "j", leaseToken: (await queue.lease({ runnerId: "r" })).leases[0]?.leaseToken });
  const append = (proof: object, offset: number, text: string) =>
    logs.appendLog({ ...proof, offset: BigInt(offset), data: Buffer.from(text) });
  return { server, queue, logs, lease, append, held: await lease() };
}

const show = ({ skipped, data }: ReadLogResponse) => `${skipped > 0 ? `[${skipped}]` : ""}${Buffer.from(data)}`;

async function textOf(pieces: AsyncIterable<ReadLogResponse>) {
  let text = "";
  for await (const piece of pieces) text += show(piece);
  return text;
}

test("a repeated or overlapping append adds nothing twice, and a gap is marked", async () => {
  const { logs, append, held } = await leasedJob();
  await Promise.all([append(held, 0, "abc"), append(held, 0, "abc")]);
  await append(held, 1, "bcdef");
  expect((await append(held, 0, "abc")).nextOffset).toBe(6n);
  await append(held, 10, "z");
  expect(await textOf(logs.readLog({ jobId: "j" }))).toBe("abcdef[4]z");
  expect(await textOf(logs.readLog({ jobId: "j", offset: 4n }))).toBe("ef[4]z");
});

test("past the cap the start and the end are kept, and the middle is not stored", async () => {
  const { server, logs, append, held } = await leasedJob(1000);
  const output = Array.from({ length: 2100 }, (_, at) => `${at}`.padStart(5)).join("");
  for (let at = 0; at < output.length; at += 700) await append(held, at, output.slice(at, at + 700));
  expect(await textOf(logs.readLog({ jobId: "j" }))).toBe(`${output.slice(0, 500)}[9500]${output.slice(-500)}`);
  const database = await Database.connect(server.mongoUri);
  onTestFinished(() => database.close());
  expect(await database.collection("logs").countDocuments()).toBe(2);
});

test("a second server follows a log through a retry until the job ends, and a stale token adds nothing", async () => {
  const { server, queue, logs, lease, append, held } = await leasedJob();
  const second = await startTestServer({ mongoUri: server.mongoUri });
  onTestFinished(() => second.stop());
  const followed = grpcClient(LogService, second.url).readLog({ jobId: "j", follow: true })[Symbol.asyncIterator]();
  const next = async () => {
    const { value } = await followed.next();
    return value && `${value.attempt}: ${show(value)}`;
  };
  await append(held, 0, "one");
  expect(await next()).toBe("1: one");
  await append(held, 3, "more");
  expect(await next()).toBe("1: more");
  await queue.complete({ ...held, outcome: Outcome.RELEASED });
  const again = await lease();
  expect(await codeOf(append(held, 7, "stale"))).toBe("failed_precondition");
  await append(again, 0, "two");
  await queue.complete({ ...again, outcome: Outcome.SUCCEEDED });
  expect([await next(), await next()]).toEqual(["2: two", undefined]);
  expect(await textOf(logs.readLog({ jobId: "j", attempt: 1 }))).toBe("onemore");
  expect(await codeOf(textOf(logs.readLog({ jobId: "j", attempt: 9 })))).toBe("invalid_argument");
  expect(await codeOf(textOf(logs.readLog({ jobId: "none" })))).toBe("not_found");
});
