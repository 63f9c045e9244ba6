import { setTimeout as sleep } from "node:timers/promises";
import { LogService } from "../../../gen/leasehold/v1/log_pb.js";
import { backoffMs } from "../../client/connection.js";
import { hasCode, messageOf } from "../../client/error.js";
import type { LogChunk } from "../messages.js";
import type { Contact } from "./contact.js";

/** Small enough to arrive within a call's time limit over a slow link. */
const APPEND_BYTES = 256 << 10;

interface Owner {
  readonly key: number;
  readonly jobId: string;
  readonly token: string;
  readonly lost: boolean;
}

/** Appends one attempt's output, one call at a time. What arrives during a call shares the next. */
export class LogUpload {
  /** Resolves when all that was added is stored, or never will be. */
  idle: Promise<void> = Promise.resolve();
  readonly #contact: Contact;
  readonly #lease: Owner;
  readonly #queue: LogChunk[] = [];
  #sending = false;
  #givenUp = false;

  constructor(contact: Contact, lease: Owner) {
    this.#contact = contact;
    this.#lease = lease;
  }

  add(chunk: LogChunk): void {
    this.#queue.push(chunk);
    if (this.#sending) return;
    this.#sending = true;
    this.idle = this.#sendAll();
  }

  async #sendAll(): Promise<void> {
    for (let first = this.#queue[0]; first; first = this.#queue[0]) {
      const parts: Uint8Array[] = [];
      let bytes = 0;
      for (const { offset, data } of this.#queue) {
        if (offset !== first.offset + bytes || bytes >= APPEND_BYTES) break;
        parts.push(data);
        bytes += data.length;
      }
      this.#queue.splice(0, parts.length);
      await this.#append(first.offset, Buffer.concat(parts));
      this.#contact.post({ type: "logged", key: this.#lease.key, chunks: parts.length, bytes });
    }
    this.#sending = false;
  }

  /** A log that cannot be stored is dropped: it is no reason to hold up the job. */
  async #append(offset: number, data: Uint8Array): Promise<void> {
    const { jobId, token } = this.#lease;
    const request = { jobId, leaseToken: token, offset: BigInt(offset), data };
    for (let failures = 0; !this.#givenUp && !this.#lease.lost && !this.#contact.refused; failures++) {
      try {
        await this.#contact.logConnection.call(LogService.method.appendLog, request, { retryForMs: 0 });
        return;
      } catch (error) {
        this.#givenUp = !hasCode(error, "unavailable");
        if (!this.#givenUp) await sleep(backoffMs(failures, 1000));
        else if (!hasCode(error, "failed_precondition", "not_found")) {
          this.#contact.warn(`The rest of the log of job ${jobId} is dropped: ${messageOf(error)}`);
        }
      }
    }
  }
}
