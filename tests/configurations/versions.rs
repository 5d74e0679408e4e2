//! Other versions and modes of the standard libraries have the same models.

use offsight::{Options, Session};

use crate::common::suite::Suite;
use crate::common::{refusal, tools, value};
use crate::program::Program;

/// Lookups by the program's own order or hash.
const OWN_ORDERS: [&str; 4] =
    ["digits.count(9)", "cells.count(Cell{0, 1})", "ranks.count(Rank::Low)", "hashedCells.count(Cell{0, 1})"];

/// Without a compiler, exactly these of the suite's cases are refused, and the others are right.
#[track_caller]
fn check(suite: &Suite, compiler: &str, refused: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let executable = suite.build(compiler, &[], folder.path());
    let mut options = Options::default();
    options.no_compile = true;
    options.cache_dir = Some(folder.path().join("cache"));
    let mut unanswered = Vec::new();
    for stop in suite.stops() {
        let core = tools::dump(&executable, &suite.source, stop);
        let mut session = Session::open_core(&core, Some(&executable), &options).unwrap();
        for case in suite.cases.iter().filter(|case| case.stop == stop) {
            match session.evaluate(&case.expression) {
                Ok(answer) => {
                    let is_right = answer.scalar.is_some_and(|scalar| suite.agrees(&case.expected, &scalar));
                    assert!(is_right, "{compiler}: {} is {}, not {}", case.expression, case.expected, answer.value);
                }
                Err(_) => unanswered.extend(case.has_value().then_some(case.expression.as_str())),
            }
        }
    }
    assert_eq!(unanswered, refused, "{} with {compiler}", suite.name);
}

fn program(compiler: &str, source: &str) -> Program {
    Program::new(&tools::compiler(compiler).join(" "), source)
}

#[test]
#[ignore = "needs g++ 16 and gdb"]
fn gcc_16() {
    check(&Suite::read("cpp_language"), "gcc16", &[]);
    check(&Suite::read("std_containers"), "gcc16", &[]);
}

