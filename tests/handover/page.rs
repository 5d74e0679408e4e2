//! `explain --html`, in a real browser.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{fixture, offsight_alone};
use crate::project::Project;

const NAME: &str = "<script>top.ran=1<\u{2215}script><img src=x onerror='top.ran=2'>.cpp";
const PROGRAM: &str = r#"
#include <stdlib.h>
#include <string.h>
struct Cell { int id; double *flux; Cell *next; };
double total(Cell *cell, int depth, const char *text) {
    if (depth < 50) return total(cell, depth + 1, text);
    char line[64];
    memcpy(line, getenv("API_TOKEN"), 19), line[19] = 1; // </code></div><script>top.ran=3</script>
    return cell->next->flux[2];
}
int main(int count, char **words, char **environment) {
    Cell last{7, nullptr, nullptr}, first{3, nullptr, &last};
    return total(&first, 0, "</span><script>top.ran=4</script> {{ 6*7 }} &amp;");
}
"#;

/// Looks at the page from a frame around it, since the page itself allows no script.
const PROBE: &str = r#"<iframe src="page.html" width="1200" height="900" onload="probe(this.contentWindow)"></iframe>
<pre id="found"></pre>
<script>
function probe(page) {
  const all = (selector) => [...page.document.querySelectorAll(selector)];
  const cell = all('.frame.current .variable > summary').find((it) => it.textContent.trim().startsWith('cell'));
  const inside = cell.parentElement.querySelector(':scope > .inside > .row');
  const before = inside.checkVisibility();
  cell.click();
  const light = (colour) => colour.match(/\d+/)[0] > 128;
  const style = page.getComputedStyle(page.document.body);
  found.textContent = encodeURIComponent(JSON.stringify({
    ran: window.ran ?? null,
    foreign: all('script, img, iframe, object, [src], a').length + page.performance.getEntriesByType('resource').length,
    isWider: page.document.documentElement.scrollWidth > page.innerWidth,
    isLight: [light(style.backgroundColor), light(style.color)],
    opens: [before, inside.checkVisibility(), inside.textContent.trim()],
    culprit: all('.culprit').map((it) => it.textContent),
    headline: all('h1')[0].textContent,
    text: page.document.body.textContent,
  }));
}
</script>"#;

fn decoded(text: &str) -> Value {
    let (_, json) = url::form_urlencoded::parse(format!("json={text}").as_bytes()).into_owned().next().unwrap();
    serde_json::from_str(&json).unwrap()
}

fn in_browser(project: &Project, is_dark: bool) -> Value {
    let mut browser = Command::new("chromium");
    browser.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking"]);
    browser.args(["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]);
    browser.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)));
    browser.arg(format!("--user-data-dir={}", project.path("profile").display()));
    // Chromium does not start as root with its sandbox.
    browser.args((project.path("").metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let printed = crate::common::tools::run(browser.arg(project.path("probe.html")));
    decoded(printed.split_once("<pre id=\"found\">").and_then(|(_, rest)| rest.split_once('<')).expect(&printed).0)
}

#[test]
#[ignore = "needs g++, gdb and chromium"]
fn the_programs_text_stays_text_and_its_locals_open() {
    let project = Project::new(&[(NAME, PROGRAM), ("probe.html", PROBE)]);
    project.shell("g++ -g ./*.cpp -o m").crash("env -i API_TOKEN=PLANTED_ENV_1234567 ./m");
    let said = project.offsight("explain --core core --html page.html");
    assert!(said.starts_with("null pointer in total"), "{said}");
    for is_dark in [false, true] {
        let found = in_browser(&project, is_dark);
        assert_eq!([&found["ran"], &found["foreign"], &found["isWider"]], [&json!(null), &json!(0), &json!(false)]);
        assert_eq!(found["isLight"], json!([!is_dark, is_dark]));
        assert_eq!(found["opens"], json!([false, true, "id3int"]));
        assert_eq!(found["culprit"], json!(["cell->next->flux"]));
        assert_eq!(found["headline"], format!("null pointer in total at {NAME}:9"));
        let text = found["text"].as_str().unwrap();
        for part in
            ["<script>top.ran=3</script>", "</span><script>top.ran=4</script> {{ 6*7 }} &amp;", "frames of recursion"]
        {
            assert!(text.contains(part), "{part}");
        }
        assert!(!text.contains("PLANTED"));
    }
}

#[test]
fn a_dump_has_a_page_too_and_no_input_is_replaced() {
    let project = Project::new(&[]);
    std::fs::copy(fixture("cuda/blur-debug.nvcore.xz"), project.path("dump")).unwrap();
    let explain = |page: &str| {
        offsight_alone()
            .current_dir(project.path(""))
            .args(["explain", "--core", "dump", "--html", page])
            .output()
            .unwrap()
    };
    assert_eq!([explain("dump").status.code(), explain("page.html").status.code()], [Some(2), Some(0)]);
    let page = std::fs::read_to_string(project.path("page.html")).unwrap();
    for part in [
        "blur&lt;float, 8&gt; &lt;&lt;&lt;(4,1,1)",
        "<span class=\"name\">salt</span><span class=\"value\">171<",
        "90 lanes",
    ] {
        assert!(page.contains(part), "{part}");
    }
}
