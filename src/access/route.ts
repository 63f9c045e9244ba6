import type { Context } from "hono";
import type { Allowed, Caller } from "./caller.js";

export interface RouteEnv {
  Bindings: { incoming: object };
  Variables: {
    /** Whoever holds the credential that was checked. On a public route it is nobody: no roles and no executors. */
    caller: Caller;
  };
}

/**
 * One plain HTTP route. The server checks `allowed` before it reads a body, then reads it within bounds (413), so a
 * handler does neither. A trailing slash is ignored. Of two routes that match, the earlier one answers. What a handler
 * throws, other than Hono's HTTPException, is logged and answered with 500. Errors are JSON: `{ "detail": "..." }`.
 */
export interface Route {
  readonly method: "GET" | "POST";
  /** In Hono's syntax, such as `/ops-runs/:id`. */
  readonly path: string;
  readonly allowed: Allowed;
  handle(context: Context<RouteEnv>): Response | Promise<Response>;
}
