import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { delimiter, dirname } from "node:path";
import { onTestFinished } from "vitest";

/** The text of a page's fenced blocks in one language, so that a test runs exactly what readers are told to type. */
export async function blocksOf(page: string, language = "sh"): Promise<string[]> {
  const fenced = [...(await readFile(page, "utf8")).matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  return fenced.filter((block) => block[1] === language).map((block) => block[2] ?? "");
}

/** Types commands into a shell that finds `programs`, with the pages' address replaced by that of `serverUrl`. */
export function terminal(blocks: string[], serverUrl: string, programs: string[]) {
  const script = blocks.join("\n").replaceAll("127.0.0.1:7420", new URL(serverUrl).host);
  const PATH = [...programs.map((program) => dirname(program)), process.env.PATH].join(delimiter);
  return watch("bash", ["-euo", "pipefail", "-c", script], { PATH });
}

/** Starts a process for the length of the test, and collects what it prints. */
export function watch(command: string, args: string[], env: Record<string, string>) {
  const child = spawn(command, args, { env: { ...process.env, ...env }, detached: true });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding("utf8").on("data", (text) => (output += text));
  onTestFinished(() => {
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, "SIGKILL");
  });
  const exited = once(child, "close").then(([code]) => ({ code, output }));
  return { child, exited, output: () => output };
}
