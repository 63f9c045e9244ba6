import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { runAfterOurDeath } from "../../dist/src/embedded/tether.js";
import { profileFlags } from "./profiles.js";
import { within } from "./scope.js";

const CHILD_MAIN = fileURLToPath(new URL("child-main.js", import.meta.url));

/** Starts a program that ends with the scope, or with this process if that dies first. */
export function start(scope, program, args, { stopSignal = "SIGTERM", env, ...options } = {}) {
  // A developer's own settings must not point the benchmark at a real server or database.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(LEASEHOLD_(?!MONGOD$)|ACTIVITY_CORE_|OTEL_|AWS_|TEMPORAL_)/.test(name),
  );
  const child = spawn(program, args, { env: { ...Object.fromEntries(inherited), ...env }, ...options });
  const exited = once(child, "exit").finally(runAfterOurDeath('kill "$1"', [`${child.pid}`]));
  scope.defer(async () => {
    child.kill(stopSignal);
    await within(15_000, `Stopping ${program}`, exited).finally(() => child.kill("SIGKILL"));
  });
  return child;
}

/** Resolves with the match once the program has printed it, on either stream. */
export function printed(child, pattern) {
  let output = "";
  return new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        output = (output + text).slice(-8000);
        const match = pattern.exec(output);
        if (match) resolve(match);
      });
    }
    child.once("close", (code) => reject(new Error(`${child.spawnfile} exited with ${code}:\n${output}`)));
  });
}

/** Loads a module in a process of its own. `call` runs one of its exports there. */
export function startChild(scope, moduleUrl, profileFolder) {
  const args = [...profileFlags(profileFolder), CHILD_MAIN, moduleUrl.href];
  const child = start(scope, process.execPath, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  const calls = new Map();
  let lastId = 0;
  child.on("message", ({ id, value, error }) => {
    if (error === undefined) calls.get(id).resolve(value);
    else calls.get(id).reject(new Error(error));
    calls.delete(id);
  });
  child.on("exit", (code) => {
    for (const { reject } of calls.values()) reject(new Error(`A child process exited with ${code}.`));
  });
  const call = (name, ...args) =>
    new Promise((resolve, reject) => {
      calls.set(++lastId, { resolve, reject });
      child.send({ id: lastId, name, args }, (error) => error && reject(error));
    });
  return { pid: child.pid, call, kill: () => child.kill() };
}
