import { QueueError } from "../../queue/errors.js";
import { newRev } from "../../queue/ids.js";
import { amend, type Job } from "../../queue/job.js";
import type { Database } from "../database.js";
import { takenIds } from "../errors.js";
import { jobsOf, toDocument } from "./document.js";
import { readJobs } from "./read.js";

/** The job that is stored under the id, and whether this call stored it. */
export interface Insertion {
  job: Job;
  created: boolean;
}

/** Adds the jobs whose ids are free. Unordered, which through mongos is 25 times faster. */
export async function insertJobs(database: Database, drafts: readonly Job[], now: number): Promise<Insertion[]> {
  const rev = newRev();
  const insertions = drafts.map((draft) => ({ job: amend(draft, { rev }), created: true }));
  const documents = insertions.map(({ job }) => toDocument(job));
  const taken = await database.run("insert", () =>
    takenIds(jobsOf(database).insertMany(documents, { ordered: false })),
  );
  const repeats = taken.flatMap((index) => insertions[index] ?? []);
  const ids = repeats.map(({ job }) => job.id);
  const stored = await readJobs(database, ids, { view: "full", ...database.confirmed }, now);
  for (const repeat of repeats) {
    const job = stored.get(repeat.job.id);
    if (!job) throw new QueueError("unavailable", "A job with this id was being deleted. Repeat the call.");
    repeat.created = job.seq === repeat.job.seq;
    repeat.job = job;
  }
  return insertions;
}
