//! `a * b + c` rounds once where the unit's compiler fuses it, and twice elsewhere.

use crate::common::{refusal, value};
use crate::program::Program;

const SOURCE: &str = "
    double a = 0.1, b = 10, one = 1, c = 0.3; float x = 0.1f, y = 10;
    inline double excess(double p, double q) { return p * q - one; }
    template <class T> T twice(T p) { T q = p + p; return q; }
    #ifndef NO_TRACE
    double used() { return a * b + c; }
    #endif
    int main() { volatile double seen = a + x; HERE }";

const EXPRESSIONS: [&str; 7] =
    ["a * b - one", "one - a * b", "-one + (a * b)", "x * y - 1", "x * y - one", "a * b - c * b", "0.1 * 10 - one"];

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn a_product_in_a_sum_is_rounded_as_the_compiler_would() {
    for command in [
        "g++ -O2",
        "g++ -mfma",
        "g++ -O2 -march=haswell",
        "g++ -O2 -mfma -ffp-contract=off",
        "clang++-22",
        "clang++-22 -mfma",
        "clang++-22 -O2 -march=haswell",
        "clang++-22 -mfma -ffp-contract=off -grecord-command-line",
    ] {
        let (program, compiled) = (Program::new(command, SOURCE), "twice(a) * b - 2");
        program.check(&EXPRESSIONS, &["excess(a, b)"]);
        if command == "g++ -O2 -march=haswell" {
            let answer = program.open(Default::default()).evaluate(compiled).unwrap();
            assert!(answer.notes.iter().any(|note| note.code == "rounding"), "{answer:?}");
        } else {
            program.check(&[], &[compiled]);
        }
    }
}

#[test]
#[ignore = "needs clang, gdb and a processor with FMA"]
fn where_the_binary_does_not_show_it_only_a_result_that_differs_is_refused() {
    let program = Program::new("clang++-22 -mfma -DNO_TRACE", SOURCE);
    let mut stop = program.stop();
    assert_eq!(value(&mut stop, "b * b + one"), "101");
    assert_eq!(refusal(&mut stop, "a * b - one").code, "ambiguous");
    program.check(&[], &["__builtin_fma(a, b, -one)"]);
}
