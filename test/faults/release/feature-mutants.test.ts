/**
 * Runs the whole traffic, with no fault, on builds that break several promises at once. No patch of a build can cause
 * the violation that another is listed with. seeded.test.ts shows that the real build causes none.
 */
import { expect, test } from "vitest";
import { freshDatabaseUri } from "../../support/mongod.js";
import type { Kind } from "../checker.js";
import { startTwoServers } from "../servers.js";
import { judgeWorkload } from "../workload.js";
import { buildMutant, type Patch } from "./mutant.js";

const mutant = (promise: string, kind: Kind, file: string, from: RegExp, to: string) => ({
  promise,
  kind,
  patch: { file, from, to } satisfies Patch,
});

const BUILDS = [
  [
    mutant("needs", "step-too-early", "queue/step-transitions.js", /when === "success" && bad/, "false"),
    mutant(
      "retries",
      "wrong-retry",
      "queue/gates.js",
      /options\.targets === "unsuccessful" && plan\.nothingToRedo/,
      "true",
    ),
    mutant("timeouts", "wrong-timeout", "queue/transitions.js", /timeout \+ \(stopGrace \?\? 0\)/, "Infinity"),
    mutant("rates", "over-rate", "queue/rate.js", /now\) \+ period \/ limit/, "now)"),
    mutant("schedules", "two-jobs", "engine/upkeep/ticker.js", /first && isJobOf\(.*?\)/, "false"),
    mutant("logs", "wrong-log", "engine/calls/log-reading.js", /query\.attempt \|\| Math\.max\(job\.attempt, 1\)/, "1"),
    mutant("artifacts", "wrong-file", "artifacts/downloads.js", /attempt \|\| job\.attempt/, "1"),
    mutant(
      "the audit trail",
      "unaudited",
      "engine/calls/audit.js",
      /settle\(effectOf\(result\)\)/,
      "settle(undefined)",
    ),
  ],
  [
    mutant(
      "namespaces",
      "wrong-namespace",
      "store/jobs/list.js",
      /await executorsIn\(namespace, stored\)/,
      '["team", "ticks"].flatMap((name) => ["red", "blue"].map((team) => qualify(team, name)))',
    ),
    mutant("resources", "over-capacity", "queue/resources.js", /needed === undefined \|\|/, "true ||"),
    mutant("event filters", "extra-event", "queue/events.js", /states\.includes\(job\.state\)/, "true"),
    mutant("REST tokens", "stale-token", "ops-runs/runs.js", /lease_token \?\? undefined/, "undefined"),
  ],
  [
    mutant(
      "added steps",
      "wrong-steps",
      "queue/transitions.js",
      /outcome === "succeeded" && lease\.added/,
      "lease.added",
    ),
    mutant("approvals", "unapproved", "queue/gates.js", /spec\.needsApproval === true/, "false"),
    mutant("superseding", "not-superseded", "engine/follow-ups/keys.js", /let more = true/, "let more = false"),
    mutant(
      "events",
      "lost-event",
      "engine/follow-ups/events.js",
      /return wanted \?/,
      'return wanted && after.state === "succeeded" ?',
    ),
    mutant("the spawn log", "wrong-spawn-log", "ops-runs/emit.js", /job\?\.seq \?\?/, "Math.random() ??"),
  ],
];

for (const mutants of BUILDS) {
  test(`the checkers report a build that breaks ${mutants.map(({ promise }) => promise).join(", ")}`, async () => {
    const cli = buildMutant(...mutants.map(({ patch }) => patch));
    const mongoUri = freshDatabaseUri();
    const startServers = () => startTwoServers(mongoUri, cli);
    const { violations } = await judgeWorkload({ mongoUri, seed: 6, faults: {}, startServers });
    const kinds = new Set(violations.map(({ kind }) => kind));
    console.log(`  Reported: ${[...kinds].sort().join(", ")}.`);
    expect(mutants.filter(({ kind }) => !kinds.has(kind)).map(({ promise }) => promise)).toEqual([]);
  });
}
