import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { describeMachine, libraryVersions, prepareFolder } from "./harness/machine.js";
import { now } from "./harness/measure.js";
import { Scope, within } from "./harness/scope.js";
import { report } from "./report/report.js";
import { describeCheck, describeSeries } from "./report/text.js";
import { ROWS } from "./rows/rows.js";
import { SYSTEMS } from "./systems/systems.js";

const IDS = Object.keys(ROWS);
const ROUNDS = 3;
const ROW_LIMIT_MS = 360_000;
const RESULTS = fileURLToPath(new URL("results", import.meta.url));
const TRIAL = fileURLToPath(new URL("trial", import.meta.url));
const DOCS = fileURLToPath(new URL("../docs", import.meta.url));

function positive(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

async function runRow(id, context) {
  const { title, run } = ROWS[id];
  console.log(`\n${id}: ${title}`);
  const limitMs = ROW_LIMIT_MS * Math.max(1, context.rounds / ROUNDS);
  const outcome = await within(limitMs, "The row", run(context)).catch((error) => {
    console.error(error);
    return { series: [], checks: [], error: error.message };
  });
  for (const series of outcome.series) console.log(`  ${describeSeries(series)}`);
  for (const { label, value, target, verdict } of outcome.checks.map(describeCheck)) {
    console.log(`  => ${label}: ${value}, target ${target}, ${verdict}`);
  }
  return { id, title, ...outcome };
}

async function bench(chosen, { only = [], rounds, jobs, quick, profile, dir: wantedDir, report: reportOnly }) {
  // Only a run with the full sizes and every peer may replace the published figures.
  const trial = quick || profile || jobs !== undefined || only.length > 0 || rounds < ROUNDS;
  const [results, docs] = trial ? [TRIAL, TRIAL] : [RESULTS, DOCS];
  if (reportOnly) return report(IDS, results, docs);
  if (process.platform !== "linux") throw new Error("The benchmark reads /proc, so it runs only on Linux.");

  const dir = prepareFolder(wantedDir);
  const [runScope, scope] = [new Scope(), new Scope()];
  const close = () => scope.close().then(() => runScope.close());
  let interrupted;
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.on(signal, () => {
      interrupted ??= close().then(() => process.exit(130));
    });
  }
  const versions = libraryVersions();
  const size = (full, tiny) => (quick ? tiny : full);
  const began = now();
  mkdirSync(results, { recursive: true });
  for (const id of IDS.filter((id) => chosen.length === 0 || chosen.includes(id))) {
    const started = now();
    const profileFolder = profile && join(TRIAL, "profiles", id);
    if (profile) for (const role of ["server", "runner"]) mkdirSync(join(profileFolder, role), { recursive: true });
    const result = await runRow(id, { scope, runScope, dir, only, rounds, jobs, size, versions, profileFolder });
    await interrupted;
    const run = { date: new Date().toISOString(), rounds, machine: describeMachine(dir), versions };
    writeFileSync(join(results, `${id}.json`), `${JSON.stringify({ ...result, ...run }, null, 2)}\n`);
    if (result.error || result.series.some(({ error }) => error)) process.exitCode = 1;
    await scope.close();
    if (profile) console.log(`  Profiles are in ${profileFolder}`);
    console.log(`  (${Math.round((now() - started) / 1000)} s; ${Math.round((now() - began) / 1000)} s so far)`);
  }
  await close();
  report(IDS, results, docs);
}

const systems = Object.keys(SYSTEMS).filter((key) => key !== "unary");
const program = new Command("npm run bench --")
  .description("Measures Leasehold beside its peers. docs/benchmarks.md explains the method.")
  .addArgument(new Argument("[rows...]", "the rows to run; all by default").choices(IDS))
  .addOption(new Option("--only <systems...>", "leave the other systems out").choices(systems))
  .option("--rounds <count>", "rounds of each comparison", positive, ROUNDS)
  .option("--jobs <count>", "jobs in each drain or enqueue", positive)
  .option("--quick", "use tiny sizes, to check that the benchmark works")
  .option("--profile", "write CPU profiles of the server and the runner")
  .option(
    "--dir <folder>",
    "where the databases and their programs go",
    `/var/tmp/leasehold-bench-${process.getuid?.()}`,
  )
  .option("--report", "measure nothing, and write the page from the stored results")
  .action(bench);

// A row that has failed leaves calls behind, which then fail too. They must not end the rows that follow.
process.on("unhandledRejection", (error) => console.error(`  Left over: ${error?.message}`));
await program.parseAsync().catch((error) => program.error(error.message));
process.exit();
