//! `lower` gives plain C that other debuggers evaluate to the compiler's value.

mod common;

use std::path::Path;

use std::collections::BTreeSet;

use common::suite::{Case, Suite};
use common::tools;
use offsight::{Options, Session};

#[track_caller]
fn lowered(stop: &str, expression: &str) -> String {
    common::open(stop).lower(expression).unwrap_or_else(|refusal| panic!("{}", refusal.render(expression, false)))
}

#[test]
fn an_accessor_becomes_a_subscript_with_the_objects_own_bounds() {
    assert_eq!(
        lowered("sycl_first/kernel", "anAccessor[5][3][4]"),
        "anAccessor.MData[(5UL * anAccessor.impl.MemRange.common_array[1] + 3UL) \
         * anAccessor.impl.MemRange.common_array[2] + 4UL]"
    );
}

#[test]
fn temporaries_dissolve() {
    assert_eq!(lowered("sycl_first/kernel", "(index + 5)[0]"), "index.common_array[0] + 5UL");
    assert_eq!(lowered("sycl_first/host", "sycl::range<2>(3, 4).size()"), "12UL");
}

#[test]
fn the_language_is_written_out() {
    for (expression, c) in [
        ("late", "::late"),
        ("ring.next->value", "ring.next->value"),
        ("circle.id", "circle.id"),
        ("length ? 1.5 : 2", "length != 0 ? 1.5 : 2.0"),
        ("length > 1 && most < 0", "length > 1 && most < 0"),
        ("*(cursor - 1u + length)", "(&cursor[-1])[length]"),
        ("((Circle *)shape)->radius", "((Circle *)(char *)shape)->radius"),
    ] {
        assert!(lowered("tour/main", expression).contains(c), "{expression}: {}", lowered("tour/main", expression));
    }
}

#[test]
fn what_c_cannot_say_is_refused_with_the_reason() {
    for (stop, expression, reason) in [
        ("sycl_first/kernel", "index + 5", "temporary object"),
        ("tour/main", "dynamic_cast<Circle *>(shape)", "dynamic type"),
        ("tour/main", "&Link::value", "pointers to members"),
        ("tour/main", "(__int128)most * most > 0", "128 bits"),
        ("tour/main", "box.unused()", "never instantiated"),
    ] {
        let message = common::open(stop).lower(expression).unwrap_err().message;
        assert!(message.contains(reason), "{expression}: {message}");
    }
}

/// The case's C as a number of a type that holds its value, after the case's position, which marks the answer.
fn question(index: usize, case: &Case, c: &str) -> [String; 2] {
    let ty = match (case.expected.parse::<i64>(), case.expected.parse::<u64>()) {
        (Ok(_), _) => "long",
        (_, Ok(_)) => "unsigned long",
        _ => "double",
    };
    [format!("{}", MARK + index), format!("({ty})({c})")]
}

const MARK: usize = 987_650_000;

type Debugger = fn(&Path, &Path, &str, &[&str]) -> String;

/// What follows the case's mark among the values that a debugger printed.
fn answer(output: &str, index: usize) -> Option<&str> {
    let values = output.lines().filter(|line| line.starts_with(['$', '(']) && !line.starts_with("(lldb)"));
    let mut values = values.filter_map(|line| Some(line.rsplit_once(" = ")?.1));
    values.find(|value| *value == (MARK + index).to_string())?;
    values.next()
}

/// Variables that a debugger cannot read even by their bare names.
fn is_debuggers_fault(compiler: &str, debugger: &str, c: &str) -> bool {
    let names: &[&str] = match (compiler, debugger) {
        // It fails to parse these types.
        ("gcc", "lldb") => &["label._M_payload", "links._M_t", "block._M_t"],
        // It prints an inline static member's initial value.
        ("clang", "gdb") => &["Limits::created"],
        _ => &[],
    };
    names.iter().any(|name| c.contains(name))
}

/// Every case that has a form in C must have its value in both debuggers. `NAME.not-c` lists those that have
/// none, and `OFFSIGHT_BLESS=1` writes it again.
fn check(name: &str) {
    let suite = Suite::read(name);
    let (mut failures, mut without_form) = (Vec::new(), BTreeSet::new());
    for compiler in &suite.compilers {
        let folder = tempfile::tempdir().unwrap();
        let executable = suite.build(compiler, &[], folder.path());
        for stop in suite.stops() {
            let core = tools::dump(&executable, &suite.source, stop);
            let mut session = Session::open_core(&core, Some(&executable), &Options::default()).unwrap();
            let cases = suite.cases.iter().filter(|case| case.stop == stop && case.has_value());
            let lowered = cases.map(|case| (case, session.lower(&case.expression)));
            let mut cases = Vec::new();
            for (case, form) in lowered {
                match form {
                    Ok(c) => cases.push((case, c)),
                    Err(_) => _ = without_form.insert(format!("{stop}: {}\n", case.expression)),
                }
            }
            let questions = cases.iter().enumerate().flat_map(|(index, (case, c))| question(index, case, c));
            let questions: Vec<String> = questions.chain([(MARK - 1).to_string()]).collect();
            let debuggers: [(_, _, Debugger); 2] =
                [("gdb", "print", tools::gdb_at), ("lldb", "expression --", tools::lldb_at)];
            for (debugger, verb, run) in debuggers {
                let commands: Vec<String> = questions.iter().map(|question| format!("{verb} {question}")).collect();
                let output =
                    run(&executable, &suite.source, stop, &commands.iter().map(String::as_str).collect::<Vec<_>>());
                for (index, (case, c)) in cases.iter().enumerate() {
                    let got = answer(&output, index).unwrap_or("nothing");
                    if !suite.agrees(&case.expected, got) && !is_debuggers_fault(compiler, debugger, c) {
                        let Case { expression, expected, .. } = case;
                        failures.push(format!("{compiler}, {debugger}: {expression} => {expected}; `{c}` is {got}"));
                    }
                }
            }
            std::fs::remove_file(core).unwrap();
        }
    }
    let (list, without_form) = (suite.source.with_extension("not-c"), String::from_iter(without_form));
    if std::env::var_os("OFFSIGHT_BLESS").is_some() {
        std::fs::write(&list, &without_form).unwrap();
    }
    assert_eq!(without_form, std::fs::read_to_string(list).unwrap());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[ignore = "needs g++, clang, gdb and lldb"]
fn debuggers_agree_on_the_language() {
    check("cpp_language");
}

#[test]
#[ignore = "needs g++, clang, gdb and lldb"]
fn debuggers_agree_on_containers() {
    check("std_containers");
}

#[test]
#[ignore = "needs DPC++, gdb and lldb"]
fn debuggers_agree_on_ids_and_accessors() {
    check("sycl_first");
    check("sycl_stencil");
}
