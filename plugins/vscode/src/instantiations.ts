// Offers the code that a watch needed and the program lacks, as a quick fix at the frame's line.

import * as path from "node:path";
import * as vscode from "vscode";

import { type MissingCode, TYPE } from "./protocol";

type Offer = MissingCode & { session: string };

function diagnosticOf({ expression, line }: Offer): vscode.Diagnostic {
  const message = `The program has no code for \`${expression}\`, so a plain debugger cannot evaluate it.`;
  const range = new vscode.Range(line - 1, 0, line - 1, Number.MAX_SAFE_INTEGER);
  return Object.assign(new vscode.Diagnostic(range, message, vscode.DiagnosticSeverity.Information), { source: TYPE });
}

function fixOf({ expression, file, edits }: Offer): vscode.CodeAction {
  const title = `Add the instantiation for \`${expression}\` to ${path.basename(file)}`;
  const fix = new vscode.CodeAction(title, vscode.CodeActionKind.QuickFix);
  fix.edit = new vscode.WorkspaceEdit();
  for (const { line, text } of edits) {
    fix.edit.insert(vscode.Uri.file(file), new vscode.Position(line - 1, 0), text);
  }
  return fix;
}

/** The offer after a change of a file. It ends once it is taken, or if one of its lines is edited. */
function moved(offer: Offer, changed: string, { range, text }: vscode.TextDocumentContentChangeEvent): Offer[] {
  const added = text.split("\n").length - 1 - (range.end.line - range.start.line);
  const isWholeLines = range.isEmpty && range.start.character === 0 && text.endsWith("\n");
  const follow = (file: string, line: number) => {
    if (file !== changed || line - 1 < range.start.line) {
      return line;
    }
    return line - 1 > range.end.line || isWholeLines ? line + added : NaN;
  };
  const line = follow(offer.path, offer.line);
  const edits = offer.edits.map((edit) => ({ ...edit, line: follow(offer.file, edit.line) }));
  const isTaken = offer.file === changed && offer.edits.some((edit) => edit.text === text.replaceAll("\r", ""));
  return isTaken || [line, ...edits.map((edit) => edit.line)].some(isNaN) ? [] : [{ ...offer, line, edits }];
}

export function registerInstantiations(): vscode.Disposable[] {
  const diagnostics = vscode.languages.createDiagnosticCollection();
  let offers: Offer[] = [];
  const keep = (kept: Offer[]) => {
    offers = kept;
    diagnostics.clear();
    diagnostics.set(offers.map((offer) => [vscode.Uri.file(offer.path), [diagnosticOf(offer)]]));
  };
  const provideCodeActions = ({ uri }: vscode.TextDocument, { start }: vscode.Range) =>
    offers.filter((offer) => offer.path === uri.fsPath && offer.line - 1 === start.line).map(fixOf);

  return [
    vscode.Disposable.from(diagnostics),
    vscode.languages.registerCodeActionsProvider({ scheme: "file" }, { provideCodeActions }),
    vscode.debug.onDidReceiveDebugSessionCustomEvent(({ session, event, body }) => {
      if (event !== "offsight/missingCode") {
        return;
      }
      const offer = { ...(body as MissingCode), session: session.id };
      // The adapter's lines are those on disk.
      const isEdited = ({ isDirty, uri }: vscode.TextDocument) =>
        isDirty && [offer.path, offer.file].includes(uri.fsPath);
      if (!vscode.workspace.textDocuments.some(isEdited)) {
        keep([...offers.filter((other) => other.edits[0]?.text !== offer.edits[0]?.text), offer]);
      }
    }),
    vscode.workspace.onDidChangeTextDocument(({ document: { uri }, contentChanges }) => {
      if (uri.scheme === "file" && offers.length > 0) {
        // The changes come from the end of the file to its start, so each one's lines still hold.
        keep(contentChanges.reduce((all, change) => all.flatMap((offer) => moved(offer, uri.fsPath, change)), offers));
      }
    }),
    vscode.debug.onDidTerminateDebugSession(({ id }) => {
      keep(offers.filter(({ session }) => session !== id));
    }),
  ];
}
