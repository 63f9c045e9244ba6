import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chart } from "./chart.js";
import { hardware, table } from "./text.js";

const PAGE = new URL("../../docs/benchmarks.md", import.meta.url);
const MARKED = /(<!-- results:start -->\n).*(<!-- results:end -->)/s;

/** Writes benchmarks.md and its chart into `docsFolder`, from the results of whichever rows have one. */
export function report(ids, resultsFolder, docsFolder) {
  const files = ids.map((id) => join(resultsFolder, `${id}.json`)).filter(existsSync);
  if (files.length === 0) throw new Error(`There are no results in ${resultsFolder}. Run the benchmark first.`);
  const results = files.map((file) => JSON.parse(readFileSync(file, "utf8")));
  const page = readFileSync(PAGE, "utf8");
  if (!MARKED.test(page)) throw new Error("docs/benchmarks.md has lost its results:start and results:end markers.");
  const section = ["![Leasehold beside other job queues](images/benchmarks.svg)", table(results), hardware(results)];
  mkdirSync(join(docsFolder, "images"), { recursive: true });
  writeFileSync(join(docsFolder, "images", "benchmarks.svg"), chart(results));
  const path = join(docsFolder, "benchmarks.md");
  writeFileSync(
    path,
    page.replace(MARKED, (_, start, end) => `${start}\n${section.join("\n\n")}\n\n${end}`),
  );
  console.log(`Wrote ${path}`);
}
