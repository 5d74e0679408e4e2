// Uses the extension as a person would, in one window. It needs `cargo build`, dist/vscode.sh and .ci/toolchains.
// Screenshots go to target/screenshots.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { after, before, test } from "node:test";

import { Editor, persist } from "./editor.mts";
import { ODD_NAME, prepare } from "./workspace.mts";

const home = fs.mkdtempSync(path.join(os.tmpdir(), "offsight-"));
const workspace = prepare(home);
const editor = new Editor();
let hasFailed = false;

before(() => editor.start(home, workspace.folder, workspace.tools));

after(async () => {
  await editor.stop();
  fs.rmSync(home, { recursive: true, force: true, maxRetries: 10 });
});

/** Each step starts from the window that the one before has left. */
function step(name: string, work: () => Promise<void>): void {
  void test(name, async () => {
    assert(!hasFailed, "an earlier step has failed");
    try {
      await work();
    } catch (error) {
      hasFailed = true;
      await editor.screenshot("failure");
      throw error;
    }
  });
}

function exactly(text: string): RegExp {
  return new RegExp(`^${text.replace(/[^\w\s]/g, "\\$&")}$`);
}

/** Clicks a file in the explorer, until something that it leads to is there. */
async function click(file: string, effect: (timeout: number) => Promise<void>): Promise<void> {
  await persist(async (timeout) => {
    await editor.sideBar("Explorer", timeout);
    await editor.find(".explorer-folders-view .label-name", exactly(file)).click({ timeout });
    await effect(timeout);
  });
}

/** The only session ends, and a core's own starts with one click. */
async function open(core: string, source: string): Promise<void> {
  const session = editor.page.locator('.activitybar [aria-label*="active session"]').first();
  await persist(async (timeout) => {
    if ((await session.count()) > 0) {
      await editor.command("Debug: Disconnect", timeout);
    }
    await session.waitFor({ state: "detached", timeout });
  });
  await click(core, (timeout) => session.waitFor({ state: "attached", timeout }));
  await persist(async (timeout) => {
    await editor.sideBar("Run and Debug", timeout);
    await editor.find(".debug-call-stack .stack-frame", source).click({ timeout });
    await editor.find(".tab.active", source).waitFor({ timeout });
  });
}

/** VS Code shows it for the frame that has the focus, and a key may close it. */
async function explains(source: string, text: string | RegExp): Promise<void> {
  await persist(async (timeout) => {
    if (!(await editor.find(".exception-widget", text).isVisible())) {
      await editor.page.keyboard.press("Escape");
      await editor.sideBar("Run and Debug", timeout);
      await editor.page.locator(".debug-call-stack .stack-frame", { hasText: source }).nth(1).click({ timeout });
      await editor.find(".debug-call-stack .stack-frame", source).click({ timeout });
    }
    await editor.find(".exception-widget", text).waitFor({ timeout });
  });
}

function row(view: "watch" | "variables", name: string) {
  const has = editor.page.locator(".name", { hasText: new RegExp(`${exactly(name).source.slice(0, -1)}( =)?\\s*$`) });
  return editor.page.locator(`.debug-${view} .monaco-list-row`, { has }).first();
}

async function shows(view: "watch" | "variables", name: string, value: string, timeout?: number): Promise<void> {
  await row(view, name)
    .locator(".value", { hasText: exactly(value) })
    .waitFor({ timeout });
}

async function watch(expression: string, value: string): Promise<void> {
  await persist(async (timeout) => {
    if (!(await row("watch", expression).isVisible())) {
      await editor.find(".pane-header", /^Watch/i).hover({ timeout });
      await editor.find('[aria-label="Add Expression"]').click({ timeout });
      await editor.find(".debug-watch input").fill(expression, { timeout });
      await editor.find(".debug-watch input").press("Enter", { timeout });
    }
    await shows("watch", expression, value, timeout);
  });
}

/** VS Code's menus heed no click in their first moments. */
async function choose(item: string, timeout: number): Promise<void> {
  await editor.find(".monaco-menu .action-label", exactly(item)).click({ timeout, delay: 300 });
}

