import { setImmediate as nextTurn } from "node:timers/promises";
import type { LogChunk } from "./messages.js";

const CHUNK_BYTES = 64 << 10;
/** How much may be with the keeper at once. Each chunk counts for more than its bytes, to bound their number too. */
const WINDOW_BYTES = 1 << 20;
const CHUNK_COST = 256;
/** A writer that awaits is held back while more than this waits for the window. */
const COMFORTABLE_BYTES = 256 << 10;
/** A writer that does not await loses the oldest of what waits, past this. */
const BACKLOG_BYTES = 16 << 20;

const DONE = Promise.resolve();

/** Passes an attempt's output to the keeper in bounded memory. It sends at once, so a busy thread's log is live too. */
export class LogWriter {
  readonly #send: (chunk: LogChunk) => void;
  readonly #backlog: LogChunk[] = [];
  /** The newest bytes, not yet joined into a chunk. */
  #parts: Uint8Array[] = [];
  #partBytes = 0;
  #waitingBytes = 0;
  #end = 0;
  #inFlight = 0;
  #holdsBack = true;
  #room: { promise: Promise<void>; open(): void } | undefined;

  constructor(send: (chunk: LogChunk) => void) {
    this.#send = send;
  }

  write(bytes: Uint8Array): Promise<void> {
    for (let start = 0; start < bytes.length; start += CHUNK_BYTES) {
      const part = Buffer.from(bytes.subarray(start, start + CHUNK_BYTES));
      this.#parts.push(part);
      this.#partBytes += part.length;
      this.#waitingBytes += part.length;
      this.#end += part.length;
      if (this.#partBytes >= CHUNK_BYTES) this.#join();
      this.#pump(WINDOW_BYTES);
      while (this.#waitingBytes > BACKLOG_BYTES) this.#take();
    }
    if (this.#waitingBytes <= COMFORTABLE_BYTES) return DONE;
    if (!this.#holdsBack) return nextTurn();
    if (!this.#room) {
      let open = (): void => {};
      const promise = new Promise<void>((resolve) => {
        open = resolve;
      });
      this.#room = { promise, open };
    }
    return this.#room.promise;
  }

  acknowledge(chunks: number, bytes: number): void {
    this.#inFlight -= bytes + chunks * CHUNK_COST;
    this.#pump(WINDOW_BYTES);
    if (this.#waitingBytes <= COMFORTABLE_BYTES) this.#letIn();
  }

  /** An aborted handler has to be able to stop, also when no server takes its log. */
  stopHoldingBack(): void {
    this.#holdsBack = false;
    this.#letIn();
  }

  flush(): void {
    this.#pump(Infinity);
    this.#letIn();
  }

  #letIn(): void {
    this.#room?.open();
    this.#room = undefined;
  }

  #pump(window: number): void {
    while (this.#inFlight < window) {
      const chunk = this.#take();
      if (!chunk) return;
      this.#inFlight += chunk.data.length + CHUNK_COST;
      this.#send(chunk);
    }
  }

  #take(): LogChunk | undefined {
    if (this.#backlog.length === 0) this.#join();
    const chunk = this.#backlog.shift();
    this.#waitingBytes -= chunk?.data.length ?? 0;
    return chunk;
  }

  #join(): void {
    if (this.#partBytes === 0) return;
    // Memory of its own: posting a Buffer from Node's pool would copy the whole pool.
    const data = new Uint8Array(Buffer.concat(this.#parts));
    this.#backlog.push({ offset: this.#end - data.length, data });
    this.#parts = [];
    this.#partBytes = 0;
  }
}
