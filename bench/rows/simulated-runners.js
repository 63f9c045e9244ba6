/** The process that plays many runners, each on a connection of its own. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { inParallel, now, range } from "../harness/measure.js";
import { queue, seconds, Wire } from "../harness/wire.js";

const BEAT_MS = 10_000;
const WIDTH = 50;

function runnersOn(url, count) {
  return range(count).map((index) => new Wire(url, `simulated-${index}`));
}

let idlers;

/** Each runner makes one more Lease call, which waits in vain. */
export async function waitOnce(url, count, waitSeconds) {
  idlers ??= runnersOn(url, count);
  const answers = await Promise.all(idlers.map((wire) => wire.lease({ wait: seconds(waitSeconds) })));
  assert.equal(answers.flat().length, 0);
}

/** Each runner takes a job, holds it with a waiting call beside it for `holdMs`, and completes it. */
export async function hold(url, count, holdMs) {
  const held = [];
  const lost = new Set();
  const beatMs = [];
  let broken = 0;
  let holding = true;
  const onBreak = (error) => {
    if (holding && broken++ === 0) console.error(`  A call broke: ${error.message}`);
  };

  function keepAlive(wire, { job, leaseToken }) {
    const stream = wire.link.bidiStream(queue.heartbeat).on("error", onBreak);
    const sentAt = [];
    stream.on("data", ({ sequence, statuses, push }) => {
      if (!holding) return;
      if (!push && sequence > 0) beatMs.push(now() - sentAt[sequence - 1]);
      if (statuses.some((status) => status.lost)) lost.add(job.id);
    });
    const beat = () => stream.write({ sequence: sentAt.push(now()), beats: [{ jobId: job.id, leaseToken }] });
    beat();
    return setInterval(beat, BEAT_MS);
  }

  await inParallel(runnersOn(url, count), WIDTH, async (wire) => {
    const [lease] = await wire.lease({ leaseDuration: seconds(30), wait: seconds(10) });
    assert.ok(lease, `${wire.runnerId} got no job.`);
    held.push({ wire, lease, timer: keepAlive(wire, lease) });
  });
  // The waiting calls start only now, or they would take the other runners' jobs.
  async function keepWaiting(wire) {
    while (holding) await wire.lease({ wait: seconds(30) });
  }
  for (const [index, { wire }] of held.entries()) {
    keepWaiting(wire).catch(onBreak);
    if (index % WIDTH === 0) await sleep(WIDTH);
  }
  await sleep(holdMs);
  holding = false;
  await inParallel(held, 4 * WIDTH, async ({ wire, lease, timer }) => {
    clearInterval(timer);
    await wire.complete(lease).catch(() => lost.add(lease.job.id));
  });
  return { lost: lost.size, broken, beatMs };
}
