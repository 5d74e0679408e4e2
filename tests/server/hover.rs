//! Hover and inlay hints in the source of a stopped frame.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::client::{Client, uri};
use crate::common::{fixture, recorded, tools};
use crate::methods::column;

/// `marked` is a piece of the file, with `^` before the character under the cursor.
pub fn position(file: &Path, marked: &str) -> Value {
    let text = fs::read_to_string(file).unwrap();
    let before = &text[..text.find(&marked.replace('^', "")).expect(marked) + marked.find('^').unwrap()];
    let (line, last) = before.split('\n').enumerate().last().unwrap();
    json!({ "line": line, "character": last.encode_utf16().count() })
}

fn hover_text(client: &mut Client, file: &Path, marked: &str) -> String {
    let params = json!({ "textDocument": { "uri": uri(file) }, "position": position(file, marked) });
    client.ask("textDocument/hover", params)["contents"]["value"].as_str().unwrap_or_default().to_string()
}

/// An empty text stands for no hover.
#[track_caller]
fn check(client: &mut Client, file: &Path, cases: &[(&str, &str)]) {
    let shown = |(marked, _): &(&str, &str)| hover_text(client, file, marked).lines().nth(1).unwrap_or("").to_string();
    let wrong: Vec<_> = cases.iter().map(shown).zip(cases).filter(|(shown, (_, expected))| shown != expected).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn hints(client: &mut Client, file: &Path) -> Vec<String> {
    let range = json!({ "start": { "line": 0, "character": 0 }, "end": { "line": 999, "character": 0 } });
    let hints = client.ask("textDocument/inlayHint", json!({ "textDocument": { "uri": uri(file) }, "range": range }));
    let line = |hint: &Value| {
        format!("{}: {}", hint["position"]["line"].as_u64().unwrap() + 1, hint["label"].as_str().unwrap())
    };
    hints.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_kernel_and_the_host_function_around_it_show_their_own_values() {
    let (mut client, file) = (Client::at("sycl_first/kernel"), fixture("suites/sycl_first.cpp"));
    let cases = [
        ("if (^index[0]", "index = {32}"),
        ("= val^ue;", "value = 1234"),
        ("^workItemId(5", "workItemId = {5, 3, 4}"),
        ("accessor ^anAccessor(cube", ""),
        ("^hostIndex(32)", ""),
    ];
    check(&mut client, &file, &cases);
    assert!(hover_text(&mut client, &file, "cube(^data").contains("data = {999, 1000, "));
    assert_eq!(hints(&mut client, &file)[4..], ["18: index = {32}", "19: workItemId = {5, 3, 4}", "20: value = 1234"]);
}

#[test]
fn a_name_shows_the_variable_that_it_means_where_it_stands() {
    let cases = [
        ("Point += ^level;", "level = 50"),
        ("int ^level = 1,", "level = 5"),
        ("return ^level + Point", "level = 5"),
        ("return level + ^Point", "Point = 12"),
        ("^taken += 6", "taken = 6"),
        ("+ ^perInch", "perInch = 72"),
        ("int ^sibling = 5", ""),
        ("sibling + ^fileLocal", ""),
        ("int ^marks = 40", ""),
        ("^Limits limits", ""),
        ("int ^seven = 7", ""),
    ];
    check(&mut Client::at("cpp_language/scopes"), &fixture("suites/cpp_language.cpp"), &cases);
}

#[test]
fn members_comments_callers_and_later_declarations_are_told_apart() {
    let (mut client, file) = (Client::at("tour/lambda"), fixture("suites/tour.cpp"));
    let cases = [
        ("return ^length;", "length = 3"),
        ("int ^outer = 8", "outer = 8"),
        ("&^counter", "counter = 5"),
        ("ring.^next = ", "ring.next = 0x7fffffffe400"),
        ("+ ::^late", "::late = 1"),
        ("sum + ^late", ""),
        ("box.^get()", ""),
        ("\"^red", ""),
        ("^int outer", ""),
        ("return ^twice", ""),
    ];
    check(&mut client, &file, &cases);
    let text = hover_text(&mut client, &file, "int ^sum");
    assert!(text.contains("may not be set yet") && text.contains("thread 1, frame 1: main at"), "{text}");
    assert!(hints(&mut client, &file).iter().all(|hint| !hint.contains("sum =")));
}

#[test]
fn in_a_recursion_the_selected_frame_is_shown() {
    let (mut client, file) = (Client::at("tour/bottom"), fixture("suites/tour.cpp"));
    assert_eq!(hints(&mut client, &file)[..2], ["36: depth = 0", "37: twice = 0"]);
    client.open(&uri(&file), "cpp", &fs::read_to_string(&file).unwrap());
    client.ask("workspace/executeCommand", json!({ "command": "offsight.select", "arguments": [{ "frame": 2 }] }));
    client.told("workspace/inlayHint/refresh");
    check(&mut client, &file, &[("return ^twice", "twice = 4")]);

    let range = json!({ "start": position(&file, "^int outer"), "end": position(&file, "^int outer") });
    let actions =
        client.ask("textDocument/codeAction", json!({ "textDocument": { "uri": uri(&file) }, "range": range }));
    assert_eq!(column(&actions, "arguments"), [&json!([{ "thread": 1, "frame": 3 }])]);
}

#[test]
fn a_file_that_is_not_the_compiled_one_shows_nothing() {
    let folder = tempfile::Builder::new().prefix("größe and space").tempdir().unwrap();
    let (file, original) = (folder.path().join("tour.cpp"), fs::read_to_string(fixture("suites/tour.cpp")).unwrap());
    let start = || Client::start(json!({ "core": recorded("tour/bottom"), "sourceDirs": [folder.path()] }));

    let saved = original.replace("return twice", "/* 𝛑 */ return twice").replace('\n', "\r\n");
    fs::write(&file, format!("\u{feff}{saved}")).unwrap();
    let mut client = start();
    client.open(&uri(&file), "cpp", &saved);
    check(&mut client, &file, &[("return ^twice", "twice = 0"), ("return^ twice", "")]);
    check(&mut client, &fixture("suites/tour.cpp"), &[("return ^twice", "")]);

    let document = json!({ "uri": uri(&file), "version": 2 });
    let changes = [json!({ "text": saved.replace("int depth", "int width") })];
    client.notify("textDocument/didChange", json!({ "textDocument": document, "contentChanges": changes }));
    check(&mut client, &file, &[("return ^twice", "")]);

    fs::write(&file, format!("\n{original}")).unwrap();
    check(&mut start(), &file, &[("return ^twice", ""), ("int ^depth", "")]);
}

const HARD_CASES: &str = r#"#include <initializer_list>
#include "stop.h"
#define COUNT_TO(name, limit) for (int name = 0; name < limit; ++name)
#define LAMBDA [=]
#define HIDE int size = 70;
int size = 1, total = 2;
namespace other { int total = 3; }
struct Pair { int first, size; };
struct Owner {
    int size = 4;
    explicit Owner(int first) : size{first} {
        Pair pairs[2] = {{5, 6}, {7, 8}};
        int i = 1, copied = 9, (*row)[1] = nullptr;
        COUNT_TO(i, 1) pairs[i].first += 0;
        for (int i : {0}) total += i * 0;
        { HIDE total += size - 70; }
        { using other::total; total *= 1; }
        auto later = [copied] { return copied + 0; };
        auto unused = LAMBDA(int) { return copied + 1; };
        auto now = [=, this, twice = 2 * i](int k) mutable {
            copied = 11;
            STOP(here);
            return copied + k + size + twice;
        };
        now(12);
        total = pairs[i].size + size + copied + later() + !row;
    }
};
int main() { Owner owner(13); }
"#;

#[test]
#[ignore = "needs g++, clang++ and gdb"]
fn macros_captures_and_imports_do_not_mislead_with_either_compiler() {
    for compiler in ["gcc", "clang"] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("hard.cpp");
        fs::write(&file, HARD_CASES).unwrap();
        let core = tools::dump(&tools::build(compiler, &file, &[], folder.path()), &file, "here");
        let cases = [
            ("size{^first}", "first = 13"),
            (": ^size{first}", ""),
            ("pairs[i].^size +", "pairs[i].size = 8"),
            (".size + ^size", "size = 13"),
            ("^total = pairs", "total = 2"),
            ("!^row", "row = nullptr"),
            ("size + ^copied", "copied = 9"),
            ("return ^copied + k", "copied = 11"),
            ("copied + ^k", "k = 12"),
            ("size + ^twice", "twice = 2"),
            ("return ^copied + 1", ""),
            ("k + ^size", "size = 13"),
            ("return ^copied + 0", ""),
            ("pairs[^i].first", ""),
            ("pairs[i].^first", ""),
            ("+= ^i * 0", ""),
            ("+= ^size - 70", ""),
            ("^total *= 1", ""),
        ];
        check(&mut Client::start(json!({ "core": core })), &file, &cases);
    }
}
