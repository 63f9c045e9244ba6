import type { MongoClient } from "mongodb";

/** The driver hears from each member every 2 s, and at once when the set changes. An election takes longer than this. */
const TRUSTED_MS = 4000;

/** Returns a check of whether the replica set has just one member that can be primary. Call it before connecting. */
export function watchSoleMember(client: MongoClient): () => boolean {
  let trustedUntil = 0;
  client.on("serverHeartbeatSucceeded", ({ reply }) => {
    trustedUntil = reply.hosts?.length === 1 ? performance.now() + TRUSTED_MS : 0;
  });
  return () => performance.now() < trustedUntil;
}
