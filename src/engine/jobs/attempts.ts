import { invalid, noSuchJob, QueueError } from "../../queue/errors.js";
import type { Job, Outcome, RunnerOutcome, State } from "../../queue/job.js";
import { checkDuration, checkId, checkRange, checkSize, cut, LIMITS } from "../../queue/limits.js";
import { mayTouch, type Principal } from "../../queue/principal.js";
import { endedByRunner, type Proof, provenAttempt, provenLease, whyLost } from "../../queue/proof.js";
import { type Beat, type Ending, endAttempt, extend, stopAt } from "../../queue/transitions.js";
import type { Core } from "../core.js";
import type { Roster } from "../runners/roster.js";
import type { Writer } from "./writer.js";

/** The server's word on one lease. */
export interface Status {
  lost: boolean;
  cancelRequested: boolean;
  reason: string;
  deadline?: number;
  stopAt?: number;
  endedAs?: Outcome;
  /** What was wrong with this beat. */
  problem?: QueueError;
  /** The attempt that the lease is for, while it is held. */
  attempt?: number;
}

export interface Completion extends Ending {
  outcome: RunnerOutcome;
}

export interface Completed {
  state: State;
  duplicate: boolean;
}

/** What a runner does with a lease that it holds: extend it, and end it. */
export class Attempts {
  constructor(
    private readonly core: Core,
    private readonly writer: Writer,
    private readonly roster: Roster,
  ) {}

  /** A bad progress or checkpoint is left out and reported in the status: the lease is extended all the same. */
  async extend(principal: Principal, proof: Proof, input: Beat): Promise<Status> {
    checkProof(proof);
    const { beat, problem } = checkBeat(input);
    const decide = (job: Job, now: number): Job => {
      const lease = mayTouch(principal, job.executor) && provenLease(job, proof, principal.name);
      return lease ? extend(job, lease, beat, now, this.core.rules) : job;
    };
    const outcome = await this.writer.change(proof.jobId, decide, 3 * (beat.checkpoint?.length ?? 0) + 2048);
    if (outcome === undefined || !mayTouch(principal, outcome.after.executor)) throw noSuchJob(proof.jobId);
    const status = this.statusOf(principal, proof, outcome.after);
    if (status.lost || outcome.after.lease === undefined) return status;
    this.roster.saw(outcome.after.lease.runner, principal.name);
    return problem ? { ...status, problem, reason: [problem.message, status.reason].join(" ").trim() } : status;
  }

  statusOf(principal: Principal, proof: Proof, job: Job): Status {
    const lease = provenLease(job, proof, principal.name);
    if (lease === undefined) {
      const attempt = provenAttempt(job, proof, principal.name);
      const cancelRequested = attempt?.number === job.attempt && job.cancel !== undefined;
      return { lost: true, cancelRequested, reason: whyLost(job, attempt), endedAs: attempt?.outcome };
    }
    const stop = stopAt(job, lease, this.core.rules);
    return {
      lost: false,
      cancelRequested: job.cancel !== undefined,
      reason: job.cancel?.reason ?? "",
      deadline: lease.deadline,
      stopAt: stop === Infinity ? undefined : stop,
      attempt: job.attempt,
    };
  }

  async complete(principal: Principal, proof: Proof, input: Completion): Promise<Completed> {
    checkProof(proof);
    const ending = checkEnding(input);
    let endedAt: number | undefined;
    const decide = (job: Job, now: number): Job => {
      const lease = mayTouch(principal, job.executor) && provenLease(job, proof, principal.name);
      if (!lease) return job;
      endedAt = now;
      return endAttempt(job, lease, ending, now, this.core.rules);
    };
    const text = (ending.result?.length ?? 0) + (ending.checkpoint?.length ?? 0) + 2 * (ending.error?.length ?? 0);
    const outcome = await this.writer.change(proof.jobId, decide, 3 * text + 1024);
    if (outcome === undefined || !mayTouch(principal, outcome.after.executor)) throw noSuchJob(proof.jobId);
    const { before, after } = outcome;
    const attempt = after === before ? provenAttempt(after, proof, principal.name) : after.history.at(-1);
    // A runner id names no one attempt, so it repeats only the latest.
    const superseded = proof.token === undefined && attempt?.number !== after.attempt;
    if (attempt === undefined || !endedByRunner(attempt) || superseded) {
      throw new QueueError("lease-lost", whyLost(after, superseded ? undefined : attempt));
    }
    this.roster.saw(attempt.runner, principal.name);
    // This call's own write may have landed and been followed by another before it was read back.
    return { state: after.state, duplicate: after === before && attempt.endedAt !== endedAt };
  }
}

export function checkProof({ jobId, token, runner }: Proof): void {
  checkId("job_id", jobId);
  if (token !== undefined || runner === undefined) checkId("lease_token", token ?? "");
}

function checkBeat(input: Beat): { beat: Beat; problem?: QueueError } {
  const { min, max } = LIMITS.leaseMs;
  const beat: Beat = { duration: input.duration && checkDuration("lease_duration", input.duration, min, max) };
  const problems: string[] = [];
  const tolerate = (check: () => void): void => {
    try {
      check();
    } catch (error) {
      if (!(error instanceof QueueError)) throw error;
      problems.push(error.message);
    }
  };
  const { progress, checkpoint } = input;
  tolerate(() => {
    if (progress?.fraction !== undefined) checkRange("progress.fraction", progress.fraction, 0, 1);
    beat.progress = progress && { fraction: progress.fraction, message: cut(progress.message, LIMITS.messageBytes) };
  });
  tolerate(() => {
    beat.checkpoint = checkpoint && checkSize("checkpoint", checkpoint, LIMITS.checkpointBytes);
  });
  return { beat, problem: problems.length > 0 ? invalid(problems.join(" ")) : undefined };
}

function checkEnding({ outcome, result, error, retryAfter, checkpoint }: Completion): Ending {
  if (retryAfter !== undefined && outcome !== "retry" && outcome !== "released") {
    throw invalid("retry_after goes only with OUTCOME_RETRY or OUTCOME_RELEASED.");
  }
  const advice = "Store large results elsewhere and report a reference.";
  return {
    outcome,
    result: result && checkSize("result", result, LIMITS.payloadBytes, advice),
    error: error && cut(error, LIMITS.errorBytes),
    retryAfter: retryAfter && checkDuration("retry_after", retryAfter),
    checkpoint: checkpoint && checkSize("checkpoint", checkpoint, LIMITS.checkpointBytes),
  };
}
