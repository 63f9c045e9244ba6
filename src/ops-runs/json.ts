import { parse } from "lossless-json";
import { invalid, QueueError } from "../queue/errors.js";
import { cut } from "../queue/limits.js";

/** JSON text that is written out as it is, so that its numbers keep every digit. */
export class RawJson {
  constructor(readonly text: string) {}
}

/** Well within what the parsers of common clients can read back. */
const MAX_DEPTH = 100;

/** A request's body, in which a number that a double would alter is a `RawJson`. No body is an empty object. */
export function parseBody(bytes: ArrayBuffer): unknown {
  const text = decode(bytes);
  if (text.trim() === "") return {};
  try {
    return parse(text, null, {
      parseNumber: (digits) => (String(Number(digits)) === digits ? Number(digits) : exactNumber(digits)),
      onDuplicateKey: ({ key }) => {
        throw invalid(`${JSON.stringify(cut(key, 100))} is given twice, with different values.`);
      },
    });
  } catch (error) {
    if (error instanceof QueueError) throw error;
    if (error instanceof RangeError) throw tooDeep("The body");
    throw invalid(`The body is not JSON: ${cut(error instanceof Error ? error.message : "it cannot be read", 200)}.`);
  }
}

/** The parser leaves some of a number's grammar to its caller. */
function exactNumber(digits: string): RawJson {
  JSON.parse(digits);
  return new RawJson(digits);
}

function decode(bytes: ArrayBuffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw invalid("The body is not valid UTF-8.");
  }
}

function tooDeep(field: string): QueueError {
  return invalid(`${field} is nested too deeply; the limit is ${MAX_DEPTH} levels.`);
}

/**
 * Like `JSON.stringify`, with each `RawJson` in place. The parser's own writer will not do: it tells its numbers by a
 * property, which a user's object may have too.
 */
export function toJson(value: unknown, field = "The value", depth = 0): string {
  if (value instanceof RawJson) return value.text;
  if (typeof value !== "object" || value === null) return JSON.stringify(value ?? null);
  if (depth === MAX_DEPTH) throw tooDeep(field);
  const write = (inner: unknown): string => toJson(inner, field, depth + 1);
  if (Array.isArray(value)) return `[${value.map(write).join(",")}]`;
  const members = Object.entries(value).map(([key, inner]) => `${JSON.stringify(key)}:${write(inner)}`);
  return `{${members.join(",")}}`;
}

/** What a stored text holds, or undefined if it is not JSON. */
export function tryParse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
