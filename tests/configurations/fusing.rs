//! `a * b + c` rounds once where the unit's compiler fuses it, and twice elsewhere.

use crate::common::{refusal, value};
use crate::program::Program;

const SOURCE: &str = "
    double a = 0.1, b = 10, one = 1, c = 0.3; float x = 0.1f, y = 10;
    inline double excess(double p, double q) { return p * q - one; }
    template <class T> T twice(T p) { T q = p + p; return q; }
    double used() { return a * b + c; }
    int main() { volatile double seen = a + x; HERE }";

const EXPRESSIONS: [&str; 8] = [
    "a * b - one",
    "one - a * b",
    "-one + (a * b)",
    "x * y - 1",
    "x * y - one",
    "a * b - c * one",
    "0.1 * 10 - one",
    "(0, a * b) - one",
];

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn a_product_in_a_sum_is_rounded_as_the_compiler_would() {
    for command in [
        "g++ -O2",
        "g++ -mfma",
        "g++ -O2 -mfma -ffp-contract=on",
        "g++ -O2 -march=haswell",
        "g++ -O1 -mfma -fexpensive-optimizations",
        "clang++-22",
        "clang++-22 -mfma -gsplit-dwarf",
        "clang++-22 -mfma -ffp-contract=off -grecord-command-line",
    ] {
        let (program, compiled) = (Program::new(command, SOURCE), "twice(a) * b - 2");
        program.check(&EXPRESSIONS, &["excess(a, b)"]);
        if command.contains("haswell") || command.contains("expensive") {
            let answer = program.open(Default::default()).evaluate(compiled).unwrap();
            assert!(answer.notes.iter().any(|note| note.code == "rounding"), "{answer:?}");
        } else {
            program.check(&[], &[compiled]);
        }
    }
}

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn where_that_is_not_certain_only_a_result_that_differs_is_refused() {
    let globals = "double a = 0.1, b = 10, one = 1;\n";
    for (command, before, expression) in [
        ("clang++-22 -mfma", "", "a * b - one"),
        ("clang++-22 -mfma -ffp-contract=off", "double f() { return __builtin_fma(a, b, b); }", "a * b - one"),
        ("clang++-22 -mfma", "double f() { return a * b + b; }\n#pragma STDC FP_CONTRACT OFF", "a * b - one"),
        ("g++ -O2", "#pragma GCC target(\"fma\")", "a * b - one"),
        // An optimiser computes the product once.
        ("g++ -O2 -mfma", "", "a * b - b * a"),
        ("g++ -O2 -mfma", "", "one * 1 - a * b"),
    ] {
        let program = Program::new(command, &format!("{globals}{before}\nint main() {{ HERE }}"));
        let mut stop = program.open(Default::default());
        assert_eq!(refusal(&mut stop, expression).code, "ambiguous", "{command} {before}");
        assert_eq!(value(&mut stop, "b * b + one"), "101");
        assert_eq!(value(&mut stop, "fma(a, b, -one) > 0"), "true");
        value(&mut stop, "$product = a * b");
        assert_eq!(value(&mut stop, "$product - one"), "0");
    }
    let program = Program::new("clang++-22 -mfma", &format!("{globals}int main() {{ HERE }}"));
    assert_eq!(value(&mut program.stop_with_flags("-mfma"), "a * b - one > 0"), "true");
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_half_that_is_only_stored_is_computed_as_a_float() {
    let program = Program::new("clang++-22", "__fp16 h = 0.1, big = 2048; int main() { HERE }");
    program.gives(&["h * big * h", "big + 1", "sizeof(h + h)", "sizeof(__fp16)"]);
}
