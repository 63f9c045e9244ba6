import { expect, onTestFinished, test } from "vitest";
import { Database } from "../../src/store/database.js";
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
