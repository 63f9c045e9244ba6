import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdir, rm } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";

const TRIES = 5;

export class FolderInUse extends Error {
  constructor(readonly pid: string) {
    super(`process ${pid} holds the folder`);
  }
}

/**
 * Holds a folder until the returned function is called or the process ends. The lock is a listening socket, which
 * cannot go stale as a file with a process id does. Each contender listens first and looks for the others second, so
 * two never both win; when both lose, they try again at different times.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  for (let tried = 1; ; tried++) {
    const name = `server-${process.pid}-${randomBytes(2).toString("hex")}`;
    const server = createServer((socket) => socket.destroy()).unref();
    await once(server.listen(join(folder, name)), "listening");
    const unlock = (): Promise<void> => new Promise((resolve) => server.close(() => resolve()));

    const holder = await otherHolder(folder, name);
    if (holder === undefined) return unlock;
    await unlock();
    if (tried === TRIES) throw new FolderInUse(holder);
    await delay(Math.random() * 100);
  }
}

async function otherHolder(folder: string, ownName: string): Promise<string | undefined> {
  for (const name of await readdir(folder)) {
    const pid = /^server-(\d+)-[0-9a-f]{4}$/.exec(name)?.[1];
    if (pid === undefined || name === ownName) continue;
    if (await isListening(join(folder, name))) return pid;
    await rm(join(folder, name), { force: true });
  }
  return undefined;
}

export function isListening(socketPath: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(socketPath);
    // EAGAIN is a listener whose backlog is full.
    socket.once("error", (error: NodeJS.ErrnoException) => resolve(error.code === "EAGAIN"));
    socket.once("connect", () => {
      socket.destroy();
      resolve(true);
    });
  });
}
