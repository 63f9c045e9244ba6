import { hash, randomBytes, timingSafeEqual } from "node:crypto";
import type { Caller, Role } from "./caller.js";

/** A token that the server accepts, known only by its hash. */
export interface KnownToken {
  readonly digest: Buffer;
  readonly caller: Caller;
}

const TOKEN_VARIABLES: readonly (readonly [string, Role])[] = [
  ["LEASEHOLD_PRODUCER_TOKEN", "producer"],
  ["LEASEHOLD_RUNNER_TOKEN", "runner"],
  ["LEASEHOLD_OPERATOR_TOKEN", "operator"],
  ["ACTIVITY_CORE_WORKER_TOKEN", "runner"],
  ["ACTIVITY_CORE_OPERATOR_TOKEN", "operator"],
];

/** 256 random bits, so a fast hash is enough. The prefix lets secret scanners find one that has leaked. */
export function newToken(): string {
  return `lht_${randomBytes(32).toString("base64url")}`;
}

export function digestOf(token: string): Buffer {
  return hash("sha256", token, "buffer");
}

/** Compares with every known token, each in constant time. The first that matches wins. */
export function findToken(known: readonly KnownToken[], digest: Buffer): KnownToken | undefined {
  let found: KnownToken | undefined;
  for (const token of known) {
    if (timingSafeEqual(token.digest, digest)) found ??= token;
  }
  return found;
}

/** The tokens that variables set. One token in several variables has the first one's name and the roles of all. */
export function tokensFromEnvironment(env: Readonly<Record<string, string | undefined>>): KnownToken[] {
  const callers = new Map<string, Caller>();
  for (const [variable, role] of TOKEN_VARIABLES) {
    const token = env[variable]?.trim();
    if (!token) continue;
    if (!/^[\x20-\x7e]+$/.test(token)) {
      throw new Error(`${variable} holds a character that a header cannot carry. Use printable ASCII only.`);
    }
    const earlier = callers.get(token);
    const roles = [...new Set([...(earlier?.roles ?? []), role])];
    // A name in the tokens file has no colon, so it can never be this one.
    callers.set(token, { name: earlier?.name ?? `env:${variable}`, roles, open: false });
  }
  return [...callers].map(([token, caller]) => ({ digest: digestOf(token), caller }));
}
