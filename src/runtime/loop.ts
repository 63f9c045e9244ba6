import type { Logger } from "./logger.js";

export interface Loop {
  /** Runs the step now, or again as soon as the running one ends. */
  wake(): void;
  /** Aborts the step's signal, and resolves when the step has ended. */
  stop(): Promise<void>;
}

export interface LoopOptions {
  name: string;
  /** The pause between steps, less up to 20% so that servers drift apart. */
  intervalMs: number;
  log: Logger;
  /** One pass. It may return the pause before the next, in place of `intervalMs`. */
  step: (signal: AbortSignal) => Promise<unknown>;
}

/** Runs a step at once and then again and again, never two at a time. A run of failures is logged once. */
export function startLoop({ name, intervalMs, log, step }: LoopOptions): Loop {
  const stopping = new AbortController();
  let woken = false;
  let endPause = (): void => {};

  async function run(): Promise<void> {
    let failing = false;
    while (!stopping.signal.aborted) {
      woken = false;
      let pause = intervalMs * (1 - 0.2 * Math.random());
      try {
        const asked = await step(stopping.signal);
        if (typeof asked === "number") pause = asked;
        if (failing) log.info({ loop: name }, "a background loop works again");
        failing = false;
      } catch (error) {
        if (!failing && !stopping.signal.aborted) {
          log.warn({ loop: name, reason: reasonOf(error) }, "a background loop failed, and will try again");
        }
        failing = true;
      }
      if (stopping.signal.aborted || (woken && !failing)) continue;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, pause);
        endPause = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
  }

  const running = run();
  return {
    wake() {
      woken = true;
      endPause();
    },
    stop() {
      stopping.abort();
      endPause();
      return running;
    },
  };
}

/** The message alone: an error's other properties can quote the data that caused it. */
export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
