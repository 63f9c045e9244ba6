import { type CronExpression, CronExpressionParser } from "cron-parser";
import { invalid } from "./errors.js";

const DAY = 86_400_000;

/** The first tick after a time. */
export type NextTick = (after: number) => number;

/**
 * Reads an expression in a time zone. The library finds the matching times on a calendar with no daylight saving,
 * and the rules for the skipped and the repeated hour are applied here, so that a tick never depends on where a
 * server started counting.
 *
 * @param at What the caller named the definition, for messages.
 */
export function parseCron(cron: string, timeZone: string, at: string): NextTick {
  const offsetAt = offsets(timeZone, at);
  const expression = parse(cron, at);
  const nextOnWall = (wall: number): number => {
    expression.reset(new Date(wall));
    return expression.next().getTime();
  };

  function nextByElapsedTime(after: number): number {
    const offset = offsetAt(after + 1);
    const tick = nextOnWall(after + offset) - offset;
    if (offsetAt(tick) === offset) return tick;
    let [before, changed] = [after + 1, tick];
    while (changed - before > 1) {
      const middle = Math.floor((before + changed) / 2);
      if (offsetAt(middle) === offset) before = middle;
      else changed = middle;
    }
    return nextByElapsedTime(before);
  }

  function nextByTimeOfDay(after: number): number {
    for (let wall = after + Math.min(offsetAt(after - DAY / 8), offsetAt(after)); ; ) {
      wall = nextOnWall(wall);
      const [early, late] = [offsetAt(wall - DAY), offsetAt(wall + DAY)];
      // A repeated time is valid under both offsets and a skipped one under neither: both take the earlier offset.
      const tick = offsetAt(wall - early) !== early && offsetAt(wall - late) === late ? wall - late : wall - early;
      if (tick > after) return tick;
    }
  }

  return expression.fields.hour.values.length === 24 ? nextByElapsedTime : nextByTimeOfDay;
}

function parse(cron: string, at: string): CronExpression {
  try {
    const fields = cron.trim().split(/\s+/);
    if (fields.length < 5 && !cron.trim().startsWith("@")) throw new Error("it needs five fields, or six with seconds");
    // The seed makes the "H" of a hashed field the same on every server.
    const expression = CronExpressionParser.parse(fields.join(" "), { tz: "UTC", hashSeed: "leasehold" });
    expression.next();
    return expression;
  } catch (error) {
    const reason = error instanceof Error ? error.message : "it cannot be read";
    throw invalid(`${at}.cron is not a usable cron expression: ${reason}.`);
  }
}

/** How far a zone's clocks are ahead of UTC at a time. */
function offsets(timeZone: string, at: string): (time: number) => number {
  let format: Intl.DateTimeFormat;
  try {
    // Newer Node versions take "+01:00" as well, which an older server of the same deployment could not read.
    if (/^[+-]/.test(timeZone)) throw new RangeError();
    format = new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" });
  } catch {
    throw invalid(`${at}.time_zone is ${JSON.stringify(timeZone)}; use an IANA name such as "Europe/Berlin".`);
  }
  return (time) => {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(format.format(time)) ?? [];
    return (sign === "-" ? -1 : 1) * (Number(hours) * 60 + Number(minutes)) * 60_000;
  };
}
