// The user's settings. Those of a workspace count only if it is trusted.

import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

interface Settings {
  path: string;
  attach: Record<string, unknown>;
}

function setting<Name extends keyof Settings>(name: Name, folder?: vscode.WorkspaceFolder): Settings[Name] | undefined {
  const all = vscode.workspace.getConfiguration("offsight", folder);
  if (vscode.workspace.isTrusted) {
    return all.get<Settings[Name]>(name);
  }
  const levels = all.inspect<Settings[Name]>(name);
  return levels?.globalValue ?? levels?.defaultValue;
}

function isProgram(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

/** The whole path of the command. It runs in the workspace, so a relative one would be the workspace's choice. */
export function program(folder: vscode.WorkspaceFolder | undefined): string {
  const name = (setting("path", folder) ?? "offsight").replace(/^~(?=\/)/, () => os.homedir());
  const root = vscode.workspace.isTrusted ? folder?.uri.fsPath : undefined;
  const candidates = name.includes("/")
    ? [root === undefined ? name : path.resolve(root, name)]
    : (process.env.PATH ?? "").split(path.delimiter).map((entry) => path.join(entry, name));
  const found = candidates.filter((file) => path.isAbsolute(file)).find(isProgram);
  if (found === undefined) {
    throw new Error(
      `There is no program \`${name}\`. Install offsight, or give its path in the setting offsight.path.`,
    );
  }
  return found;
}

/** The fields that every `attach` starts from. */
export function attachDefaults(folder: vscode.WorkspaceFolder | undefined): Record<string, unknown> {
  return setting("attach", folder) ?? {};
}
