import { createRequire } from "node:module";
import { type LevelWithSilent, type Logger, pino } from "pino";

export type { Logger };

/** Logs to standard error: lines for people on a terminal, JSON otherwise. */
export function createLogger(level: LevelWithSilent = "info"): Logger {
  if (!process.stderr.isTTY) return pino({ level }, process.stderr);
  const pretty: typeof import("pino-pretty") = createRequire(import.meta.url)("pino-pretty");
  return pino({ level }, pretty.build({ destination: process.stderr, ignore: "pid,hostname", singleLine: true }));
}
