/** What the routes answer with, besides a bare run. The handlers' types and the OpenAPI document come from these. */
import { z } from "zod";
import { RUN_STATES, runSchema, taskSchema, timestamp } from "./run.js";

const count = z.number().int().min(0);
const nextCursor = z.string().nullable().describe("Null on the last page. A page before it may be short, or empty.");

export const problemAnswer = z.object({ detail: z.string() });

export const unqueuedAnswer = z.object({ idempotency_key: z.string(), detail: z.string() });

export const emitAnswer = z.object({
  items: z.array(runSchema.extend({ created: z.boolean().describe("False if the key was known.") })),
});
export type EmitAnswer = z.output<typeof emitAnswer>;

export const claimAnswer = z.object({ items: z.array(runSchema.extend({ lease_token: z.string() })) });
export type ClaimAnswer = z.output<typeof claimAnswer>;

export const listAnswer = z.object({ items: z.array(runSchema), next_cursor: nextCursor });
export type ListAnswer = z.output<typeof listAnswer>;

export const sweptAnswer = z.object({ reopened: count, expired: count });

export const statusAnswer = z.object({
  counts: z.record(z.enum(RUN_STATES), count),
  oldest_open_age_seconds: z.number().nullable(),
  stale_claims: count.describe("Claims whose lease has run out, and that have not been taken back yet."),
  undelivered_sink_events: count,
  queue_enabled: z.boolean(),
  sink_configured: z.boolean(),
});
export type StatusAnswer = z.output<typeof statusAnswer>;

/** What the spawn log stores of a task: what it was, and why it was emitted. */
export const spawnRecord = taskSchema.omit({ description: true }).extend({
  run_id: z.string().nullable().describe("Null if the queue was disabled."),
  emitted_by: z.string().describe("The name of the credential."),
});

export const spawnLogAnswer = z.object({
  items: z.array(spawnRecord.extend({ id: z.string(), emitted_at: timestamp })),
  next_cursor: nextCursor,
});
export type SpawnLogAnswer = z.output<typeof spawnLogAnswer>;
