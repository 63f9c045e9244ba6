import { invalid, QueueError } from "../../queue/errors.js";
import { isFinal } from "../../queue/job.js";
import { checkRange, LIMITS, tooLarge } from "../../queue/limits.js";
import { mayTouch, type Principal } from "../../queue/principal.js";
import { type Proof, provenAttempt, provenLease, whyLost } from "../../queue/proof.js";
import { Bell } from "../../runtime/bell.js";
import { readJobs } from "../../store/jobs/read.js";
import { type Chunk, dropChunks, insertChunks, type LogName, readChunks, readLogEnd } from "../../store/logs/chunks.js";
import { type Core, shuttingDown } from "../core.js";
import { checkProof } from "../jobs/attempts.js";
import type { Producing } from "../jobs/producing.js";
import type { Watchers } from "../jobs/watchers.js";

export interface LogPiece extends Chunk {
  attempt: number;
  /** How many bytes before `offset` were dropped. */
  skipped: number;
}

export interface LogQuery {
  jobId: string;
  /** Zero is the latest. */
  attempt: number;
  offset: number;
  follow: boolean;
}

const MAX_OFFSET = 2 ** 52;
const CHUNK_BYTES = 64 * 1024;
const CHUNKS_PER_READ = 32;
const KEEP_ALIVE_MS = 20_000;

/** The output of attempts. Past the cap, the first half of the cap and the last half are kept. */
export class Logs {
  private readonly half: number;

  /** @param appended Called with the job's id when its log has grown. */
  constructor(
    private readonly core: Core,
    private readonly producing: Producing,
    private readonly watchers: Watchers,
    capBytes: number,
    private readonly appended: (id: string) => void,
  ) {
    this.half = Math.ceil(capBytes / 2);
  }

  /** Returns where the log ends. */
  async append(principal: Principal, proof: Proof, offset: number, data: Uint8Array): Promise<number> {
    const { database } = this.core;
    checkProof(proof);
    checkRange("offset", offset, 0, MAX_OFFSET);
    if (data.length > LIMITS.logAppendBytes) throw tooLarge("data", data.length, LIMITS.logAppendBytes);
    const log = await this.heldLog(principal, proof);
    const stored = await readLogEnd(database, log);
    const end = offset + data.length;
    if (end <= stored) return stored;

    // No chunk lies across the end of the kept start, so that the middle can be dropped by whole chunks.
    const chunks: Chunk[] = data.length === 0 ? [{ offset, data }] : [];
    for (let from = Math.max(offset, stored); from < end; ) {
      const to = Math.min(end, from + CHUNK_BYTES, from < this.half ? this.half : end);
      if (from < this.half || to > end - this.half) {
        chunks.push({ offset: from, data: data.subarray(from - offset, to - offset) });
      }
      from = to;
    }
    await insertChunks(database, log, chunks);
    if (end > 2 * this.half) await dropChunks(database, log, this.half, end - this.half);
    this.appended(proof.jobId);
    return end;
  }

  async *read(principal: Principal, query: LogQuery, signal: AbortSignal): AsyncGenerator<LogPiece> {
    const { waits } = this.core;
    const { jobId, follow } = query;
    checkRange("attempt", query.attempt, 0, 2 ** 31 - 1);
    let offset = checkRange("offset", query.offset, 0, MAX_OFFSET);
    const bell = new Bell();
    const letGo = waits.holdCall(signal, () => {
      cleanUp();
      bell.ring();
    });
    const unwatch = follow ? this.watchers.watch(jobId, () => bell.ring()) : undefined;
    const cleanUp = (): void => {
      letGo();
      unwatch?.();
    };
    try {
      let job = await this.producing.get(principal, jobId, "head");
      const { seq } = job;
      let attempt = query.attempt || Math.max(job.attempt, 1);
      if (attempt > job.attempt + 1 || (attempt > Math.max(job.attempt, 1) && !follow)) {
        throw invalid(`attempt is ${attempt}, and the job has had ${job.attempt}.`);
      }
      for (let spokeAt = performance.now(); ; ) {
        // The job was read before its log, so an attempt that had ended then has all of its output here.
        for await (const piece of this.pieces({ seq, attempt }, offset)) {
          offset = piece.offset + piece.data.length;
          spokeAt = performance.now();
          yield piece;
          if (waits.draining) throw shuttingDown();
        }
        if (!follow || (isFinal(job.state) && attempt >= job.attempt)) return;
        if (attempt < job.attempt) {
          [attempt, offset] = [attempt + 1, 0];
          continue;
        }
        if (performance.now() - spokeAt >= KEEP_ALIVE_MS) {
          spokeAt = performance.now();
          yield { attempt, offset, data: new Uint8Array(), skipped: 0 };
        }
        if (!signal.aborted && !waits.draining) await bell.wait(spokeAt + KEEP_ALIVE_MS + 1 - performance.now());
        signal.throwIfAborted();
        if (waits.draining) throw shuttingDown();
        job = await this.producing.get(principal, jobId, "head");
        if (job.seq !== seq) return;
      }
    } finally {
      cleanUp();
    }
  }

  /** What the log has from an offset up to where it ends now. */
  private async *pieces(log: LogName, start: number): AsyncGenerator<LogPiece> {
    const { database } = this.core;
    const end = await readLogEnd(database, log);
    for (let at = start; at < end; ) {
      const chunks = await readChunks(database, log, at, CHUNKS_PER_READ);
      if (chunks.length === 0) return;
      for (const { offset, data } of chunks) {
        const from = Math.max(at, offset, offset < this.half ? 0 : end - this.half);
        const to = offset + data.length;
        // A chunk that is past the cap and not yet dropped is passed over like one that is gone.
        if (from > to || (from === to && data.length > 0)) {
          yield { attempt: log.attempt, offset: to, data: new Uint8Array(), skipped: to - at };
        } else {
          yield { attempt: log.attempt, offset: from, data: data.subarray(from - offset), skipped: from - at };
        }
        at = to;
      }
    }
  }

  private async heldLog(principal: Principal, proof: Proof): Promise<LogName> {
    const { database, clock } = this.core;
    const seen = (await readJobs(database, [proof.jobId], { view: "head" }, clock.now())).get(proof.jobId);
    const held = seen && mayTouch(principal, seen.executor) && provenLease(seen, proof, principal.name);
    // A refusal has to rest on a confirmed read.
    const job = held ? seen : await this.producing.get(principal, proof.jobId, "head");
    if (provenLease(job, proof, principal.name)) return { seq: job.seq, attempt: job.attempt };
    throw new QueueError("lease-lost", whyLost(job, provenAttempt(job, proof, principal.name)));
  }
}
