import { expect, onTestFinished, test } from "vitest";
import { Database } from "../../src/store/database.js";
import { anyone, steppedEngine } from "../support/engine.js";
import { startPrivateMongod } from "../support/mongod.js";

test("a confirmed read is a majority read on a replica set of one, and linearizable once a member joins", async () => {
  const [first, second] = await Promise.all([startPrivateMongod(), startPrivateMongod({ initiate: false })]);
  onTestFinished(async () => void (await Promise.all([first.stop(), second.stop()])));
  const database = await Database.connect(first.uri);
  onTestFinished(() => database.close());
  expect(database.confirmed.readConcern).toEqual({ level: "majority" });

  const admin = database.client.db("admin");
  const { config } = await admin.command({ replSetGetConfig: 1 });
  const members = [...config.members, { _id: 1, host: second.host }];
  await admin.command({ replSetReconfig: { ...config, version: config.version + 1, members } });
  await expect.poll(() => database.confirmed.readConcern).toEqual({ level: "linearizable" });
});

async function queueOnOwnMongod(options = {}) {
  const mongod = await startPrivateMongod();
  onTestFinished(() => mongod.stop());
  const queue = await steppedEngine({ mongoUri: mongod.uri, ...options });
  await queue.enqueue({ id: "job" });
  const [job] = await queue.lease();
  return { queue, job, admin: queue.engine.core.database.client.db("admin") };
}

test("a lease is not taken while the database answers reads and stalls writes, or in the grace after that", async () => {
  const { queue, job, admin } = await queueOnOwnMongod({ sweepGraceMs: 15_000 });
  queue.clock.advance(61_000);
  await admin.command({ fsync: 1, lock: true });
  await expect(queue.engine.sweeper.sweep()).rejects.toMatchObject({ kind: "unavailable" });
  await admin.command({ fsyncUnlock: 1 });

  expect(await queue.engine.sweeper.sweep()).toEqual({ reopened: 0, expired: 0 });
  expect(await queue.beat(job)).toMatchObject({ lost: false });
});

test("a retry is not acknowledged on the strength of another that is not durable yet", async () => {
  const { queue, job, admin } = await queueOnOwnMongod();
  await queue.complete(job, { outcome: "failed" });
  const retry = () => queue.engine.operating.retry(anyone, "job", false);
  await admin.command({ configureFailPoint: "disableSnapshotting", mode: "alwaysOn" });
  const first = retry().catch(() => {});
  await expect.poll(() => queue.collection("jobs").countDocuments({ state: "queued" })).toBe(1);

  await expect(retry()).rejects.toMatchObject({ kind: "unavailable" });
  await admin.command({ configureFailPoint: "disableSnapshotting", mode: "off" });
  await first;
});
