import { type Timestamp, timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import type { VNode } from "preact";
import { type Job, JobState, type Progress } from "../../../gen/leasehold/v1/job_pb.js";
import { now } from "../api/clock.js";
import { href } from "../shell/route.js";
import { dateTime, relative } from "../text/format.js";

export function Ago({ time }: { time: Timestamp | undefined }): VNode | null {
  if (time === undefined) return null;
  return (
    <time dateTime={timestampDate(time).toISOString()} title={dateTime(time)}>
      {relative(timestampMs(time), now.value)}
    </time>
  );
}

/** The word for a state in addresses and class names, such as "queued". */
export function stateName(state: JobState): string {
  return JobState[state]?.toLowerCase() ?? "unknown";
}

export function isFinal(state: JobState): boolean {
  return [JobState.SUCCEEDED, JobState.FAILED, JobState.CANCELLED, JobState.EXPIRED].includes(state);
}

export function StateBadge({ job }: { job: Job }): VNode {
  if (job.cancelRequested && !isFinal(job.state)) return <span class="badge warn">cancelling</span>;
  return <span class={`badge ${stateName(job.state)}`}>{stateName(job.state)}</span>;
}

/** With `filter`, each one links to the jobs that have it. */
export function Tags({ values, filter }: { values: string[]; filter?: "label" | "executor" | "meta" }): VNode {
  return (
    <span class="tags">
      {values.map((value) => (
        <a key={value} class="tag" href={filter && href("jobs", { [filter]: value })}>
          {value}
        </a>
      ))}
    </span>
  );
}

export function ProgressBar({ progress }: { progress: Progress | undefined }): VNode | null {
  if (progress === undefined) return null;
  const { fraction, message } = progress;
  return (
    <div class="progress">
      {fraction !== undefined && <progress value={fraction} aria-label="Progress" />}
      {fraction !== undefined && <span>{Math.floor(fraction * 100 + 1e-9)}%</span>}
      <span class="clip muted" title={message}>
        {message}
      </span>
    </div>
  );
}
