import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren, VNode } from "preact";
import { type Attempt, type Job, JobState, Outcome } from "../../../gen/leasehold/v1/job_pb.js";
import { plain } from "../logs/ansi.js";
import { plural, span } from "../text/format.js";
import { Card } from "../ui/layout.js";
import { Ago, isFinal, stateName } from "../ui/values.js";

const OUTCOMES: Partial<Record<Outcome, [words: string, tone: string]>> = {
  [Outcome.SUCCEEDED]: ["succeeded", "succeeded"],
  [Outcome.FAILED]: ["failed for good", "failed"],
  [Outcome.RETRY]: ["failed", "failed"],
  [Outcome.CANCELLED]: ["was cancelled", "cancelled"],
  [Outcome.RELEASED]: ["was handed back", "queued"],
  [Outcome.LEASE_EXPIRED]: ["lost its lease", "expired"],
  [Outcome.TIMED_OUT]: ["timed out", "expired"],
};

export function Timeline({ job }: { job: Job }): VNode {
  const forgotten = (job.history[0]?.number ?? 1) - 1;
  return (
    <Card title="Timeline">
      <ol class="timeline">
        <Step tone="queued" title="Enqueued" time={job.createdAt} />
        {forgotten > 0 && <Step tone="cancelled" title={`${plural(forgotten, "earlier attempt")}, no longer kept`} />}
        {job.history.map((attempt) => (
          <Ended key={attempt.number} attempt={attempt} />
        ))}
        {job.runnerId !== "" && (
          <Step tone="running" title={`Attempt ${job.attempt} is under way`}>
            <small>
              On {job.runnerId}. Without a heartbeat, its lease ends <Ago time={job.leaseExpiresAt} />.
            </small>
          </Step>
        )}
        {job.state === JobState.QUEUED && (
          <Step tone="queued" title={`Due for attempt ${job.attempt + 1}`} time={job.readyAt} />
        )}
        {isFinal(job.state) && (
          <Step tone={stateName(job.state)} title={`Job ${stateName(job.state)}`} time={job.finishedAt} />
        )}
      </ol>
    </Card>
  );
}

function Ended({ attempt: { number, outcome, runnerId, startedAt, endedAt, error } }: { attempt: Attempt }): VNode {
  const [words, tone] = OUTCOMES[outcome] ?? ["ended", "cancelled"];
  return (
    <Step tone={tone} title={`Attempt ${number} ${words}`} time={endedAt}>
      <small>
        On {runnerId}
        {startedAt && endedAt && `, after ${span(timestampMs(endedAt) - timestampMs(startedAt))}`}
      </small>
      {error !== "" && <pre class="error">{plain(error)}</pre>}
    </Step>
  );
}

function Step(props: { tone: string; title: string; time?: Timestamp; children?: ComponentChildren }): VNode {
  return (
    <li class={props.tone}>
      <div class="row">
        <span class="name grow">{props.title}</span>
        <small>
          <Ago time={props.time} />
        </small>
      </div>
      {props.children}
    </li>
  );
}
