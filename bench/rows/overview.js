import assert from "node:assert/strict";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { AdminService } from "../../dist/gen/leasehold/v1/admin_pb.js";
import { JobState } from "../../dist/gen/leasehold/v1/job_pb.js";
import { alternate, median, ratio, repeat, timed } from "../harness/measure.js";
import { DAY_MS, largeServer, SEEDED_EXECUTORS, seed } from "../harness/seed.js";
import { startLeasehold } from "../harness/services.js";
import { connect, queue, seconds } from "../harness/wire.js";

/** As on the dashboard. */
const PAGE_SIZE = 50;
const RUNNER = "holder";
/** What "about the same time" is taken to mean. */
const AT_MOST = 1.5;

function filters() {
  return {
    "no filter": {},
    queued: { states: [JobState.QUEUED] },
    running: { states: [JobState.LEASED, JobState.RUNNING] },
    succeeded: { states: [JobState.SUCCEEDED] },
    failed: { states: [JobState.FAILED] },
    cancelled: { states: [JobState.CANCELLED] },
    expired: { states: [JobState.EXPIRED] },
    executor: { executor: SEEDED_EXECUTORS[0] },
    label: { labels: ["gpu"] },
    metadata: { metadata: { team: "search" } },
    runner: { runnerId: RUNNER },
    "concurrency key": { concurrencyKey: "tenant" },
    "created after": { createdAfter: timestampFromMs(Date.now() - DAY_MS / 2) },
    "created before": { createdBefore: timestampFromMs(Date.now() - DAY_MS / 2) },
  };
}

function loadOverview(wire) {
  const failures = { states: [JobState.FAILED, JobState.EXPIRED], pageSize: 5 };
  return Promise.all([wire.call(AdminService.method.getStats, {}), wire.call(queue.listJobs, failures)]);
}

async function loadPage(wire, filter) {
  const { jobs } = await wire.call(queue.listJobs, { ...filter, pageSize: PAGE_SIZE });
  assert.equal(jobs.length, PAGE_SIZE, "Only full pages can be compared.");
}

export const overview = {
  title: "Dashboard reads, a million finished and 100,000 queued jobs against 10,000",
  async run(context) {
    const large = connect(context, await largeServer(context), RUNNER);
    const smallServer = await startLeasehold(context);
    await seed(smallServer, { finished: 9100, queued: 900 });
    const small = connect(context, smallServer, RUNNER);
    const firstMs = await timed(() => loadOverview(large));
    for (const wire of [large, small]) {
      await wire.lease({
        executors: SEEDED_EXECUTORS,
        maxJobs: PAGE_SIZE,
        leaseDuration: seconds(3600),
        wait: seconds(30),
      });
    }

    const pages = Object.entries(filters()).map(([name, filter]) => [name, (wire) => loadPage(wire, filter)]);
    const result = { series: [], checks: [] };
    for (const [page, load] of [["overview", loadOverview], ...pages]) {
      const contender = (name, wire) => ({
        name,
        sample: async () => median(await repeat(context.size(9, 2), () => timed(() => load(wire)))),
      });
      const names = [`${page}, 1,100,000`, `${page}, 10,000`];
      const series = await alternate(context.rounds, "ms", [contender(names[0], large), contender(names[1], small)]);
      result.series.push(...series);
      result.checks.push(...ratio(series, ...names, { atMost: AT_MOST }).map((check) => ({ ...check, label: page })));
    }
    result.series.push({ name: "first overview after seeding", unit: "ms", samples: [firstMs] });
    return result;
  },
};
