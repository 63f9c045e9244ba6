import { QueueError } from "./errors.js";

/** Who is calling, as far as the engine cares. Roles are checked before a call reaches it. */
export interface Principal {
  /** The credential's name: unique, and the same on every server. A lease belongs to the name that took it. */
  readonly name: string;
  /** The executors that it may touch, folded as by `fold`. Absent is all of them. */
  readonly executors?: readonly string[] | undefined;
}

export function mayTouch(principal: Principal, executor: string): boolean {
  return principal.executors === undefined || principal.executors.includes(executor);
}

export function requireExecutor(principal: Principal, executor: string): void {
  if (!mayTouch(principal, executor)) {
    throw new QueueError("forbidden", `This credential may not touch the executor ${JSON.stringify(executor)}.`);
  }
}
