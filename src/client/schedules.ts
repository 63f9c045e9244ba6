import { randomUUID } from "node:crypto";
import { ScheduleService } from "../../gen/leasehold/v1/schedule_pb.js";
import { type Job, jobOf } from "./job.js";
import { type Schedule, type ScheduleDefinition, scheduleOf, toWireDefinition } from "./schedule.js";
import { present, type WireClient } from "./wire-client.js";

const rpc = ScheduleService.method;

/** Jobs by the clock. */
export class Schedules {
  readonly #wire: WireClient;

  constructor(wire: WireClient) {
    this.#wire = wire;
  }

  /** Creates a schedule, or replaces the definition of the one with that name. */
  async put(definition: ScheduleDefinition): Promise<Schedule & { created: boolean }> {
    const { schedule, created } = await this.#wire.call(rpc.putSchedule, { definition: toWireDefinition(definition) });
    return { ...scheduleOf(present(schedule)), created };
  }

  async *list(): AsyncGenerator<Schedule> {
    for await (const page of this.#wire.pages((pageToken) => this.#wire.call(rpc.listSchedules, { pageToken }))) {
      yield* page.schedules.map(scheduleOf);
    }
  }

  async pause(name: string): Promise<Schedule> {
    return scheduleOf(present((await this.#wire.call(rpc.pauseSchedule, { name })).schedule));
  }

  async resume(name: string): Promise<Schedule> {
    return scheduleOf(present((await this.#wire.call(rpc.resumeSchedule, { name })).schedule));
  }

  /** Enqueues the schedule's job now. */
  async run(name: string): Promise<Job> {
    return jobOf(present((await this.#wire.call(rpc.runSchedule, { name, requestId: randomUUID() })).job));
  }

  /** Deletes the schedule, and leaves its jobs. */
  async delete(name: string): Promise<void> {
    await this.#wire.call(rpc.deleteSchedule, { name });
  }
}
