import { Code } from "@connectrpc/connect";
import { expect, onTestFinished, test } from "vitest";
import { JobState } from "../../gen/leasehold/v1/job_pb.js";
import { type PrivateMongod, startPrivateMongod } from "../support/mongod.js";
import { emptyQueue, seconds, verdictOf } from "./rig.js";

test.each([
  {
    fault: "restarts",
    begin: (mongod: PrivateMongod) => mongod.kill(),
    end: (mongod: PrivateMongod) => mongod.restart(),
  },
  {
    fault: "stalls",
    begin: ({ pid }: PrivateMongod) => process.kill(pid, "SIGSTOP"),
    end: ({ pid }: PrivateMongod) => process.kill(pid, "SIGCONT"),
  },
])("while mongod $fault every call is UNAVAILABLE, and then sweeps and wake-ups resume", async ({ begin, end }) => {
  const mongod = await startPrivateMongod();
  onTestFinished(() => mongod.stop());
  const first = await emptyQueue({ mongoUri: mongod.uri, loops: true });
  const second = await first.secondServer();
  const kept = await first.start({ id: "kept" }, { leaseDuration: seconds(3600) });
  const finishing = await first.start({ id: "finishing" }, { leaseDuration: seconds(3600) });
  await first.start({ id: "neglected", executor: "swept" }, { executors: ["swept"] });
  const { beat, next } = first.stream();
  await beat(kept);

  await begin(mongod);
  const [answer, ...verdicts] = await Promise.all([
    beat(kept),
    ...[
      first.enqueue({ executor: "unused" }),
      first.lease(),
      first.extend({ ...kept, leaseToken: "wrong" }),
      first.complete(finishing),
      first.cancel("unknown"),
      first.get("unknown"),
      first.client.listJobs({}),
    ].map(verdictOf),
  ]);
  expect(answer).toMatchObject({ statuses: [{ lost: false, code: Code.Unavailable }] });
  for (const verdict of verdicts) expect(verdict).toMatch(/^unavailable: /);
  await end(mongod);

  for (const server of [first, second]) await expect.poll(() => verdictOf(server.get("kept"))).toBe("ok");
  await expect.poll(() => first.complete(finishing)).toMatchObject({ state: JobState.SUCCEEDED });
  expect(await beat(kept)).toMatchObject({ statuses: [{ lost: false, code: 0 }] });
  const woken = ["default", "swept"].map((executor) => first.leaseOne({ executors: [executor], wait: seconds(50) }));
  await first.waiting(2);
  await second.enqueue({ id: "new" });
  first.clock.advance(60_000);
  expect(await Promise.all(woken)).toMatchObject([{ jobId: "new" }, { jobId: "neglected" }]);
  await second.cancel("kept");
  expect(await next()).toMatchObject({ push: true, statuses: [{ cancelRequested: true }] });
});
