import { isFinal } from "../queue/job.js";
import type { Principal } from "../queue/principal.js";
import { AnchoredClock, type Clock } from "../runtime/clock.js";
import type { Logger } from "../runtime/logger.js";
import { type Loop, type LoopOptions, startLoop } from "../runtime/loop.js";
import { Metrics } from "../runtime/metrics.js";
import { Database } from "../store/database.js";
import type { LaneHead } from "../store/jobs/ready.js";
import { prepare } from "../store/schema.js";
import { type Core, Waits } from "./core.js";
import { registerGauges } from "./gauges.js";
import { Attempts } from "./jobs/attempts.js";
import { Dispatcher } from "./jobs/dispatcher.js";
import { type Announcer, FollowUps } from "./jobs/follow-ups.js";
import { type BeatRequest, type BeatResponse, HeartbeatStream } from "./jobs/heartbeat-stream.js";
import { Insight } from "./jobs/insight.js";
import { Leasing } from "./jobs/leasing.js";
import { Operating } from "./jobs/operating.js";
import { Producing } from "./jobs/producing.js";
import { Recorder } from "./jobs/recorder.js";
import { Retention } from "./jobs/retention.js";
import { SWEEP_INTERVAL_MS, Sweeper } from "./jobs/sweeper.js";
import { Watchers } from "./jobs/watchers.js";
import { Writer, type Written } from "./jobs/writer.js";
import { Logs } from "./logs/logs.js";
import { type Deliver, Outbox } from "./outbox/outbox.js";
import { Peers } from "./peers.js";
import { Controls } from "./runners/controls.js";
import { Roster } from "./runners/roster.js";
import { Schedules } from "./schedules/schedules.js";

export interface EngineOptions {
  mongoUri: string;
  log: Logger;
  maxAttempts?: number;
  sweepGraceMs?: number;
  cancelGraceMs?: number;
  /** Infinity keeps finished jobs for good. */
  retentionMs?: number;
  logCapBytes?: number;
  maxWaitingCalls?: number;
  maxStreamLeases?: number;
  /** Puts an event in the outbox when a job of its executor finishes, and delivers all of the outbox's events. */
  announcer?: Announcer & { deliver: Deliver };
  /** In place of the database's clock. */
  clock?: Clock;
  /** False starts no background loop, and leaves each part's `step` to the caller. */
  loops?: boolean;
  monitorCommands?: boolean;
}

/** A forward step of the database's clock that is longer than this would cut leases short. */
const CLOCK_JUMP_MS = 1000;

export async function openEngine(options: EngineOptions): Promise<Engine> {
  const metrics = new Metrics();
  const database = await Database.connect(options.mongoUri, {
    monitorCommands: options.monitorCommands,
    observe: (operation, seconds) => metrics.storeSeconds.observe({ operation }, seconds),
  });
  try {
    await prepare(database);
    const anchored = new AnchoredClock();
    await anchored.anchor(() => database.readTime());
    const rules = { cancelGraceMs: options.cancelGraceMs ?? 60_000, announcedExecutor: options.announcer?.executor };
    const waits = new Waits(options.maxWaitingCalls ?? 20_000);
    const core = { database, clock: options.clock ?? anchored, log: options.log, metrics, rules, waits };
    const engine = new Engine(core, options);
    await Promise.all([engine.controls.refresh(), engine.dispatcher.keeper.refresh()]);
    if (options.loops !== false) engine.startLoops(anchored);
    return engine;
  } catch (error) {
    await database.close();
    throw error;
  }
}

/** What is live in one server. This file only connects the parts; calls go to them. */
export class Engine {
  readonly metrics: Metrics;
  readonly clock: Clock;
  readonly jobs: Producing;
  readonly leasing: Leasing;
  readonly attempts: Attempts;
  readonly operating: Operating;
  readonly insight: Insight;
  readonly controls: Controls;
  readonly roster: Roster;
  readonly logs: Logs;
  readonly schedules: Schedules;
  readonly outbox: Outbox;
  readonly dispatcher: Dispatcher;
  readonly sweeper: Sweeper;
  readonly followUps: FollowUps;
  readonly retention: Retention;
  readonly watchers: Watchers;
  private readonly writer: Writer;
  private readonly recorder: Recorder;
  private readonly peers: Peers;
  private readonly loops = new Map<string, Loop>();
  private reachable = true;