step("a text file of a core's name opens as text", async () => {
  await click("notes.core", (timeout) => editor.find(".view-line", /Not.every.file/).waitFor({ timeout }));
});

step("without trust a core is explained, with no compiler and no program of the workspace's", async () => {
  const heading = editor.webview().locator("h1");
  await click(ODD_NAME, (timeout) => heading.waitFor({ timeout }));
  assert.equal(await heading.innerText(), ODD_NAME);
  const policy = await editor.webview().locator("meta[http-equiv=Content-Security-Policy]").getAttribute("content");
  assert.match(policy ?? "", /^default-src 'none';(?!.*(script|unsafe))/);

  await click("core", (timeout) => heading.filter({ hasText: /^core$/ }).waitFor({ timeout }));
  assert.match(await editor.webview().locator("pre").innerText(), /^null pointer in total at mesh.cpp:12/);
  assert.deepEqual([workspace.hasRun("compiler"), workspace.hasRun("workspace")], [false, false]);
  await editor.screenshot("untrusted");
});

step("with trust the crash is explained at its line", async () => {
  const [trust, restricted] = [
    editor.find(".workspace-trust-editor .monaco-button", /^Trust(?! Parent)/),
    editor.find(".statusbar-item", "Restricted Mode"),
  ];
  await persist(async (timeout) => {
    if (await restricted.isVisible()) {
      if (!(await trust.isVisible())) {
        await editor.webview().getByText("Trust this workspace").click({ timeout });
      }
      await trust.click({ timeout });
    }
    await restricted.waitFor({ state: "hidden", timeout });
  });
  await explains("mesh.cpp", /null pointer in total at mesh.cpp:12[^]*\^+ is null/);
  await editor.find(".squiggly-error").waitFor({ state: "attached" });
  await persist(async (timeout) => {
    await editor.sideBar("Run and Debug", timeout);
    await shows("variables", "k", "102", timeout);
  });
  await editor.find(".debug-call-stack", /Show \d+ More/).waitFor();
  await editor.screenshot("crash");
});

step("a hover shows the expression that ends under the mouse", async () => {
  const name = editor.find(".view-line", /return.cell/).getByText("next", { exact: true });
  await persist(async (timeout) => {
    await editor.page.mouse.move(0, 0);
    await name.hover({ timeout, force: true });
    await editor.find(".debug-hover-widget", /<last>[^]*id = ?4/).waitFor({ timeout });
  });
});

step("the debug console is the repl, and nothing runs the program", async () => {
  await persist(async (timeout) => {
    await editor.command("Debug Console: Focus on Debug Console View", timeout);
    await editor.find(".repl-input-wrapper").click({ timeout });
    await editor.page.keyboard.press("Control+A");
    await editor.page.keyboard.type("cell->ne");
    await editor.page.keyboard.press("Control+Space");
    await editor.find(".suggest-widget .monaco-list-row", "next").click({ timeout });
    await editor.find(".repl-input-wrapper .view-line", /^cell->next$/).waitFor({ timeout });
    await editor.page.keyboard.press("Home");
    await editor.page.keyboard.insertText("whois ");
    await editor.page.keyboard.press("Escape");
    await editor.page.keyboard.press("Enter");
    await editor.find(".repl .evaluation-result", "is `last`").waitFor({ timeout });
  });
  await persist(async (timeout) => {
    await editor.find('.sidebar [aria-label^="Continue"]').click({ timeout });
    await editor.find(".notification-list-item", "only reads a stopped program").waitFor({ timeout });
  });
  await shows("variables", "k", "102");
  await persist((timeout) => editor.command("Notifications: Clear All Notifications", timeout));
  await persist(async (timeout) => {
    if (await editor.find(".repl").isVisible()) {
      await editor.command("View: Toggle Panel Visibility", timeout);
    }
    await editor.find(".repl").waitFor({ state: "hidden", timeout });
  });
});

step("a core opens whatever its name is, and now with the workspace's settings", async () => {
  await open(ODD_NAME, "mesh.cpp");
  assert.deepEqual([workspace.hasRun("compiler"), workspace.hasRun("workspace")], [true, true]);
});

