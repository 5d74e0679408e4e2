// The editor for cores. It starts a session, and gives way to the source.
//
// VS Code allows no session in a workspace that is not trusted. There it shows what the binary alone can explain.

import { execFile } from "node:child_process";
import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";

import { type Markup, html, page } from "./html";
import { TYPE, messageOf } from "./protocol";
import { openCore } from "./sessions";
import { program } from "./settings";

const EDITOR = "offsight.core";
const DEBUG_VIEW = "workbench.view.debug";
const TRUST = "workbench.trust.manage";

/** A script or a source file may have a core's name. Every core and compressed file has a control byte early on. */
async function isText(file: string): Promise<boolean> {
  const handle = await fs.open(file);
  try {
    const { buffer, bytesRead } = await handle.read(Buffer.alloc(512));
    return buffer.subarray(0, bytesRead).every((byte) => byte >= 9);
  } finally {
    await handle.close();
  }
}

/** It starts no compiler, and runs none of the program's code. */
function explainFromBinary(core: vscode.Uri, signal: AbortSignal): Promise<string> {
  const folder = vscode.workspace.getWorkspaceFolder(core);
  const words = ["explain", "--no-compile", "--no-calls", `--core=${core.fsPath}`];
  const options = { cwd: folder?.uri.fsPath ?? path.dirname(core.fsPath), signal };
  return new Promise((resolve) => {
    execFile(program(folder), words, options, (error, output, problems) => {
      resolve(output + problems || messageOf(error));
    });
  });
}

/** Disposing of the panel would give an error while VS Code still opens it. */
async function close(core: vscode.Uri): Promise<void> {
  const isOwn = ({ input }: vscode.Tab) =>
    input instanceof vscode.TabInputCustom && input.viewType === EDITOR && input.uri.toString() === core.toString();
  await vscode.window.tabGroups.close(
    vscode.window.tabGroups.all.flatMap(({ tabs }) => tabs.filter(isOwn)),
    true,
  );
}

/** What the editor shows in the end. There is nothing if it has given way. `open` has the cores that have a session. */
async function content(core: vscode.Uri, open: Set<string>, closed: AbortSignal): Promise<Markup | undefined> {
  const heading = html`<h1>${path.basename(core.fsPath)}</h1>`;
  if (await isText(core.fsPath)) {
    await vscode.commands.executeCommand("vscode.openWith", core, "default");
    return undefined;
  }
  if (!vscode.workspace.isTrusted) {
    return html`${heading}<pre>${await explainFromBinary(core, closed)}</pre>
      <p><a href="command:${TRUST}">Trust this workspace</a> for the source, the variables and watches.</p>`;
  }
  if (open.has(core.toString())) {
    return html`${heading}<p>It is open in <a href="command:${DEBUG_VIEW}">Run and Debug</a>.</p>`;
  }
  open.add(core.toString());
  if (await openCore(core).catch(() => false)) {
    return undefined;
  }
  open.delete(core.toString());
  return html`${heading}<pre>${await explainFromBinary(core, closed)}</pre>
    <p>No session could start. The setting <code>offsight.attach</code> takes <code>exe</code> and other fields.</p>`;
}

export function registerCores(): vscode.Disposable[] {
  const open = new Set<string>();
  const editor: vscode.CustomReadonlyEditorProvider = {
    openCustomDocument: (uri) => ({ uri, dispose: () => undefined }),
    resolveCustomEditor({ uri }, panel) {
      const closing = new AbortController();
      const start = async () => {
        panel.webview.html = page(html`<p>Opening ${path.basename(uri.fsPath)}…</p>`);
        const shown = await content(uri, open, closing.signal).catch(
          (error: unknown) => html`<pre>${messageOf(error)}</pre>`,
        );
        if (shown === undefined) {
          await close(uri);
        } else if (!closing.signal.aborted) {
          panel.webview.html = page(shown);
        }
      };
      const trusting = vscode.workspace.onDidGrantWorkspaceTrust(start);
      panel.onDidDispose(() => {
        closing.abort();
        trusting.dispose();
      });
      panel.webview.options = { enableScripts: false, enableCommandUris: [TRUST, DEBUG_VIEW], localResourceRoots: [] };
      void start();
    },
  };
  return [
    vscode.window.registerCustomEditorProvider(EDITOR, editor),
    vscode.debug.onDidTerminateDebugSession(({ type, configuration }) => {
      if (type === TYPE) {
        open.delete(String(configuration.coreUri));
      }
    }),
  ];
}
