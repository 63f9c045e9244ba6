import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

test("every link in the manual leads to a file", () => {
  const pages = readdirSync("docs").filter((name) => name.endsWith(".md"));
  const targets = ["README.md", "CONTRIBUTING.md", ...pages.map((name) => join("docs", name))].flatMap((page) =>
    [...readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)#]+)/g)].map(([, link = ""]) =>
      join(dirname(page), link),
    ),
  );
  expect(targets.length).toBeGreaterThan(pages.length);
  expect(targets.filter((target) => !existsSync(target))).toEqual([]);
});

test("the tests that the page of promises quotes exist", () => {
  const citations = [...readFileSync("docs/promises.md", "utf8").matchAll(/\(\.\.\/(test\/[^)]+)\): ([^;|]+)/g)];
  expect(citations.length).toBeGreaterThan(10);
  for (const [, file = "", quotes = ""] of citations) {
    for (const [, words] of quotes.matchAll(/"([^"]+)"/g)) expect(readFileSync(file, "utf8"), file).toContain(words);
  }
});
