import { spawn } from "node:child_process";
import { once } from "node:events";
import { accessSync, closeSync, constants, mkdtempSync, openSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { invalid } from "../../client/error.js";
import { FailJob, type JobContext, type LeasedJob, RetryJob } from "../handler.js";
import { watchCheckpoint } from "./checkpoint-watch.js";
import { ENLIST, Guard } from "./guard.js";
import { JobFiles } from "./job-files.js";
import { Output } from "./output.js";
import { endGroup } from "./process-group.js";

/** EX_DATAERR of sysexits.h: the input is wrong, so another try would not help. */
const EXIT_FAIL = 65;
const STDOUT_BYTES = 64 << 10;
/** Even if every byte becomes a U+FFFD, this fits in the 16 KiB of an error. */
const STDERR_BYTES = 4 << 10;
/** How long the command's children, such as a `tee`, get to finish their output after it has exited. */
const FLUSH_MS = 1000;

export interface CommandOptions {
  command: readonly [string, ...string[]];
  /** The time between SIGTERM and SIGKILL. */
  killGraceMs: number;
  /** The runner's token, to keep from the command under whatever name the environment has it. */
  token?: string;
}

interface Exit {
  code: number | null;
  signal: string | null;
  stdout: Output;
  stderr: Output;
}

/** Runs one command for each job, in a process group of its own that does not outlive the attempt or the runner. */
export class CommandExecutor {
  readonly #options: CommandOptions;
  readonly #environment: NodeJS.ProcessEnv;
  readonly #folder: string;
  readonly #guard: Guard;

  constructor(options: CommandOptions) {
    if (process.platform === "win32") throw invalid("Running commands needs a POSIX system. On Windows, use WSL.");
    checkProgram(options.command[0]);
    this.#options = options;
    this.#environment = withoutCredentials(process.env, options.token);
    this.#folder = mkdtempSync(join(tmpdir(), "leasehold-work-"));
    this.#guard = new Guard(this.#folder);
  }

  /** A handler: it returns the result, or throws. */
  async run(job: LeasedJob, context: JobContext): Promise<string> {
    const files = await JobFiles.create(this.#folder, job);
    try {
      const stopWatching = watchCheckpoint(files, job.checkpoint, context);
      const exit = await this.#execute(job, files, context).finally(stopWatching);
      if (exit.code === 0) return (await files.read("result")) ?? resultIn(exit.stdout);
      throw exit.code === EXIT_FAIL ? new FailJob(errorOf(exit)) : new RetryJob(errorOf(exit));
    } finally {
      await files.remove();
    }
  }

  /** Kills the commands that still run. */
  close(): Promise<void> {
    return this.#guard.close();
  }

  async #execute(job: LeasedJob, files: JobFiles, { signal, log }: JobContext): Promise<Exit> {
    signal.throwIfAborted();
    const env = {
      ...this.#environment,
      LEASEHOLD_JOB_ID: job.id,
      LEASEHOLD_ATTEMPT: String(job.attempt),
      LEASEHOLD_PAYLOAD_FILE: files.payload,
      LEASEHOLD_RESULT_FILE: files.result,
      LEASEHOLD_CHECKPOINT_FILE: files.checkpoint,
    };
    const input = openSync(files.payload, "r");
    let child: ReturnType<typeof spawn>;
    try {
      const args = ["-c", ENLIST, "leasehold", ...this.#options.command];
      child = spawn("/bin/sh", args, { env, detached: true, stdio: [input, "pipe", "pipe", this.#guard.input] });
    } finally {
      closeSync(input);
    }
    const group = child.pid;
    if (group === undefined || !child.stdout || !child.stderr) throw (await once(child, "error"))[0];
    this.#guard.remember(group);
    const stdout = new Output(child.stdout, STDOUT_BYTES, log);
    const stderr = new Output(child.stderr, STDERR_BYTES, log);

    let ending: Promise<void> | undefined;
    const end = (): Promise<void> => (ending ??= endGroup(group, this.#options.killGraceMs));
    signal.addEventListener("abort", end);
    await new Promise((resolve) => child.once("exit", resolve));
    const interrupted = signal.aborted;

    const closed = Promise.all([stdout.closed, stderr.closed]);
    for (const output of [stdout, stderr]) output.hurry();
    await within(FLUSH_MS, closed);
    await end();
    this.#guard.forget(group);
    // A process that has left the group can hold the pipes open for ever.
    await within(FLUSH_MS, closed);
    for (const output of [stdout, stderr]) output.destroy();

    // A command that cleans up on SIGTERM often exits with 0, and its work is still not done.
    if (interrupted) throw signal.reason;
    return { code: child.exitCode, signal: child.signalCode, stdout, stderr };
  }
}

function within(ms: number, promise: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms);
    void promise.then(() => {
      clearTimeout(timer);
      resolve();
    });
  });
}

function resultIn(stdout: Output): string {
  const { text, cut } = stdout.end();
  return cut ? `[earlier output is in the log]\n${text}` : text;
}

function errorOf({ code, signal, stderr }: Exit): string {
  const how = code === null ? `The command was killed by ${signal}` : `The command exited with ${code}`;
  const { text, cut } = stderr.end();
  return text.trim() === "" ? `${how}.` : `${how}: ${cut ? "…" : ""}${text.trim()}`;
}

/** Any LEASEHOLD_ variable but the server's address may be a secret or lead to one, like the REST API's tokens. */
function withoutCredentials(environment: NodeJS.ProcessEnv, token: string | undefined): NodeJS.ProcessEnv {
  const isSafe = ([name, value]: [string, string | undefined]): boolean =>
    (name === "LEASEHOLD_SERVER" || !/^LEASEHOLD_|^ACTIVITY_CORE_\w+_TOKEN$/.test(name)) &&
    !(token && value?.trim() === token);
  return Object.fromEntries(Object.entries(environment).filter(isSafe));
}

/** A mistyped command would otherwise use up the attempts of every job in the queue. */
function checkProgram(program: string): void {
  const isPath = program.includes("/");
  const places = isPath
    ? [program]
    : (process.env.PATH ?? "/usr/bin:/bin").split(delimiter).map((folder) => join(folder, program));
  if (places.some(isExecutable)) return;
  const hint = /\s/.test(program) ? " To run a line of shell, put sh -c before it." : "";
  throw invalid(
    `Cannot run ${JSON.stringify(program)}: ${isPath ? "it is not an executable file" : "it is not on PATH"}.${hint}`,
  );
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
