//! Stacks lead to the user's code, and fit a screen.

use crate::common::{offsight, printed, refusal, value};
use crate::program::Program;

const PING_PONG: &str = r#"
#include <functional>
#include <vector>
int odd(std::vector<int> &mesh, int n);
int even(std::vector<int> &cells, int n) { return n == 0 ? cells.at(99) : odd(cells, n - 1) + 1; }
int odd(std::vector<int> &mesh, int n) {
    std::function<int(int)> round = [&](int k) { return even(mesh, k); };
    return round(n - 1);
}
int main() {
    int rounds = 400;
    std::vector<int> all{100, 101, 102, 103, 104, 105, 106, 107, 108, 109};
    return even(all, rounds);
}"#;

fn threads(program: &Program, flags: &[&str]) -> String {
    let stop = program.stop();
    printed(&offsight().args(["threads", "--core"]).arg(stop.stop().core().unwrap()).args(flags).output().unwrap())
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_crash_in_a_library_deep_in_a_recursion() {
    for compiler in ["g++", "clang++-22"] {
        let program = Program::new(compiler, PING_PONG);
        let mut stop = program.stop();
        assert_eq!(stop.frame().function.as_deref(), Some("even"));
        assert_eq!(value(&mut stop, "n + cells.size()"), "10");

        let listed = threads(&program, &["--locals"]);
        assert!(listed.lines().count() < 40 && listed.lines().all(|line| line.chars().count() <= 120), "{listed}");
        assert!(listed.contains("frames of recursion through") && listed.contains("rounds = 400"), "{listed}");
        assert_eq!(listed.matches("100, 101").count(), 1, "{listed}");
        assert_eq!(threads(&program, &["--verbose"]).lines().count(), 1 + stop.frames(1).unwrap().count());

        assert!(refusal(&mut stop, "round + 1").help[0].contains("in `odd`"));
        let help = refusal(&mut stop, "k + 1").help.remove(0);
        let number = stop.frame().number + 1;
        assert!(help.contains(&format!("frame {number},")), "{help}");
        stop.select_frame(number).unwrap();
        assert_eq!(value(&mut stop, "k + 1"), "1");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_region_is_named_after_its_function() {
    let source = "namespace sim { void work(int n) {\n#pragma omp parallel num_threads(1)\n{ int m = n; HERE }\n} }
        int main() { sim::work(3); }";
    for compiler in ["g++ -fopenmp", "clang++-22 -fopenmp"] {
        let listed = threads(&Program::new(compiler, source), &[]);
        assert!(listed.contains("#0  sim::work [OpenMP] at") && !listed.contains("_ZN"), "{listed}");
    }
}
