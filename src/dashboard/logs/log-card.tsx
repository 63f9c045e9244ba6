import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Job } from "../../../gen/leasehold/v1/job_pb.js";
import { logs } from "../api/client.js";
import { useLive } from "../api/live.js";
import { ActionButton } from "../ui/action.js";
import { Card, Pending } from "../ui/layout.js";
import { isFinal } from "../ui/values.js";
import { pieces } from "./ansi.js";
import { droppedNote, type Line, LogBuffer } from "./log-buffer.js";

const READ_TIMEOUT_MS = 120_000;
/** Past this many pieces, the rest of a line loses its colours, which keeps the page's elements few. */
const MAX_PIECES = 24;

export function LogCard({ job }: { job: Job }): VNode {
  const [picked, setPicked] = useState<number | undefined>(undefined);
  if (job.attempt === 0) {
    return (
      <Card title="Log">
        <p class="pending">
          {isFinal(job.state) ? "This job never ran." : "Output shows here once a runner takes the job."}
        </p>
      </Card>
    );
  }
  const attempt = picked ?? job.attempt;
  const live = attempt === job.attempt && job.runnerId !== "";
  const attempts = [...new Set([job.attempt, attempt, ...job.history.map(({ number }) => number)])].sort(
    (a, b) => b - a,
  );
  const tools = (
    <>
      {live && <span class="badge running">live</span>}
      {attempts.length > 1 && (
        <select
          aria-label="Attempt"
          value={attempt}
          // Picking the latest goes back to following each new attempt.
          onChange={({ currentTarget: { value } }) =>
            setPicked(Number(value) === job.attempt ? undefined : Number(value))
          }
        >
          {attempts.map((number) => (
            <option key={number} value={number}>
              Attempt {number}
            </option>
          ))}
        </select>
      )}
      <ActionButton act={() => download(job.id, attempt)}>Download</ActionButton>
    </>
  );
  return (
    <Card title="Log" tools={tools}>
      <AttemptLog key={attempt} jobId={job.id} attempt={attempt} live={live} />
    </Card>
  );
}

/** Asks each second for what is new, rather than hold one of the browser's six connections with a followed stream. */
function AttemptLog({ jobId, attempt, live }: { jobId: string; attempt: number; live: boolean }): VNode {
  const [buffer] = useState(() => new LogBuffer());
  const final = useRef<Line[] | undefined>(undefined);
  const { data: lines, error } = useLive("log", 1000, async (signal) => {
    if (final.current) return final.current;
    const request = { jobId, attempt, offset: buffer.offset };
    for await (const piece of logs.readLog(request, { signal, timeoutMs: READ_TIMEOUT_MS })) buffer.append(piece);
    // A read that began after the attempt ended has had all that there will ever be.
    if (!live) final.current = buffer.lines();
    return buffer.lines();
  });
  if (lines === undefined) return <Pending error={error} />;
  if (lines.length === 0) return <p class="pending">{live ? "No output yet." : "This attempt wrote no output."}</p>;
  return <Terminal lines={lines} />;
}

function Terminal({ lines }: { lines: Line[] }): VNode {
  const box = useRef<HTMLDivElement>(null);
  // While the reader has scrolled up, the lines stand still.
  const [frozen, setFrozen] = useState<Line[] | undefined>(undefined);
  const shown = frozen ?? lines;
  useLayoutEffect(() => {
    if (frozen === undefined) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [shown, frozen]);

  function onScroll({ currentTarget: { scrollHeight, scrollTop, clientHeight } }: { currentTarget: Element }): void {
    setFrozen(scrollHeight - scrollTop - clientHeight < 24 ? undefined : shown);
  }

  return (
    <div class="terminal">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a box that scrolls must be in reach of the keyboard */}
      <div ref={box} role="log" aria-label="Output" aria-live="off" tabIndex={0} onScroll={onScroll}>
        {shown[0]?.id !== 0 && <div class="note">[Only the end is shown. Download the log for the rest.]</div>}
        {shown.map((line) => (
          <LogLine key={line.id} text={line.text} note={line.note} />
        ))}
      </div>
      {frozen && (
        <button type="button" onClick={() => setFrozen(undefined)}>
          Jump to the end
        </button>
      )}
    </div>
  );
}

function LogLine({ text, note }: Omit<Line, "id">): VNode {
  return useMemo(() => {
    const all = pieces(text);
    return (
      <div class={note ? "note" : undefined}>
        {all
          .slice(0, MAX_PIECES)
          .map((piece) => (piece.classes ? <span class={piece.classes}>{piece.text}</span> : piece.text))}
        {all.slice(MAX_PIECES).reduce((rest, piece) => rest + piece.text, "")}
      </div>
    );
  }, [text, note]);
}

async function download(jobId: string, attempt: number): Promise<string> {
  const parts: BlobPart[] = [];
  for await (const { data, skipped } of logs.readLog({ jobId, attempt }, { timeoutMs: READ_TIMEOUT_MS })) {
    if (skipped > 0n) parts.push(`\n${droppedNote(skipped)}\n`);
    parts.push(data.slice());
  }
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  link.download = `${jobId.replace(/[^\w-]+/g, "_").slice(0, 100)}-attempt-${attempt}.log`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return `Downloaded ${link.download}.`;
}
