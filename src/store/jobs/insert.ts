import { QueueError } from "../../queue/errors.js";
import { newRev } from "../../queue/ids.js";
import { amend, type Job } from "../../queue/job.js";
import { specDiffers } from "../../queue/spec.js";
import { chunks } from "../../runtime/chunks.js";
import type { Database } from "../database.js";
import { takenIds } from "../errors.js";
import { headOf, jobsOf, toDocument } from "./document.js";
import { readJobs } from "./read.js";

export interface Newcomer {
  job: Job;
  /** If the id is taken, the caller has no use for the large fields of the job that has it. */
  brief: boolean;
}

/** The job that is stored under the id, and whether this call stored it. */
export interface Insertion {
  job: Job;
  created: boolean;
  specDiffers: boolean;
}

/** Jobs that exist are read this many at a time, as each may be megabytes. */
const WHOLE_JOBS = 50;

/** Adds the jobs whose ids are free. Unordered, which through mongos is 25 times faster. */
export async function insertJobs(
  database: Database,
  newcomers: readonly Newcomer[],
  now: number,
): Promise<Insertion[]> {
  const rev = newRev();
  const insertions = newcomers.map(({ job }) => ({ job: amend(job, { rev }), created: true, specDiffers: false }));
  const documents = insertions.map(({ job }) => toDocument(job));
  const taken = await database.run("insert", () =>
    takenIds(jobsOf(database).insertMany(documents, { ordered: false })),
  );
  for (const places of chunks(taken, WHOLE_JOBS)) {
    const repeats = places.flatMap((at) => newcomers.slice(at, at + 1).map((newcomer) => ({ ...newcomer, at })));
    const ids = repeats.map(({ job }) => job.id);
    const stored = await readJobs(database, ids, { view: "full", ...database.confirmed }, now);
    for (const { job: sent, brief, at } of repeats) {
      const job = stored.get(sent.id);
      if (!job) throw new QueueError("unavailable", "A job with this id was being deleted. Repeat the call.");
      const created = job.seq === sent.seq;
      insertions[at] = { job: brief ? headOf(job) : job, created, specDiffers: specDiffers(job, sent) };
    }
  }
  return insertions;
}
