import { QueueError } from "../../queue/errors.js";
import { newRev } from "../../queue/ids.js";
import { amend, type Job } from "../../queue/job.js";
import { groupBy } from "../../runtime/chunks.js";
import type { Clock } from "../../runtime/clock.js";
import type { Database } from "../database.js";
import type { View } from "./document.js";
import { readJobs } from "./read.js";
import { type Change, writeChanges } from "./write.js";

export interface Step {
  id: string;
  /**
   * Returns the job as it should be, or the same object to leave it. It is asked again if the job turns out to have
   * changed, and its last word is the one that was stored. It is not asked about a job that does not exist.
   */
  decide: (job: Job, now: number) => Job;
}

/** What one step found, and what it left. Absent when the job does not exist. */
export type Outcome = Change | undefined;

export interface TransitionOptions {
  view: View;
  /** Copies of jobs that save the first read. They may be out of date. */
  known?: ReadonlyMap<string, Job>;
  /** False where nobody is told about a step that wrote nothing, which then needs no confirmed read. */
  confirm: boolean;
  /** Called for each durable write, even if a later part of the call fails. */
  written: (changes: Change[]) => void;
}

const MAX_ROUNDS = 25;

/**
 * Runs steps on jobs. Steps on one job run in order and share a write. A write that matches proves that its step saw
 * the job as it was. A miss proves nothing, so the job is read and the step decided again. A step that writes
 * nothing stands only on a confirmed read.
 */
export async function transition(
  database: Database,
  steps: readonly Step[],
  { view, known, confirm, written }: TransitionOptions,
  clock: Clock,
): Promise<Outcome[]> {
  const outcomes = new Map<Step, Outcome>();
  const open = groupBy(steps, ({ id }) => id);
  const ids = [...open.keys()];
  const copies = ids.flatMap((id) => known?.get(id) ?? []);
  const unknown = ids.filter((id) => !known?.has(id));
  let read = await readJobs(database, unknown, { view }, clock.now());
  for (const job of copies) read.set(job.id, job);
  let confirmed = new Set<string>();

  for (let round = 0; open.size > 0; round++) {
    if (round === MAX_ROUNDS) throw new QueueError("unavailable", "The job kept changing. Repeat the call.");
    const [rev, now] = [newRev(), clock.now()];
    const changes: Change[] = [];
    const doubted: string[] = [];
    for (const [id, own] of open) {
      const before = read.get(id);
      let after = before;
      for (const step of own) {
        const outcome: Outcome = after && { before: after, after: step.decide(after, now) };
        outcomes.set(step, outcome);
        after = outcome?.after;
      }
      if (before && after && after !== before) changes.push({ before, after: amend(after, { rev }) });
      else if (confirm && !confirmed.has(id)) doubted.push(id);
      else open.delete(id);
    }
    const settle = (landed: Change[]): void => {
      for (const { after } of landed) open.delete(after.id);
      if (landed.length > 0) written(landed);
    };
    if (changes.length > 0 && (await writeChanges(database, changes))) settle(changes.splice(0));
    const sure = await readJobs(database, doubted, { view, ...database.confirmed }, now);
    // A plain read, and the last thing before the next write, so that a busy job does not change again in between.
    const missed = changes.map(({ after }) => after.id);
    read = new Map([...sure, ...(await readJobs(database, missed, { view }, now))]);
    confirmed = new Set(doubted);
    settle(changes.filter(({ after }) => read.get(after.id)?.rev === rev));
  }
  return steps.map((step) => outcomes.get(step));
}
