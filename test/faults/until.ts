import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is truthy, and returns it. An error counts as "not yet". */
export async function until<T>(what: string, ask: () => T | Promise<T>, limitMs = 90_000) {
  const deadline = performance.now() + limitMs;
  let cause: unknown;
  do {
    try {
      const answer = await ask();
      if (answer) return answer;
    } catch (error) {
      cause = error;
    }
    await sleep(100);
  } while (performance.now() < deadline);
  throw new Error(`Waited ${limitMs / 1000} s in vain for ${what}.`, { cause });
}
