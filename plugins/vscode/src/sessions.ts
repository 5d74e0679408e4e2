// Starting the adapter, and moving in a session.

import * as fs from "node:fs/promises";
import * as path from "node:path";
import * as vscode from "vscode";

import { TYPE, ask, complain, focused } from "./protocol";
import { attachDefaults, program } from "./settings";

export async function openCore(core: vscode.Uri): Promise<boolean> {
  const name = path.basename(core.fsPath);
  // VS Code would take a `${…}` in a path for a variable, and run the command that it names.
  const configuration = { type: TYPE, request: "attach", name: name.replaceAll("$", "_"), coreUri: core.toString() };
  return vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(core), configuration);
}

function complete(
  folder: vscode.WorkspaceFolder | undefined,
  given: vscode.DebugConfiguration,
): vscode.DebugConfiguration {
  const configuration: vscode.DebugConfiguration = { ...attachDefaults(folder), ...given, missingCodeEvents: true };
  if (typeof given.coreUri === "string") {
    configuration.core = vscode.Uri.parse(given.coreUri).fsPath;
  }
  // A picker or an input gives a string.
  for (const field of ["pid", "job"].filter((field) => typeof given[field] === "string")) {
    configuration[field] = Number(given[field]);
  }
  // VS Code itself starts no session without trust, but this must not rest on that.
  return vscode.workspace.isTrusted ? configuration : { ...configuration, noCompile: true, noCalls: true };
}

function adapter({ workspaceFolder, configuration }: vscode.DebugSession): vscode.DebugAdapterExecutable {
  const core: unknown = configuration.core;
  const cwd = workspaceFolder?.uri.fsPath ?? (typeof core === "string" ? path.dirname(core) : undefined);
  return new vscode.DebugAdapterExecutable(program(workspaceFolder), ["dap"], { cwd });
}

/** The user's own processes, the newest first. */
async function processes(): Promise<vscode.QuickPickItem[]> {
  const describe = async (pid: string) => {
    const [words, owner] = await Promise.all([fs.readFile(`/proc/${pid}/cmdline`, "utf8"), fs.stat(`/proc/${pid}`)]);
    const isOwn = words !== "" && owner.uid === process.getuid?.();
    return isOwn ? [{ label: pid, description: words.replaceAll("\0", " ") }] : [];
  };
  const ids = (await fs.readdir("/proc")).filter((name) => /^\d+$/.test(name)).sort((a, b) => Number(b) - Number(a));
  // A process may end in between.
  return (await Promise.all(ids.map((pid) => describe(pid).catch(() => [])))).flat();
}

async function pickProcess(): Promise<string | undefined> {
  const options = { placeHolder: "The process to hold still until you disconnect", matchOnDescription: true };
  return (await vscode.window.showQuickPick(processes(), options))?.label;
}

async function attach(): Promise<void> {
  const pid = await pickProcess();
  if (pid !== undefined) {
    const configuration = { type: TYPE, request: "attach", name: `process ${pid}`, pid };
    await vscode.debug.startDebugging(vscode.workspace.workspaceFolders?.[0], configuration);
  }
}

async function open(chosen?: vscode.Uri): Promise<void> {
  const core = chosen ?? (await vscode.window.showOpenDialog({ title: "A core or a GPU's dump" }))?.[0];
  if (core !== undefined) {
    await openCore(core);
  }
}

/** The debug console's own commands move there, and the adapter has the editor follow. */
async function goTo(): Promise<void> {
  const isMove = (line: string) => /^(block|thread|rank) [^\n]+$/.test(line.trim());
  const expression = await vscode.window.showInputBox({
    prompt: "Such as `block 2,0,0 thread 5,2,0` or `rank 3`",
    validateInput: (line) => (isMove(line) ? undefined : "Start with `block`, `thread` or `rank`."),
  });
  const place = focused();
  if (expression !== undefined && place !== undefined) {
    await ask(place.session, "evaluate", { expression, frameId: place.frameId, context: "repl" }).catch(complain);
  }
}

export function registerSessions(): vscode.Disposable[] {
  return [
    vscode.debug.registerDebugConfigurationProvider(TYPE, {
      resolveDebugConfigurationWithSubstitutedVariables: complete,
    }),
    vscode.debug.registerDebugAdapterDescriptorFactory(TYPE, { createDebugAdapterDescriptor: adapter }),
    vscode.commands.registerCommand("offsight.open", open),
    vscode.commands.registerCommand("offsight.attach", attach),
    vscode.commands.registerCommand("offsight.pickProcess", pickProcess),
    vscode.commands.registerCommand("offsight.goTo", goTo),
  ];
}
