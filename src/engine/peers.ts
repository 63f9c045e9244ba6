import { newSecret } from "../queue/ids.js";
import { chunks } from "../runtime/chunks.js";
import { type Loop, startLoop } from "../runtime/loop.js";
import type { LaneHead } from "../store/jobs/ready.js";
import { type Signal, sendSignal, tailSignals } from "../store/signals.js";
import type { Core } from "./core.js";

export interface PeerListener {
  hear(signal: Signal): void;
  /** Signals may have been missed. */
  resync(): void;
}

const PRESENCE_MS = 5000;
const FORGET_MS = 3 * PRESENCE_MS;
/** Keeps a signal far smaller than the capped collection, even with the longest names. */
const LANES_PER_SIGNAL = 200;
const JOBS_PER_SIGNAL = 2000;

/** Trades hints with the other servers. A server that hears of no other sends only a sign of life now and then. */
export class Peers {
  private readonly from = newSecret();
  private lanes = new Map<string, LaneHead>();
  private jobs = new Set<string>();
  private controls = false;
  private heardAt = -Infinity;
  private listening = false;
  private sender: Loop | undefined;

  constructor(private readonly core: Core) {}

  start(listener: PeerListener): Loop[] {
    const { log } = this.core;
    this.sender = startLoop({ name: "signal sender", intervalMs: PRESENCE_MS, log, step: () => this.send() });
    const step = (stop: AbortSignal): Promise<void> => this.listen(listener, stop);
    return [this.sender, startLoop({ name: "signal listener", intervalMs: 250, log, step })];
  }

  tellLane(head: LaneHead): void {
    if (this.alone) return;
    const told = this.lanes.get(head.lane);
    if (told === undefined || head.readyAt < told.readyAt) this.lanes.set(head.lane, head);
    this.sender?.wake();
  }

  tellJob(id: string): void {
    if (this.alone) return;
    this.jobs.add(id);
    this.sender?.wake();
  }

  tellControls(): void {
    this.controls = true;
    this.sender?.wake();
  }

  private get alone(): boolean {
    return this.sender === undefined || (this.listening && performance.now() - this.heardAt > FORGET_MS);
  }

  private async send(): Promise<void> {
    const { database, clock } = this.core;
    const { from, controls } = this;
    const lanes = chunks([...this.lanes.values()], LANES_PER_SIGNAL);
    const jobs = chunks([...this.jobs], JOBS_PER_SIGNAL);
    [this.lanes, this.jobs, this.controls] = [new Map(), new Set(), false];
    for (let at = 0; at < Math.max(1, lanes.length, jobs.length); at++) {
      await sendSignal(database, { from, controls, lanes: lanes[at], jobs: jobs[at] }, clock.now());
    }
  }

  private async listen(listener: PeerListener, stop: AbortSignal): Promise<void> {
    const { database, clock } = this.core;
    const now = clock.now();
    try {
      await sendSignal(database, { from: this.from, hello: true }, now);
      await tailSignals(database, now, stop, (signal) => {
        const own = signal.from === this.from;
        if (!this.listening || (!own && this.alone)) listener.resync();
        if (!this.listening) this.heardAt = performance.now() - FORGET_MS + PRESENCE_MS;
        this.listening = true;
        if (own) return;
        this.heardAt = performance.now();
        if (signal.hello) this.sender?.wake();
        listener.hear(signal);
      });
    } finally {
      this.listening = false;
    }
  }
}
