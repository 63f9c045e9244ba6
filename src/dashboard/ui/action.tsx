import { signal } from "@preact/signals";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { isOutage, messageOf } from "../api/client.js";
import { refresh } from "../api/live.js";

const toast = signal<{ text: string; failed: boolean } | undefined>(undefined);

export function Toast(): VNode {
  const shown = toast.value;
  useEffect(() => {
    const timer = setTimeout(() => (toast.value = undefined), shown?.failed ? 12_000 : 5000);
    return () => clearTimeout(timer);
  }, [shown]);
  return <div role="status">{shown && <div class={`toast ${shown.failed ? "bad" : "good"}`}>{shown.text}</div>}</div>;
}

/** Does something, and gives the sentence that tells the user it is done. */
export type Act = () => Promise<string>;

interface Action {
  busy: boolean;
  failure: string;
  /** Runs one act at a time. Gives why it failed, "" when it did not, and undefined when another was under way. */
  run(act: Act): Promise<string | undefined>;
}

export function useAction(): Action {
  const [state, setState] = useState({ busy: false, failure: "" });
  const running = useRef(false);
  async function run(act: Act): Promise<string | undefined> {
    if (running.current) return undefined;
    running.current = true;
    setState({ busy: true, failure: "" });
    let failure = "";
    try {
      toast.value = { text: await act(), failed: false };
    } catch (error) {
      failure = messageOf(error) + (isOutage(error) ? " The change may or may not have been made." : "");
    }
    running.current = false;
    setState({ busy: false, failure });
    refresh();
    return failure;
  }
  return { ...state, run };
}

/** A button for what is easy to undo, and so needs no confirmation. */
export function ActionButton({ act, children }: { act: Act; children: ComponentChildren }): VNode {
  const { busy, run } = useAction();
  async function click(): Promise<void> {
    const failure = await run(act);
    if (failure) toast.value = { text: failure, failed: true };
  }
  return (
    <button type="button" aria-busy={busy} onClick={click}>
      {children}
    </button>
  );
}

export function Failure({ text }: { text: string }): VNode | null {
  return text === "" ? null : (
    <p class="failure" role="alert">
      {text}
    </p>
  );
}