  constructor(
    readonly core: Core,
    private readonly options: EngineOptions,
  ) {
    const wake = (name: string) => (): void => this.loops.get(name)?.wake();
    this.metrics = core.metrics;
    this.clock = core.clock;
    this.peers = new Peers(core);
    this.recorder = new Recorder(core);
    this.writer = new Writer(core, (writes) => this.written(writes));
    this.watchers = new Watchers(core, wake("watchers"));
    this.controls = new Controls(core, {
      changed: () => this.dispatcher.wake(),
      written: () => {
        this.peers.tellControls();
        return this.dispatcher.settled();
      },
      flushSightings: () => this.roster.flush(),
    });
    const { writer, watchers, controls } = this;
    this.roster = new Roster(core, controls);
    this.dispatcher = new Dispatcher(core, writer, controls);
    this.followUps = new FollowUps(core, writer, options.announcer, wake("outbox"));
    this.jobs = new Producing(core, writer, this.dispatcher, watchers, this.followUps, options.maxAttempts ?? 3);
    this.leasing = new Leasing(core, writer, this.dispatcher, controls, this.roster);
    this.attempts = new Attempts(core, writer, this.roster);
    this.operating = new Operating(core, writer, this.followUps, this.jobs.nextSeq);
    this.insight = new Insight(core, this.jobs, this.dispatcher.keeper, controls, this.roster, this.recorder);
    this.sweeper = new Sweeper(core, writer, options.sweepGraceMs ?? 15_000);
    this.retention = new Retention(core, writer, this.followUps, controls, options.retentionMs ?? 30 * 86_400_000);
    this.logs = new Logs(core, this.jobs, watchers, options.logCapBytes ?? 16 * 1024 * 1024, (id) => {
      watchers.doubt([id]);
      this.peers.tellJob(id);
    });
    this.schedules = new Schedules(core, this.jobs);
    this.outbox = new Outbox(core, this.jobs.nextSeq, wake("outbox"));
    registerGauges(core, this.insight);
  }

  heartbeats(
    principal: Principal,
    requests: AsyncIterable<BeatRequest>,
    signal: AbortSignal,
  ): AsyncGenerator<BeatResponse> {
    const { core, attempts, watchers } = this;
    const maxLeases = this.options.maxStreamLeases ?? 10_000;
    return new HeartbeatStream({ core, attempts, watchers, maxLeases }, principal).run(requests, signal);
  }

  ready(): boolean {
    return this.reachable && !this.core.waits.draining;
  }

  /** Answers the waiting calls, ends the streams, and grants no more leases. Those that are held stay valid. */
  drain(): void {
    this.core.waits.drain();
  }

  /** Gives the work in flight a moment to end. Whatever is cut off is the same as after a crash. */
  async close(): Promise<void> {
    this.drain();
    this.dispatcher.keeper.stop();
    const stopped = Promise.all([...this.loops.values()].map((loop) => loop.stop()));
    const flushed = Promise.all([this.dispatcher.idle(), this.writer.idle(), this.followUps.idle()]).then(() =>
      Promise.allSettled([this.recorder.flush(), this.roster.flush()]),
    );
    let timer: NodeJS.Timeout | undefined;
    await Promise.race([Promise.all([stopped, flushed]), new Promise((end) => (timer = setTimeout(end, 2000)))]);
    clearTimeout(timer);
    await this.core.database.close();
  }

  startLoops(anchored: AnchoredClock): void {
    const { database, log } = this.core;
    const start = (name: string, intervalMs: number, step: LoopOptions["step"]): void => {
      this.loops.set(name, startLoop({ name, intervalMs, log, step }));
    };
    start("clock", 1000, async () => {
      const overdue = setTimeout(() => (this.reachable = false), 3000);
      try {
        if ((await anchored.anchor(() => database.readTime())) > CLOCK_JUMP_MS) this.sweeper.holdOff();
        this.reachable = true;
      } catch (error) {
        this.reachable = false;
        throw error;
      } finally {
        clearTimeout(overdue);
      }
    });
    start("sweeper", SWEEP_INTERVAL_MS, () => this.sweeper.step());
    start("lanes", 1000, () => this.dispatcher.keeper.poll());
    start("controls", 1000, () => this.controls.refresh());
    start("watchers", 1000, () => this.watchers.step());
    start("follow-ups", 1000, () => this.followUps.step());
    start("schedules", 1000, () => this.schedules.step());
    start("reports", 2000, () => Promise.all([this.roster.flush(), this.recorder.flush()]));
    start("tallies", 2000, () => this.insight.step());
    start("retention", this.retention.intervalMs, () => this.retention.step());
    const { announcer } = this.options;
    if (announcer) start("outbox", 1000, (stop) => this.outbox.step(announcer.deliver, stop));
    const signalLoops = this.peers.start({
      hear: ({ lanes = [], jobs = [], controls }) => {
        this.dispatcher.keeper.announce(lanes);
        this.watchers.doubt(jobs);
        if (controls) this.loops.get("controls")?.wake();
      },
      resync: () => {
        for (const name of ["lanes", "controls"]) this.loops.get(name)?.wake();
        this.watchers.doubt();
      },
    });
    for (const [at, loop] of signalLoops.entries()) this.loops.set(`signals ${at}`, loop);
  }

  /** Tells every part, and the other servers, what a durable write means for them. */
  private written(writes: readonly Written[]): void {
    const heads: LaneHead[] = [];
    for (const write of writes) {
      const { before, after } = write;
      this.recorder.record(write);
      if (after.state === "queued" && before?.state !== "queued") {
        heads.push({ lane: after.lane, readyAt: after.readyAt, seq: after.seq });
      }
      if (before === undefined) continue;
      const turned = isFinal(after.state) !== isFinal(before.state);
      if (turned || after.cancel !== before.cancel || (before.lease && !after.lease)) {
        this.watchers.notify(after);
        this.peers.tellJob(after.id);
      }
      if (turned && after.followUpAt !== undefined) this.followUps.start(after);
    }
    this.dispatcher.keeper.announce(heads);
    for (const head of heads) this.peers.tellLane(head);
  }
}
