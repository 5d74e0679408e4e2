// A project with recorded stops, and programs that note when they are started.

import * as fs from "node:fs";
import * as path from "node:path";

import { ROOT, TARGET, onPath } from "./editor.mts";

/** A core whose name is markup to a page, and a variable to VS Code. */
export const ODD_NAME = "<b>${command:nothing}.core";

/** Sources come before binaries, and those before cores, as their dates must. */
const FILES = [
  ["suites/sycl_first.cpp", "sycl_first.cpp"],
  ["crash/mesh.cpp", "mesh.cpp"],
  ["cuda/blur.cu", "blur.cu"],
  ["stops/sycl_first/sycl_first", "sycl_first"],
  ["crash/mesh", "mesh"],
  ["stops/sycl_first/kernel.core", "kernel.core"],
  ["crash/mesh.core", "core"],
  ["crash/mesh.core", ODD_NAME],
  ["cuda/blur-debug.nvcore.xz", "blur.nvcore.xz"],
] as const;

export interface Workspace {
  folder: string;
  /** A folder for PATH, with offsight and a compiler. */
  tools: string;
  /** Whether `compiler`, or the `workspace`'s own offsight, has been started. */
  hasRun(name: "compiler" | "workspace"): boolean;
}

export function prepare(home: string): Workspace {
  const [folder, tools] = [path.join(home, "project"), path.join(home, "bin")];
  const offsight = path.join(TARGET, "debug/offsight");
  fs.mkdirSync(path.join(folder, ".vscode"), { recursive: true });
  fs.mkdirSync(tools);
  FILES.forEach(([from, to], index) => {
    fs.copyFileSync(path.join(ROOT, "fixtures", from), path.join(folder, to));
    fs.utimesSync(path.join(folder, to), 1e9 + index, 1e9 + index);
  });
  fs.writeFileSync(path.join(folder, "notes.core"), "Not every file of this name is a core.\n");

  const wrap = (file: string, name: string, real: string) => {
    fs.writeFileSync(file, `#!/bin/sh\n: >'${home}/${name}.ran'\nexec '${real}' "$@"\n`, { mode: 0o755 });
  };
  fs.symlinkSync(offsight, path.join(tools, "offsight"));
  for (const name of ["clang++", "clang++-22"]) {
    wrap(path.join(tools, name), "compiler", onPath("clang++-22"));
  }
  wrap(path.join(folder, ".vscode/offsight"), "workspace", offsight);
  const settings = { "offsight.path": path.join(folder, ".vscode/offsight"), "offsight.attach": { sourceDirs: ["."] } };
  fs.writeFileSync(path.join(folder, ".vscode/settings.json"), JSON.stringify(settings));
  return { folder, tools, hasRun: (name) => fs.existsSync(path.join(home, `${name}.ran`)) };
}
