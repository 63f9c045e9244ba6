import type { Document, FindOptions } from "mongodb";
import { newRev } from "../../queue/ids.js";
import type { Job } from "../../queue/job.js";
import type { Database } from "../database.js";
import { decode, jobsOf, PROJECTIONS, salvage, toDocument, type View } from "./document.js";

/** Every read of jobs goes through here, so that one document that cannot be decoded stops none of them. */
export async function findJobs(
  database: Database,
  operation: string,
  filter: Document,
  options: FindOptions & { view: View },
  now: number,
): Promise<Job[]> {
  const { view, ...rest } = options;
  const documents = await database.run(operation, () =>
    jobsOf(database)
      .find(filter, { batchSize: 1001, projection: PROJECTIONS[view], ...rest })
      .toArray(),
  );
  const jobs: Job[] = [];
  for (const document of documents) {
    const decoded = decode(document, view);
    const job = typeof decoded === "string" ? await setAside(database, { _id: { $eq: document._id } }, now) : decoded;
    if (job) jobs.push(job);
  }
  return jobs;
}

export async function readJobs(
  database: Database,
  ids: readonly string[],
  options: FindOptions & { view: View },
  now: number,
): Promise<Map<string, Job>> {
  if (ids.length === 0) return new Map();
  const filter = { _id: ids.length === 1 ? ids[0] : { $in: ids } };
  const jobs = await findJobs(database, "read", filter, options, now);
  return new Map(jobs.map((job) => [job.id, job]));
}

/** Replaces a damaged document with a failed job that says why, and that keeps the document whole as `original`. */
export function setAside(database: Database, filter: Document, now: number): Promise<Job | undefined> {
  return database.run("set-aside", async () => {
    const original = await jobsOf(database).findOne(filter, database.confirmed);
    if (original === null) return undefined;
    const decoded = decode({ ...original }, "full");
    if (typeof decoded !== "string") return decoded;
    const job = { ...salvage(original, decoded, original.setAside ? Number(original.finishedAt) || now : now) };
    // An `_id` of the wrong type cannot be mended, so such a document comes here on every read.
    if (original.setAside === true && typeof original._id !== "string") return job;
    job.rev = newRev();
    const { _id, ...replacement } = toDocument(job);
    const unchanged: Document = { _id: { $eq: original._id }, rev: { $eq: original.rev ?? null } };
    await jobsOf(database).replaceOne(unchanged, { ...replacement, original: original.original ?? original });
    return job;
  });
}
