// All that is known about a program comes from `offsight dap`. The extension starts it, and shows its answers.

import * as vscode from "vscode";

import { registerCores } from "./cores";
import { registerFaults } from "./faults";
import { registerHover } from "./hover";
import { registerInstantiations } from "./instantiations";
import { registerPlots } from "./plots";
import { registerSessions } from "./sessions";

export function activate(context: vscode.ExtensionContext): void {
  const parts = [registerSessions, registerCores, registerFaults, registerHover, registerInstantiations, registerPlots];
  context.subscriptions.push(...parts.flatMap((register) => register()));
}
