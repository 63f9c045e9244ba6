import { QueueError } from "../../queue/errors.js";
import { newRev } from "../../queue/ids.js";
import type { Job } from "../../queue/job.js";
import { LIMITS } from "../../queue/limits.js";
import { admit, cancel } from "../../queue/transitions.js";
import { mapWide } from "../../runtime/chunks.js";
import { BATCH, readHeld, readSuperseded } from "../../store/jobs/lookups.js";
import { readJobs } from "../../store/jobs/read.js";
import { type KeyDocument, readKeys, type Slot, type SlotChange, writeSlots } from "../../store/keys/slots.js";
import type { Core } from "../core.js";
import type { Writer } from "../jobs/writer.js";

const MAX_ROUNDS = 50;
const FIRST_LOOK = 8;

/**
 * Brings keys up to date: frees the slots of finished jobs, gives free slots to the jobs next in line, and makes ready
 * every job that has one. Any server may run it at any time, and stop at any point.
 *
 * A slot is written before its job is made ready, and is freed only once its ticket is confirmed gone from the job. A
 * ticket never comes back, so no slot is freed twice or early, whatever an operator retries meanwhile.
 */
export async function settleKeys(core: Core, writer: Writer, keys: readonly string[], now: number): Promise<void> {
  const { database } = core;
  let open = keys;
  /** For each key, the write after which nothing is left but to make its holders ready. */
  let last = new Map<string, { rev: number; kept: number }>();
  for (let round = 0; open.length > 0; round++) {
    if (round === MAX_ROUNDS) throw new QueueError("unavailable", "A concurrency key kept changing.");
    const documents = await readKeys(database, open);
    const slots = [...documents.values()].flatMap((document) => document.slots);
    const ids = slots.map(({ job }) => job);
    const holders = await readJobs(database, ids, { view: "head", ...database.confirmed }, now);
    const live = new Set(slots.filter(({ job, ticket }) => holders.get(job)?.ticket === ticket));

    const tickets = new Map([...live].map(({ job, ticket }) => [job, ticket]));
    const held = [...holders.values()].filter(({ id, state }) => state === "held" && tickets.has(id));
    await writer.apply(held, (job, at) => admit(job, tickets.get(job.id) ?? "", at));

    // What has happened to a key since that write has left a mark of its own, so a busy key is not chased for ever.
    const unsettled = open.filter((key) => {
      const [document, write] = [documents.get(key), last.get(key)];
      if (write === undefined || document?.rev !== write.rev) return true;
      // A job that finished just before it was given its slot may have had its mark cleared already.
      return document.slots.slice(write.kept).some((slot) => !live.has(slot));
    });
    const plans = await mapWide(unsettled, 16, (key) => plan(core, key, documents.get(key), live, now));
    const changes = plans.filter((change) => change !== undefined);
    const rev = newRev();
    if (changes.length > 0) await writeSlots(database, changes, rev);
    last = new Map(changes.filter(({ whole }) => whole).map(({ key, kept }) => [key, { rev, kept }]));
    open = changes.map(({ key }) => key);
  }
}

async function plan(
  { database }: Core,
  key: string,
  before: KeyDocument | undefined,
  live: ReadonlySet<Slot>,
  now: number,
): Promise<(SlotChange & { kept: number; whole: boolean }) | undefined> {
  const slots = before?.slots.filter((slot) => live.has(slot)) ?? [];
  const kept = slots.length;
  let limit = Math.min(LIMITS.items, ...slots.map((slot) => slot.limit));
  // With no holder to tell the limit, look at a few. The next round knows it, and takes the rest.
  const room = kept === 0 ? FIRST_LOOK : limit - kept;
  for (const { id, ticket, spec } of room > 0 ? await readHeld(database, key, room, now) : []) {
    if (ticket === undefined || spec.concurrency === undefined || slots.some((slot) => slot.ticket === ticket))
      continue;
    limit = Math.min(limit, spec.concurrency.limit);
    if (slots.length >= limit) break;
    slots.push({ job: id, ticket, limit: spec.concurrency.limit });
  }
  if (slots.length === kept && kept === (before?.slots.length ?? 0)) return undefined;
  return { key, before, slots, kept, whole: kept > 0 || slots.length < FIRST_LOOK };
}

/** Cancels the unfinished jobs that were under a job's key before it. */
export async function supersede(core: Core, writer: Writer, by: Job): Promise<void> {
  const key = by.spec.concurrency?.key;
  const reason = `Superseded by the job ${JSON.stringify(by.id)}.`;
  for (let full = true; full && key !== undefined; ) {
    const older = await readSuperseded(core.database, by, key, core.clock.now());
    const tickets = new Set(older.map(({ ticket }) => ticket));
    await writer.apply(older, (job, now) => (tickets.has(job.ticket) ? cancel(job, reason, now, core.rules) : job));
    full = older.length === BATCH;
  }
}
