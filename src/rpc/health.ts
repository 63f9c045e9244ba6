import { setTimeout as delay } from "node:timers/promises";
import { Code, ConnectError, type ConnectRouter } from "@connectrpc/connect";
import { Health, HealthCheckResponse_ServingStatus as Status } from "../../gen/health/v1/health_pb.js";

const WATCH_POLL_MS = 1000;

/** gRPC's health service. The server as a whole, named "", and each of `services` have one status. */
export function registerHealth(router: ConnectRouter, services: readonly string[], ready: () => boolean): void {
  const names = ["", ...services];

  function statusOf(service: string): Status {
    if (!names.includes(service)) return Status.SERVICE_UNKNOWN;
    return ready() ? Status.SERVING : Status.NOT_SERVING;
  }

  router.service(Health, {
    check({ service }) {
      const status = statusOf(service);
      if (status === Status.SERVICE_UNKNOWN) throw new ConnectError("No service has this name.", Code.NotFound);
      return { status };
    },
    list: () => ({ statuses: Object.fromEntries(names.map((name) => [name, { status: statusOf(name) }])) }),
    async *watch({ service }, { signal }) {
      let told: Status | undefined;
      while (!signal.aborted) {
        const status = statusOf(service);
        if (status !== told) yield { status };
        told = status;
        await delay(WATCH_POLL_MS, undefined, { signal }).catch(() => {});
      }
    },
  });
}
