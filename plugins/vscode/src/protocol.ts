// What `offsight dap` adds to the Debug Adapter Protocol. Lines and columns start at 1.

import * as vscode from "vscode";

export const TYPE = "offsight";

export interface Span {
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
}

export interface Plot {
  report: {
    over: string;
    type: string;
    places: number;
    count: number;
    shape: (number | null)[];
    minimum: string | null;
    maximum: string | null;
    mean: number | null;
    nans: number;
    infinities: number;
    histogram: { from: string; to: string; count: number }[];
  };
  /** A PNG in base64. */
  picture: string;
  /** Only for one short row. What is not finite is null. */
  values: (number | null)[];
}

/** The body of the event `offsight/missingCode`. */
export interface MissingCode {
  expression: string;
  /** Where the frame stands. */
  path: string;
  line: number;
  /** The source file that the code belongs in, and the lines to put before some of its own, or after its last. */
  file: string;
  edits: { line: number; text: string }[];
}

interface Requests {
  evaluate: [{ expression: string; frameId?: number; context: "repl" }, unknown];
  "offsight/explain": [{ threadId: number }, { text: string; mark: (Span & { path: string; message: string }) | null }];
  "offsight/plot": [{ expression: string; frameId?: number }, Plot];
  "offsight/expressionAt": [
    { frameId: number; path: string; text: string; line: number; column: number },
    (Span & { expression: string }) | { expression?: undefined },
  ];
}

export async function ask<Name extends keyof Requests>(
  session: vscode.DebugSession,
  name: Name,
  request: Requests[Name][0],
): Promise<Requests[Name][1]> {
  return (await session.customRequest(name, request)) as Requests[Name][1];
}

export function rangeOf(span: Span): vscode.Range {
  return new vscode.Range(span.line - 1, span.column - 1, span.endLine - 1, span.endColumn - 1);
}

/** The session that has the focus, if it is ours, and its frame. */
export function focused(): { session: vscode.DebugSession; frameId?: number } | undefined {
  const item = vscode.debug.activeStackItem;
  const session = item?.session ?? vscode.debug.activeDebugSession;
  if (session?.type !== TYPE) {
    return undefined;
  }
  return item instanceof vscode.DebugStackFrame ? { session, frameId: item.frameId } : { session };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A notification would make a link of `[text](command:…)`, which the program's own text may hold. */
export function complain(error: unknown): void {
  void vscode.window.showErrorMessage(messageOf(error).replaceAll("](", "] ("));
}