step("a watch in a SYCL kernel subscripts an accessor", async () => {
  await open("kernel.core", "sycl_first.cpp");
  await watch("anAccessor[5][3][4]", "1234");
  await watch("index + 5", "{37}");
  await editor.find(".squiggly-info").waitFor({ state: "attached" });
  await editor.screenshot("sycl");
});

step("an array in the variables is plotted", async () => {
  await persist(async (timeout) => {
    await editor.page.keyboard.press("Escape");
    await row("variables", "anAccessor").click({ button: "right", timeout });
    await choose("Plot", timeout);
    await editor.find(".tab", "anAccessor").waitFor({ timeout });
  });
  const [plot, facts] = [editor.webview().getByAltText("heat map"), editor.webview().locator("table")];
  await persist(async (timeout) => {
    assert.match(await facts.innerText({ timeout }), /8 × 6 × 7 of (const )?int\s+minimum\s+999\s+maximum\s+1334/);
    assert((await plot.evaluate((image: HTMLImageElement) => image.naturalWidth, null, { timeout })) > 100);
  });
  await editor.screenshot("plot");
  await persist((timeout) => editor.command("View: Close All Editors", timeout));
});

step("a row in the watches is plotted as a curve", async () => {
  await watch("anAccessor[5][3]", "{1230, 1231, 1232, 1233, 1234, 1235, 1236}");
  await persist(async (timeout) => {
    await editor.page.keyboard.press("Escape");
    await row("watch", "anAccessor[5][3]").click({ button: "right", timeout });
    await choose("Plot", timeout);
    await editor.find(".tab", "anAccessor[5][3]").waitFor({ timeout });
  });
  await persist((timeout) => editor.webview().getByLabel("values by index").getByText("1236").waitFor({ timeout }));
  await editor.screenshot("curve");
  await persist((timeout) => editor.command("View: Close All Editors", timeout));
});

step("the missing instantiation is offered as an edit", async () => {
  const source = path.join(workspace.folder, "sycl_first.cpp");
  await persist(async (timeout) => {
    if (!(await editor.find(".tab.dirty", "sycl_first.cpp").isVisible())) {
      await editor.page.keyboard.press("Escape");
      await editor.find(".debug-call-stack .stack-frame", "sycl_first.cpp").click({ timeout });
      await editor.find(".view-line", "STOP(kernel)").click({ timeout });
      await editor.command("Quick Fix...", timeout);
      await editor
        .find(".action-widget", "Add the instantiation for `index + 5` to sycl_first.cpp")
        .waitFor({ timeout });
      // The list ignores clicks until the mouse has moved.
      const fix = editor.find(".action-widget .monaco-list-row", "index + 5");
      await fix.hover({ timeout, force: true });
      await fix.click({ timeout });
    }
    await editor.find(".tab.dirty", "sycl_first.cpp").waitFor({ timeout });
  });
  await persist(async (timeout) => {
    await editor.command("File: Save", timeout);
    await editor.find(".tab.dirty").waitFor({ state: "hidden", timeout });
    assert.match(
      fs.readFileSync(source, "utf8"),
      /\nauto offsight_plus\([^]*\nint main[^]*\n +if .* offsight_plus\(index, 5\);\n.*\n +STOP\(kernel/,
    );
  });
});

step("a GPU's dump has its groups of lanes, and any lane can be picked", async () => {
  await open("blur.nvcore.xz", "blur.cu");
  await explains("blur.cu", "illegal address in fetch at blur.cu:58");
  await editor.find(".debug-call-stack .thread", "block (2,0,0) thread (5,2,0), at fault").waitFor();
  await watch("threadIdx.x + 10 * threadIdx.y", "25");
  await editor.screenshot("gpu");
  await persist(async (timeout) => {
    await editor.command("offsight: Go to a Lane or a Rank…", timeout);
    await editor.answer("Such as", "block 1,0,0 thread 4,6,0", timeout);
    await shows("watch", "threadIdx.x + 10 * threadIdx.y", "64", timeout);
  });
});
