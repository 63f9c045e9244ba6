import type { Document, FindOptions } from "mongodb";
import { newRev } from "../../queue/ids.js";
import { type Job, sizeOf } from "../../queue/job.js";
import type { Database } from "../database.js";
import { decode, jobsOf, PROJECTIONS, salvage, toDocument, type View } from "./document.js";

/**
 * Every read of jobs goes through here, so that one document that cannot be decoded stops none of them.
 * With `enoughBytes`, it asks for no further batch once the jobs so far are larger than that.
 */
export async function findJobs(
  database: Database,
  operation: string,
  filter: Document,
  options: FindOptions & { view: View; enoughBytes?: number },
  now: number,
): Promise<Job[]> {
  const { view, enoughBytes, ...rest } = options;
  const found = await database.run(operation, async () => {
    const cursor = jobsOf(database).find(filter, { batchSize: 1001, projection: PROJECTIONS[view], ...rest });
    const all: { id: unknown; decoded: Job | string }[] = [];
    let bytes = 0;
    try {
      while (bytes <= (enoughBytes ?? Infinity) && (await cursor.hasNext())) {
        for (const document of cursor.readBufferedDocuments()) {
          const decoded = decode(document, view);
          if (enoughBytes !== undefined && typeof decoded !== "string") bytes += sizeOf(decoded);
          all.push({ id: document._id, decoded });
        }
      }
    } finally {
      await cursor.close();
    }
    return all;
  });
  const jobs: Job[] = [];
  for (const { id, decoded } of found) {
    const job = typeof decoded === "string" ? await setAside(database, { _id: { $eq: id } }, now) : decoded;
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
