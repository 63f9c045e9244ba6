import { execFile } from "node:child_process";
import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { beforeEach, expect, test } from "vitest";
import { digestOf } from "../../src/access/tokens.js";
import { readTokensFile } from "../../src/access/tokens-file.js";
import { cleanEnv, cliPath } from "../support/server.js";
import { tokensFile } from "./tokens.js";

const file = tokensFile();
beforeEach(() => rmSync(file.path, { force: true }));

async function tokens(...args: string[]) {
  const env = { ...cleanEnv(), LEASEHOLD_TOKENS_FILE: file.path };
  return (await promisify(execFile)(process.execPath, [cliPath, "tokens", ...args], { env })).stdout;
}

test("a token is printed once, kept only as a hash, listed without it, and revoked", async () => {
  const token = (await tokens("create", "ci", "--role", "producer,Viewer", "--executor", "build")).trim();
  const sha256 = digestOf(token).toString("hex");
  const shown = { name: "ci", roles: ["producer", "viewer"], executors: ["build"], created: expect.any(String) };
  expect(readTokensFile(file.path)).toEqual([{ ...shown, sha256 }]);
  expect(readFileSync(file.path, "utf8")).not.toContain(token);
  expect(statSync(file.path).mode & 0o777).toBe(0o600);
  expect(JSON.parse(await tokens("list", "--json"))).toEqual({ tokens: [shown] });
  expect(await tokens("list")).toMatch(/^ci +producer,viewer +build +\d{4}-/m);

  await expect(tokens("create", "ci", "--role", "operator")).rejects.toThrow("A token is named ci already");
  await expect(tokens("revoke", "cd")).rejects.toThrow("has that name");
  await tokens("revoke", "ci");
  expect(readTokensFile(file.path)).toEqual([]);
});

test("edits at the same time lose nothing, and keep the file's mode", async () => {
  await file.add("first", ["viewer"]);
  chmodSync(file.path, 0o640);
  await Promise.all(["a", "b", "c"].map((name) => file.add(name, ["runner"])));
  expect(
    readTokensFile(file.path)
      .map(({ name }) => name)
      .sort(),
  ).toEqual(["a", "b", "c", "first"]);
  expect(statSync(file.path).mode & 0o777).toBe(0o640);
});

const entry = { name: "ci", roles: ["runner"], executors: ["büro"], sha256: "ab".repeat(32) };
const text = JSON.stringify({ tokens: [entry] }, null, 2);
const withEntry = (change: object) => JSON.stringify({ tokens: [{ ...entry, ...change }] });

test.each([
  ["with a byte order mark and CRLF", Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["as UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
  ["with capitals and spaces", withEntry({ roles: [" Runner"], sha256: "AB".repeat(32) })],
])("a file saved %s reads the same", (_, content) => {
  writeFileSync(file.path, content);
  expect(readTokensFile(file.path)).toEqual([entry]);
});

test.each([
  [withEntry({ executor: ["a"] }), 'tokens[0]: Unrecognized key: "executor"'],
  [withEntry({ executors: [] }), "tokens[0].executors: must name an executor"],
  [withEntry({ roles: ["admin"] }), "tokens[0].roles[0]: Invalid option"],
  [withEntry({ name: "oidc:u-17" }), "tokens[0].name: must be 1 to 64"],
  [withEntry({ name: "anonymous" }), "tokens[0].name: is the name of callers"],
  [withEntry({ sha256: "lht_secret" }), "tokens[0].sha256: must be the SHA-256"],
  [JSON.stringify({ tokens: [entry, { ...entry, sha256: "cd".repeat(32) }] }), "tokens[1].name: repeats"],
  [text.replace('"name": "ci",', '"name": "ci",\n"roles": ["operator"],'), "line 6 repeats a key"],
  [text.replace('"ci"', "lht_secret"), "line 4 is not valid JSON"],
  [Buffer.from(text, "latin1"), "not UTF-8"],
])("a mistake in the file is named, and no value is quoted (%#)", (content, message) => {
  writeFileSync(file.path, content);
  expect(() => readTokensFile(file.path)).toThrow(message);
  expect(() => readTokensFile(file.path)).not.toThrow("lht_secret");
});
