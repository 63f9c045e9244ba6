import { QueueError } from "../../queue/errors.js";
import { type Page, pageOf, pagePosition } from "../../queue/filter.js";
import { digest, newSecret } from "../../queue/ids.js";
import { isFinal, type Job } from "../../queue/job.js";
import { checkId, checkPageSize, fitting, LIMITS } from "../../queue/limits.js";
import { mayTouch, type Principal, requireExecutor } from "../../queue/principal.js";
import { fold } from "../../queue/route.js";
import { checkSchedule, draftAt, dueTicks, type Schedule, type ScheduleInput, ticksOf } from "../../queue/schedule.js";
import type { Draft } from "../../queue/spec.js";
import { reasonOf } from "../../runtime/loop.js";
import { StoreError } from "../../store/errors.js";
import { readJobs } from "../../store/jobs/read.js";
import {
  deleteSchedule,
  listSchedules,
  readDueSchedules,
  readSchedule,
  replaceSchedule,
} from "../../store/schedules/schedules.js";
import type { Core } from "../core.js";
import type { Producing } from "../jobs/producing.js";

const BATCH = 100;
const MAX_TRIES = 10;

/**
 * Schedules, and the step that makes their jobs. A tick is first decided and recorded on its schedule, by one server
 * alone; then any server enqueues its job, under an id that is derived from the tick.
 */
export class Schedules {
  constructor(
    private readonly core: Core,
    private readonly producing: Producing,
  ) {}

  async put(principal: Principal, input: ScheduleInput): Promise<{ schedule: Schedule; created: boolean }> {
    const definition = checkSchedule(input, this.producing.defaultMaxAttempts);
    const { name, cron, timeZone } = definition;
    requireExecutor(principal, executorOf(definition));
    return this.untilStored(name, async (before, now) => {
      if (before && !mayTouch(principal, executorOf(before))) {
        throw new QueueError("forbidden", `This credential may not use the name ${JSON.stringify(name)}.`);
      }
      // Saving the same times again, as a deployment script does, must not lose a tick that is due.
      const keep = before && (before.nextAt === undefined || (before.cron === cron && before.timeZone === timeZone));
      const nextAt = keep ? before.nextAt : ticksOf(definition)(now);
      const scope = principal.executors && [...principal.executors];
      const schedule = await this.store(before, { rev: 0, ...before, ...definition, nextAt, scope, updatedAt: now });
      if (schedule) this.core.log.info({ by: principal.name, schedule: name }, "saved a schedule");
      return schedule && { schedule, created: before === undefined };
    });
  }

  async list(principal: Principal, pageSize = 0, pageToken = ""): Promise<Page<Schedule>> {
    const limit = checkPageSize(pageSize);
    const query = { executors: principal.executors, after: pagePosition(pageToken), limit: limit + 1 };
    const found = await listSchedules(this.core.database, query);
    const items = fitting(found.slice(0, limit), (schedule) => Buffer.byteLength(JSON.stringify(schedule)));
    return pageOf(items, items.length < found.length, ({ name }) => name);
  }

  pause(principal: Principal, name: string): Promise<Schedule> {
    return this.change(principal, name, "paused", (before, now) =>
      this.store(before, { ...before, nextAt: undefined, updatedAt: now }),
    );
  }

  resume(principal: Principal, name: string): Promise<Schedule> {
    return this.change(principal, name, "resumed", (before, now) =>
      this.store(before, { ...before, nextAt: before.nextAt ?? ticksOf(before)(now), updatedAt: now }),
    );
  }

  async delete(principal: Principal, name: string): Promise<void> {
    await this.change(principal, name, "deleted", async (before) =>
      (await deleteSchedule(this.core.database, before)) ? before : undefined,
    );
  }

