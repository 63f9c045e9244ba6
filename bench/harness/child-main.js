import { syncBuiltinESMExports } from "node:module";
import threads from "node:worker_threads";

// The runner library does most of its work in a thread that takes none of the process's flags.
if (process.execArgv.includes("--cpu-prof")) {
  threads.Worker = class extends threads.Worker {
    constructor(file, options) {
      super(file, { ...options, execArgv: process.execArgv });
    }
  };
  syncBuiltinESMExports();
}

const loading = import(process.argv[2]);
process.on("message", async ({ id, name, args }) => {
  try {
    process.send({ id, value: await (await loading)[name](...args) });
  } catch (error) {
    process.send({ id, error: error.message });
  }
});
// Only an orderly exit writes the CPU profile.
for (const event of ["SIGTERM", "disconnect"]) process.on(event, () => process.exit());
