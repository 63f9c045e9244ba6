/** Fills a database with jobs that the product's own code made, without the cost of a call for each. */
import { MongoClient } from "mongodb";
import { newRev, newSecret, sequencer } from "../../dist/src/queue/ids.js";
import { checkSpec, newJob } from "../../dist/src/queue/spec.js";
import { admit, endAttempt, grant } from "../../dist/src/queue/transitions.js";
import { toDocument } from "../../dist/src/store/jobs/document.js";
import { batchesOf, payloadOf, QUEUE, resultOf } from "../systems/jobs.js";
import { inParallel } from "./measure.js";
import { startLeasehold } from "./services.js";

export const DAY_MS = 86_400_000;
export const SEEDED_EXECUTORS = ["mail", "video", "report", "backup", "index", "deploy", "import"];
const RARE_OUTCOMES = ["failed", "failed", "cancelled", "lease-expired"];

function queued(input, n, seq, at) {
  return newJob(checkSpec({ ...input, payload: payloadOf(n) }, "spec", 1), seq, at);
}

/** The moduli share no factor, so that each filter cuts across the others. */
function assorted(n) {
  return {
    executor: SEEDED_EXECUTORS[n % SEEDED_EXECUTORS.length],
    labels: n % 9 === 0 ? ["gpu"] : [],
    metadata: n % 11 === 0 ? [["team", "search"]] : [],
  };
}

function finished(n, seq, at) {
  const fresh = queued({ ...assorted(n), concurrency: n % 101 === 0 ? { key: "tenant" } : undefined }, n, seq, at);
  const terms = { runner: "past", credential: "", duration: 30_000 };
  const leased = grant(admit(fresh, fresh.ticket, at), terms, newSecret(), at);
  const ending = { outcome: RARE_OUTCOMES[n % 100] ?? "succeeded", result: resultOf(n) };
  return { ...endAttempt(leased, leased.lease, ending, at, { cancelGraceMs: 0 }), followUpAt: undefined };
}

const KINDS = {
  finished,
  queued: (n, seq, at) => queued(assorted(n), n, seq, at),
  // These two share the measured jobs' executor, and the second their route too.
  unmatched: (n, seq, at) => queued({ executor: QUEUE, labels: [`pool-${n % 20}`] }, n, seq, at),
  future: (n, seq, at) => queued({ executor: QUEUE, delay: 30 * DAY_MS }, n, seq, at),
};

/** @param counts How many jobs of each kind. Each kind's creation times spread over the last day. */
export async function seed({ mongoUri }, counts) {
  const client = new MongoClient(mongoUri, { ignoreUndefined: true, writeConcern: { w: 1 } });
  try {
    const jobs = client.db().collection("jobs");
    for (const [kind, count] of Object.entries(counts)) {
      const nextSeq = sequencer();
      const first = Date.now() - DAY_MS;
      const documentOf = (n) => {
        const at = first + Math.floor((n * DAY_MS) / count);
        return toDocument({ ...KINDS[kind](n, nextSeq(at), at), rev: newRev() });
      };
      await inParallel(batchesOf(count), 3, (batch) => jobs.insertMany(batch.map(documentOf), { ordered: false }));
    }
    // The server must count anew, and no checkpoint of all this may fall into a measurement.
    await client.db().collection("tallies").deleteMany({});
    await client.db().admin().command({ fsync: 1 });
  } finally {
    await client.close();
  }
}

/** The server with a million finished and 100,000 queued jobs, which lasts until the end of the run. */
export function largeServer(context) {
  return context.runScope.once("large", async () => {
    const server = await startLeasehold({ ...context, scope: context.runScope, profileFolder: undefined });
    await seed(server, { finished: context.size(1_000_000, 20_000), queued: context.size(100_000, 2000) });
    return server;
  });
}
