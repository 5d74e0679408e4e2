//! What a compiled expression gives: values of any type, notes, short errors, and reuse.

use std::sync::{Arc, Mutex};

use offsight::Via;

use crate::common::{refusal, value};
use crate::project::{Project, answer};

const APP: &str = "\u{feff}#include \"stop.h\"\r
template <class T> struct Pair {\r
    T a, b;\r
    T sum() const { T all = a + b; return all; }\r
    T half() const { return a.half; }\r
    Pair<double> mean() const { return {a / 2.0, b / 2.0}; }\r
    void clear() { a = b = 0; }\r
};\r
int main() {\r
    Pair<int> pair{3, 4};\r
    STOP(here);\r
}\r
";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_value_has_its_type_and_still_says_what_the_binary_lacks() {
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", APP)]).build(compiler, &[]);
        let session = &mut project.open();
        let sum = answer(session, "pair.sum()");
        assert_eq!((sum.value.as_str(), sum.via, sum.notes[0].code), ("7", Via::Compiled, "never-instantiated"));
        assert!(sum.notes[0].suggestions[0].contains("int Pair<int>::sum() const;"));

        let mean = answer(session, "$mean = pair.mean()");
        assert_eq!((mean.type_name.as_str(), mean.value.as_str()), ("Pair<double>", "{a = 1.5, b = 2}"));
        assert_eq!(value(session, "$mean.sum() + $1"), "10.5");
        assert_eq!(answer(session, "pair.clear()").type_name, "void");
        assert_eq!(value(session, "pair.a"), "3");
        assert!(value(session, "ptype Pair<short>").contains("short b;"));
        assert_eq!(refusal(session, "Pair<int>{pair.a = 1}.sum()").code, "write");

        let text = "1 + pair.half()";
        let refused = refusal(session, text);
        assert_eq!(refused.code, "ill-formed");
        assert!(refused.message.ends_with("(at app.cpp:5)") && refused.message.len() < 200, "{}", refused.message);
        assert!(text[refused.span.start..].starts_with(['h', '(']), "{:?}", refused.span);
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn work_is_reported_and_never_done_twice() {
    let project = Project::new(&[("app.cpp", APP)]).build("gcc", &[]);
    let tasks_for = |expression: &str| {
        let tasks = Arc::new(Mutex::new(Vec::new()));
        let seen = tasks.clone();
        let listen = move |progress: offsight::Progress<'_>| {
            seen.lock().unwrap().extend(progress.is_over.then(|| progress.task.to_string()))
        };
        _ = project.open_with(|options| options.on_progress(listen)).evaluate(expression);
        tasks.lock().unwrap().iter().filter(|task| !task.starts_with("index")).cloned().collect::<Vec<_>>()
    };
    assert_eq!(tasks_for("pair.smu()"), ["reading the headers"]);
    assert_eq!(tasks_for("pair.sum()"), ["compiling the expression"]);
    assert_eq!(tasks_for("pair.sum() + 1"), ["compiling the expression"]);
    assert_eq!(tasks_for("pair.sum()"), [""; 0]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn sources_that_have_moved_are_asked_for_and_then_used() {
    let app = APP.replace("#include \"stop.h\"", "#include \"stop.h\"\n#include \"answer.h\"");
    let project = Project::new(&[("app.cpp", &app), ("inc/answer.h", "#define ANSWER 42\n")]).build("gcc", &["-Iinc"]);
    project.list_flags(
        &project.path("app.cpp"),
        &["g++", "-std=c++20", "-Iinc", "-I", crate::common::fixture("suites").to_str().unwrap()],
    );
    std::fs::create_dir(project.path("moved")).unwrap();
    for name in ["app.cpp", "inc"] {
        std::fs::rename(project.path(name), project.path("moved").join(name)).unwrap();
    }
    let refused = refusal(&mut project.open(), "pair.sum()");
    assert_eq!(answer(&mut project.open(), "pair.a").basis, offsight::Basis::Binary);
    assert!(refused.code == "never-instantiated" && refused.help[0].contains("`Options::source_dirs`"), "{refused:?}");
    let session = &mut project.open_with(|options| options.source_dirs = vec![project.path("moved")]);
    assert_eq!(value(session, "pair.sum() + ANSWER"), "49");
}

#[test]
#[ignore = "needs clang and gdb"]
fn an_empty_base_that_the_program_only_declares_is_no_difference() {
    let app = "#include <string>
#include \"stop.h\"
template <class T> struct Named { std::string name; T value; std::string label() const { return name + '!'; } };
int main() {
    Named<int> item{\"bolt\", 4};
    STOP(here);
}";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &[]);
    assert_eq!(value(&mut project.open(), "item.label()"), "\"bolt!\"");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn an_unused_member_template_wins_over_a_member_that_needs_a_conversion() {
    let app = "#include \"stop.h\"
struct Ledger {
    int fee(long) const { return 1; }
    template <class T> int fee(T) const { return 2; }
};
int main() {
    Ledger ledger;
    int used = ledger.fee(1L);
    STOP(here);
}";
    let project = Project::new(&[("app.cpp", app)]).build("gcc", &[]);
    let session = &mut project.open();
    assert_eq!([value(session, "ledger.fee(3)"), value(session, "ledger.fee(3L)")], ["2", "1"]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_constant_without_a_definition_has_its_value_whatever_its_name() {
    let app = "
        enum Kind { plain };
        template <Kind K> struct Traits { static const int rank = 3; };
        namespace { template <class T> struct Hidden { static const int rank = 4; }; }
        int main() {
            STOP(here);
        }";
    Project::check(app, &[], &[("Traits<plain>::rank", "3"), ("Hidden<int>::rank", "4")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_lambda_reads_a_member_of_a_constant_that_it_does_not_capture() {
    let app = "
        struct Point { int x, y; };
        int main() {
            constexpr Point origin{3, 4};
            [] {
                STOP(here);
            }();
        }";
    Project::check(app, &[], &[("origin.x * 10 + origin.y", "34")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_function_is_the_one_that_the_static_linker_chose() {
    let app = "
        __attribute__((weak)) int hook() { return 1; }
        extern \"C\" int cost();
        __attribute__((target(\"default\"))) int tuned() { return 1; }
        __attribute__((target(\"sse4.2\"))) int tuned() { return 2; }
        int main() { int paid = cost() + tuned(); int (*own)() = hook, (*best)() = tuned;
            STOP(here); }";
    let other =
        "int hook() { return 2; } extern \"C\" int cost() { return 1; } extern \"C\" int __wrap_cost() { return 99; }";
    let cases = [
        ("hook()", "2"),
        ("own == hook", "true"),
        ("cost()", "ambiguous"),
        ("tuned()", "2 or ambiguous"),
        ("best()", "2"),
    ];
    Project::check_with(app, Some(other), &["-Wl,--wrap=cost"], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_model_orders_and_negates_as_the_units_library_does() {
    let app = "
        #include <bitset>
        #include <utility>
        enum class Rank { Low, High };
        inline bool operator<(Rank a, Rank b) { return int(a) > int(b); }
        int main() {
            std::pair<double, int> a{__builtin_nan(\"\"), 1}, b{a.first, 2};
            std::pair<Rank, int> low{Rank::Low, 1}, high{Rank::High, 1};
            std::bitset<8> bits(5);
            STOP(here);
        }";
    Project::check(
        app,
        &["-std=c++17"],
        &[("a < b", "true"), ("low < high", "false"), ("~bits[0]", "false"), ("bits[2]", "true")],
    );
    Project::check(app, &[], &[("a < b", "false"), ("low < high", "true")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_local_type_is_not_taken_for_an_earlier_results_namesake() {
    let app = "
        enum class F : long { d = 443 };
        struct Host { static void run() {
            enum F { d = 716, e };
            STOP(here);
        } };
        int main() { Host::run(); }";
    Project::check(app, &[], &[("[] { return ::F(1); }()", "1"), ("[] { return F::e; }()", "e"), ("F::d", "d")]);
}
