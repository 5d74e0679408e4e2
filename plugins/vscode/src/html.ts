// Pages for webviews. They have no script, and whatever is put into one stays text.

import { randomUUID } from "node:crypto";

export class Markup {
  constructor(readonly text: string) {}
}

type Piece = string | number | Markup | Markup[];

function written(piece: Piece): string {
  if (piece instanceof Markup) {
    return piece.text;
  }
  if (Array.isArray(piece)) {
    return piece.map(written).join("");
  }
  return String(piece).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Escapes every piece that is not itself markup. */
export function html(parts: TemplateStringsArray, ...pieces: Piece[]): Markup {
  return new Markup(String.raw({ raw: parts }, ...pieces.map(written)));
}

const STYLE = new Markup(`
  h1, pre, td { font-family: var(--vscode-editor-font-family); }
  h1 { font-size: 1.3em; }
  th { text-align: left; font-weight: normal; padding-right: 1em; color: var(--vscode-descriptionForeground); }
  img, svg { display: block; max-width: 100%; max-height: none; margin: 1em 0; }
  svg text { fill: var(--vscode-foreground); font-size: 11px; }
  svg rect { fill: var(--vscode-charts-blue); }
  svg path { fill: none; stroke: var(--vscode-charts-blue); stroke-width: 1.5; stroke-linecap: round; }
  svg line { stroke: var(--vscode-charts-lines); }
`);

export function page(body: Markup): string {
  const nonce = randomUUID();
  const policy = `default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'nonce-${nonce}'`;
  return html`<!DOCTYPE html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${policy}" />
        <style nonce="${nonce}">${STYLE}</style>
      </head>
      <body>${body}</body>
    </html>`.text;
}
