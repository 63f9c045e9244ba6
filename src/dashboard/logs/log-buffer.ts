import { plural } from "../text/format.js";
import { completeLength, stylesAfter } from "./ansi.js";

export const MAX_LINES = 2000;
export const MAX_CHARACTERS = 400_000;
/** A longer line goes on in the next, so that output without line ends is bounded too. */
const LINE_LENGTH = 4000;

export interface Line {
  /** Counts up from 0, and is never used again. */
  id: number;
  /** With its escape sequences, after those that earlier lines left in force. */
  text: string;
  /** It is the dashboard's remark, not the job's output. */
  note?: boolean;
}

/** The end of one attempt's log, as lines. It takes the bytes in pieces that may end anywhere. */
export class LogBuffer {
  /** Where the next read starts. */
  offset = 0n;
  private readonly decoder = new TextDecoder();
  private ended: Line[] = [];
  private nextId = 0;
  private open = "";
  private styles = "";

  append(piece: { offset: bigint; data: Uint8Array; skipped: bigint }): void {
    if (piece.skipped > 0n) {
      this.write(this.decoder.decode());
      if (this.open !== "") this.write("\n");
      this.styles = "";
      this.ended.push({ id: this.nextId++, text: droppedNote(piece.skipped), note: true });
    }
    this.write(this.decoder.decode(piece.data, { stream: true }));
    this.offset = piece.offset + BigInt(piece.data.length);
    this.trim();
  }

  /** The lines that are kept. If the first one's id is not 0, earlier ones were let go. */
  lines(): Line[] {
    const last = this.open === "" ? [] : [{ id: this.nextId, text: this.styles + overwritten(this.open) }];
    return [...this.ended, ...last];
  }

  private write(text: string): void {
    const parts = (this.open + text).split("\n");
    for (const [index, part] of parts.entries()) {
      this.open = overwritten(part) + (part.endsWith("\r") ? "\r" : "");
      while (this.open.length > LINE_LENGTH) this.endLine(cutPoint(this.open));
      if (index < parts.length - 1) this.endLine(this.open.length);
    }
  }

  private endLine(length: number): void {
    const text = this.styles + this.open.slice(0, length);
    this.ended.push({ id: this.nextId++, text });
    this.styles = stylesAfter(text);
    this.open = this.open.slice(length);
  }

  private trim(): void {
    let characters = 0;
    this.ended = this.ended.slice(-MAX_LINES);
    const tooOld = this.ended.findLastIndex((line) => {
      characters += line.text.length;
      return characters > MAX_CHARACTERS;
    });
    this.ended = this.ended.slice(tooOld + 1);
  }
}

export function droppedNote(bytes: bigint): string {
  return `[${plural(bytes, "byte")} of output dropped here]`;
}

/** A progress bar redraws its line after a carriage return. Only its last drawing is kept. */
function overwritten(line: string): string {
  let end = line.length;
  while (line[end - 1] === "\r") end--;
  const start = line.lastIndexOf("\r", end - 1) + 1;
  return stylesAfter(line.slice(0, start)) + line.slice(start, end);
}

/** Not inside a character or an escape sequence. */
function cutPoint(line: string): number {
  const length = (line.codePointAt(LINE_LENGTH - 1) ?? 0) > 0xffff ? LINE_LENGTH - 1 : LINE_LENGTH;
  return completeLength(line.slice(0, length)) || length;
}
