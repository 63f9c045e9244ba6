import { afterAll, beforeAll, expect, test } from "vitest";
import { startTestServer, type TestServer } from "../support/server.js";
import { tool } from "./tools.js";
import { blocksOf, terminal } from "./walk-through.js";

let first: TestServer;
let second: TestServer;

beforeAll(async () => {
  first = await startTestServer();
  second = await startTestServer({ mongoUri: first.mongoUri });
});

afterAll(() => Promise.all([first?.stop(), second?.stop()]));

test("grpcurl, with no proto files, holds a lease and is pushed a cancel that a second server took", async () => {
  const programs = [await tool("grpcurl"), await tool("jq")];
  const blocks = await blocksOf("examples/grpcurl.md");
  const isElsewhere = (block) => block.startsWith("# In a second terminal");

  const runner = terminal(
    blocks.filter((block) => !isElsewhere(block)),
    first.url,
    programs,
  );
  await expect.poll(runner.output).toContain('"sequence": 1');
  expect(runner.output()).toContain("leasehold.v1.QueueService\n");
  expect(runner.output()).toContain("rpc Heartbeat ( stream .leasehold.v1.HeartbeatRequest )");
  expect(runner.output()).toContain("// Names the runner to operators.");
  expect(runner.output()).not.toContain('"cancelRequested": true');

  expect(await terminal(blocks.filter(isElsewhere), second.url, programs).exited).toMatchObject({ code: 0 });
  await expect.poll(runner.output).toMatch(/"cancelRequested": true,\s+"reason": "changed my mind".*"push": true/s);

  runner.child.stdin.end();
  expect(await runner.exited).toEqual({ code: 0, output: expect.stringContaining('"state": "JOB_STATE_CANCELLED"') });
});

test("curl runs one job and hears of another's cancel, over HTTP/1.1 with Extend", async () => {
  const shell = terminal(await blocksOf("examples/curl.md"), first.url, [await tool("curl"), await tool("jq")]);
  const promised = await blocksOf("examples/curl.md", "text");
  expect(await shell.exited).toEqual({ code: 0, output: promised.join("") });
});
