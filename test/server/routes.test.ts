import { gzipSync } from "node:zlib";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { Gate } from "../../src/access/gate.js";
import type { Route } from "../../src/access/route.js";
import { httpHandler } from "../../src/server/http-app.js";
import { listen } from "../../src/server/listener.js";
import { OpenCalls } from "../../src/server/open-calls.js";
import { send } from "../support/wire.js";

const MIB = 1024 * 1024;
let logged = "";
const log = pino({}, { write: (line) => (logged += line) });

const routes: Route[] = [
  {
    method: "POST",
    path: "/length",
    allowed: ["producer"],
    handle: async (context) => context.json({ by: context.var.caller.name, length: (await context.req.text()).length }),
  },
  {
    method: "GET",
    path: "/broken",
    allowed: ["viewer"],
    handle() {
      throw new Error("a private cause");
    },
  },
];

const gate = new Gate({}, { allowedHosts: [], onNetwork: false }, log);
const calls = new OpenCalls(gate, { maxConnectionStreams: 10, stallTimeoutMs: 60_000 });
const handle = httpHandler(routes, calls, log);
const listener = await listen({
  host: "127.0.0.1",
  port: 0,
  tls: undefined,
  maxConnectionStreams: 10,
  log,
  onRequest: (request, response) => void handle(calls.track(request, response)),
});
afterAll(() => {
  listener.drain();
  return listener.close(0);
});

async function call(path: string, body?: string | Buffer, headers = {}) {
  const { status, text } = await send(`http://127.0.0.1:${listener.port}${path}`, { body, headers });
  return { status, ...JSON.parse(text) };
}

const gzip = { "content-encoding": "gzip" };

test("a route gets its caller and its whole body, however that was sent", async () => {
  const commas = `[${"0,".repeat(MIB / 2)}0]`;
  const answer = { status: 200, by: "anonymous", length: commas.length };
  expect(await call("/length", commas)).toEqual(answer);
  expect(await call("/length/", commas, { "transfer-encoding": "chunked" })).toEqual(answer);
  expect(await call("/length", gzipSync(commas), gzip)).toEqual(answer);
});

test.each([
  [413, "the limit is 16 MiB", () => Buffer.alloc(17 * MIB), {}],
  [413, "after decompression", () => gzipSync(Buffer.alloc(17 * MIB)), gzip],
  [422, "too many values", () => `[${"{},".repeat(MIB)}{}]`, {}],
  [422, "not valid gzip", () => "{}", gzip],
  [415, "Use gzip, br or none", () => "{}", { "content-encoding": "zstd" }],
])("a bad body is a %i that says %j", async (status, detail, body, headers) => {
  expect(await call("/length", body(), headers)).toEqual({ status, detail: expect.stringContaining(detail) });
});

test("the cause of a route's failure goes to the log, and not to its caller", async () => {
  expect(await call("/broken")).toEqual({ status: 500, detail: expect.not.stringContaining("private") });
  expect(logged).toContain("a private cause");
});
