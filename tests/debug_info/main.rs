//! Debug info, registers and files in the forms in which compilers, kernels and servers deliver them.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[path = "../common/mod.rs"]
mod common;
mod files;
mod memory;
#[path = "../stops/project.rs"]
mod project;
mod registers;
mod servers;
mod template_names;

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "no `{expected}` in:\n{text}");
}
