/** The queue as the contract's comments describe it, in memory, and written with none of the product's code. */

export interface ModelSpec {
  id: string;
  executor: string;
  labels: string[];
  priority: number;
  maxAttempts: number;
  delay?: number;
  timeout?: number;
  startWithin?: number;
  concurrency?: { key: string; limit: number; supersede: boolean };
}

export interface ModelJob {
  spec: ModelSpec;
  order: number;
  state: string;
  attempt: number;
  attemptsLeft: number;
  readyAt: number;
  startBy?: number;
  cancelAt?: number;
  lease?: { duration: number; deadline: number; startedAt: number };
  hasSlot: boolean;
  outcomes: Map<number, string>;
  result: string;
}

export const CANCEL_GRACE = 5000;
const FINAL = ["succeeded", "failed", "cancelled", "expired"];
const inOrder = (a: ModelJob, b: ModelJob) =>
  b.spec.priority - a.spec.priority || a.readyAt - b.readyAt || a.order - b.order;

export class Model {
  readonly jobs = new Map<string, ModelJob>();
  private order = 0;

  constructor(public now: number) {}

  enqueue(spec: ModelSpec) {
    if (this.jobs.has(spec.id)) return false;
    if (spec.concurrency?.supersede) for (const older of this.ofKey(spec.concurrency.key)) this.cancel(older.spec.id);
    const readyAt = this.now + (spec.delay ?? 0);
    this.jobs.set(spec.id, {
      spec,
      order: this.order++,
      state: "queued",
      attempt: 0,
      attemptsLeft: spec.maxAttempts,
      readyAt,
      startBy: spec.startWithin === undefined ? undefined : readyAt + spec.startWithin,
      hasSlot: false,
      outcomes: new Map(),
      result: "",
    });
    return true;
  }

  lease(executor: string, labels: string[], match: string, maxJobs: number, duration: number) {
    const suits = (wanted: string[]) =>
      match === "subset"
        ? wanted.every((label) => labels.includes(label))
        : labels.length === 0 || labels[match === "any" ? "some" : "every"]((label) => wanted.includes(label));
    const taken = [...this.jobs.values()]
      .filter((job) => job.state === "queued" && job.readyAt <= this.now && (job.hasSlot || !job.spec.concurrency))
      .filter(({ spec }) => spec.executor === executor && suits(spec.labels))
      .sort(inOrder)
      .slice(0, maxJobs);
    for (const job of taken) {
      const deadline = this.now + Math.min(duration, job.spec.timeout ?? duration);
      Object.assign(job, { state: "leased", startBy: undefined, lease: { duration, deadline, startedAt: this.now } });
      job.attempt++;
      job.attemptsLeft--;
    }
    return taken.map(({ spec }) => spec.id);
  }

  beat(id: string, attempt: number) {
    const job = this.jobs.get(id) as ModelJob;
    const { lease } = job;
    if (!lease || job.attempt !== attempt) return { lost: true, endedAs: job.outcomes.get(attempt) };
    const bounds = [lease.startedAt + (job.spec.timeout ?? Infinity), (job.cancelAt ?? Infinity) + CANCEL_GRACE];
    lease.deadline = Math.max(lease.deadline, Math.min(this.now + lease.duration, ...bounds));
    job.state = "running";
    return { lost: false, deadline: lease.deadline, cancelRequested: job.cancelAt !== undefined };
  }

  complete(id: string, attempt: number, outcome: string, result: string, retryAfter?: number) {
    const job = this.jobs.get(id) as ModelJob;
    if (job.lease && job.attempt === attempt) {
      this.end(job, outcome, result, retryAfter);
      return { state: job.state, duplicate: false };
    }
    const byServer = ["lease-expired", "timed-out"].includes(job.outcomes.get(attempt) as string);
    return byServer ? "lease-lost" : { state: job.state, duplicate: true };
  }

  cancel(id: string) {
    const job = this.jobs.get(id);
    if (!job || FINAL.includes(job.state)) return;
    job.cancelAt ??= this.now;
    if (!job.lease) job.state = "cancelled";
  }

  retry(id: string) {
    const job = this.jobs.get(id);
    if (!job) return "not-found";
    if (!FINAL.includes(job.state)) return "wrong-state";
    Object.assign(job, { state: "queued", readyAt: this.now, attemptsLeft: job.spec.maxAttempts, hasSlot: false });
    Object.assign(job, { cancelAt: undefined, startBy: undefined });
    return "retried";
  }

  /** What the background loops do. */
  settle() {
    for (const job of this.jobs.values()) {
      const { lease } = job;
      if (lease && lease.deadline <= this.now) {
        this.end(
          job,
          lease.deadline >= lease.startedAt + (job.spec.timeout ?? Infinity) ? "timed-out" : "lease-expired",
        );
      }
      if (job.state === "queued" && (job.startBy ?? Infinity) <= this.now) job.state = "expired";
    }
    for (const key of new Set([...this.jobs.values()].flatMap(({ spec }) => spec.concurrency?.key ?? []))) {
      const unfinished = this.ofKey(key).sort(inOrder);
      const holders = unfinished.filter((job) => job.hasSlot);
      for (const job of unfinished.filter(({ hasSlot, readyAt }) => !hasSlot && readyAt <= this.now)) {
        if ([...holders, job].some(({ spec }) => (spec.concurrency?.limit ?? 0) <= holders.length)) break;
        job.hasSlot = true;
        holders.push(job);
      }
    }
  }

  private ofKey(key: string) {
    return [...this.jobs.values()].filter(({ spec, state }) => spec.concurrency?.key === key && !FINAL.includes(state));
  }

  private end(job: ModelJob, outcome: string, result = "", retryAfter?: number) {
    job.outcomes.set(job.attempt, outcome);
    Object.assign(job, { lease: undefined, result });
    if (outcome === "released") job.attemptsLeft++;
    if (FINAL.includes(outcome)) job.state = outcome;
    else if (outcome === "retry" && job.attemptsLeft === 0) job.state = "failed";
    else if (job.cancelAt !== undefined) job.state = "cancelled";
    else if (job.attemptsLeft === 0) job.state = "expired";
    else
      Object.assign(job, { state: "queued", readyAt: retryAfter === undefined ? job.readyAt : this.now + retryAfter });
  }
}
