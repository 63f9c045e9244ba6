import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { JobFilter } from "../../../gen/leasehold/v1/admin_pb.js";
import { JobState } from "../../../gen/leasehold/v1/job_pb.js";
import { admin, messageOf } from "../api/client.js";
import { count, plural } from "../text/format.js";
import { Failure } from "../ui/action.js";
import { Confirm } from "../ui/dialog.js";
import { Check, Field, useDraft } from "../ui/fields.js";
import { Tags } from "../ui/values.js";

interface Props {
  verb: "Cancel" | "Retry";
  filter: JobFilter;
  /** The filter as the address has it, to show. */
  conditions: string[][];
}

/** Counts first. The count's token starts the action, so that jobs enqueued since are left alone. */
export function BulkDialog({ verb, filter, conditions }: Props): VNode {
  const [draft, bind] = useDraft({ reason: "", keepCheckpoint: false });
  const [total, setTotal] = useState<bigint | undefined>(undefined);
  const [changed, setChanged] = useState(0n);
  const [failure, setFailure] = useState("");
  const place = useRef({ pageToken: "", open: true });

  async function step(dryRun: boolean): Promise<bigint> {
    const request = { filter, dryRun, pageToken: place.current.pageToken };
    const response = await (verb === "Cancel"
      ? admin.cancelJobs({ ...request, reason: draft.reason }, { timeoutMs: 60_000 })
      : admin.retryJobs({ ...request, keepCheckpoint: draft.keepCheckpoint }, { timeoutMs: 60_000 }));
    place.current.pageToken = response.nextPageToken;
    return response.count;
  }

  useEffect(() => {
    step(true).then(setTotal, (error) => setFailure(messageOf(error)));
    return () => {
      place.current.open = false;
    };
  }, []);

  // After a failure, confirming again goes on from the same place.
  async function act(): Promise<string> {
    let done = changed;
    while (place.current.pageToken !== "" && place.current.open) {
      done += await step(false);
      setChanged(done);
    }
    const stopped = place.current.pageToken === "" ? "" : ", then stopped";
    return `${verb === "Cancel" ? "Cancelled" : "Retried"} ${plural(done, "job")}${stopped}.`;
  }

  const label = total ? `${verb} ${plural(total, "job")}` : verb;
  const title =
    total === undefined ? "Counting the jobs…" : total === 0n ? `No jobs to ${verb.toLowerCase()}` : `${label}?`;
  return (
    <Confirm title={title} verb={label} danger={verb === "Cancel"} disabled={!total} act={act}>
      <p>
        This takes every {kindOf(verb, filter)} job
        {conditions.length > 0 ? " that passes the filter, on all pages:" : ", as no filter is set."}
      </p>
      {conditions.length > 0 && <Tags values={conditions.map((pair) => pair.join(": "))} />}
      {verb === "Retry" && filter.states.includes(JobState.SUCCEEDED) && (
        <strong>Jobs that succeeded will run again.</strong>
      )}
      {verb === "Cancel" ? (
        <Field label="Reason" hint="Optional. Kept with each job, and passed on to its runner." {...bind("reason")} />
      ) : (
        <Check {...bind("keepCheckpoint")}>Resume each job from its checkpoint</Check>
      )}
      {changed > 0n && <p role="status">{count(changed)} done so far. Closing this stops the rest.</p>}
      <Failure text={failure} />
    </Confirm>
  );
}

function kindOf(verb: Props["verb"], filter: JobFilter): string {
  if (verb === "Cancel") return "unfinished";
  return filter.states.length > 0 ? "finished" : "failed, expired or cancelled";
}
