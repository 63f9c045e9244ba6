import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { Outcome } from "../../gen/leasehold/v1/job_pb.js";
import { QueueService } from "../../gen/leasehold/v1/queue_pb.js";
import { startTestServer } from "../support/server.js";
import { grpcClient } from "../support/wire.js";

const RULES = "examples/prometheus/alerts.yml";

test("promtool accepts the metrics and the example alerts, which name only metrics that exist", async () => {
  const server = await startTestServer();
  onTestFinished(() => server.stop());
  const queue = grpcClient(QueueService, server.url);
  await queue.enqueue({ spec: { id: "j" } });
  const leaseToken = (await queue.lease({ runnerId: "r" })).leases[0]?.leaseToken;
  await queue.complete({ jobId: "j", leaseToken, outcome: Outcome.FAILED });
  const metrics = await (await fetch(`${server.url}/metrics`)).text();

  execFileSync("promtool", ["check", "metrics"], { input: metrics });
  expect(execFileSync("promtool", ["check", "rules", RULES], { encoding: "utf8" })).toContain("5 rules found");
  for (const [name] of readFileSync(RULES, "utf8").matchAll(/leasehold_\w+/g)) {
    expect(metrics).toMatch(new RegExp(`^${name}[{ ]`, "m"));
  }
});
