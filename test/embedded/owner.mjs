// Stands in for a server: prints the embedded database's URI, and on Ctrl-C makes a last write before it stops.
import { MongoClient } from "mongodb";
import { startEmbedded } from "../../dist/src/embedded/embedded.js";
import { createLogger } from "../../dist/src/runtime/logger.js";

const embedded = await startEmbedded({ dataDir: process.argv[2], log: createLogger() });
process.stdin.resume().once("end", () => process.exit(1));
process.once("SIGINT", async () => {
  const client = new MongoClient(embedded.uri);
  await client.db().collection("notes").insertOne({ _id: "while draining" });
  await client.close();
  await embedded.stop();
  process.stdin.destroy();
});
console.log(embedded.uri);
