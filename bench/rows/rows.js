import { drain100, drain500, drainHistory, drainUnary } from "./drain.js";
import { enqueue } from "./enqueue.js";
import { fleet, idle } from "./fleet.js";
import { cancel, pickup } from "./latency.js";
import { leaseBacklog, leaseRoutes } from "./lease.js";
import { overview } from "./overview.js";

/**
 * Each row's `run(context)` gives its `series` of samples, and `checks` that hold a value to a target. Rows run in this
 * order: the last three share the large database, and the very last adds to it.
 */
export const ROWS = {
  "drain-500": drain500,
  "drain-100": drain100,
  "drain-unary": drainUnary,
  enqueue,
  pickup,
  cancel,
  fleet,
  idle,
  "lease-routes": leaseRoutes,
  overview,
  "drain-history": drainHistory,
  "lease-backlog": leaseBacklog,
};
