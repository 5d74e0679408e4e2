//! Programs of several modules. A name means the copy that the frame's module has, and a file must be the one that ran.

#[path = "../common/mod.rs"]
mod common;
#[allow(dead_code)]
#[path = "../stops/project.rs"]
mod project;

mod classes;
mod copies;
mod files;
mod random;
mod runtime;

use offsight::Session;

use crate::project::Project;

const COMPILERS: [&str; 2] = ["g++", "clang++-22"];

#[track_caller]
fn assert_values(session: &mut Session, cases: &[(&str, &str)]) {
    for (expression, expected) in cases {
        assert_eq!(common::value(session, expression), *expected, "{expression}");
    }
}

#[track_caller]
fn assert_refused(session: &mut Session, expression: &str, words: &str) {
    let shown = common::refusal(session, expression).render(expression, false);
    assert!(shown.contains(words), "{shown}");
}

/// A snapshot of the project's core.
fn snapshot(project: &Project) -> Session {
    project.open("core").snapshot(&project.path("small")).unwrap();
    project.open("small")
}
