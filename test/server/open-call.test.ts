import { IncomingMessage, ServerResponse } from "node:http";
import { Socket } from "node:net";
import { expect, test } from "vitest";
import { OpenCall } from "../../src/server/open-call.js";

const MIB = 1024 * 1024;

function openCall(memory = { held: 0 }) {
  const request = new IncomingMessage(new Socket());
  return new OpenCall(request, new ServerResponse(request), memory);
}

test("large requests share a bound, which small ones pass and a closed call gives back", () => {
  const memory = { held: 0 };
  const large = Array.from({ length: 32 }, () => openCall(memory));
  for (const call of large) call.hold(16 * MIB);

  expect(() => openCall(memory).hold(MIB)).toThrow("too many large requests");
  expect(() => openCall(memory).hold(1000)).not.toThrow();

  for (const call of large) call.close();
  // A decompression can end after its client has left.
  large[0]?.hold(16 * MIB);
  expect(memory.held).toBe(0);
});

test("a request that takes five minutes to arrive is cut, unless it is a stream", () => {
  const [unary, stream] = [openCall(), openCall()];
  stream.streaming = true;
  unary.inspect(unary.startedAt + 299_000, 60_000);
  expect(unary.signal.aborted).toBe(false);

  for (const call of [unary, stream]) call.inspect(call.startedAt + 301_000, 60_000);
  expect(`${unary.signal.reason}`).toContain("deadline_exceeded");
  expect(stream.signal.aborted).toBe(false);
});
