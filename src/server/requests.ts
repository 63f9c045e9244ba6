import { Code, ConnectError } from "@connectrpc/connect";
import type { Route } from "../access/route.js";
import { describeBug } from "./bug.js";
import { httpHandler } from "./http-app.js";
import type { ListenerOptions } from "./listener.js";
import type { OpenCall } from "./open-call.js";
import { type RpcParts, rpcHandler } from "./rpc-dispatch.js";
import type { RpcMethod } from "./rpc-method.js";
import { sendError, wireOf } from "./rpc-wire.js";

/** `/package.Service/Method` */
const RPC_PATH = /^\/\w+(\.\w+)+\/\w+$/;

/** Sends each request to its RPC, or else to the plain HTTP routes. */
export function requestHandler(
  methods: ReadonlyMap<string, RpcMethod>,
  routes: readonly Route[],
  parts: RpcParts,
): ListenerOptions["onRequest"] {
  const rpcs = new Map([...methods].map(([path, method]) => [path, rpcHandler(method, parts)]));
  const plain = httpHandler(routes, parts.calls, parts.log);

  return (request, response) => {
    const [path = ""] = (request.url ?? "").split("?", 1);
    const handle = rpcs.get(path) ?? (RPC_PATH.test(path) ? noSuchMethod : plain);
    handle(parts.calls.track(request, response)).catch((error: unknown) => {
      parts.log.error(describeBug(error), "a request could not be answered");
      response.destroy();
    });
  };
}

async function noSuchMethod({ request, response }: OpenCall): Promise<void> {
  const error = new ConnectError(
    "This server has no such method. Reflection lists those that it has.",
    Code.Unimplemented,
  );
  sendError(response, wireOf(request.headers), error, 404);
}
