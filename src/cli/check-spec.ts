import { durationMs, timestampMs } from "@bufbuild/protobuf/wkt";
import type { JobSpec } from "../../gen/leasehold/v1/job_pb.js";
import { checkSpec as checkInput } from "../queue/spec.js";

/** Throws what a server would answer to this spec. */
export function checkSpec({ start, startDeadline, timeout, backoff, metadata, ...plain }: JobSpec): void {
  const input = {
    ...plain,
    metadata: Object.entries(metadata),
    timeout: timeout && durationMs(timeout),
    backoff: backoff && {
      initial: backoff.initial && durationMs(backoff.initial),
      max: backoff.max && durationMs(backoff.max),
    },
    runAt: start.case === "runAt" ? timestampMs(start.value) : undefined,
    delay: start.case === "delay" ? durationMs(start.value) : undefined,
    startBy: startDeadline.case === "startBy" ? timestampMs(startDeadline.value) : undefined,
    startWithin: startDeadline.case === "startWithin" ? durationMs(startDeadline.value) : undefined,
  };
  checkInput(input, "spec", 1);
}
