/** The one source of `now` in a server: whole milliseconds since 1970, never going back. */
export interface Clock {
  now(): number;
}

/** How far one sample may set the clock back. A database whose clock steps back is followed gradually. */
const MAX_RETREAT_MS = 100;

/** The database's time, carried forward by the monotonic timer, so that the host's own clock never matters. */
export class AnchoredClock implements Clock {
  private offset: number | undefined;
  private last = 0;

  now(): number {
    if (this.offset === undefined) throw new Error("The clock was read before it was anchored.");
    this.last = Math.max(this.last, Math.floor(performance.now() + this.offset));
    return this.last;
  }

  /** Corrects the clock by one reading of the database's, and returns how far that moved it forward. */
  async anchor(readTime: () => Promise<number>): Promise<number> {
    const sent = performance.now();
    const time = await readTime();
    // The reading was taken between the two moments, and rounded down. An offset between these bounds may be right.
    const [least, most] = [time - performance.now(), time + 1 - sent];
    const before = this.offset ?? least;
    this.offset = Math.max(least, Math.min(before, most), before - MAX_RETREAT_MS);
    return this.offset - before;
  }
}
