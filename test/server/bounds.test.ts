import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:http2";
import { connect as connectTcp } from "node:net";
import { gzipSync } from "node:zlib";
import { create, toBinary } from "@bufbuild/protobuf";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Health } from "../../gen/health/v1/health_pb.js";
import { HeartbeatRequestSchema, QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { type SpawnedServer, spawnServer } from "../support/server.js";
import { codeOf, connect, frame, grpcClient, openHeartbeat, pathOf, rawCall, send } from "../support/wire.js";

const MIB = 1024 * 1024;
const { batchEnqueue, heartbeat, listJobs } = QueueService.method;
let server: SpawnedServer;

beforeAll(async () => {
  const bounds = "--max-connection-streams 5 --max-waiting-calls 3 --max-stream-leases 4 --stall-timeout 1s";
  // With so small a heap, a server that kept or decoded what it is sent here would die.
  server = await spawnServer(bounds.split(" "), { NODE_OPTIONS: "--max-old-space-size=160" });
});
afterAll(() => server.stop());

const residentMiB = () => Number(execFileSync("ps", ["-o", "rss=", "-p", `${server.pid}`])) / 1024;

/** Holds a lease on a stream of its own. The function that it gives checks that a beat is still answered. */
async function bystander(executor: string) {
  const queue = grpcClient(QueueService, server.url);
  await queue.enqueue({ spec: { id: executor, executor } });
  const { leases } = await queue.lease({ runnerId: "r", executors: [executor], leaseDuration: { seconds: 600n } });
  const stream = await openHeartbeat(server.url);
  return async () => {
    const { statuses } = await stream.beat([{ jobId: executor, leaseToken: leases[0]?.leaseToken as string }]);
    expect(statuses).toMatchObject([{ lost: false, code: 0 }]);
  };
}

async function grpc(
  method: typeof batchEnqueue | typeof heartbeat | typeof Health.method.check,
  body: Buffer,
  headers = {},
) {
  const session = connect(server.url, { maxSessionMemory: 100 });
  const call = rawCall(session, method, headers);
  call.stream.end(body);
  const { code } = await call.ended();
  session.destroy();
  return code;
}

const http = async (body: Buffer, headers = {}) =>
  JSON.parse((await send(server.url + pathOf(batchEnqueue), { body, headers })).text).code;

async function bytes(text: string) {
  const socket = connectTcp(Number(new URL(server.url).port), "127.0.0.1").on("error", () => {});
  await new Promise((resolve) => socket.end(text).resume().on("close", resolve));
  return "closed";
}

test("oversized and malformed requests are refused, while memory stays flat and heartbeats are answered", {
  timeout: 300_000,
}, async () => {
  const stillBeating = await bystander("beside-bad-requests");
  const large = Buffer.alloc(17 * MIB, " ");
  const bomb = gzipSync(Buffer.alloc(128 * MIB));
  const gzipped = { "grpc-encoding": "gzip" };
  const emptyItems = (tag: number) =>
    frame(gzipSync(Buffer.alloc(16 * MIB, Buffer.from([tag, 0]))), { compressed: true });
  const [emptySpecs, emptyBeats] = [emptyItems(0x0a), emptyItems(0x12)];
  const emptyJson = gzipSync(`{"specs":[${"{},".repeat(5_000_000)}{}]}`);
  const junk = Buffer.from([0x0a, 0xff, 0xff, 0xff]);
  const cases: [string, () => Promise<string>][] = [
    ["resource_exhausted", () => http(large)],
    ["resource_exhausted", () => http(large, { "transfer-encoding": "chunked" })],
    ["resource_exhausted", () => http(bomb, { "content-encoding": "gzip" })],
    ["resource_exhausted", () => grpc(batchEnqueue, frame(large))],
    ["resource_exhausted", () => grpc(batchEnqueue, frame(junk, { length: 2 ** 32 - 1 }))],
    ["resource_exhausted", () => grpc(batchEnqueue, frame(bomb, { compressed: true }), gzipped)],
    ["resource_exhausted", () => grpc(heartbeat, frame(large))],
    ["resource_exhausted", () => grpc(heartbeat, frame(bomb, { compressed: true }), gzipped)],
    ["resource_exhausted", () => grpc(Health.method.check, frame(large.subarray(0, 5000)))],
    ["invalid_argument", () => grpc(batchEnqueue, emptySpecs, gzipped)],
    ["invalid_argument", () => grpc(heartbeat, emptyBeats, gzipped)],
    ["invalid_argument", () => http(emptyJson, { "content-encoding": "gzip" })],
    ["invalid_argument", () => http(Buffer.alloc(50_000, "["))],
    ["invalid_argument", () => http(junk, { "content-encoding": "gzip" })],
    ["invalid_argument", () => grpc(batchEnqueue, frame(junk))],
    ["invalid_argument", () => grpc(batchEnqueue, frame(junk, { length: 100 }))],
    ["invalid_argument", () => grpc(batchEnqueue, frame(junk, { compressed: true }))],
    ["invalid_argument", () => grpc(heartbeat, frame(junk))],
    ["invalid_argument", () => grpc(heartbeat, frame(junk, { length: 100 }))],
    ["unimplemented", () => grpc(batchEnqueue, frame(junk, { compressed: true }), { "grpc-encoding": "lz4" })],
    ["closed", () => bytes("")],
    ["closed", () => bytes("PR")],
    ["closed", () => bytes("\x16\x03\x01 not HTTP")],
    ["closed", () => bytes("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nnot a frame")],
    [
      "closed",
      () =>
        bytes(
          `POST ${pathOf(batchEnqueue)} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 9\r\n\r\n{`,
        ),
    ],
  ];

  async function round() {
    for (const [code, attempt] of cases) {
      const [answer] = await Promise.all([attempt(), stillBeating()]);
      expect(answer, `${attempt}`).toBe(code);
    }
  }
  await round();
  const warm = residentMiB();
  // Each round sends, or inflates to, about 160 MiB.
  for (let rounds = 0; rounds < 2; rounds++) await round();
  expect(residentMiB() - warm).toBeLessThan(150);
  expect(server.output()).not.toContain('"level":50');
});

test("a client that stops reading its stream is dropped, while memory stays flat and heartbeats are answered", async () => {
  const stillBeating = await bystander("beside-a-deaf-client");
  const before = residentMiB();
  const { stream } = rawCall(connect(server.url), heartbeat);
  const beats = [{ jobId: "j".repeat(250), leaseToken: "t".repeat(250) }];
  const request = frame(toBinary(HeartbeatRequestSchema, create(HeartbeatRequestSchema, { sequence: 1, beats })));
  const burst = Buffer.concat(Array(500).fill(request));
  const dropped = once(stream, "aborted");
  let sent = 0;
  const pump = () => {
    sent += burst.length;
    if (sent < 400 * MIB && !stream.closed) stream.write(burst, pump);
  };
  pump();

  await stillBeating();
  await dropped;
  expect(stream.rstCode).toBe(constants.NGHTTP2_ENHANCE_YOUR_CALM);
  expect(sent).toBeLessThan(50 * MIB);
  expect(residentMiB() - before).toBeLessThan(100);
  await stillBeating();
});

test("past the bound on one connection's calls the answer is RESOURCE_EXHAUSTED, until one ends", async () => {
  const session = connect(server.url);
  const streams = Array.from({ length: 5 }, () => rawCall(session, heartbeat));
  const list = () => {
    const call = rawCall(session, listJobs);
    call.stream.end(frame(new Uint8Array()));
    return call.ended();
  };
  expect(await list()).toEqual({ code: "resource_exhausted", message: expect.stringContaining("the limit is 5") });
  expect(await codeOf(grpcClient(QueueService, server.url).listJobs({}))).toBe("ok");
  streams[0]?.stream.close(constants.NGHTTP2_CANCEL);
  await expect.poll(async () => (await list()).code).toBe("ok");
});

test("calls that were pipelined on a connection end when it closes", async () => {
  const body = '{"runnerId": "r", "executors": ["idle"], "wait": "50s"}';
  const head = `POST ${pathOf(QueueService.method.lease)} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json`;
  const socket = connectTcp(Number(new URL(server.url).port), "127.0.0.1");
  await new Promise((resolve) =>
    socket.write(`${head}\r\nContent-Length: ${body.length}\r\n\r\n${body}`.repeat(2), resolve),
  );
  const metrics = async () => (await send(`${server.url}/metrics`)).text;
  await metrics();
  socket.destroy();
  await expect.poll(metrics, { timeout: 40_000 }).toContain('_count{method="Lease",code="canceled"} 2');
});

test("past the bound on waiting calls the answer is RESOURCE_EXHAUSTED", async () => {
  const queue = grpcClient(QueueService, server.url);
  const calls = Array.from({ length: 4 }, () =>
    codeOf(queue.lease({ runnerId: "r", executors: ["idle"], wait: { seconds: 50n } })),
  );
  expect(await Promise.race(calls)).toBe("resource_exhausted");
});

test("past the bound on leases named on a stream the answer is RESOURCE_EXHAUSTED", async () => {
  const queue = grpcClient(QueueService, server.url);
  await queue.batchEnqueue({ specs: Array(5).fill({ executor: "many" }) });
  const { leases } = await queue.lease({ runnerId: "r", executors: ["many"], maxJobs: 5 });
  const beats = leases.map(({ job, leaseToken }) => ({ jobId: job?.id as string, leaseToken }));
  const stream = await openHeartbeat(server.url);
  expect((await stream.beat(beats.slice(0, 4))).statuses.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  expect((await stream.beat(beats.slice(4))).statuses[0]?.code).toBe(8);
});
