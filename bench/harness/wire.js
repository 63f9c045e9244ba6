/** Plain gRPC calls, as a runner without the library makes them. Nothing is repeated, so every failure shows. */
import { randomUUID } from "node:crypto";
import { Outcome } from "../../dist/gen/leasehold/v1/job_pb.js";
import { QueueService } from "../../dist/gen/leasehold/v1/queue_pb.js";
import { encode, Link } from "../../dist/src/client/link.js";
import { resolveTarget } from "../../dist/src/client/target.js";
import { numberOf, QUEUE, resultOf } from "../systems/jobs.js";

export const { method: queue } = QueueService;

export function seconds(count) {
  return { seconds: BigInt(count) };
}

/** A connection of its own. */
export class Wire {
  constructor(url, runnerId = "bench") {
    const target = resolveTarget({ server: url });
    this.link = new Link(target.addresses[0], target);
    this.runnerId = runnerId;
  }

  call(method, request) {
    return this.link.unary(method, encode(method.input, request), 90_000);
  }

  async lease(request) {
    const defaults = { runnerId: this.runnerId, executors: [QUEUE], maxJobs: 1, requestId: randomUUID() };
    return (await this.call(queue.lease, { ...defaults, ...request })).leases;
  }

  complete({ job, leaseToken }, result = resultOf(numberOf(job.spec.payload))) {
    return this.call(queue.complete, { jobId: job.id, leaseToken, outcome: Outcome.SUCCEEDED, result });
  }

  close() {
    this.link.cancelCalls();
    this.link.close();
  }
}

export function connect({ scope }, { url }, runnerId) {
  const wire = new Wire(url, runnerId);
  scope.defer(() => wire.close());
  return wire;
}
