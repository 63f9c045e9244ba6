/** The contract's limits. The runner checks them itself, as a value far over one would fail the whole call. */
const LIMITS = { result: 1 << 20, checkpoint: 64 << 10 };

/** Says what is wrong with a value of this size, if anything. */
export function oversize(what: keyof typeof LIMITS, bytes: number): string | undefined {
  if (bytes <= LIMITS[what]) return undefined;
  const limit = what === "result" ? "1 MiB" : "64 KiB";
  return `The ${what} is too large: ${bytes.toLocaleString("en-US")} bytes, and the limit is ${limit}. Store it elsewhere and pass a reference.`;
}
