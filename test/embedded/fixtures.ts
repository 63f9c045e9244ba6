import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Collection, MongoClient } from "mongodb";
import { pino } from "pino";
import { onTestFinished } from "vitest";
import { startEmbedded } from "../../src/embedded/embedded.js";
import { scratchFolder } from "../support/mongod.js";

export function tempFolder() {
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  return folder.path;
}

export function recordingLog() {
  const messages: string[] = [];
  return { messages, log: pino({}, { write: (line) => messages.push(JSON.parse(line).msg) }) };
}

/** The embedded database in this process, until the test ends. */
export async function start(dataDir: string, env = process.env) {
  const { log, messages } = recordingLog();
  const embedded = await startEmbedded({ dataDir, log, env });
  onTestFinished(embedded.stop);
  return { ...embedded, messages };
}

async function withNotes<T>(uri: string, use: (notes: Collection<{ _id: string }>) => Promise<T>) {
  const client = new MongoClient(uri, { writeConcern: { w: "majority", journal: true } });
  return use(client.db().collection("notes")).finally(() => client.close());
}

export const write = (uri: string, note: string) => withNotes(uri, (notes) => notes.insertOne({ _id: note }));
export const read = (uri: string) => withNotes(uri, (notes) => notes.distinct("_id"));

export const socketOf = (uri: string) => decodeURIComponent(uri.split("/")[2] as string);
export const mongodPid = (dataDir: string) => Number(readFileSync(join(dataDir, "mongodb", "mongod.lock"), "utf8"));

/** A process that has ended but was never reaped, as in a container with no init, does not count. */
export function isRunning(pid: number) {
  try {
    return !execFileSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).includes("Z");
  } catch (error) {
    if ((error as { status?: number }).status === 1) return false;
    throw error;
  }
}

export function writeScript(path: string, body: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, `#!/bin/sh\nPATH='${process.env.PATH}'\n${body}\n`, { mode: 0o755 });
  return path;
}

/** Answers `--version` as mongod does, and then runs `otherwise`. */
export function fakeMongod(path: string, version: string, otherwise = "exit 1") {
  return writeScript(path, `[ "$1" = --version ] && echo 'db version v${version}' && exit\n${otherwise}`);
}
