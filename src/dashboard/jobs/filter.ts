import { create } from "@bufbuild/protobuf";
import { type JobFilter, JobFilterSchema } from "../../../gen/leasehold/v1/admin_pb.js";
import { JobState } from "../../../gen/leasehold/v1/job_pb.js";
import { href } from "../shell/route.js";
import { readPairs, readTime } from "../text/input.js";
import { stateName } from "../ui/values.js";

export const HELD = [JobState.LEASED, JobState.RUNNING];
export const FAILED = [JobState.FAILED, JobState.EXPIRED];
export const STATES = [JobState.QUEUED, ...HELD, JobState.SUCCEEDED, ...FAILED, JobState.CANCELLED];

const PARAMETERS = ["state", "executor", "label", "meta", "runner", "key", "after", "before", "page"];

export function jobsHref(states: JobState[], rest: string[][] = []): string {
  return href("jobs", [...states.map((state) => ["state", stateName(state)]), ...rest]);
}

/** Throws on anything that it does not understand: to pass over it would widen the filter of a bulk action. */
export function readFilter(query: URLSearchParams): JobFilter {
  for (const name of query.keys()) {
    if (!PARAMETERS.includes(name)) throw new Error(`"${name}" is not a filter. Use ${PARAMETERS.join(", ")}.`);
  }
  return create(JobFilterSchema, {
    states: query.getAll("state").map(readState),
    executor: query.get("executor") ?? "",
    labels: query.getAll("label"),
    metadata: readPairs("Metadata", query.getAll("meta")),
    runnerId: query.get("runner") ?? "",
    concurrencyKey: query.get("key") ?? "",
    createdAfter: readTime("Enqueued after", query.get("after") ?? ""),
    createdBefore: readTime("Enqueued before", query.get("before") ?? ""),
  });
}

function readState(name: string): JobState {
  const state = STATES.find((known) => stateName(known) === name.toLowerCase());
  if (state === undefined) throw new Error(`"${name}" is not a state. Use ${STATES.map(stateName).join(", ")}.`);
  return state;
}

/** The pairs of a query but for those of the given names. */
export function without(query: URLSearchParams, ...names: string[]): string[][] {
  return [...query].filter(([name]) => !names.includes(name));
}
