import { Code, ConnectError, createContextKey, type HandlerContext } from "@connectrpc/connect";
import type { Caller } from "../access/caller.js";

/** The server sets this before a handler runs. */
export const callerKey = createContextKey<Caller | undefined>(undefined, { description: "caller" });

export function callerOf(context: HandlerContext): Caller {
  const caller = context.values.get(callerKey);
  if (caller === undefined) {
    throw new ConnectError("this call reached its handler with no credential checked", Code.Unauthenticated);
  }
  return caller;
}
