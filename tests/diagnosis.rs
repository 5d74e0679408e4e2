//! Why an expression has no value, or why a model had to supply it.

mod common;

use common::{open, open_with, refusal, value};

#[test]
fn a_model_supplies_the_value_and_notes_what_was_never_instantiated() {
    let mut kernel = open("sycl_first/kernel");
    let answer = kernel.evaluate("index + 5").unwrap();
    assert_eq!((answer.value.as_str(), answer.via.name()), ("{37}", "model"));
    let [note] = &answer.notes[..] else { panic!("{:?}", answer.notes) };
    assert_eq!(note.code, "never-instantiated");
    assert!(note.message.contains("sycl::operator+(const sycl::id<1> &"), "{}", note.message);
    assert!(!note.suggestions.is_empty());
}

#[test]
fn a_suggestion_never_names_a_type_that_only_a_model_has() {
    let answer = open("std_containers/main").evaluate("*std::next(chain.begin(), 2)").unwrap();
    let code = Vec::from_iter(answer.notes.iter().flat_map(|note| note.suggestions.clone())).concat();
    assert!(code.contains("offsight suggest") && !code.contains("_node_iterator"), "{code}");
}

#[test]
fn a_model_of_a_function_that_has_code_adds_no_note() {
    let answer = open("sycl_first/kernel").evaluate("anAccessor[workItemId]").unwrap();
    assert_eq!((answer.value.as_str(), answer.notes.len()), ("1234", 0));
}

#[test]
fn without_models_the_note_becomes_the_error() {
    let mut kernel = open_with("sycl_first/kernel", |options| options.no_models = true);
    for expression in ["index + 5", "anAccessor[5][3][4]"] {
        let error = refusal(&mut kernel, expression);
        assert_eq!((error.code, error.span), ("never-instantiated", 0..expression.len()));
        assert!(!error.suggestions.is_empty());
    }
    assert_eq!(value(&mut kernel, "sizeof(index + 5)"), "8");
}

#[test]
fn each_reason_for_missing_code_has_its_own_code() {
    let mut main = open_with("tour/main", |options| options.no_calls = true);
    for (expression, code, text) in [
        (
            "box.unused()",
            "never-instantiated",
            "`Box<int>::unused() const` is a template method that was never instantiated",
        ),
        ("box.as<long>()", "never-instantiated", "was never instantiated, or does not exist"),
        ("larger(1.5, 2.5)", "never-instantiated", "`larger<double>(double, double)`"),
        ("box.doubled()", "inlined-everywhere", "Box<int>::doubled() const"),
        ("dropped(1)", "removed-by-linker", "dropped(int)"),
        ("box.get()", "needs-call", "Box<int>::get() const"),
        ("brightness(pixel)", "needs-call", "img::brightness(const img::Pixel &)"),
        ("larger(1, 2.5)", "ill-formed", "no `larger` takes (int, double)"),
    ] {
        let error = refusal(&mut main, expression);
        assert!(error.code == code && error.message.contains(text), "{expression}: {error:?}");
    }
}

#[test]
fn a_misspelling_gets_the_nearest_name() {
    let mut kernel = open("sycl_first/kernel");
    for (expression, code, near) in [
        ("idnex", "unknown-name", "index"),
        ("anAcessor", "unknown-name", "anAccessor"),
        ("anAccessor.get_rnage()", "no-member", "get_range"),
    ] {
        let error = refusal(&mut kernel, expression);
        assert!(error.code == code && error.message.ends_with(&format!("did you mean `{near}`?")), "{error:?}");
    }
}

#[test]
fn what_has_no_value_says_why() {
    let mut main = open("tour/main");
    for (expression, code, text) in [
        ("table[4]", "out-of-range", "index 4 is out of range: the bound is 4"),
        ("table[length - 4]", "out-of-range", "index -1"),
        ("length / zeros[0]", "division-by-zero", ""),
        ("1 << 32", "undefined", ""),
        ("(int)1e10", "undefined", ""),
        ("*(Link *)nullptr", "null-dereference", ""),
        ("length = 4", "write", "never"),
        ("length++", "write", "never"),
        ("false && *length", "ill-formed", "not a pointer"),
        ("later", "not-in-scope", "after this stop"),
        ("Preset{}.fixed", "unsupported", "default initialiser"),
        ("heap[900000]", "not-in-snapshot", "not in this snapshot"),
        ("length +", "syntax", "expected an expression"),
    ] {
        let error = refusal(&mut main, expression);
        assert!(error.code == code && error.message.contains(text), "{expression}: {error:?}");
    }
    assert_eq!(refusal(&mut main, &format!("{}1{}", "(".repeat(100_000), ")".repeat(100_000))).code, "limit");
    assert_eq!(value(&mut main, &format!("0{}", " + length".repeat(1000))), "3000");
}

#[test]
fn a_local_that_a_lambda_did_not_capture_is_not_taken_for_a_global() {
    assert_eq!(refusal(&mut open("tour/lambda"), "outer").code, "not-in-scope");
    assert_eq!(refusal(&mut open("sycl_first/kernel"), "data").code, "not-in-scope");
}

#[test]
fn a_modelled_subscript_names_its_index_and_bound() {
    let error = refusal(&mut open("sycl_first/kernel"), "anAccessor[5][6][4]");
    assert_eq!((error.code, error.message.as_str()), ("out-of-range", "index 6 is out of range: the bound is 6"));
}

#[test]
fn a_value_that_rests_on_a_policy_has_a_note() {
    let mut main = open("tour/main");
    for (expression, expected, notes) in
        [("most + 1", "-2147483648", &["signed-overflow"][..]), ("access + 6", "11", &[])]
    {
        let answer = main.evaluate(expression).unwrap();
        assert_eq!(
            (answer.value.as_str(), answer.notes.iter().map(|note| note.code).collect::<Vec<_>>()),
            (expected, notes.to_vec())
        );
    }
}

#[test]
fn the_manual_describes_every_code() {
    let manual = include_str!("../docs/diagnostics.md");
    for code in offsight_resolver::Code::ALL.iter().filter(|code| **code != offsight_resolver::Code::NeedsLength) {
        assert!(manual.contains(&format!("| `{}` |", code.text())), "{}", code.text());
    }
}
