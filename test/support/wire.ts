import * as http from "node:http";
import * as http2 from "node:http2";
import * as https from "node:https";
import type { DescMethod, DescService, MessageInitShape } from "@bufbuild/protobuf";
import { ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createWritableIterable } from "@connectrpc/connect/protocol";
import { codeToString } from "@connectrpc/connect/protocol-connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { onTestFinished } from "vitest";
import { type HeartbeatRequestSchema, type HeartbeatResponse, QueueService } from "../../gen/leasehold/v1/queue_pb.js";

export function pathOf(method: DescMethod) {
  return `/${method.parent.typeName}/${method.name}`;
}

export function bearer(token: string | undefined): Record<string, string> {
  return token === undefined ? {} : { authorization: `Bearer ${token}` };
}

/** A gRPC client on a connection of its own, which closes when the test ends. */
export function grpcClient<T extends DescService>(service: T, baseUrl: string, token?: string) {
  const sessionManager = new Http2SessionManager(baseUrl);
  onTestFinished(() => sessionManager.abort());
  const sendToken: Interceptor = (next) => (request) => {
    if (token !== undefined) request.header.set("authorization", `Bearer ${token}`);
    return next(request);
  };
  return createClient(service, createGrpcTransport({ baseUrl, sessionManager, interceptors: [sendToken] }));
}

/** "ok", or the name of the code that the call fails with, such as "not_found". */
export function codeOf(call: Promise<unknown>) {
  return call.then(
    () => "ok",
    (error) => codeToString(ConnectError.from(error).code),
  );
}

/** A Heartbeat stream that has been answered once. `next` reads from it, and `beat` sends and reads. */
export async function openHeartbeat(url: string, token?: string) {
  const requests = createWritableIterable<MessageInitShape<typeof HeartbeatRequestSchema>>();
  const responses = grpcClient(QueueService, url, token).heartbeat(requests)[Symbol.asyncIterator]();
  let sequence = 0;
  const next = async (): Promise<HeartbeatResponse> => (await responses.next()).value;
  function beat(beats: { jobId: string; leaseToken: string }[] = []) {
    requests.write({ sequence: ++sequence, beats }).catch(() => {});
    return next();
  }
  await beat();
  return { next, beat };
}

export interface Answer {
  status: number;
  headers: http.IncomingHttpHeaders;
  text: string;
}

/** One HTTP/1.1 request on a new connection. Unlike `fetch`, it sends any header. A body makes it a JSON POST. */
export function send(url: string, { body, ...options }: https.RequestOptions & { body?: string | Buffer } = {}) {
  const headers = { ...(body === undefined ? {} : { "content-type": "application/json" }), ...options.headers };
  const settings = { method: body === undefined ? "GET" : "POST", agent: false, ...options };
  return new Promise<Answer>((resolve, reject) => {
    const all = { ...settings, headers: { connection: "keep-alive", ...headers } };
    const request = (url.startsWith("https") ? https : http).request(url, all, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode as number, headers: response.headers, text });
      request.destroy();
    });
    request.on("error", reject).end(body);
  });
}

/** An HTTP/2 connection that closes when the test ends. */
export function connect(url: string, options?: http2.SecureClientSessionOptions) {
  const session = http2.connect(url, options).on("error", () => {});
  onTestFinished(() => session.destroy());
  return session;
}

/** Starts a gRPC call by hand. `ended` reads all of its response and gives its status. */
export function rawCall(session: http2.ClientHttp2Session, method: DescMethod, headers: object = {}) {
  const stream = session
    .request({ ":method": "POST", ":path": pathOf(method), "content-type": "application/grpc", ...headers })
    .on("error", () => {});
  const status = new Promise<{ code: string; message: string }>((resolve) => {
    function take(block: http.IncomingHttpHeaders) {
      const code = block["grpc-status"];
      if (code === undefined) return;
      const message = decodeURIComponent(`${block["grpc-message"] ?? ""}`);
      resolve({ code: code === "0" ? "ok" : codeToString(Number(code)), message });
    }
    stream.on("response", take).on("trailers", take);
    stream.on("close", () => resolve({ code: `reset ${stream.rstCode}`, message: "" }));
  });
  return { stream, ended: () => stream.resume() && status };
}

/** A message with gRPC's prefix. */
export function frame(message: Uint8Array, { compressed = false, length = message.length } = {}) {
  const prefix = Buffer.from([compressed ? 1 : 0, 0, 0, 0, 0]);
  prefix.writeUInt32BE(length, 1);
  return Buffer.concat([prefix, message]);
}
