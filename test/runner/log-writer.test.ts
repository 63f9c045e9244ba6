import { expect, test } from "vitest";
import { LogWriter } from "../../src/runner/log-writer.js";
import type { LogChunk } from "../../src/runner/messages.js";

const MIB = 1 << 20;

function writerWithNoReader() {
  const chunks: LogChunk[] = [];
  return { chunks, writer: new LogWriter((chunk) => chunks.push(chunk)) };
}

test("a writer that does not await keeps the start and the end, each at its true offset", () => {
  const { chunks, writer } = writerWithNoReader();
  for (let index = 0; index < 40; index++) void writer.write(Buffer.alloc(MIB, index));
  writer.flush();
  expect(chunks.reduce((sum, { data }) => sum + data.length, 0)).toBe(17 * MIB);
  expect([...new Set(chunks.map(({ data }) => data[0]))]).toEqual([0, ...Array.from({ length: 16 }, (_, i) => 24 + i)]);
  for (const { offset, data } of chunks) expect(data[0]).toBe(Math.floor(offset / MIB));
});

test.for(["acknowledged", "aborted"])("a writer that awaits is held back until it is %s", async (how) => {
  const { chunks, writer } = writerWithNoReader();
  let written = false;
  const writing = writer.write(Buffer.alloc(2 * MIB)).then(() => {
    written = true;
  });
  await new Promise(setImmediate);
  expect(written).toBe(false);
  if (how === "aborted") writer.stopHoldingBack();
  else writer.acknowledge(chunks.length, MIB);
  await writing;
});
