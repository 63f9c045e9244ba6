import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren, VNode } from "preact";
import type { Concurrency, Job } from "../../../gen/leasehold/v1/job_pb.js";
import { href } from "../shell/route.js";
import { dateTime, exactSpan } from "../text/format.js";
import { Card } from "../ui/layout.js";
import { isFinal, Tags } from "../ui/values.js";

export function Details({ job }: { job: Job }): VNode | null {
  const { spec } = job;
  if (spec === undefined) return null;
  const { startDeadline: deadline, backoff } = spec;
  const metadata = Object.entries(spec.metadata).map((pair) => pair.join("="));
  return (
    <Card title="Details">
      <dl class="details">
        <Fact name="Executor">
          <a href={href("jobs", { executor: spec.executor })}>{spec.executor}</a>
        </Fact>
        <Fact name="Labels">{spec.labels.length > 0 && <Tags values={spec.labels} filter="label" />}</Fact>
        <Fact name="Priority">{String(spec.priority)}</Fact>
        <Fact name="Attempts">{`${job.attempt} made${isFinal(job.state) ? "" : `, ${job.attemptsLeft} more allowed`}`}</Fact>
        <Fact name="Timeout">{length(spec.timeout)}</Fact>
        <Fact name="Backoff">
          {backoff && `${length(backoff.initial) ?? "1s"}, up to ${length(backoff.max) ?? "10m"}`}
        </Fact>
        <Fact name="Concurrency">{spec.concurrency && <Key concurrency={spec.concurrency} />}</Fact>
        <Fact name="Start by">{deadline.case === "startBy" && dateTime(deadline.value)}</Fact>
        <Fact name="Start within">{deadline.case === "startWithin" && length(deadline.value)}</Fact>
        <Fact name="Enqueued">{job.createdAt && dateTime(job.createdAt)}</Fact>
        <Fact name="Finished">{job.finishedAt && dateTime(job.finishedAt)}</Fact>
        <Fact name="Metadata">{metadata.length > 0 && <Tags values={metadata} filter="meta" />}</Fact>
        <Fact name="Idempotency key">{spec.idempotencyKey && <span class="mono">{spec.idempotencyKey}</span>}</Fact>
      </dl>
    </Card>
  );
}

function Fact({ name, children }: { name: string; children: ComponentChildren }): VNode | null {
  return children ? (
    <>
      <dt>{name}</dt>
      <dd>{children}</dd>
    </>
  ) : null;
}

function Key({ concurrency: { key, limit, supersede } }: { concurrency: Concurrency }): VNode {
  return (
    <>
      <a href={href("jobs", { key })}>{key}</a>, {limit || 1} at a time{supersede && ", cancels older jobs"}
    </>
  );
}

function length(duration: Duration | undefined): string | undefined {
  return duration && exactSpan(durationMs(duration));
}
