import { findMongod } from "../../src/embedded/find-mongod.js";
import { createLogger } from "../../src/runtime/logger.js";
import { startPrivateMongod } from "./mongod.js";

/** Finds or installs mongod as the product does, and starts the one that the run shares. Workers inherit the variables. */
export default async function setup() {
  const { path } = await findMongod({ log: createLogger() });
  // A developer's own settings must not point a test at a real server or database.
  for (const name of Object.keys(process.env)) if (name.startsWith("LEASEHOLD_")) delete process.env[name];
  process.env.LEASEHOLD_MONGOD = path;
  if (process.env.TEST_MONGODB_URI) return;

  const shared = await startPrivateMongod({
    replicaSet: process.env.TEST_STANDALONE ? false : undefined,
    args: ["--wiredTigerCacheSizeGB", "1"],
  });
  process.env.TEST_MONGODB_URI = shared.uri;
  return async () => {
    delete process.env.TEST_MONGODB_URI;
    await shared.stop();
  };
}
