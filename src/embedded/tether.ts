import { spawn } from "node:child_process";
import { Socket } from "node:net";

/**
 * Has a shell run `script` when this process ends, however it ends, kill -9 included: the shell waits on a pipe that
 * the kernel closes. The script reads `args` as "$1" and so on. Returns a function that calls it off.
 */
export function runAfterOurDeath(script: string, args: string[]): () => void {
  const shell = spawn("/bin/sh", ["-c", `read -r _ || { ${script}; }`, "leasehold-tether", ...args], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  // Without the shell, only the tidying up after a crash is lost.
  shell.on("error", () => {});
  shell.stdin.on("error", () => {});
  shell.unref();
  if (shell.stdin instanceof Socket) shell.stdin.unref();
  return () => {
    if (!shell.stdin.writableEnded) shell.stdin.end("\n");
  };
}
