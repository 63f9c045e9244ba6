import { markForDeletion } from "../../queue/transitions.js";
import { purgeActivity } from "../../store/jobs/activity.js";
import { readOutlived } from "../../store/jobs/list.js";
import { purgeEvents } from "../../store/outbox/events.js";
import { purgeSpawns } from "../../store/outbox/spawn-log.js";
import { purgeSightings } from "../../store/runners/sightings.js";
import type { Core } from "../core.js";
import type { Controls } from "../runners/controls.js";
import { RUNNER_MEMORY_MS } from "../runners/roster.js";
import type { FollowUps } from "./follow-ups.js";
import type { Writer } from "./writer.js";

const BATCH = 250;
/** Between full batches, so that a backlog does not crowd out the queue's own work. */
const BREATH_MS = 25;
const ACTIVITY_MEMORY_MS = 2 * 3_600_000;

/** Deletes what has outlived its use, a small batch at a time. */
export class Retention {
  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly followUps: FollowUps,
    private readonly controls: Controls,
    private readonly retentionMs: number,
  ) {}

  get intervalMs(): number {
    return Math.min(Math.max(this.retentionMs / 2, 500), 60_000);
  }

  /** Returns the pause before the next step, if there is more to delete. */
  async step(): Promise<number | undefined> {
    const { database, clock } = this.core;
    const now = clock.now();
    const cutoff = now - this.retentionMs;
    if (cutoff > 0) {
      const counts = [
        await this.deleteJobs(cutoff),
        await purgeEvents(database, cutoff, BATCH),
        await purgeSpawns(database, cutoff, BATCH),
      ];
      if (counts.includes(BATCH)) return BREATH_MS;
    }
    await purgeActivity(database, now - ACTIVITY_MEMORY_MS);
    await purgeSightings(database, now - RUNNER_MEMORY_MS);
    await this.controls.purge();
    return undefined;
  }

  private async deleteJobs(cutoff: number): Promise<number> {
    const outlived = await readOutlived(this.core.database, cutoff, BATCH, this.core.clock.now());
    const changes = await this.writer.apply(outlived, (job, now) =>
      (job.finishedAt ?? now) <= cutoff ? markForDeletion(job, now) : job,
    );
    const doomed = changes.filter(({ after }) => after.deleting);
    await Promise.all(doomed.map(({ after }) => this.followUps.follow(after)));
    return doomed.length;
  }
}
