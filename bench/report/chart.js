import { median } from "../harness/measure.js";
import { figure } from "./text.js";

const PANELS = ["drain-500", "drain-100", "enqueue", "pickup"];
const MARGIN = 24;
const PANEL_WIDTH = 456;
const LABEL_WIDTH = 160;
const BAR_WIDTH = 220;
const LINE = 24;
const HEAD = 48;

function text(x, y, content, style = "") {
  return `<text x="${x}" y="${y}" class="${style}">${content}</text>`;
}

function panel({ title, series }, left, top) {
  const { unit } = series[0];
  const lowerIsBetter = unit === "ms";
  const ranked = series.toSorted((a, b) => (median(a.samples) - median(b.samples)) * (lowerIsBetter ? 1 : -1));
  const scale = BAR_WIDTH / Math.max(...series.flatMap(({ samples }) => samples));
  const x = (value) => Math.round(left + LABEL_WIDTH + Math.max(1, value * scale));
  const bars = ranked.flatMap(({ name, samples }, at) => {
    const y = top + HEAD + at * LINE;
    const [low, middle, high] = [Math.min(...samples), median(samples), Math.max(...samples)];
    const style = name === "Leasehold" ? "ours" : "peer";
    return [
      text(left + LABEL_WIDTH - 8, y + 12, name, `end ${style}-text`),
      `<rect x="${left + LABEL_WIDTH}" y="${y}" width="${x(middle) - left - LABEL_WIDTH}" height="16" rx="2" class="${style}"/>`,
      `<path d="M${x(low)} ${y + 8}H${x(high)}" class="spread"/>`,
      text(x(high) + 6, y + 12, figure(middle), `${style}-text`),
    ];
  });
  const hint = `${unit}, ${lowerIsBetter ? "lower" : "higher"} is better`;
  return [text(left, top + 14, title, "title"), text(left, top + 33, hint, "hint"), ...bars];
}

/** The rows that have peers, two to a line. */
export function chart(results) {
  const panels = results
    .filter(({ id, error }) => PANELS.includes(id) && !error)
    .map(({ title, series }) => ({ title, series: series.filter(({ error }) => !error) }))
    .filter(({ series }) => series.length > 0);
  const parts = [];
  let top = MARGIN;
  for (let at = 0; at < panels.length; at += 2) {
    const pair = panels.slice(at, at + 2);
    parts.push(...pair.flatMap((one, column) => panel(one, MARGIN + column * PANEL_WIDTH, top)));
    top += HEAD + LINE * Math.max(...pair.map(({ series }) => series.length)) + MARGIN;
  }
  const [width, height] = [2 * (MARGIN + PANEL_WIDTH), top + MARGIN];
  const key = "Bars are medians, and lines span the rounds. Only Leasehold and Temporal have a control plane.";
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" role="img">
<title>Leasehold beside other job queues</title>
<style>
text { font: 12px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328; }
.title { font-size: 14px; font-weight: 600; }
.hint { fill: #59636e; }
.end { text-anchor: end; }
.ours { fill: #2f6feb; }
.ours-text { font-weight: 700; }
.peer { fill: #b6bfc9; }
.spread { stroke: #1f2328; stroke-width: 1.5; }
</style>
<rect width="${width}" height="${height}" rx="8" fill="#fff"/>
${[...parts, text(MARGIN, top + 4, key, "hint")].join("\n")}
</svg>
`;
}
