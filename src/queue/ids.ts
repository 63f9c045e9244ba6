import { createHash, hash, randomFillSync, randomInt, timingSafeEqual } from "node:crypto";

const entropy = Buffer.alloc(16 * 256);
let spent = entropy.length;

/** 128 random bits. They are drawn in bulk, as every lease needs some. */
export function newSecret(): string {
  if (spent === entropy.length) {
    randomFillSync(entropy);
    spent = 0;
  }
  spent += 16;
  return entropy.toString("hex", spent - 16, spent);
}

export function sameSecret(a: string, b: string): boolean {
  const [left, right] = [Buffer.from(a), Buffer.from(b)];
  return left.length === right.length && timingSafeEqual(left, right);
}

export function newRev(): number {
  return randomInt(2 ** 48 - 1);
}

/** 132 bits that stand for these texts, in this order. Stored documents depend on it. */
export function digest(...parts: string[]): string {
  return hash("sha256", JSON.stringify(parts), "base64url").slice(0, 22);
}

/** The id of the job with this folded executor and idempotency key: a version 8 UUID. Stored ids depend on it. */
export function derivedId(executor: string, key: string): string {
  const bytes = createHash("sha256").update(`${executor}\0${key}`).digest();
  bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x80, 6);
  bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
  return bytes.toString("hex", 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/** Sorts before every `seq` of this millisecond, and after all earlier ones. */
export function seqFloor(time: number): string {
  return Math.max(0, Math.floor(time)).toString(36).padStart(10, "0");
}

/** Draws `seq` values: the time, a counter within the millisecond, and a mark that tells servers apart. */
export function sequencer(): (now: number) => string {
  const server = randomInt(36 ** 5).toString(36);
  let last = -1;
  let prefix = "";
  let count = 0;
  return (now) => {
    if (now > last) [last, prefix, count] = [now, seqFloor(now), 0];
    return `${prefix}${(count++).toString(36).padStart(4, "0")}${server}`;
  };
}
