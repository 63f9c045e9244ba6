import { createHash } from "node:crypto";

/** A generator that gives the same choices for the same parts. */
export function seeded(...parts) {
  let drawn = 0;
  const next = () => createHash("sha256").update(`${parts}/${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (bound) => Math.floor(next() * bound);
  return {
    below,
    chance: (probability) => next() < probability,
    pick: (items) => items[below(items.length)],
    shuffle: (items) =>
      items
        .map((item) => ({ item, rank: next() }))
        .sort((a, b) => a.rank - b.rank)
        .map(({ item }) => item),
  };
}
