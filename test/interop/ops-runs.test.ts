import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { pluck, rest, startSink, task, tasks } from "../ops-runs/harness.js";
import { scratchFolder } from "../support/mongod.js";
import { cleanEnv, spawnServer } from "../support/server.js";
import { pythonWith, run } from "./tools.js";

const tokens = { ACTIVITY_CORE_WORKER_TOKEN: "worker-token", ACTIVITY_CORE_OPERATOR_TOKEN: "operator-token" };

async function start() {
  const sink = await startSink();
  const server = await spawnServer(["--sweep-grace", "0s"], { ...tokens, ...sink.env });
  onTestFinished(() => server.kill());
  return { sink, server, api: rest(server.url, tokens.ACTIVITY_CORE_OPERATOR_TOKEN) };
}

test("the Python worker drains emitted runs, and the sink gets both signed events of each", async () => {
  const { sink, server, api } = await start();
  const emitted = await api.emit([
    ...tasks(10),
    task("outlasts its lease", { approach_hint: "wait", description: "9" }),
    task("raises", { approach_hint: "wait", description: "soon" }),
    task("has no handler", { approach_hint: "other" }),
  ]);
  // -S leaves out every installed package.
  const args = ["-S", "examples/ops-worker/worker.py", "--server", server.url, "--lease-seconds", "6", "--drain"];
  const work = (token: string) => run("python3", args, { env: { ...cleanEnv(), ACTIVITY_CORE_WORKER_TOKEN: token } });
  await expect(work("wrong")).rejects.toThrow("The claim failed: 401");
  await work(tokens.ACTIVITY_CORE_WORKER_TOKEN);

  const runs = (await api.all("/ops-runs?")).reverse();
  expect(runs).toMatchObject([
    ...tasks(10).map(({ title }) => ({ state: "succeeded", attempt: 1, result: { title } })),
    { state: "succeeded", attempt: 1, result: { waited: 9 } },
    { state: "failed", attempt: 3, error: expect.stringContaining("ValueError") },
    { state: "failed", attempt: 1, error: expect.stringContaining("no handler") },
  ]);
  const data = (type: string) => pluck(sink.events(type), "data");
  await expect.poll(() => pluck(data("task.emitted"), "run_id").sort()).toEqual(pluck(emitted, "id").sort());
  await expect.poll(() => data("run.finished")).toEqual(expect.arrayContaining(runs));
  expect([data("run.finished").length, sink.badSignatures]).toEqual([13, 0]);
});

test("Schemathesis finds no 5xx answer and none that breaks the schema", async () => {
  const python = await pythonWith(["schemathesis==4.32.5"]);
  const { server, api } = await start();
  // Random ids find no run, so most calls on one are given a claim that is really held.
  await api.emit(tasks(20));
  const ids = pluck(await api.claim({ limit: 4 }), "id");
  const folder = scratchFolder();
  onTestFinished(() => folder.remove());
  writeFileSync(join(folder.path, "hooks.py"), hooks(ids));

  const checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
  const args = ["run", `${server.url}/openapi.json`, "--checks", checks, "--max-examples", "15", "--seed", "1"];
  const more = ["--phases", "coverage,fuzzing", "-H", `Authorization: Bearer ${tokens.ACTIVITY_CORE_OPERATOR_TOKEN}`];
  const env = { ...process.env, NO_COLOR: "1", SCHEMATHESIS_HOOKS: "hooks", PYTHONPATH: folder.path };
  const { stdout } = await run(join(dirname(python), "schemathesis"), [...args, ...more], {
    cwd: folder.path,
    env,
  }).catch((error) => expect.fail(`${error.stdout}${error.stderr}`));
  if (process.env.TEST_LOG) console.log(stdout);
  expect(stdout).toContain("Tested: 11");
  expect((await api.get(`/ops-runs/${ids[2]}`)).body.state).toBe("succeeded");
  expect(server.output()).not.toContain("a request failed");
});

const hooks = (ids: unknown[]) => `
import itertools, schemathesis

turns = itertools.count()
runs = dict(zip(["{id}", "heartbeat", "complete", "fail"], ${JSON.stringify(ids)}))

@schemathesis.hook
def before_call(context, case, kwargs):
    if case.path_parameters and next(turns) % 4:
        case.path_parameters["id"] = runs[case.path.split("/")[-1]]
        if isinstance(case.body, dict):
            case.body.update(worker_id="w", lease_token=None)
`;
