import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { VNode } from "preact";
import { type Job, JobState } from "../../../gen/leasehold/v1/job_pb.js";
import { now } from "../api/clock.js";
import { plain } from "../logs/ansi.js";
import { href, jobHref } from "../shell/route.js";
import { Table } from "../ui/layout.js";
import { Ago, ProgressBar, StateBadge, Tags } from "../ui/values.js";

export function JobTable({ jobs }: { jobs: Job[] }): VNode {
  return (
    <Table headings={["Job", "State", "Executor", "Latest", ">Attempts", ">Enqueued"]}>
      {jobs.map((job) => (
        <tr key={job.id}>
          <td class="lead share">
            <a class="name clip" href={jobHref(job.id)} title={job.spec?.title || job.id}>
              {job.spec?.title || job.id}
            </a>
            {job.spec?.title && <small class="clip mono">{job.id}</small>}
          </td>
          <td>
            <StateBadge job={job} />
          </td>
          <td class="route">
            <div class="row">
              <a href={href("jobs", { executor: job.spec?.executor ?? "" })}>{job.spec?.executor}</a>
              <Tags values={job.spec?.labels.slice(0, 3) ?? []} filter="label" />
              {job.spec && job.spec.labels.length > 3 && <small>+{job.spec.labels.length - 3}</small>}
            </div>
          </td>
          <td class="share last">
            <Latest job={job} />
          </td>
          <td class="number wide-only">{job.attempt}</td>
          <td class="number muted age">
            <Ago time={job.createdAt} />
          </td>
        </tr>
      ))}
    </Table>
  );
}

/** The one thing about a job that is most worth knowing in its state. */
function Latest({ job }: { job: Job }): VNode | null {
  if (job.runnerId !== "") {
    return job.progress ? <ProgressBar progress={job.progress} /> : <span class="clip muted">on {job.runnerId}</span>;
  }
  if (job.state === JobState.QUEUED && job.readyAt && timestampMs(job.readyAt) > now.value + 2000) {
    return (
      <span class="clip muted">
        due <Ago time={job.readyAt} />
      </span>
    );
  }
  const text = plain(job.state === JobState.CANCELLED ? job.cancelReason || job.error : job.error).slice(0, 500);
  if (text !== "") {
    return (
      <span class={job.state === JobState.CANCELLED ? "clip muted" : "clip toned bad"} title={text}>
        {text}
      </span>
    );
  }
  if (job.finishedAt === undefined) return null;
  return (
    <span class="clip muted">
      finished <Ago time={job.finishedAt} />
    </span>
  );
}
