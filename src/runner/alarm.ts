/** Longer than this, a Node timer fires at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** One timer for many deadlines, on the monotonic clock: it rings at the earliest that it has been given. */
export class Alarm {
  readonly #ring: () => void;
  #timer: NodeJS.Timeout | undefined;
  #at = Infinity;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  /** `at` is a reading of `performance.now()`. */
  ringBy(at: number): void {
    if (at >= this.#at) return;
    this.clear();
    this.#at = at;
    const delayMs = Math.max(0, Math.ceil(at - performance.now()));
    this.#timer = setTimeout(
      () => {
        this.#at = Infinity;
        if (delayMs > LONGEST_TIMER_MS) this.ringBy(at);
        else this.#ring();
      },
      Math.min(delayMs, LONGEST_TIMER_MS),
    );
  }

  ringWithin(ms: number): void {
    this.ringBy(performance.now() + ms);
  }

  clear(): void {
    clearTimeout(this.#timer);
    this.#at = Infinity;
  }
}
