/** What the routes accept. Unknown fields are dropped, and null stands for an absent field. */
import { z } from "zod";
import { invalid } from "../queue/errors.js";
import { pagePosition } from "../queue/filter.js";
import { LIMITS } from "../queue/limits.js";
import { RawJson } from "./json.js";
import { PRIORITIES, RUN_STATES, SOURCE_TYPES } from "./run.js";

function text(bytes: number): z.ZodString {
  return z
    .string()
    .refine((value) => Buffer.byteLength(value) <= bytes, `is too long; the limit is ${bytes} bytes`)
    .refine((value) => value.isWellFormed(), "has a lone surrogate, so it is not valid UTF-8")
    .meta({ maxLength: bytes });
}

function line(bytes: number): z.ZodString {
  return text(bytes).refine((value) => !/\p{Cc}/u.test(value), "has a control character, which it may not");
}

function name(bytes: number = LIMITS.idBytes): z.ZodString {
  return line(bytes)
    .refine((value) => value.trim() !== "", "is blank")
    .meta({ minLength: 1 });
}

/** `900.0` is as good as `900`. */
function numeric(schema: z.ZodNumber): z.ZodType<number> {
  return z.preprocess((value) => (value instanceof RawJson ? Number(value.text) : value), schema);
}

function isCursor(cursor: string): boolean {
  try {
    pagePosition(cursor);
    return true;
  } catch {
    return false;
  }
}

const uuid = z.guid().toLowerCase();
const labels = z.array(name(LIMITS.nameBytes)).max(LIMITS.labels);
const labelsMode = z
  .enum(["any", "all"])
  .describe("The run has at least one of the labels (the default), or every one.");
const targetRepo = text(LIMITS.titleBytes);
const count = z.number().int().min(1).max(LIMITS.items);
const leaseSeconds = numeric(
  z
    .number()
    .min(LIMITS.leaseMs.min / 1000)
    .max(LIMITS.leaseMs.max / 1000),
);

export const taskBody = z.object({
  activity_definition_id: uuid,
  idempotency_key: name()
    .nullish()
    .describe("By default {activity_definition_id}:{source_id}:{triggering_event_id}, which needs all three."),
  target_repo: targetRepo.nullish(),
  title: text(LIMITS.payloadBytes).nullish(),
  description: text(LIMITS.payloadBytes).nullish(),
  labels: labels.nullish(),
  priority: z.enum(PRIORITIES).nullish().describe("By default medium."),
  source_type: z.enum(SOURCE_TYPES).nullish(),
  source_id: line(LIMITS.idBytes).nullish(),
  triggering_event_id: line(LIMITS.idBytes).nullish(),
  approach_hint: text(LIMITS.payloadBytes).nullish(),
});
export type TaskBody = z.output<typeof taskBody>;

export const emitBody = z.object({ tasks: z.array(taskBody).max(LIMITS.items) });

export const claimBody = z.object({
  worker_id: name(),
  labels: labels.nullish().describe("Without any, every open run matches."),
  labels_mode: labelsMode.nullish(),
  limit: numeric(count).nullish().describe("By default 1."),
  lease_seconds: leaseSeconds.nullish().describe("By default OPS_RUN_LEASE_SECONDS, which is 900 unless set."),
});
export type ClaimBody = z.output<typeof claimBody>;

const holder = z.object({
  worker_id: name(),
  lease_token: name().nullish().describe("From the claim. It tells two attempts by one worker apart."),
});
export type Holder = z.output<typeof holder>;

export const heartbeatBody = holder.extend({
  lease_seconds: leaseSeconds.nullish().describe("By default as claimed."),
});
export const completeBody = holder.extend({ result: z.unknown().optional().describe("Any JSON, up to 1 MiB.") });
export const failBody = holder.extend({
  error: z.string().nullish().describe("The first 16 KiB are kept."),
  reopen: z.boolean().nullish().describe("Opens the run again at once, if it has an attempt left."),
});

const paging = z.object({
  limit: z
    .preprocess((value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value), count)
    .optional()
    .describe("By default 100."),
  cursor: z.string().refine(isCursor, "is not a next_cursor that a listing returned").optional(),
});

export const listQuery = paging.extend({
  state: z.enum(RUN_STATES).optional(),
  labels: labels.optional().describe("Repeated, or separated by commas."),
  labels_mode: labelsMode.optional(),
  activity_definition_id: uuid.optional(),
  target_repo: targetRepo.optional(),
  claim_owner: name().optional(),
});
export type ListQuery = z.output<typeof listQuery>;

export const spawnLogQuery = paging.extend({ triggering_event_id: line(LIMITS.idBytes).optional() });
export type SpawnLogQuery = z.output<typeof spawnLogQuery>;

/** The parameters that a schema knows. An empty one is absent, and only `labels` may have several values. */
export function readQuery(schema: z.ZodObject, parameters: URLSearchParams): Record<string, unknown> {
  const entries = Object.keys(schema.shape).map((field) => {
    const values = [...new Set(parameters.getAll(field))].filter((value) => value !== "");
    if (field === "labels") return [field, values.flatMap((value) => value.split(",")).filter((each) => each.trim())];
    if (values.length > 1) throw invalid(`${field} is given more than once, with different values.`);
    return [field, values[0]];
  });
  return Object.fromEntries(entries);
}

const MAX_PROBLEMS = 5;

/** The value as the schema reads it, or a refusal that names the fields at fault. */
export function validate<T>(schema: z.ZodType<T>, value: unknown): T {
  const outcome = schema.safeParse(value, { error: explain });
  if (outcome.success) return outcome.data;
  const problems = outcome.error.issues.slice(0, MAX_PROBLEMS);
  throw invalid(problems.map(({ path, message }) => `${z.core.toDotPath(path) || "The body"} ${message}.`).join(" "));
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "an array",
  object: "a JSON object",
};

function explain(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "invalid_type":
      return (issue.input ?? null) === null ? "is required" : `must be ${TYPE_NAMES[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return `must be one of: ${issue.values.join(", ")}`;
    case "invalid_format":
      return "must be a UUID";
    case "too_small":
      return `must be at least ${issue.minimum}`;
    case "too_big":
      return issue.origin === "array" ? `may have at most ${issue.maximum} items` : `must be at most ${issue.maximum}`;
    default:
      return "is not valid";
  }
}
