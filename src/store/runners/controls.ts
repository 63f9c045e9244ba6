import type { Collection } from "mongodb";
import type { Database } from "../database.js";

/** An operator's pause of an executor, or drain of a runner. */
export interface Control {
  kind: "pause" | "drain";
  name: string;
  until?: number;
}

function controlsOf(database: Database): Collection<Control & { _id: string }> {
  return database.collection("controls");
}

export function readControls(database: Database): Promise<Control[]> {
  return database.run("controls", () => controlsOf(database).find({}, { batchSize: 10_000 }).toArray());
}

export async function putControl(database: Database, control: Control): Promise<void> {
  const filter = { _id: `${control.kind}:${control.name}` };
  await database.run("controls", () => controlsOf(database).replaceOne(filter, control, { upsert: true }));
}

/** With `until`, only a control that ends then is removed, and not one that has replaced it. */
export async function removeControl(database: Database, { kind, name, until }: Control): Promise<void> {
  await database.run("controls", async () => {
    const filter = { _id: `${kind}:${name}`, until };
    const { deletedCount } = await controlsOf(database).deleteOne(filter);
    // A primary that is cut off acknowledges a write that matches nothing.
    if (deletedCount === 0) await controlsOf(database).findOne(filter, database.confirmed);
  });
}
