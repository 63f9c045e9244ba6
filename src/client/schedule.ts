import { create } from "@bufbuild/protobuf";
import * as wire from "../../gen/leasehold/v1/schedule_pb.js";
import { type JobSpec, type StoredSpec, specOf, toWireSpec } from "./spec.js";
import { checkKeys, dateOf, nameOrFirst, numberOf, sureDateOf } from "./values.js";

const OVERLAPS = ["allow", "skip"] as const;
const MISSED_TICKS = ["latest", "skip"] as const;

export interface ScheduleDefinition {
  name: string;
  /** Five fields, or six with seconds first, or a name such as "@daily". */
  cron: string;
  /** An IANA name. The default is "UTC". */
  timeZone?: string;
  spec: Omit<JobSpec, "id" | "idempotencyKey" | "runAt" | "startBy">;
  /** What a tick does while the previous job is unfinished. The default is "allow". */
  overlap?: (typeof OVERLAPS)[number];
  /** Whether the latest of the ticks missed in an outage makes a job. The default is "latest". */
  missedTicks?: (typeof MISSED_TICKS)[number];
}

export interface Schedule extends Required<ScheduleDefinition> {
  spec: StoredSpec;
  paused: boolean;
  /** The next five ticks. Empty while paused. */
  nextTimes: Date[];
  lastJobId: string;
  lastRunAt?: Date;
  updatedAt: Date;
}

export function toWireDefinition(definition: ScheduleDefinition): wire.ScheduleDefinition {
  checkKeys(definition, ["name", "cron", "timeZone", "spec", "overlap", "missedTicks"], "A schedule");
  return create(wire.ScheduleDefinitionSchema, {
    ...definition,
    spec: toWireSpec(definition.spec),
    overlap: numberOf(OVERLAPS, definition.overlap, "overlap"),
    missedTicks: numberOf(MISSED_TICKS, definition.missedTicks, "missedTicks"),
  });
}

export function scheduleOf(schedule: wire.Schedule): Schedule {
  const { name, cron, timeZone, spec, overlap, missedTicks } =
    schedule.definition ?? create(wire.ScheduleDefinitionSchema);
  return {
    name,
    cron,
    timeZone,
    spec: specOf(spec),
    overlap: nameOrFirst(OVERLAPS, overlap),
    missedTicks: nameOrFirst(MISSED_TICKS, missedTicks),
    paused: schedule.paused,
    nextTimes: schedule.nextTimes.map(sureDateOf),
    lastJobId: schedule.lastJobId,
    lastRunAt: dateOf(schedule.lastRunAt),
    updatedAt: sureDateOf(schedule.updatedAt),
  };
}
