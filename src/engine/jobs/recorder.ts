import { isFinal } from "../../queue/job.js";
import { type Activity, type ActivityKind, addActivity } from "../../store/jobs/activity.js";
import type { Core } from "../core.js";
import type { Written } from "./writer.js";

export const MINUTE = 60_000;

/** Counts what this server does to jobs: for its own metrics, and by the minute for all servers to read. */
export class Recorder {
  private unsent = new Map<string, Activity>();
  private sending: Promise<void> = Promise.resolve();

  constructor(private readonly core: Core) {}

  record({ before, after }: Written): void {
    const { metrics } = this.core;
    const executor = metrics.executorLabel(after.executor);
    if (before === undefined) {
      metrics.enqueued.inc({ executor });
      this.count("enqueued", after.executor, after.createdAt);
    }
    if (after.lease && before?.lease === undefined) {
      const since = Math.max(after.readyAt, after.history.at(-1)?.endedAt ?? 0);
      metrics.waitSeconds.observe({ executor }, Math.max(0, after.lease.startedAt - since) / 1000);
    }
    const ended = before?.lease && !after.lease ? after.history.at(-1) : undefined;
    if (ended) {
      metrics.attempts.inc({ executor, outcome: ended.outcome.replace("-", "_") });
      metrics.runSeconds.observe({ executor }, Math.max(0, ended.endedAt - ended.startedAt) / 1000);
    }
    if (before && !isFinal(before.state) && isFinal(after.state)) {
      metrics.finished.inc({ executor, state: after.state });
      this.count(after.state, after.executor, after.updatedAt);
    }
  }

  /** Counts whose write fails are dropped, as sending them again could count them twice. */
  flush(): Promise<void> {
    const rows = [...this.unsent.values()];
    this.unsent = new Map();
    const sent = this.sending.then(() => (rows.length > 0 ? addActivity(this.core.database, rows) : undefined));
    this.sending = sent.catch(() => {});
    return sent;
  }

  private count(kind: ActivityKind, executor: string, at: number): void {
    const minute = at - (at % MINUTE);
    const key = `${minute}:${executor}`;
    const row = this.unsent.get(key) ?? { minute, executor, counts: {} };
    row.counts[kind] = (row.counts[kind] ?? 0) + 1;
    this.unsent.set(key, row);
  }
}
