#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { addEnqueueCommand } from "./enqueue.js";
import { reportFailure, usageError } from "./failure.js";
import { addFleetCommands } from "./fleet.js";
import { addJobsCommand } from "./jobs.js";
import { addSchedulesCommand } from "./schedules.js";
import { addServeCommand } from "./serve.js";
import { addShardCommand } from "./shard.js";
import { addStatsCommand } from "./stats.js";
import { addTokensCommand } from "./tokens.js";
import { addWorkCommand } from "./work.js";

// A command's file only declares it. Whatever is slow to load (the server, gRPC) is imported inside its action.

const manifest: { version: string } = createRequire(import.meta.url)("leasehold/package.json");

const program = new Command("leasehold")
  .description("Hands jobs to remote runners, and takes them back when a runner goes quiet.")
  .version(manifest.version)
  .enablePositionalOptions()
  .configureOutput({ outputError: (text, write) => write(usageError(text)) });

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    // A reader that has seen enough, such as `head`, is no failure.
    if (error.code !== "EPIPE") throw error;
  });
}

addServeCommand(program);
addWorkCommand(program);
addEnqueueCommand(program);
addJobsCommand(program);
addStatsCommand(program);
addFleetCommands(program);
addSchedulesCommand(program);
addTokensCommand(program);
addShardCommand(program);

await program.parseAsync().catch(reportFailure);
