import type { VNode } from "preact";
import type { JobFilter } from "../../../gen/leasehold/v1/admin_pb.js";
import { queue } from "../api/client.js";
import { collect, useLive } from "../api/live.js";
import { may } from "../api/session.js";
import { href } from "../shell/route.js";
import { plural } from "../text/format.js";
import { DialogButton } from "../ui/dialog.js";
import { Command, Empty, PageHead, Pending } from "../ui/layout.js";
import { isFinal } from "../ui/values.js";
import { BulkDialog } from "./bulk-dialog.js";
import { readFilter, without } from "./filter.js";
import { FilterBar } from "./filter-bar.js";
import { JobTable } from "./job-table.js";

const PAGE_SIZE = 50;

export function JobsPage({ query }: { query: URLSearchParams }): VNode {
  try {
    return <Jobs query={query} filter={readFilter(query)} />;
  } catch (error) {
    return (
      <>
        <PageHead title="Jobs">
          <a href={href("jobs")}>Clear the filters</a>
        </PageHead>
        <Pending error={error} />
      </>
    );
  }
}

function Jobs({ query, filter }: { query: URLSearchParams; filter: JobFilter }): VNode {
  const { data, error } = useLive(query.toString(), 2500, (signal) =>
    collect(PAGE_SIZE, query.get("page") ?? "", async (page) => {
      const { $typeName: _, ...conditions } = filter;
      const { jobs, nextPageToken } = await queue.listJobs({ ...conditions, ...page }, { signal });
      return [jobs, nextPageToken];
    }),
  );
  const conditions = without(query, "page");
  const anyState = filter.states.length === 0;
  const bulk = may("operate") && data !== undefined && data.items.length > 0;
  return (
    <>
      <PageHead title="Jobs">
        {bulk && (anyState || filter.states.some(isFinal)) && (
          <DialogButton opens={<BulkDialog verb="Retry" filter={filter} conditions={conditions} />}>
            Retry all…
          </DialogButton>
        )}
        {bulk && (anyState || !filter.states.every(isFinal)) && (
          <DialogButton opens={<BulkDialog verb="Cancel" filter={filter} conditions={conditions} />}>
            Cancel all…
          </DialogButton>
        )}
      </PageHead>
      <FilterBar filter={filter} query={query} />
      {data === undefined ? (
        <Pending error={error} />
      ) : (
        <div class="card">
          {data.items.length > 0 && <JobTable jobs={data.items} />}
          {data.items.length === 0 && data.nextToken === "" && <NoJobs filtered={query.size > 0} />}
          {(data.items.length > 0 || data.nextToken !== "") && (
            <nav class="card-foot row" aria-label="Pages">
              <span class="muted grow">{plural(data.items.length, "job")} on this page, newest first</span>
              {query.has("page") && (
                <a class="button" href={href("jobs", conditions)}>
                  Newest
                </a>
              )}
              {data.nextToken !== "" && (
                <a class="button" href={href("jobs", [...conditions, ["page", data.nextToken]])}>
                  Older
                </a>
              )}
            </nav>
          )}
        </div>
      )}
    </>
  );
}

function NoJobs({ filtered }: { filtered: boolean }): VNode {
  if (filtered) {
    return (
      <Empty icon="search" title="No jobs match">
        <p>A job must pass every filter. This list updates by itself when one does.</p>
        <a href={href("jobs")}>Show all jobs</a>
      </Empty>
    );
  }
  return (
    <Empty icon="tray" title="No jobs yet">
      <p>Jobs show here as soon as they are enqueued, for instance from a terminal:</p>
      <Command name="enqueue" rest="hello" />
    </Empty>
  );
}
