import type { Collection } from "mongodb";
import type { Database } from "../database.js";

/** An operator's pause of an executor, or drain of a runner. */
export interface Control {
  kind: "pause" | "drain";
  name: string;
  until?: number;
  /** The executors of the limited credential that set a drain. Runner ids are anyone's to choose, so it reaches no others. */
  scope?: string[];
}

function controlsOf(database: Database): Collection<Control & { _id: string }> {
  return database.collection("controls");
}

export function readControls(database: Database): Promise<Control[]> {
  return database.run("controls", () => controlsOf(database).find({}, { batchSize: 10_000 }).toArray());
}

export async function putControl(database: Database, control: Control): Promise<void> {
  const filter = { _id: [`${control.kind}:${control.name}`, ...(control.scope ?? [])].join("\n") };
  await database.run("controls", () => controlsOf(database).replaceOne(filter, control, { upsert: true }));
}

/** With `until` or `scope`, only a control that has just those is removed. */
export async function removeControl(database: Database, { kind, name, until, scope }: Control): Promise<void> {
  await database.run("controls", async () => {
    const filter = { kind, name, until, scope };
    const { deletedCount } = await controlsOf(database).deleteMany(filter);
    // A primary that is cut off acknowledges a write that matches nothing.
    if (deletedCount === 0) await controlsOf(database).findOne(filter, database.confirmed);
  });
}
