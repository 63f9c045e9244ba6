import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { count } from "../text/format.js";
import { indentJson } from "../text/indent-json.js";
import { ActionButton } from "../ui/action.js";
import { Card } from "../ui/layout.js";

const PREVIEW_LENGTH = 20_000;

/** A payload, a result or a checkpoint. */
export function TextCard({ title, text }: { title: string; text: string }): VNode {
  const [raw, setRaw] = useState(false);
  const [whole, setWhole] = useState(false);
  const indented = useMemo(() => indentJson(text), [text]);
  const shown = raw ? text : indented;
  const cut = !whole && shown.length > PREVIEW_LENGTH;

  async function copy(): Promise<string> {
    await navigator.clipboard.writeText(text);
    return `Copied the ${title.toLowerCase()}.`;
  }

  const tools = (
    <>
      {indented !== text && (
        <button type="button" aria-pressed={raw} onClick={() => setRaw(!raw)}>
          Raw
        </button>
      )}
      {text !== "" && window.isSecureContext && <ActionButton act={copy}>Copy</ActionButton>}
    </>
  );
  return (
    <Card title={title} tools={tools}>
      {text === "" ? (
        <p class="pending">Empty.</p>
      ) : (
        <pre class="text">{cut ? shown.slice(0, PREVIEW_LENGTH) : shown}</pre>
      )}
      {cut && (
        <div class="card-foot">
          <button type="button" onClick={() => setWhole(true)}>
            Show all {count(shown.length)} characters
          </button>
        </div>
      )}
    </Card>
  );
}
