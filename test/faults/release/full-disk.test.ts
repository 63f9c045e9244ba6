import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { Caller } from "../caller.mjs";
import { expectUnavailable } from "../database-faults.js";
import { startReplicaSet } from "../replica-set.js";
import { startFaultServer } from "../servers.js";
import { until } from "../until.js";
import { runWorkload, type Scene } from "../workload.js";
import { mountSmallDisk } from "./small-disk.js";

/**
 * Keeps the disk full until `hasFailed`. mongod has set room aside for its journal, which the traffic would take
 * minutes to use up, so large jobs are added too. The checker judges them like the rest.
 */
async function fillUntil(disk: { fill(): void }, { servers, history }: Scene, hasFailed: () => unknown) {
  const caller = new Caller("filler", [servers[0].url], history.report);
  let count = 0;
  await until("mongod to run out of room", async () => {
    disk.fill();
    await caller.enqueue([{ id: `large-${++count}`, payload: randomBytes(100_000).toString("base64") }]);
    return hasFailed();
  });
  caller.close();
  history.note(`mongod ran out of room after ${count} large jobs`);
}

test("the embedded database loses nothing on a full disk, and comes back by itself when there is room", async () => {
  const disk = mountSmallDisk();
  const mongoUri = "mongodb://unused";
  const dataDir = join(disk.path, "data");
  await runWorkload({
    mongoUri,
    seed: 3,
    startServers: async () => [await startFaultServer(mongoUri, { name: "server", dataDir })],
    faults: {
      async "a full disk"(scene) {
        const [server] = scene.servers;
        await scene.progress(10);
        await fillUntil(disk, scene, () => server.process.output().includes("is still down"));
        expect(server.process.output()).toMatch(/did not start.*The disk of \S+ is full: \d+ MiB are free/s);
        await expectUnavailable(scene, server);
        disk.makeRoom();
      },
    },
  });
});

test("a replica set loses nothing when its primary's disk is full, and that member can lead again", async () => {
  const disks = [mountSmallDisk(), mountSmallDisk(), mountSmallDisk()];
  const set = await startReplicaSet({ optionsOf: (at) => ({ dbPath: disks[at].path }) });
  onTestFinished(set.stop);
  await runWorkload({
    mongoUri: set.uri("leasehold"),
    seed: 4,
    faults: {
      async "a full disk under the primary"(scene) {
        await scene.progress(10);
        const old = await set.whole();
        const disk = disks[set.members.indexOf(old)];
        await fillUntil(disk, scene, () => old.mongod.log().includes("No space left on device"));
        await set.primary(set.others(old));
        await scene.progress();
        disk.makeRoom();
        await old.mongod.restart();
        await set.whole();
        // From here on, every answer comes from the data that was on the full disk.
        await until("the member to lead again", () => old.admin({ replSetStepUp: 1 }));
        await set.primary([old]);
      },
    },
  });
});
