import { Code } from "@connectrpc/connect";
import type { VNode } from "preact";
import type { Waiting } from "../../../gen/leasehold/v1/admin_pb.js";
import { type Job, JobState } from "../../../gen/leasehold/v1/job_pb.js";
import { admin, codeOf, queue } from "../api/client.js";
import { useLive } from "../api/live.js";
import { LogCard } from "../logs/log-card.js";
import { href } from "../shell/route.js";
import { Empty, PageHead, Pending } from "../ui/layout.js";
import { isFinal, StateBadge } from "../ui/values.js";
import { Details } from "./details.js";
import { JobActions } from "./job-actions.js";
import { Status } from "./status.js";
import { TextCard } from "./text-card.js";
import { Timeline } from "./timeline.js";

interface Loaded {
  job: Job;
  waiting?: Waiting;
}

export function JobPage({ id }: { id: string }): VNode {
  const { data, error } = useLive<Loaded>(
    id,
    ({ job }) => (isFinal(job.state) ? 4000 : 1000),
    (signal) => load(id, signal),
  );
  if (data === undefined) return codeOf(error) === Code.NotFound ? <NoSuchJob id={id} /> : <Pending error={error} />;

  const { job, waiting } = data;
  const below = (
    <>
      <StateBadge job={job} />
      {job.spec?.title && <span class="mono">{job.id}</span>}
    </>
  );
  return (
    <>
      <PageHead title={job.spec?.title || job.id} below={below}>
        <JobActions job={job} />
      </PageHead>
      <Status job={job} waiting={waiting} />
      <div class="columns">
        <div class="stack">
          <LogCard job={job} />
          {job.result !== "" && <TextCard title="Result" text={job.result} />}
          <TextCard title="Payload" text={job.spec?.payload ?? ""} />
          {job.checkpoint !== "" && <TextCard title="Checkpoint" text={job.checkpoint} />}
        </div>
        <div class="stack">
          <Timeline job={job} />
          <Details job={job} />
        </div>
      </div>
    </>
  );
}

async function load(jobId: string, signal: AbortSignal): Promise<Loaded> {
  const { job } = await queue.getJob({ jobId }, { signal });
  if (job === undefined) throw new Error("The server's answer has no job.");
  if (job.state !== JobState.QUEUED) return { job };
  const { waiting } = await admin.explainJob({ jobId }, { signal });
  return { job, waiting };
}

function NoSuchJob({ id }: { id: string }): VNode {
  return (
    <div class="card">
      <Empty icon="search" title="There is no such job">
        <p>
          No job has the id <code>{id}</code>. Letter case matters. A finished job is gone once it is deleted, or its
          retention has run out.
        </p>
        <a href={href("jobs")}>Show all jobs</a>
      </Empty>
    </div>
  );
}
