//! Programs that are too large to record, or that need their compiler.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::client::{Client, list, shown, text};
use crate::common::offsight;
use crate::project::Project;

const LARGE: &str = r#"#include <list>
#include <vector>
struct Left { int x = 1; };
struct Right { int x = 2; unsigned low : 3, : 2, high : 5; };
struct Both : Left, virtual Right { union { int i = 7; float f; }; };
template <class T> struct Box { T item; T twice() const { T sum = item; sum += item; return sum; } };
template <class... T> int pack(T... each) { int n = 1; { int n = 2; __builtin_trap(); } }
int descend(int depth) { return depth ? descend(depth - 1) + 1 : pack(4, 5.5); }
int main() {
    std::vector<int> many(10'000'000);
    for (int *at = many.data(), i = 0; i < 10'000'000; ++i) at[i] = i;
    std::list<int> linked(many.begin(), many.begin() + 3000);
    Both both;
    both.low = 5, both.high = 17;
    int &alias = many[3];
    Box<int> box{21};
    return descend(12'000);
}"#;

#[test]
#[ignore = "needs g++"]
fn a_large_program_is_paged_and_compiled_for() {
    let project = Project::new(&[("m.cpp", LARGE), ("cxx", "#!/bin/sh\n: >\"$0.ran\"\nexec g++ \"$@\"\n")]);
    fs::set_permissions(project.path("cxx"), fs::Permissions::from_mode(0o755)).unwrap();
    project.shell("g++ -g m.cpp -o m").crash("./m");
    let mut command = offsight();
    command.env("XDG_CACHE_HOME", project.path("cache"));
    let target = json!({ "core": project.path("core"), "cxx": project.path("cxx") });
    let mut client = Client::start(command).attach(json!({}), target);
    assert_eq!(shown(&client.scope(0)), ["each #1 = 4", "each #2 = 5.5", "n #1 = 1", "n = 2"]);

    assert_eq!(list(client.ask("stackTrace", json!({ "threadId": 1 })), "stackFrames").len(), 10_000);
    let outermost = client.ask("stackTrace", json!({ "threadId": 1, "startFrame": 12_002 }));
    client.frame = outermost["stackFrames"][0].clone();
    assert_eq!(client.frame["name"], "main");
    let locals = client.scope(0);
    let local = |name: &str| locals.iter().find(|it| it["name"] == name).unwrap();

    assert_eq!(local("many")["indexedVariables"], 10_000_000);
    let last = client.page(local("many"), json!({ "start": 9_999_999, "count": 100, "filter": "indexed" }));
    assert_eq!(shown(&last), ["[9999999] = 9999999"]);
    // A client that cannot page goes through ranges.
    let (mut parent, mut way) = (local("many").clone(), Vec::new());
    while parent["variablesReference"] != 0 {
        parent = client.children(&parent).swap_remove(7);
        way.push(text(&parent["name"]).to_string());
    }
    assert_eq!(way, ["[7000000..7999999]", "[7070000..7079999]", "[7070700..7070799]", "[7070707]"]);
    assert_eq!(parent["value"], "7070707");
    assert_eq!(shown(&client.page(local("linked"), json!({ "start": 2999, "count": 1 }))), ["[2999] = 2999"]);
    let parts = client.children(local("both"));
    assert_eq!(shown(&client.children(&parts[1])), ["x = 2", "low = 5", "high = 17"]);

    assert_eq!(client.evaluate("hover", "many[5] + alias").unwrap()["result"], "8");
    assert!(client.evaluate("hover", "box.twice()").is_err());
    client.ask("completions", json!({ "text": "box.", "column": 5, "frameId": client.frame["id"] }));
    client.ask("threads", Value::Null);
    assert!(!project.path("cxx.ran").exists());
    assert_eq!(client.watch("box.twice()")["result"], "42");
    assert!(project.path("cxx.ran").exists());
    assert!(client.check_names(&locals, 2) > 15);
}
