//! The manual's transcripts and links. `tests/server/manual.rs` runs the server's examples.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let entries = ["docs", "docs/dev"].into_iter().flat_map(|name| fs::read_dir(Path::new(ROOT).join(name)).unwrap());
    let docs = entries.map(|entry| entry.unwrap().path());
    let paths = docs.filter(|path| path.extension() == Some("md".as_ref())).chain([Path::new(ROOT).join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The arguments of each command in a `console` block that runs offsight on a fixture, and the lines after it.
fn transcripts(page: &str) -> Vec<(String, String)> {
    // The README gives its command a block of its own, so that it can be copied.
    let page = page.replace("```sh\ncargo run -q --", "```console\n$ offsight").replace("```\n\n```text\n", "");
    let blocks = page.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands = blocks.flat_map(|block| block.split("\n$ "));
    commands
        .filter_map(|text| text.strip_prefix("offsight "))
        .map(|text| text.split_once('\n').unwrap_or((text, "")))
        .filter(|(arguments, _)| arguments.contains(" fixtures/"))
        .map(|(arguments, output)| (arguments.into(), output.into()))
        .collect()
}

/// Standard output and standard error, in the order that a terminal shows. Arguments may be in single quotes.
fn run(arguments: &str) -> String {
    let parts = arguments.split('\'').enumerate();
    let words = parts.flat_map(|(at, part)| if at % 2 == 1 { vec![part] } else { part.split_whitespace().collect() });
    let screen = tempfile::NamedTempFile::new().unwrap();
    let stream = || screen.as_file().try_clone().unwrap();
    common::offsight_alone().args(words).stdout(stream()).stderr(stream()).status().unwrap();
    fs::read_to_string(screen.path()).unwrap()
}

/// Whether `whole` is `pattern` with any run of items in place of each gap.
fn fits<T>(pattern: &[T], whole: &[T], is_gap: fn(&T) -> bool, is_same: fn(&T, &T) -> bool) -> bool {
    match pattern.split_first() {
        None => whole.is_empty(),
        Some((gap, rest)) if is_gap(gap) => (0..=whole.len()).any(|skip| fits(rest, &whole[skip..], is_gap, is_same)),
        Some((first, rest)) => {
            whole.first().is_some_and(|own| is_same(first, own)) && fits(rest, &whole[1..], is_gap, is_same)
        }
    }
}

/// A line of `…` stands for omitted lines, and a `…` within a line for a part of it.
fn agrees(shown: &str, actual: &str) -> bool {
    let lines = |text: &str| text.trim_end().lines().map(|line| line.chars().collect()).collect::<Vec<Vec<char>>>();
    let is_same_line = |shown: &Vec<char>, actual: &Vec<char>| fits(shown, actual, |c| *c == '…', char::eq);
    fits(&lines(shown), &lines(actual), |line| line[..] == ['…'], is_same_line)
}

#[test]
fn only_an_ellipsis_may_leave_something_out() {
    assert!(agrees("a = 1\n…\nnote: …!\n…", "a = 1\nb\nc\nnote: long!\n"));
    for shown in ["a = 1", "a = 2\n…", "a =\n…", "a…2", "…\nb = 2\nc"] {
        assert!(!agrees(shown, "a = 1\nb = 2\n"), "{shown}");
    }
}

#[test]
fn transcripts_on_fixtures_are_what_the_command_prints() {
    let (mut count, mut wrong) = (0, String::new());
    for (path, page) in pages() {
        let own = transcripts(&page);
        assert!(!own.is_empty() || !path.ends_with("README.md"), "the README has no transcript");
        for (arguments, shown) in own {
            count += 1;
            let actual = run(&arguments);
            if !agrees(&shown, &actual) {
                wrong += &format!("\nIn {}, this should read:\n$ offsight {arguments}\n{actual}", path.display());
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
    let is_command = |line: &&str| line.starts_with("$ offsight ") || line.starts_with("cargo run -q -- ");
    let commands = |page: &str| page.lines().filter(is_command).filter(|line| line.contains(" fixtures/")).count();
    assert_eq!(count, pages().iter().map(|(_, page)| commands(page)).sum::<usize>(), "a transcript was not run");
}

#[test]
fn the_model_on_the_page_is_the_one_that_its_transcript_loads() {
    assert!(include_str!("../docs/models.md").contains(include_str!("../fixtures/img.toml")));
}

fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
}

#[test]
fn links_lead_to_files_and_headings() {
    for (path, page) in pages() {
        // Code has brackets before parentheses too.
        let prose: String = page.split('`').step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' ')).any(|it| anchor(it.1) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{}: {link}", path.display());
        }
    }
}
