// Marks the culprit in the source. VS Code itself shows the adapter's explanation below the faulting line.

import * as vscode from "vscode";

import { TYPE, ask, rangeOf } from "./protocol";

export function registerFaults(): vscode.Disposable[] {
  const marks = new Map<string, vscode.DiagnosticCollection>();

  async function explain(item: vscode.DebugThread | vscode.DebugStackFrame): Promise<void> {
    const { session, threadId } = item;
    const own = vscode.languages.createDiagnosticCollection();
    marks.set(session.id, own);
    const { text, mark } = await ask(session, "offsight/explain", { threadId });
    if (!marks.has(session.id)) {
      return;
    }
    if (mark === null) {
      // Without the source, the console is the only place for it.
      vscode.debug.activeDebugConsole.appendLine(text);
      return;
    }
    const diagnostic = new vscode.Diagnostic(rangeOf(mark), mark.message);
    diagnostic.source = TYPE;
    own.set(vscode.Uri.file(mark.path), [diagnostic]);
    // If VS Code has fetched the stack twice, its focus is on the first copy, where it shows no explanation.
    if (vscode.debug.activeStackItem === item) {
      await vscode.commands.executeCommand("workbench.action.debug.callStackTop");
    }
  }

  return [
    vscode.debug.onDidChangeActiveStackItem((item) => {
      if (item?.session.type === TYPE && !marks.has(item.session.id)) {
        // An executable alone has nothing to explain.
        explain(item).catch(() => undefined);
      }
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => {
      marks.get(id)?.dispose();
      marks.delete(id);
    }),
  ];
}
