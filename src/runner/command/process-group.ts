import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** Sends SIGTERM to a process group, and SIGKILL to what is left of it after the grace. */
export async function endGroup(group: number, graceMs: number): Promise<void> {
  if (!signalGroup(group, "SIGTERM")) return;
  // A stopped process does not act on SIGTERM until it runs again.
  signalGroup(group, "SIGCONT");
  const killAt = performance.now() + graceMs;
  for (let pauseMs = 10; performance.now() < killAt; pauseMs = Math.min(2 * pauseMs, 250)) {
    await sleep(Math.min(pauseMs, killAt - performance.now()));
    if (!isAlive(group)) break;
  }
  signalGroup(group, "SIGKILL");
}

function signalGroup(group: number, signal: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, signal);
  } catch {
    return false;
  }
}

/** In a container with no init, orphans stay zombies and still take signals. Only /proc tells them from the living. */
function isAlive(group: number): boolean {
  if (!signalGroup(group, 0)) return false;
  if (process.platform !== "linux") return true;
  try {
    return readdirSync("/proc").some((name) => /^\d+$/.test(name) && livesIn(name, group));
  } catch {
    return true;
  }
}

function livesIn(pid: string, group: number): boolean {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "latin1");
    const [state, , itsGroup] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return state !== "Z" && Number(itsGroup) === group;
  } catch {
    return false;
  }
}
