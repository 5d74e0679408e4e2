//! `suggest` gives C++ that compiles, and after which unmodified gdb evaluates the expression.

mod common;

use std::fs;

use common::tools;
use offsight::{Options, Session};

#[track_caller]
fn suggested(session: &mut Session, expressions: &[&str]) -> String {
    let suggested = session.suggest(expressions);
    assert!(suggested.refusals.is_empty(), "{:?}", suggested.refusals);
    suggested.code
}

#[track_caller]
fn assert_has(stop: &str, expression: &str, parts: &[&str]) {
    let code = suggested(&mut common::open(stop), &[expression]);
    assert!(parts.iter().all(|part| code.contains(part)), "{code}");
}

#[test]
fn an_ordinary_member_is_instantiated() {
    assert_eq!(
        suggested(&mut common::open("tour/main"), &["box.unused()", "box.unused() + 1", "box.item"]),
        "#ifndef NDEBUG\n\
         // For the debugger. Add this at the end of the source file.\n\
         template __attribute__((used, retain)) int Box<int>::unused() const;\n\
         #endif\n"
    );
}

#[test]
fn a_member_that_left_no_trace_is_wrapped_with_the_users_operands() {
    let wrapper = "auto offsight_as(Box<int> &a) { return a.as<long>(); }";
    assert_has(
        "tour/main",
        "box.as<long>()",
        &[wrapper, "cannot show that this exists", "Then type: offsight_as(box)"],
    );
    assert_has("tour/main", "(&box)->scaled(length, 2.5)", &["Then type: offsight_scaled(*(&box), length, 2.5)"]);
    assert!(common::refusal(&mut common::open("tour/main"), "box.as<long>()").suggestions[0].contains(wrapper));
}

#[test]
fn a_compound_expression_is_wrapped_whole() {
    let wrapper = "offsight_watch(Box<int> &box, int length) { return box.doubled() * length + counter; }";
    assert_has("tour/main", "box.doubled() * length + counter", &[wrapper, "Then type: offsight_watch(box, length)"]);
}

#[test]
fn a_kernel_is_told_how_to_keep_the_code() {
    let keep = "if (volatile bool never = false; never) offsight_at(anAccessor, 5, 3, 4);";
    assert_has(
        "sycl_first/kernel",
        "anAccessor[5][3][4]",
        &["above the function or class that holds the kernel", keep],
    );
}

#[test]
fn one_wrapper_serves_every_call_of_it() {
    let code =
        suggested(&mut common::open("sycl_first/host"), &["onHost[5][3][4]", "onHost[1][2][3]", "onHost[5][3][4]"]);
    assert_eq!((code.matches("return a[b][c][d];").count(), code.matches("Then type").count()), (1, 2), "{code}");
}

/// The source with the block where its comments say, and with the lines that they give for the kernel.
fn following(code: &str, source: &str, stop: &str) -> String {
    if code.contains("at the end of the source file") {
        return format!("{source}{code}");
    }
    let for_kernel: String =
        code.lines().filter_map(|line| line.strip_prefix("//     ")).map(|line| format!("{line}\n")).collect();
    let stop = format!("STOP({stop})");
    source.replace("int main(", &format!("{code}int main(")).replace(&stop, &format!("\n{for_kernel}{stop}"))
}

