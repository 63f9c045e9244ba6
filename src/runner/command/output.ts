import type { Readable } from "node:stream";
import type { JobContext } from "../handler.js";

/** One of a command's output streams. It goes to the log, no faster than the log takes it, and its end is kept. */
export class Output {
  /** Resolves when every process that could write to the stream has closed it. */
  readonly closed: Promise<void>;
  readonly #stream: Readable;
  readonly #keepBytes: number;
  #tail: Buffer[] = [];
  #tailBytes = 0;
  #totalBytes = 0;
  /** How much may still be read without waiting for the log. */
  #allowance = 0;

  constructor(stream: Readable, keepBytes: number, log: JobContext["log"]) {
    this.#stream = stream;
    this.#keepBytes = keepBytes;
    this.closed = new Promise((resolve) => stream.once("close", resolve));
    stream.on("error", () => {});
    stream.on("data", (data: Buffer) => {
      this.#keep(data);
      const room = log(data);
      this.#allowance -= data.length;
      if (this.#allowance > 0) return;
      stream.pause();
      void room.then(() => stream.resume());
    });
  }

  /** The command has exited: read what it left in the pipe, even if the log is behind. */
  hurry(): void {
    this.#allowance = 4 << 20;
    this.#stream.resume();
  }

  destroy(): void {
    this.#stream.destroy();
  }

  /** The end of the output, with U+FFFD for what is not UTF-8. `cut` says that there was more before it. */
  end(): { text: string; cut: boolean } {
    const bytes = Buffer.concat(this.#tail).subarray(-this.#keepBytes);
    const cut = this.#totalBytes > bytes.length;
    const text = bytes.toString();
    return { text: cut ? text.replace(/^\ufffd{1,3}/, "") : text, cut };
  }

  #keep(data: Buffer): void {
    this.#tail.push(data);
    this.#tailBytes += data.length;
    this.#totalBytes += data.length;
    if (this.#tailBytes < 2 * this.#keepBytes) return;
    this.#tail = [Buffer.concat(this.#tail).subarray(-this.#keepBytes)];
    this.#tailBytes = this.#keepBytes;
  }
}
