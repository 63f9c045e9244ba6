import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { admin } from "../api/client.js";
import { useLive } from "../api/live.js";
import { caller, may } from "../api/session.js";
import { isJson } from "../text/indent-json.js";
import { type Act, Failure, useAction } from "../ui/action.js";
import { type Bind, Check, Field } from "../ui/fields.js";
import { Card } from "../ui/layout.js";
import type { SpecDraft } from "./spec-draft.js";

/** With `repeating`, it leaves out what only a single job can have: an id and fixed times. */
export function SpecFields({ bind, repeating }: { bind: Bind<SpecDraft>; repeating?: boolean }): VNode {
  const { data: executors } = useLive("executors", 60_000, knownExecutors);
  const filled = (...names: (keyof SpecDraft)[]): boolean => names.some((name) => bind(name).value);
  const payload = bind("payload").value;
  const broken = /^\s*[[{]/.test(payload) && !isJson(payload);
  return (
    <Card title="Job">
      <div class="fields padded">
        <Field label="Title" hint="One line for people to read." {...bind("title")} />
        <Field
          label="Executor"
          placeholder="default"
          hint="The kind of runner that it needs."
          suggestions={executors}
          {...bind("executor")}
        />
        <Field label="Labels" hint="What the runner must offer, with commas." {...bind("labels")} />
        <Field
          label="Payload"
          rows={7}
          hint={
            broken
              ? "This is not valid JSON. It will be sent as typed all the same."
              : "Any text, JSON by convention. It is sent as typed."
          }
          {...bind("payload")}
        />
      </div>
      <Group title="Priority and timing" open={filled("priority", "delay", "startWithin")}>
        <Field label="Priority" placeholder="0" hint="From -1000 to 1000. Higher runs first." {...bind("priority")} />
        <Field label="Delay" hint="Such as 90s or 1h 30m." {...bind("delay")} />
        <Field
          label="Start within"
          hint="It expires if it has not started this long after it is due."
          {...bind("startWithin")}
        />
        {!repeating && (
          <Field label="Run at" kind="time" hint="In place of a delay. In your time zone." {...bind("runAt")} />
        )}
        {!repeating && (
          <Field label="Start by" kind="time" hint="It expires if it has not started by then." {...bind("startBy")} />
        )}
      </Group>
      <Group title="Attempts and timeout" open={filled("maxAttempts", "timeout", "firstBackoff", "longestBackoff")}>
        <Field label="Attempts" hint="Empty is the server's default." {...bind("maxAttempts")} />
        <Field label="Timeout" hint="For each attempt, such as 10m." {...bind("timeout")} />
        <Field label="First backoff" placeholder="1s" hint="It doubles after each failure." {...bind("firstBackoff")} />
        <Field label="Longest backoff" placeholder="10m" {...bind("longestBackoff")} />
      </Group>
      <Group title="Concurrency" open={filled("key")}>
        <Field label="Concurrency key" hint="Jobs that share a key take turns." {...bind("key")} />
        <Field label="Concurrency limit" placeholder="1" hint="How many of them may run at once." {...bind("limit")} />
        <Check {...bind("supersede")}>Cancel the older unfinished jobs of this key</Check>
      </Group>
      <Group title={repeating ? "Metadata" : "Id and metadata"} open={filled("metadata")}>
        {!repeating && <Field label="Id" hint="One id is one job. Empty gets a new one." {...bind("id")} />}
        <Field label="Metadata" rows={3} hint="One key=value on each line." {...bind("metadata")} />
      </Group>
    </Card>
  );
}

async function knownExecutors(signal: AbortSignal): Promise<string[]> {
  if (!may("readFleet")) return caller.peek()?.executors ?? [];
  return (await admin.getStats({}, { signal })).executors.map(({ executor }) => executor);
}

function Group(props: { title: string; open: boolean; children: ComponentChildren }): VNode {
  const [startsOpen] = useState(props.open);
  return (
    <details class="group" open={startsOpen}>
      <summary>{props.title}</summary>
      <div class="fields">{props.children}</div>
    </details>
  );
}

export function PageForm(props: { verb: string; back: string; act: Act; children: ComponentChildren }): VNode {
  const { busy, failure, run } = useAction();
  function submit(event: Event): void {
    event.preventDefault();
    void run(props.act);
  }
  return (
    <form class="stack page-form" onSubmit={submit}>
      {props.children}
      <Failure text={failure} />
      <div class="row">
        <button type="submit" class="primary" aria-busy={busy}>
          {props.verb}
        </button>
        <a class="button quiet" href={props.back}>
          Discard
        </a>
      </div>
    </form>
  );
}
