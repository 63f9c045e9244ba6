// Runs tests on the other stores that Leasehold supports: a standalone mongod, and the oldest version of MongoDB.
// The arguments are vitest's. Without any, it runs the folders that work on the store through the engine.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const OLDEST = "7.0";
const FOLDERS = ["test/store/", "test/queue/", "test/flow/", "test/admin/", "test/logs/"];

function oldestMongod() {
  if (process.env.TEST_OLDEST_MONGOD) return process.env.TEST_OLDEST_MONGOD;
  const prefix = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "leasehold", `test-mongodb-${OLDEST}`);
  const path = join(prefix, "bin", "mongod");
  if (existsSync(path)) return path;
  const source = ["--override-channels", "--channel", "conda-forge", `mongodb=${OLDEST}`];
  const { status } = spawnSync("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...source], {
    stdio: "inherit",
  });
  if (status === 0) return path;
  console.error(`micromamba is missing or could not install MongoDB ${OLDEST}. Set TEST_OLDEST_MONGOD to its mongod.`);
  process.exit(1);
}

const mongod = oldestMongod();
if (!execFileSync(mongod, ["--version"], { encoding: "utf8" }).includes(`version v${OLDEST}.`)) {
  console.error(`${mongod} is not MongoDB ${OLDEST}.`);
  process.exit(1);
}

const stores = {
  "a standalone mongod": { TEST_STANDALONE: "1" },
  [`MongoDB ${OLDEST}`]: { TEST_STANDALONE: "", LEASEHOLD_MONGOD: mongod },
};
const args = process.argv.length > 2 ? process.argv.slice(2) : FOLDERS;
for (const [store, variables] of Object.entries(stores)) {
  console.log(`On ${store}:`);
  const env = { ...process.env, TEST_MONGODB_URI: "", ...variables };
  if (spawnSync("vitest", ["run", ...args], { env, stdio: "inherit" }).status === 0) continue;
  console.error(`The tests failed on ${store}.`);
  process.exitCode = 1;
}
