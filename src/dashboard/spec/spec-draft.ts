import { create } from "@bufbuild/protobuf";
import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import { type JobSpec, JobSpecSchema } from "../../../gen/leasehold/v1/job_pb.js";
import { exactSpan } from "../text/format.js";
import { readDuration, readInteger, readPairs, readTime, splitList } from "../text/input.js";

/** A job's spec as a form holds it. */
export interface SpecDraft {
  id: string;
  title: string;
  executor: string;
  labels: string;
  payload: string;
  metadata: string;
  priority: string;
  maxAttempts: string;
  timeout: string;
  firstBackoff: string;
  longestBackoff: string;
  delay: string;
  runAt: string;
  startWithin: string;
  startBy: string;
  key: string;
  limit: string;
  supersede: boolean;
}

export const BLANK_SPEC = create(JobSpecSchema);

/** Leaves out the id and the fixed times, which belong to one job and not to its copies. */
export function draftOf(spec: JobSpec): SpecDraft {
  const length = (duration: Duration | undefined): string => (duration ? exactSpan(durationMs(duration)) : "");
  return {
    id: "",
    title: spec.title,
    executor: spec.executor,
    labels: spec.labels.join(", "),
    payload: spec.payload,
    metadata: Object.entries(spec.metadata)
      .map((pair) => pair.join("="))
      .join("\n"),
    priority: String(spec.priority || ""),
    maxAttempts: String(spec.maxAttempts || ""),
    timeout: length(spec.timeout),
    firstBackoff: length(spec.backoff?.initial),
    longestBackoff: length(spec.backoff?.max),
    delay: spec.start.case === "delay" ? length(spec.start.value) : "",
    runAt: "",
    startWithin: spec.startDeadline.case === "startWithin" ? length(spec.startDeadline.value) : "",
    startBy: "",
    key: spec.concurrency?.key ?? "",
    limit: String(spec.concurrency?.limit || ""),
    supersede: spec.concurrency?.supersede ?? false,
  };
}

/**
 * Throws an error that names the field at fault. Labels and metadata that were not edited come from `original`,
 * since a comma in a label, or a line end in a value, would not survive the form's syntax.
 */
export function specOf(draft: SpecDraft, original: JobSpec): JobSpec {
  const untouched = draftOf(original);
  const initial = readDuration("First backoff", draft.firstBackoff);
  const max = readDuration("Longest backoff", draft.longestBackoff);
  const limit = readInteger("Concurrency limit", draft.limit);
  if (draft.key === "" && (limit !== 0 || draft.supersede)) throw new Error("Concurrency key: name the key to limit.");
  return create(JobSpecSchema, {
    id: draft.id.trim(),
    title: draft.title,
    executor: draft.executor,
    labels: draft.labels === untouched.labels ? original.labels : splitList(draft.labels, ","),
    payload: draft.payload,
    metadata:
      draft.metadata === untouched.metadata
        ? original.metadata
        : readPairs("Metadata", splitList(draft.metadata, "\n")),
    priority: readInteger("Priority", draft.priority),
    maxAttempts: readInteger("Attempts", draft.maxAttempts),
    timeout: readDuration("Timeout", draft.timeout),
    backoff: initial || max ? { initial, max } : undefined,
    concurrency: draft.key === "" ? undefined : { key: draft.key, limit, supersede: draft.supersede },
    start: startOf(draft),
    startDeadline: deadlineOf(draft),
  });
}

function startOf(draft: SpecDraft): JobSpec["start"] {
  const delay = readDuration("Delay", draft.delay);
  const runAt = readTime("Run at", draft.runAt);
  if (delay && runAt) throw new Error("Set Delay or Run at, not both.");
  if (delay) return { case: "delay", value: delay };
  return runAt ? { case: "runAt", value: runAt } : { case: undefined };
}

function deadlineOf(draft: SpecDraft): JobSpec["startDeadline"] {
  const within = readDuration("Start within", draft.startWithin);
  const by = readTime("Start by", draft.startBy);
  if (within && by) throw new Error("Set Start within or Start by, not both.");
  if (within) return { case: "startWithin", value: within };
  return by ? { case: "startBy", value: by } : { case: undefined };
}
