import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { type Job, JobState } from "../../../gen/leasehold/v1/job_pb.js";
import { admin, queue } from "../api/client.js";
import { may } from "../api/session.js";
import { go, href } from "../shell/route.js";
import { Confirm, DialogButton } from "../ui/dialog.js";
import { Check, Field } from "../ui/fields.js";
import { isFinal, stateName } from "../ui/values.js";

export function JobActions({ job }: { job: Job }): VNode {
  const finished = isFinal(job.state);
  return (
    <>
      {may("produce") && (
        <a class="button" href={href("enqueue", { copy: job.id })}>
          Enqueue a copy
        </a>
      )}
      {!finished && !job.cancelRequested && may("produce") && (
        <DialogButton opens={<CancelDialog job={job} />}>Cancel</DialogButton>
      )}
      {finished && may("operate") && (
        <>
          <DialogButton opens={<DeleteDialog job={job} />}>Delete</DialogButton>
          <DialogButton class="primary" opens={<RetryDialog job={job} />}>
            Retry
          </DialogButton>
        </>
      )}
    </>
  );
}

function CancelDialog({ job }: { job: Job }): VNode {
  const [reason, setReason] = useState("");
  async function cancel(): Promise<string> {
    const { job: { state } = job } = await queue.cancel({ jobId: job.id, reason });
    if (state === JobState.CANCELLED) return "Cancelled the job.";
    return isFinal(state) ? `Too late: the job had ${stateName(state)} already.` : "Asked the runner to stop the job.";
  }
  return (
    <Confirm title="Cancel this job?" verb="Cancel job" danger act={cancel}>
      <p>A queued job ends at once. The runner of a running job is asked to stop it.</p>
      <Field
        label="Reason"
        hint="Optional. Kept with the job, and passed on to its runner."
        value={reason}
        onChange={setReason}
      />
    </Confirm>
  );
}

function RetryDialog({ job }: { job: Job }): VNode {
  const [keepCheckpoint, setKeepCheckpoint] = useState(false);
  async function retry(): Promise<string> {
    await admin.retryJob({ jobId: job.id, keepCheckpoint });
    return "Queued the job again.";
  }
  return (
    <Confirm title="Retry this job?" verb="Retry job" act={retry}>
      <p>
        {job.state === JobState.SUCCEEDED && <strong>It has succeeded already. </strong>}
        It goes back in the queue with the same id and fresh attempts.
      </p>
      {job.checkpoint !== "" && (
        <Check value={keepCheckpoint} onChange={setKeepCheckpoint}>
          Resume from its checkpoint
        </Check>
      )}
    </Confirm>
  );
}

function DeleteDialog({ job }: { job: Job }): VNode {
  async function remove(): Promise<string> {
    await admin.deleteJob({ jobId: job.id });
    go(href("jobs"));
    return "Deleted the job.";
  }
  return (
    <Confirm title="Delete this job?" verb="Delete job" danger act={remove}>
      <p>The job and its logs go for good. Its id is then free, so a producer that sends it again makes a new job.</p>
    </Confirm>
  );
}
