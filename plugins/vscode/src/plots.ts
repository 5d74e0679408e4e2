// Plots an array, or a number across threads and lanes.

import * as vscode from "vscode";

import { type Markup, html, page } from "./html";
import { type Plot, ask, focused, messageOf } from "./protocol";

/** The size of a chart, and the room for its labels. */
const [WIDTH, HEIGHT, LEFT, TOP, BELOW] = [560, 160, 90, 8, 22];

type Ends = [string | number, string | number];

/** `marks` lie in the chart's own area. The labels are those of each axis's two ends. */
function chart(title: string, marks: Markup[], [left, right]: Ends, [low, high]: Ends): Markup {
  return html`<svg role="img" aria-label="${title}" width="${LEFT + WIDTH}" viewBox="${-LEFT} ${-TOP} ${LEFT + WIDTH + TOP} ${TOP + HEIGHT + BELOW}">
    <line y2="${HEIGHT}" /><line y1="${HEIGHT}" x2="${WIDTH}" y2="${HEIGHT}" />${marks}
    <text x="-6" y="4" text-anchor="end">${high}</text>
    <text x="-6" y="${HEIGHT}" text-anchor="end">${low}</text>
    <text y="${HEIGHT + 16}">${left}</text>
    <text x="${WIDTH / 2}" y="${HEIGHT + 16}" text-anchor="middle">${title}</text>
    <text x="${WIDTH}" y="${HEIGHT + 16}" text-anchor="end">${right}</text>
  </svg>`;
}

/** A value that is not finite leaves a gap. */
function curve({ values, report }: Plot): Markup[] {
  const finite = values.filter((value) => value !== null);
  if (values.length < 2 || finite.length === 0) {
    return [];
  }
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  // Halves, since the span of two doubles may be too large for one.
  const height = (value: number) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
  const steps = values.map((value, index) => {
    if (value === null) {
      return "";
    }
    const point = `${(WIDTH * index) / (values.length - 1)} ${HEIGHT * (1 - height(value))}`;
    return typeof values[index - 1] === "number" ? `L${point}` : `M${point}h0`;
  });
  const ends: Ends = [report.minimum ?? "", report.maximum ?? ""];
  return [chart("values by index", [html`<path d="${steps.join("")}" />`], [0, values.length - 1], ends)];
}

function histogram({ report: { histogram: bins } }: Plot): Markup[] {
  const [most, width] = [Math.max(...bins.map((bin) => bin.count)), WIDTH / bins.length];
  const bars = bins.map(({ from, to, count }, index) => {
    // One outlier among millions still shows.
    const height = count === 0 ? 0 : Math.max(1, (HEIGHT * count) / most);
    return html`<rect x="${index * width + 1}" y="${HEIGHT - height}" width="${width - 1}" height="${height}">
      <title>${count} from ${from} to ${to}</title>
    </rect>`;
  });
  return bins.length < 2 ? [] : [chart("histogram", bars, [bins[0]?.from ?? "", bins.at(-1)?.to ?? ""], [0, most])];
}

function body(plot: Plot): Markup {
  const { over, type, shape, places, count, minimum, maximum, mean, nans, infinities } = plot.report;
  const facts = {
    [over]: `${shape.length > 0 ? shape.join(" × ") : places} of ${type}`,
    minimum,
    maximum,
    mean,
    NaNs: nans || null,
    infinities: infinities || null,
    "without a value": places - count || null,
  };
  const rows = Object.entries(facts).flatMap(([name, fact]) =>
    fact === null ? [] : [html`<tr><th>${name}</th><td>${fact}</td></tr>`],
  );
  return html`<table>${rows}</table>${curve(plot)}
    <img alt="heat map" src="data:image/png;base64,${plot.picture}" />${histogram(plot)}`;
}

/** The views of variables and of watches pass their row. The command palette passes nothing. */
async function plot(row?: { variable?: { evaluateName?: string } }): Promise<void> {
  const expression =
    row?.variable?.evaluateName ??
    (await vscode.window.showInputBox({ prompt: "An array, or a number that each thread has" }));
  const place = focused();
  if (expression === undefined || place === undefined) {
    return;
  }
  const options = { enableScripts: false, localResourceRoots: [] };
  const panel = vscode.window.createWebviewPanel("offsight.plot", expression, vscode.ViewColumn.Beside, options);
  const { webview } = panel;
  const show = (content: Markup) => {
    webview.html = page(html`<h1>${expression}</h1>${content}`);
  };
  const closing = new AbortController();
  panel.onDidDispose(() => {
    closing.abort();
  });
  show(html`<p>Reading…</p>`);
  const content = await ask(place.session, "offsight/plot", { expression, frameId: place.frameId }).then(
    body,
    (error: unknown) => html`<p>${messageOf(error)}</p>`,
  );
  if (!closing.signal.aborted) {
    show(content);
  }
}

export function registerPlots(): vscode.Disposable[] {
  return [vscode.commands.registerCommand("offsight.plot", plot)];
}
