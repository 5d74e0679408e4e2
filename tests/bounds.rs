//! Expressions, models and types that multiply the resolver's work end in a value or a refusal.

mod common;

use common::{open, open_with, refusal, tools, value};
use offsight::{Options, Session};

fn braced(ty: &str, item: &str, depth: usize) -> String {
    format!("{ty}{}{item}{}", "{".repeat(depth), "}".repeat(depth))
}

/// The tour, with a model of the user's.
fn with_model(model: &str) -> Session {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, model).unwrap();
    open_with("tour/main", |options| options.model_files.push(file.path().into()))
}

/// The program's executable alone, built by g++.
fn built(source: &str) -> Session {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("program.cpp");
    std::fs::write(&file, source).unwrap();
    Session::open_executable(&tools::build("gcc", &file, &[], folder.path()), &Options::default()).unwrap()
}

#[test]
fn a_mistake_deep_in_braces_is_found_at_once() {
    assert!(refusal(&mut open("tour/main"), &braced("int", "nullptr", 100)).message.contains("does not convert"));
}

#[test]
fn a_list_of_many_values_makes_a_plan_that_can_be_dropped() {
    let mut main = with_model("[namespace]\n'last(all...)' = 'all[$count(all) - 1]'");
    assert_eq!(value(&mut main, &format!("last({}7)", "length, ".repeat(50_000))), "7");
}

#[test]
fn a_long_chain_of_choices_between_pointers_is_lowered() {
    let c = open("tour/main").lower(&format!("{}nullptr", "length ? cursor : ".repeat(100))).unwrap();
    assert_eq!(c.matches("cursor").count(), 100);
}

#[test]
fn a_model_that_doubles_a_pack_for_ever_meets_the_limit() {
    let mut main = with_model("[namespace]\n'twice(all...)' = 'twice(all..., all...)'");
    assert_eq!(refusal(&mut main, "twice(1)").code, "limit");
}

#[test]
fn a_pattern_may_have_more_packs_than_its_class_has_arguments() {
    let mut main = with_model("['Box<A..., B..., C...>']\n'next()' = 'item + 1'");
    assert_eq!(value(&mut main, "box.next()"), "22");
}

#[test]
#[ignore = "needs g++"]
fn constructors_and_comparisons_that_lead_back_to_their_class_end() {
    let source = "
        struct Cell {
            Cell(int) {} Cell(const Cell &) {} Cell(Cell &&) {}
            Cell operator<=>(const Cell &) const { return 0; }
            Cell operator<=>(int) const { return 0; }
        } cell(1);
        int main() { cell <=> cell, cell <=> 0; }";
    let mut program = built(source);
    assert_eq!(refusal(&mut program, &braced("Cell", "1", 60)).code, "limit");
    assert!(refusal(&mut program, "cell < cell").message.contains("no `operator<`"));
}
