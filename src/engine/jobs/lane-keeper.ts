import { Grouper } from "../../runtime/grouper.js";
import { type Candidates, type LaneHead, readCandidates, readLaneHeads, type Stretch } from "../../store/jobs/ready.js";
import type { Core } from "../core.js";
import { type Lane, Lanes } from "./lanes.js";

const POLL_MS = 1000;
/** Up to this many lanes, reading all their heads costs about as much as any other query. */
const FEW_LANES = 200;

/** Keeps `lanes` true: by hints, by a timer for the next job that falls due, and by a slow poll behind both. */
export class LaneKeeper {
  readonly lanes = new Lanes();
  private timer: NodeJS.Timeout | undefined;
  private timerAt = Infinity;
  private readonly reads = new Grouper<void, void>({
    run: async (callers) => {
      await this.read();
      return callers;
    },
    blamesItem: () => false,
  });

  /** @param wake Called when a job may have become ready. */
  constructor(
    private readonly core: Core,
    private readonly wake: () => void,
  ) {}

  get cheapToRefresh(): boolean {
    return this.lanes.size <= FEW_LANES;
  }

  announce(heads: readonly LaneHead[]): void {
    const now = this.core.clock.now();
    for (const head of heads) {
      this.lanes.add(head);
      if (head.readyAt > now) this.wakeAt(head.readyAt);
    }
    if (heads.some(({ readyAt }) => readyAt <= now)) this.wake();
  }

  /** Reads every lane, in a query that starts after this call. */
  refresh(): Promise<void> {
    return this.reads.submit();
  }

  /** One step of the poll. Returns the pause before the next, which keeps it to a small share of the time. */
  async poll(): Promise<number> {
    const started = performance.now();
    await this.refresh();
    if (this.lanes.size > 0) this.wake();
    return this.cheapToRefresh ? POLL_MS : Math.min(Math.max(POLL_MS, 20 * (performance.now() - started)), 10_000);
  }

  /** The first jobs of these lanes that are due. */
  async readCandidates(lanes: readonly Lane[], limit: number): Promise<Candidates> {
    const mark = this.lanes.mark();
    const candidates = await readCandidates(this.core.database, stretchOf(lanes), limit, this.core.clock.now());
    const [first] = candidates.jobs;
    if (first) this.lanes.replace([first], mark, [first.lane]);
    return candidates;
  }

  /** Reads the heads of lanes that jobs were just taken from. */
  reread(lanes: readonly Lane[]): Promise<void> {
    return this.read(stretchOf(lanes));
  }

  private async read(stretch?: Stretch): Promise<void> {
    const { database, clock } = this.core;
    const [mark, started] = [this.lanes.mark(), clock.now()];
    const heads = await readLaneHeads(database, started, stretch);
    this.lanes.replace(heads, mark, stretch?.lanes);
    for (const { readyAt } of heads) if (readyAt > started) this.wakeAt(readyAt);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timerAt = -Infinity;
  }

  private wakeAt(time: number): void {
    if (time >= this.timerAt) return;
    clearTimeout(this.timer);
    this.timerAt = time;
    const fire = (): void => {
      this.timerAt = Infinity;
      this.wakeAt(this.lanes.nextDue(this.core.clock.now()));
      this.wake();
    };
    this.timer = setTimeout(fire, Math.min(time - this.core.clock.now() + 1, 60_000));
  }
}

function stretchOf(lanes: readonly Lane[]): Stretch {
  return {
    lanes: lanes.map(({ key }) => key),
    from: lanes.reduce((earliest, { readyAt }) => Math.min(earliest, readyAt), Infinity),
  };
}
