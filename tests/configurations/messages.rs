//! What a refusal says is true, and its remedy works.

use offsight::Options;

use crate::common::{refusal, value};
use crate::program::Program;

const POINTS: &str = "
struct Point { int x, y; };
int main() {
    int n = *new int(5);
    Point points[2] = {{1, 2}, {3, 4}};
    for (int step = 0; step < 2; ++step) n += step;
    HERE
}";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn valid_cpp_is_no_syntax_error_and_works_once_the_compiler_is_allowed() {
    for compiler in ["g++ -std=c++20", "clang++-22 -std=c++20"] {
        let program = Program::new(compiler, POINTS);
        let (mut alone, mut compiling) = (program.stop(), program.open(Options::default()));
        for (expression, result) in [
            ("[&] { return n; }()", "6"),
            ("({ n + 1; })", "7"),
            ("n ?: 2", "6"),
            ("requires { n + 1; }", "true"),
            ("*new int(3)", "3"),
            ("(Point){5, 6}.y", "6"),
        ] {
            assert_eq!(refusal(&mut alone, expression).code, "needs-compiler", "{compiler}: {expression}");
            assert_eq!(value(&mut compiling, expression), result, "{compiler}: {expression}");
        }
        for (expression, code) in
            [("(Pointt *)points", "unknown-name"), ("(absent_t)n", "unknown-name"), ("n +", "syntax")]
        {
            assert_eq!(refusal(&mut alone, expression).code, code, "{compiler}: {expression}");
        }
        // The C library has a function of this name.
        for stop in [&mut alone, &mut compiling] {
            assert!(refusal(stop, "step").message.contains("declared at line 6"), "{compiler}");
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_compilers_complaint_has_none_of_our_names() {
    for compiler in ["g++", "clang++-22"] {
        let program = Program::new(compiler, POINTS);
        let mut stop = program.open(Options::default());
        for expression in [
            "points[0] == points[1]",
            "[&] { return points[0] + 1; }()",
            "[&] { struct Local {} local; return local + n; }()",
            "[&] { return *(volatile int *)8 + n; }()",
            "[&] { return n / (n - 6); }()",
        ] {
            let text = refusal(&mut stop, expression).render(expression, false);
            assert!(!text.contains("offsight"), "{compiler}: {text}");
        }
        let answer = stop.evaluate("[] { struct Local { int a; }; return Local{1}; }()").unwrap();
        assert!(!format!("{answer:?}").contains("__offsight"), "{compiler}: {answer:?}");
    }
}
