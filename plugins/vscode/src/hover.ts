// Says what to evaluate under the mouse. VS Code's own guess would show this frame's `i` for any other function's.

import * as vscode from "vscode";

import { TYPE, ask, focused, rangeOf } from "./protocol";

async function provideEvaluatableExpression(
  document: vscode.TextDocument,
  { line, character }: vscode.Position,
): Promise<vscode.EvaluatableExpression | undefined> {
  const place = focused();
  if (place?.frameId === undefined) {
    return undefined;
  }
  const found = await ask(place.session, "offsight/expressionAt", {
    frameId: place.frameId,
    path: document.uri.fsPath,
    text: document.getText(),
    line: line + 1,
    column: character + 1,
  });
  return found.expression === undefined
    ? undefined
    : new vscode.EvaluatableExpression(rangeOf(found), found.expression);
}

/** A provider turns VS Code's guess off for every debugger, so there is one only while ours has the focus. */
export function registerHover(): vscode.Disposable[] {
  let provider: vscode.Disposable | undefined;
  const follow = (session?: vscode.DebugSession) => {
    provider?.dispose();
    provider =
      session?.type === TYPE
        ? vscode.languages.registerEvaluatableExpressionProvider({ scheme: "file" }, { provideEvaluatableExpression })
        : undefined;
  };
  return [vscode.debug.onDidChangeActiveDebugSession(follow), new vscode.Disposable(follow)];
}
