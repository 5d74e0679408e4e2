//! `a * b + c` rounds once where the unit's compiler fuses it, and twice elsewhere.

use crate::common::{refusal, value};
use crate::program::Program;

const SOURCE: &str = "
    double a = 0.1, b = 10, one = 1, c = 0.3; float x = 0.1f, y = 10;
    inline double excess(double p, double q) { return p * q - one; }
    template <class T> T twice(T p) { T q = p + p; return q; }
    static int tally;
    double used() { return a * b + c; }
    int main(int count, char **) { tally = count; asm(\"\" : \"+m\"(tally)); volatile double seen = a + x; HERE }";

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
        let compiled = ["twice(a) * b - 2", "twice(a) * b - 2 + tally * a", "twice(x) * y - 2 > 0", "excess(a, b)"];
        Program::new(command, SOURCE).check(&EXPRESSIONS, &compiled);
    }
}

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn what_an_optimiser_knows_is_rounded_as_it_would_fold_it() {
    let source = "double given = 1; int main() { double a = 0.1, b = 10, one = 1; HERE }";
    for command in
        ["g++ -O2 -mfma", "clang++-22 -O2 -grecord-command-line", "clang++-22 -O2 -mfma -grecord-command-line"]
    {
        Program::new(command, source).gives(&["a * b - one", "a * b - given", "a * (b * given) - one"]);
    }
}

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn what_an_optimiser_may_know_is_refused_if_that_changes_it() {
    let around = "struct P { double a, b, one; }; template <class T> T twice(T p) { T q = p + p; return q; }";
    for (command, source, expression) in [
        ("clang++-22 -O2", "int main() { double a = 0.1, b = 10, one = 1; HERE }", "a * b - one"),
        ("clang++-22 -O2", "int main() { double a = 0.05, b = 10, one = 1; HERE }", "twice(a) * b - one"),
        (
            "clang++-22 -O2",
            "P *volatile q; int main() { P *p = q = new P{0.1, 10, 1}; q = p; HERE }",
            "p->a * p->b - 1",
        ),
        ("g++ -O2 -mfma", "P p; int main() { p.a = 0.1, p.b = 10; asm(\"\" :: \"m\"(p)); HERE }", "p.a * p.b - 1"),
        (
            "g++ -O2 -mfma -flto",
            "double v[] = {0.1, 10}; int main(int n, char **) { volatile double s = v[n]; HERE }",
            "v[0] * v[1] - 1",
        ),
    ] {
        let program = Program::new(command, &format!("{around}\n{source}"));
        assert_eq!(refusal(&mut program.open(Default::default()), expression).code, "ambiguous", "{command} {source}");
    }
}

#[test]
#[ignore = "needs g++, clang, gdb and a processor with FMA"]
fn compiled_code_and_models_are_refused_only_where_fusing_shows() {
    let source = "#include <complex>
        double a = 0.1, b = 10; std::complex<double> z(0.1, 1), w(10, 1), whole(3, 4);
        template <class T> struct Pair { T first, second; };
        template <class T> Pair<T> both(T p, T q) { T excess = p * q - 1; return {p, excess}; }
        int main() { volatile double seen = a + 1; HERE }";
    let program = Program::new("clang++-22 -mfma", source);
    let mut stop = program.open(Default::default());
    for expression in ["both(a, b)", "both(a, b).second", "both(a, b).second > 0", "z * w"] {
        assert_eq!(refusal(&mut stop, expression).code, "ambiguous", "{expression}");
    }
    assert_eq!(value(&mut stop, "both(b, b)"), "{first = 10, second = 99}");
    assert_eq!(value(&mut stop, "both(a, b).second < 1"), "true");
    assert_eq!(value(&mut stop, "std::norm(whole)"), "25");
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
        ("g++ -O2 -mfma", "#ifdef EXACT\n#pragma GCC optimize(\"fp-contract=off\")\n#endif", "a * b - one"),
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