#[test]
#[ignore = "needs clang 14 and 19, their libc++ and gdb"]
fn older_libcxx() {
    check(&Suite::read("std_more"), "clang14-libc++", &OWN_ORDERS);
    check(&Suite::read("std_containers"), "clang14-libc++", &[]);
    check(&Suite::read("std_containers"), "clang19-libc++", &[]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn debug_mode() {
    check(&Suite::read("std_containers"), "gcc-checked", &[]);
    let source = "
        #include <map>
        #include <vector>
        int main() {
            std::vector<int> levels{12, 15};
            auto stale = levels.begin();
            levels.reserve(100);
            auto fresh = levels.begin() + 1;
            auto backwards = levels.rbegin();
            std::map<int, int> squares{{2, 4}, {3, 9}};
            auto entry = squares.begin();
            HERE
        }";
    let program = program("gcc-checked", source);
    program.gives(&["fresh[-1]", "fresh == levels.end() - 1", "*(backwards + 1)", "std::next(entry)->second"]);
    program.shows(&[("squares", "{[2] = 4, [3] = 9}")]);
    assert_eq!(refusal(&mut program.stop(), "*stale").message, "the iterator is singular, or was invalidated");
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_old_string_abi() {
    check(&Suite::read("std_containers"), "gcc-old-abi", &[]);
    let source = "
        #include <list>
        #include <string>
        int weigh(const std::string &text) { std::string copy = text; copy += '!'; return copy.size() + text.back(); }
        int main() {
            std::string text = \"shared\", twin = text, blank; std::wstring wide = L\"wide\";
            text.reserve(50);
            std::list<int> three{1, 2, 3}, none;
            HERE
        }";
    for compiler in ["g++ -std=c++17", "clang++-22 -std=c++17"] {
        let program = Program::new(&format!("{compiler} -D_GLIBCXX_USE_CXX11_ABI=0"), source);
        program.gives(&["text.capacity()", "blank.capacity()", "(wide + wide).size()", "weigh(text + twin)"]);
        program.shows(&[("twin", "\"shared\""), ("three", "{1, 2, 3}"), ("none.size()", "0")]);
    }
}

#[test]
#[ignore = "needs g++ 8 and gdb"]
fn gcc_8_in_each_mode() {
    let source = "
        #include <array>
        #include <list>
        #include <map>
        #include <memory>
        #include <optional>
        #include <string>
        #include <tuple>
        #include <unordered_map>
        #include <variant>
        #include <vector>
        int main() {
            std::vector<int> primes{2, 3, 5}; std::array<int, 2> pair{6, 7}; std::list<int> chain{4, 5};
            std::map<std::string, int> ages{{\"ash\", 40}}; std::unordered_map<int, int> squares{{3, 9}};
            std::optional<int> some = 17; std::optional<std::string> label = \"tag\"; std::variant<int, char> either = 'c';
            std::tuple<int, std::less<int>, long> parts{1, {}, 3}; std::unique_ptr<int> owned(new int(8));
            HERE
        }";
    for mode in ["", "-D_GLIBCXX_DEBUG -D_GLIBCXX_USE_CXX11_ABI=0"] {
        Program::new(&format!("{} {mode}", tools::compiler("gcc8").join(" ")), source).shows(&[
            ("primes.back() + pair[1] + chain.size()", "14"),
            ("ages.at(\"ash\") + squares[3]", "49"),
            ("*some + label->size()", "20"),
            ("either", "{[1] = 99 'c'}"),
            ("std::get<2>(parts) + *owned", "11"),
        ]);
    }
}

#[test]
#[ignore = "needs clang 14 and 19, their libc++ and gdb"]
fn compiled_code_catches_with_llvms_unwinder_and_defaults_need_no_mark() {
    let source = "
        #include <map>
        #include <vector>
        struct Cell { int v; bool operator==(const Cell &o) const { return v == o.v; } };
        inline bool operator==(const std::vector<Cell> &a, const std::vector<Cell> &b) { return a.size() == b.size(); }
        void fail(int n) { throw n; }
        int main() {
            std::vector<Cell> these{{1}}, those{{3}}; bool used = these[0] == those[0];
            std::map<int, int> rising{{1, 1}, {2, 4}}; std::map<int, int, std::greater<int>> falling{{1, 1}};
            HERE
        }";
    for compiler in ["clang14-libc++", "clang19-libc++"] {
        let program = Program::new(&(tools::compiler(compiler).join(" ") + " -grecord-command-line"), source);
        program.check(
            &["sizeof(std::vector<Cell>)", "((std::map<int, int> *)&rising)->at(2)"],
            &["[] { try { fail(7); } catch (int n) { return n; } return 0; }()"],
        );
        assert_eq!(value(&mut program.open(Options::default()), "these == those"), "true");
    }
}

#[test]
#[ignore = "needs clang 14, OpenMP and gdb"]
fn clang_14_shares_an_array_of_variable_length() {
    let source = "
        void fill(int n) {
            double field[n];
            #pragma omp parallel num_threads(1)
            {
                field[2] = 0.5;
                HERE
            }
        }
        int main() { fill(12); }";
    let openmp = "-fopenmp=libomp -L/usr/lib/llvm-22/lib";
    Program::new(&format!("clang++-14 {openmp}"), source).shows(&[("sizeof(field)", "96"), ("field[2]", "0.5")]);
}

#[test]
#[ignore = "needs g++ 16 and gdb"]
fn constraints_decide_how_an_object_is_returned() {
    let source = "
        #include <optional>
        struct Counted { int n; Counted(int n) : n(n) {} Counted(const Counted &o) : n(o.n) {} };
        template <class T> struct Box {
            T held;
            Box(T held) : held(held) {}
            Box(const Box &) requires(sizeof(T) < 8) = default;
            Box(const Box &o) : held(o.held) {}
        };
        std::optional<int> plain() { return 4; }
        std::optional<Counted> counted() { return Counted(5); }
        Box<int> small() { return 6; }
        Box<long> large() { return 7; }
        int main() { HERE }";
    let program = program("gcc16", source);
    program.gives(&["*plain()", "counted()->n", "small().held"]);
    assert_eq!(refusal(&mut program.stop(), "large().held").code, "unsupported");
}

#[test]
#[ignore = "needs g++ 16, whose libstdc++ has debug info, and gdb"]
fn the_runtimes_own_description_of_a_class_does_not_stop_a_compilation() {
    let source = "
        #include <stdexcept>
        struct Overrun : std::runtime_error { int by = 12; Overrun() : runtime_error(\"overrun\") {} };
        int main() { Overrun error; HERE }";
    let mut options = Options::default();
    options.cxx = Some(tools::compiler("gcc16")[0].clone().into());
    let program = program("gcc16", source);
    assert_eq!(value(&mut program.open(options), "[&] { return Overrun(error).by; }()"), "12");
}