/// Adds one block for all the expressions, rebuilds, and types what it says for each. gdb's answer, or a member in it, must end as given.
fn check(compiler: &str, flags: &[&str], source: &str, stop: &str, cases: &[(&str, &str)]) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("program.cpp");
    fs::write(&file, source).unwrap();
    let executable = tools::build(compiler, &file, flags, folder.path());
    let core = tools::dump(&executable, &file, stop);
    let mut session = Session::open_core(&core, Some(&executable), &Options::default()).unwrap();

    let (mut expressions, mut commands, mut code) = (Vec::new(), Vec::new(), String::new());
    for (expression, _) in cases {
        expressions.push(*expression);
        let longer = suggested(&mut session, &expressions);
        let added =
            longer.lines().filter(|line| !code.contains(line)).find_map(|line| line.strip_prefix("// Then type: "));
        commands.push(format!("print {}", added.unwrap_or(expression)));
        code = longer;
    }
    drop(session);

    fs::write(&file, following(&code, source, stop)).unwrap();
    let executable = tools::build(compiler, &file, flags, folder.path());
    let output = tools::gdb_at(&executable, &file, stop, &commands.iter().map(String::as_str).collect::<Vec<_>>());
    let answers: Vec<&str> = output.lines().filter(|line| line.starts_with('$')).collect();
    let are_right = answers.len() == cases.len()
        && answers.iter().zip(cases).all(|(got, (_, end))| got.ends_with(end) || got.contains(&format!("{end}}}")));
    assert!(are_right, "with {compiler}:\n{code}\n{}\n{output}", commands.join("\n"));
}

fn source(name: &str) -> String {
    fs::read_to_string(common::fixture(&format!("suites/{name}.cpp"))).unwrap()
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn gdb_calls_the_users_templates_and_what_was_inlined_or_removed() {
    let cases = [
        ("box.unused()", "= 21"),
        ("box.as<long>()", "= 21"),
        ("box.as<double>() / 2 + length", "= 13.5"),
        ("larger(1.5, 2.5)", "= 2.5"),
        ("box.doubled()", "= 42"),
        ("dropped(outer)", "= 9"),
        ("dropped(box.doubled()) + table[1]", "= 45"),
    ];
    let with_another_instance = source("tour").replace("box.get() +", "box.as<short>() +");
    for compiler in ["gcc", "clang"] {
        for source in [&source("tour"), &with_another_instance] {
            check(compiler, &["-ffunction-sections", "-Wl,--gc-sections"], source, "main", &cases);
        }
    }
}

#[test]
#[ignore = "needs g++, clang, libc++ and gdb"]
fn gdb_calls_the_standard_library() {
    let source = r#"
        #include <map>
        #include <vector>
        #include "stop.h"
        struct Shelf {
            std::vector<int> counts{10, 20, 30};
            void look(const std::vector<double> *weights) {
                using Whole = long;
                std::map<int, int> squares{{2, 4}, {3, 9}};
                Whole spare = 0;
                STOP(look);
            }
        };
        int main() {
            std::vector<double> weights{0.5, 1.5};
            Shelf().look(&weights);
        }
    "#;
    let cases = [
        ("counts.at(1)", " 20"),
        ("weights->at(1)", " 1.5"),
        ("squares.at(3)", " 9"),
        ("Whole(this->counts.at(squares.at(2) - 2) * weights->front())", "= 15"),
    ];
    for compiler in ["gcc", "clang-libc++"] {
        check(compiler, &[], source, "look", &cases);
    }
}

#[test]
#[ignore = "needs DPC++ and gdb"]
fn gdb_calls_sycl_on_the_host() {
    let cases = [
        ("hostIndex + 5", "common_array = {37}"),
        ("onHost[5][3][4]", "= 1234"),
        ("onHost[{0, 0, 2}]", "= 1001"),
        ("(hostIndex * 2)[0] + onHost.get_range()[1]", "= 70"),
        ("hostId.get(1)", "= 3"),
        ("data.at(3)", " 1002"),
    ];
    check("dpcpp", &[], &source("sycl_first"), "host", &cases);
}

#[test]
#[ignore = "needs DPC++ and gdb"]
fn gdb_calls_sycl_in_a_kernel() {
    let cases = [
        ("anAccessor[5][3][4]", "= 1234"),
        ("index + 5", "common_array = {37}"),
        ("anAccessor[workItemId - 1] + index[0]", "= 1216"),
    ];
    check("dpcpp", &[], &source("sycl_first"), "kernel", &cases);
}
