// A real VS Code: code-server on loopback with the built extension, shown in Chromium.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { type Browser, type FrameLocator, type Locator, type Page, chromium } from "playwright-core";

export const ROOT = path.resolve(import.meta.dirname, "../../..");
export const TARGET = path.resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target");
const TOOLCHAINS = process.env.OFFSIGHT_TOOLCHAINS ?? path.join(os.homedir(), ".cache/offsight-toolchains");
/** The longest that anything may take. */
const PATIENCE = 180_000;

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.colorTheme": "Light Modern",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.reduceMotion": "on",
  "security.workspace.trust.startupPrompt": "never",
  "security.workspace.trust.banner": "never",
  "chat.disableAIFeatures": true,
  "debug.internalConsoleOptions": "neverOpen",
  "debug.toolBarLocation": "docked",
  "editor.minimap.enabled": false,
  "extensions.ignoreRecommendations": true,
  "files.autoSave": "off",
  "git.enabled": false,
  "remote.autoForwardPorts": false,
  // A tooltip would cover what is clicked next.
  "workbench.hover.delay": 3_600_000,
};

export function onPath(name: string): string {
  const found = (process.env.PATH ?? "")
    .split(":")
    .map((folder) => path.join(folder, name))
    .find(fs.existsSync);
  if (found === undefined) {
    throw new Error(`${name} is not on PATH; .ci/toolchains installs it`);
  }
  return found;
}

/** The address that the server chose. */
function listening(server: ChildProcess): Promise<string> {
  return new Promise((resolve, reject) => {
    let log = "";
    server.stdout?.on("data", (chunk: Buffer) => {
      log += chunk.toString();
      const address = /listening on (http:\/\/127\.0\.0\.1:\d+)\//.exec(log)?.[1];
      if (address !== undefined) {
        resolve(address);
      }
    });
    server.on("exit", () => {
      reject(new Error(`code-server ended:\n${log}`));
    });
  });
}

/**
 * Does something until it has its effect, with more time at each try.
 *
 * A key or a click is lost if VS Code moves the focus or draws a list again just then, and nothing says when it is done.
 */
export async function persist(attempt: (timeout: number) => Promise<unknown>): Promise<void> {
  const deadline = Date.now() + PATIENCE;
  for (let timeout = 4000; ; timeout *= 1.5) {
    try {
      await attempt(timeout);
      return;
    } catch (error) {
      if (Date.now() > deadline) {
        throw error;
      }
      await delay(200);
    }
  }
}

export class Editor {
  #server?: ChildProcess;
  #browser?: Browser;
  #page?: Page;

  get page(): Page {
    if (this.#page === undefined) {
      throw new Error("the editor did not start");
    }
    return this.#page;
  }

  /** Keeps all its files in `home`. `tools` comes first on its PATH. */
  async start(home: string, workspace: string, tools: string): Promise<void> {
    const [data, password] = [path.join(home, "data"), randomUUID()];
    fs.mkdirSync(path.join(data, "User"), { recursive: true });
    fs.writeFileSync(path.join(data, "User/settings.json"), JSON.stringify(SETTINGS));
    // Without VSCODE_CLI, it takes its PATH from a login shell.
    const env = {
      HOME: home,
      PATH: `${tools}:/usr/bin:/bin`,
      PASSWORD: password,
      EXTENSIONS_GALLERY: "{}",
      VSCODE_CLI: "1",
    };
    const node = path.join(TOOLCHAINS, "code-server/bin/node");
    const entry = path.join(TOOLCHAINS, "code-server/share/code-server/out/node/entry.js");
    const common = [entry, "--user-data-dir", data, "--extensions-dir", path.join(home, "extensions")];
    execFileSync(node, [...common, "--install-extension", path.join(TARGET, "offsight.vsix")], { env });

    const serving = ["--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check", "--disable-proxy"];
    this.#server = spawn(node, [...common, ...serving], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
    const address = await listening(this.#server);
    const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    this.#browser = await chromium.launch({ executablePath: onPath("chromium"), args, timeout: PATIENCE });
    const context = await this.#browser.newContext({ viewport: { width: 1200, height: 800 } });
    context.setDefaultTimeout(PATIENCE);
    await context.request.post(`${address}/login`, { form: { password }, maxRedirects: 0 });
    this.#page = await context.newPage();
    await this.#page.goto(`${address}/?folder=${encodeURIComponent(workspace)}`);
    // The explorer is there before the extensions are.
    await persist(async (timeout) =>
      (await this.#offer("offsight: Open as a Core or a Job", timeout)).waitFor({ timeout }),
    );
    await this.#page.keyboard.press("Escape");
  }

  async stop(): Promise<void> {
    await this.#browser?.close();
    if (this.#server?.pid !== undefined && this.#server.exitCode === null && this.#server.signalCode === null) {
      const ended = once(this.#server, "exit");
      // Its group has the extension's host, and any adapter.
      process.kill(-this.#server.pid, "SIGKILL");
      await ended;
    }
  }

  /** The first visible element of this kind that has the text. */
  find(selector: string, hasText?: string | RegExp): Locator {
    return this.page.locator(selector, { hasText }).filter({ visible: true }).first();
  }

  /** The page inside the webview that is shown. */
  webview(): FrameLocator {
    return this.find("iframe.webview").contentFrame().locator("#active-frame").contentFrame();
  }

  async answer(prompt: string, text: string, timeout: number): Promise<void> {
    const input = this.find(".quick-input-widget input");
    await this.find(".quick-input-message", prompt).waitFor({ timeout });
    await input.fill(text, { timeout });
    await input.press("Enter", { timeout });
  }

  async #offer(title: string, timeout: number): Promise<Locator> {
    await this.page.keyboard.press("Escape");
    await this.find(".command-center-center").click({ timeout });
    await this.find(".quick-input-widget input").fill(`>${title}`, { timeout });
    return this.find(".quick-input-list .label-name", new RegExp(`^${title}$`));
  }

  /** Runs the command of this title from the palette. */
  async command(title: string, timeout: number): Promise<void> {
    await (await this.#offer(title, timeout)).click({ timeout });
  }

  /** Shows a side bar, such as `Explorer`. */
  async sideBar(name: string, timeout: number): Promise<void> {
    const tab = this.page.locator(".activitybar [role=tab]", { has: this.page.locator(`[aria-label^="${name}"]`) });
    if ((await tab.getAttribute("aria-selected", { timeout })) !== "true") {
      await tab.click({ timeout });
    }
  }

  async screenshot(name: string): Promise<void> {
    await this.page.mouse.move(700, 790);
    await this.page.screenshot({ path: path.join(TARGET, "screenshots", `${name}.png`) });
  }
}
