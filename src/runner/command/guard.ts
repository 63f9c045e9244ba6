import { type ChildProcessByStdio, spawn } from "node:child_process";
import { Socket } from "node:net";
import type { Writable } from "node:stream";

/**
 * Reads "+ GROUP" and "- GROUP" lines. Its input ends when the runner is gone, however that went; then it kills the
 * groups that are left, and removes the runner's folder.
 */
const WATCH = `
trap '' HUP INT TERM
groups=' '
while read -r sign group; do
  case "$sign$groups" in
    +*" $group "*) ;;
    +*) groups="$groups$group " ;;
    -*" $group "*) groups="\${groups%% $group *} \${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done
rm -rf -- "$1"`;

/**
 * A command starts as this script, which names its group to the guard on descriptor 3 and then becomes the command.
 * So there is no moment at which the command runs and the guard does not know of it.
 */
export const ENLIST = 'echo "+ $$" >&3 && exec "$@" 3>&-';

/** A small process that outlives the runner just long enough to kill its commands, even after a kill -9. */
export class Guard {
  readonly #folder: string;
  readonly #groups = new Set<number>();
  #process: ChildProcessByStdio<Writable, null, null> | undefined;

  constructor(folder: string) {
    this.#folder = folder;
    this.#start();
  }

  /** What a command gets as descriptor 3. */
  get input(): Writable {
    return (this.#process ?? this.#start()).stdin;
  }

  /** The command tells the guard itself. This is for the guard's successor, should someone kill it. */
  remember(group: number): void {
    this.#groups.add(group);
  }

  forget(group: number): void {
    this.#groups.delete(group);
    this.#process?.stdin.write(`- ${group}\n`);
  }

  /** Kills the commands that are left, and removes the folder. */
  async close(): Promise<void> {
    const guard = this.#process ?? this.#start();
    this.#process = undefined;
    guard.ref();
    guard.stdin.end();
    await new Promise((resolve) => guard.once("exit", resolve).once("error", resolve));
  }

  #start(): ChildProcessByStdio<Writable, null, null> {
    // In a session of its own, so that a signal to the runner's process group misses it.
    const guard = spawn("/bin/sh", ["-c", WATCH, "leasehold-guard", this.#folder], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { PATH: "/usr/bin:/bin" },
    });
    this.#process = guard;
    guard.unref();
    if (guard.stdin instanceof Socket) guard.stdin.unref();
    guard.stdin.on("error", () => {});
    guard.on("error", () => {
      this.#process = undefined;
    });
    guard.on("exit", () => {
      if (this.#process === guard) this.#start();
    });
    for (const group of this.#groups) guard.stdin.write(`+ ${group}\n`);
    return guard;
  }
}
