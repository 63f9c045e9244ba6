import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Webhook } from "standardwebhooks";
import { onTestFinished } from "vitest";
import { startTestServer } from "../support/server.js";
import { bearer } from "../support/wire.js";

export const DEFINITION = "3f0c1f0e-8a55-4c53-9d0e-6f1d1f0e8a55";

export function task(source: string | number, fields: object = {}) {
  return {
    activity_definition_id: DEFINITION,
    title: `task ${source}`,
    source_type: "rule",
    source_id: `${source}`,
    triggering_event_id: "event-1",
    ...fields,
  };
}

export const tasks = (count: number, fields: object = {}) => Array.from({ length: count }, (_, n) => task(n, fields));

/** A client of the REST API. A body that is text or bytes is sent as it is. */
export function rest(url: string, token?: string) {
  async function call(method: string, path: string, sent?: unknown) {
    const body = typeof sent === "string" || sent instanceof Buffer ? sent : JSON.stringify(sent);
    const headers = { "content-type": "application/json", ...bearer(token) };
    const response = await fetch(url + path, { method, headers, body });
    const text = await response.text();
    return { status: response.status, text, body: JSON.parse(text) };
  }
  const get = (path: string) => call("GET", path);
  const post = (path: string, body?: unknown) => call("POST", path, body);
  return {
    get,
    post,
    emit: async (list: object[]) => (await post("/ops-runs/emit", { tasks: list })).body.items,
    claim: async (fields: object = {}) => (await post("/ops-runs/claim", { worker_id: "w", ...fields })).body.items,
    status: async () => (await get("/ops/status")).body,
    /** Every item of a listing, whose path ends in a query. */
    async all(path: string) {
      const items = [];
      for (let cursor = ""; cursor !== null; ) {
        const { body } = await get(`${path}&cursor=${cursor}`);
        items.push(...body.items);
        cursor = body.next_cursor;
      }
      return items;
    },
  };
}

/** A server that lasts as long as the test, and a client of it. */
export async function serve(overrides: Parameters<typeof startTestServer>[0] = {}) {
  const server = await startTestServer(overrides);
  onTestFinished(() => server.stop());
  return { server, api: rest(server.url) };
}

/** A webhook on loopback. It keeps the events whose signature holds, by id, and counts the others. */
export async function startSink() {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const events = new Map();
  const state = { mode: "up" as "up" | "down" | "silent" | "redirect", paths: [] as string[], badSignatures: 0 };
  const server = createServer(async (request, response) => {
    state.paths.push(`${request.url}`);
    if (state.mode === "down") return request.socket.destroy();
    if (state.mode === "silent") return;
    if (state.mode === "redirect") return response.writeHead(307, { location: "/elsewhere" }).end();
    try {
      const text = Buffer.concat(await request.toArray()).toString();
      const event = new Webhook(secret).verify(text, request.headers as Record<string, string>) as object;
      events.set(request.headers["webhook-id"], { ...event, text });
      response.writeHead(204).end();
    } catch {
      state.badSignatures++;
      response.writeHead(400).end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook`;
  return Object.assign(state, {
    settings: { url, secret },
    env: { LEASEHOLD_SINK_URL: url, LEASEHOLD_SINK_SECRET: secret },
    events: (type: string) => [...events.values()].filter((event) => event.type === type),
  });
}

export const pluck = (items: Record<string, unknown>[], field: string) => items.map((item) => item[field]);