  run(principal: Principal, name: string, requestId = ""): Promise<Job> {
    const id = `schedule:${name}:run-${digest(requestId ? checkId("request_id", requestId) : newSecret())}`;
    return this.change(principal, name, "ran", async (before, now) => {
      const [made] = await this.producing.enqueue(authorOf(before), [{ ...draftAt(before, now), id }]);
      const stored = await this.store(before, { ...before, lastJobId: id, lastRunAt: made?.job.createdAt });
      return stored && made?.job;
    });
  }

  /** Makes the jobs of the ticks that are due. Returns the pause before the next step. */
  async step(): Promise<number> {
    const { database, clock, log } = this.core;
    const due = await readDueSchedules(database, BATCH, clock.now());
    const results = await Promise.allSettled(due.map((schedule) => this.tick(schedule)));
    for (const [at, result] of results.entries()) {
      if (result.status === "fulfilled") continue;
      if (result.reason instanceof StoreError) throw result.reason;
      log.error({ schedule: due[at]?.name, reason: reasonOf(result.reason) }, "a schedule could not tick");
    }
    const more = due.length === BATCH && results.some(({ status }) => status === "fulfilled");
    // Ticks fall on whole seconds.
    return more ? 0 : 1005 - (clock.now() % 1000);
  }

  private async tick(found: Schedule): Promise<void> {
    const schedule = found.pending ? found : await this.decide(found);
    if (!schedule?.pending) return;
    for (const tick of schedule.pending) {
      await this.producing.enqueue(authorOf(schedule), [draftAt(schedule, tick)]).catch((error: unknown) => {
        // A job that the author may not see has the tick's id. That is for good, and must not hold up later ticks.
        if (!(error instanceof QueueError && error.kind === "forbidden")) throw error;
      });
    }
    await this.store(schedule, { ...schedule, pending: undefined });
  }

  private async decide(schedule: Schedule): Promise<Schedule | undefined> {
    const { database, clock } = this.core;
    const now = clock.now();
    const { ticks, next } = dueTicks(schedule, schedule.nextAt ?? Infinity, now);
    let pending = ticks;
    if (schedule.overlap === "skip") {
      const ids = schedule.lastJobId === undefined ? [] : [schedule.lastJobId];
      const [previous] = (await readJobs(database, ids, { view: "head", ...database.confirmed }, now)).values();
      pending = previous && !isFinal(previous.state) ? [] : ticks.slice(-1);
    }
    const last = pending.at(-1);
    const made = last === undefined ? {} : { pending, lastJobId: draftAt(schedule, last).id, lastRunAt: last };
    return this.store(schedule, { ...schedule, ...made, nextAt: next });
  }

  private store(before: Schedule | undefined, after: Schedule): Promise<Schedule | undefined> {
    return replaceSchedule(this.core.database, before, after, executorOf(after));
  }

  private async change<T>(
    principal: Principal,
    name: string,
    verb: string,
    attempt: (before: Schedule, now: number) => Promise<T | undefined>,
  ): Promise<T> {
    const result = await this.untilStored(checkId("name", name, LIMITS.nameBytes), (before, now) => {
      if (before && mayTouch(principal, executorOf(before))) return attempt(before, now);
      throw new QueueError("not-found", `No schedule has the name ${JSON.stringify(name)}.`);
    });
    this.core.log.info({ by: principal.name, schedule: name }, `${verb} a schedule`);
    return result;
  }

  /** @param attempt Returns nothing when the schedule changed under it. */
  private async untilStored<T>(
    name: string,
    attempt: (before: Schedule | undefined, now: number) => Promise<T | undefined>,
  ): Promise<T> {
    for (let tries = 0; tries < MAX_TRIES; tries++) {
      const result = await attempt(await readSchedule(this.core.database, name), this.core.clock.now());
      if (result !== undefined) return result;
    }
    throw new QueueError("unavailable", "The schedule kept changing. Repeat the call.");
  }
}

function executorOf({ draft }: { draft: Draft }): string {
  return fold(draft.spec.executor);
}

function authorOf({ name, scope }: Schedule): Principal {
  return { name: `schedule:${name}`, executors: scope };
}
