import { once } from "node:events";
import { copyFileSync, writeFileSync } from "node:fs";
import { connect as connectTls } from "node:tls";
import { pino } from "pino";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { type Identity, makeCertificate } from "../support/certificates.js";
import { scratchFolder } from "../support/mongod.js";
import { startTestServer, type TestServer } from "../support/server.js";
import { connect, frame, rawCall, send } from "../support/wire.js";

const folder = scratchFolder();
const ca = await makeCertificate(folder.path, "ca");
const otherCa = await makeCertificate(folder.path, "other-ca");
const own = await makeCertificate(folder.path, "server", ca);
const client = await makeCertificate(folder.path, "client", ca);
const stranger = await makeCertificate(folder.path, "stranger", otherCa);
const tls = { cert: own.certFile, key: own.keyFile };
let mutual: TestServer;

beforeAll(async () => {
  mutual = await startTestServer({ tls: { ...tls, clientCa: ca.certFile } });
});
afterAll(async () => {
  await mutual.stop();
  folder.remove();
});

const showing = (identity?: Identity) => ({ ca: ca.cert, cert: identity?.cert, key: identity?.key });

async function listJobs(session: ReturnType<typeof connect>) {
  const call = rawCall(session, QueueService.method.listJobs);
  call.stream.end(frame(new Uint8Array()));
  return (await call.ended()).code;
}

test("HTTP/1.1 and gRPC share the port under TLS", async () => {
  expect(mutual.url).toMatch(/^https:/);
  expect((await send(`${mutual.url}/metrics`, showing(client))).status).toBe(200);
  expect(await listJobs(connect(mutual.url, showing(client)))).toBe("ok");
});

test.each([
  ["no certificate", undefined],
  ["a certificate of another authority", stranger],
])("a client with %s is refused", async (_, identity) => {
  await expect(send(`${mutual.url}/healthz`, showing(identity))).rejects.toThrow();
  expect(await listJobs(connect(mutual.url, showing(identity)))).toMatch(/^reset/);
});

test("a client that speaks plain HTTP is told to use TLS", async () => {
  const { status, text } = await send(`${mutual.url.replace("https", "http")}/healthz`);
  expect([status, text]).toEqual([400, expect.stringContaining("https://")]);
});

test("a new certificate is served without a restart, and half of a change breaks nothing", async () => {
  const served = await makeCertificate(folder.path, "before", ca);
  const renewed = await makeCertificate(folder.path, "after", ca);
  let logged = "";
  const log = pino({}, { write: (line) => (logged += line) });
  const server = await startTestServer({ tls: { cert: served.certFile, key: served.keyFile }, log });
  onTestFinished(() => server.stop());
  async function servedName() {
    const socket = connectTls({ host: "127.0.0.1", port: Number(new URL(server.url).port), ca: ca.cert });
    await once(socket, "secureConnect");
    const name = socket.getPeerCertificate().subject.CN;
    socket.destroy();
    return name;
  }
  const session = connect(server.url, showing());
  expect(await listJobs(session)).toBe("ok");

  copyFileSync(renewed.certFile, served.certFile);
  await expect.poll(() => logged).toContain("the TLS files are broken");
  expect(await servedName()).toBe("before");

  copyFileSync(renewed.keyFile, served.keyFile);
  await expect.poll(servedName).toBe("after");
  expect(await listJobs(session)).toBe("ok");
});

test("files that cannot work stop the start with their cause", async () => {
  const text = `${folder.path}/text`;
  writeFileSync(text, "hello");
  await expect(startTestServer({ tls: { ...tls, key: client.keyFile } })).rejects.toThrow(
    "must belong to the certificate",
  );
  await expect(startTestServer({ tls: { ...tls, cert: text } })).rejects.toThrow(/--tls-cert: .* is not in PEM form/);
  await expect(startTestServer({ tls: { ...tls, key: `${text}.absent` } })).rejects.toThrow("--tls-key: ENOENT");
  await expect(startTestServer({ tls: { ...tls, clientCa: ca.keyFile } })).rejects.toThrow("Cannot use the TLS files");
});
