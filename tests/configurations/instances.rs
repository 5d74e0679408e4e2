//! A function is said to be never instantiated only if the binary has no code for it.

use crate::program::Program;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn what_the_program_calls_is_not_said_to_be_missing() {
    let used = [
        "a < b",
        "a != b",
        "(a <=> b) > 0",
        "\"x\" < text",
        "text.size()",
        "std::string(\"ab\").size()",
        "view == \"ab\"",
        "*a.begin()",
        "count.load()",
        "std::floor(x)",
        "std::string_view(text).size()",
        "std::isnan(x)",
        "std::isnan(float(x))",
        "std::isfinite(x)",
        "std::sqrt(float(x))",
        "std::strlen(text.c_str())",
    ];
    let source = format!(
        "#include <atomic>
        #include <cmath>
        #include <cstring>
        #include <string>
        #include <vector>
        int main() {{
            std::vector<int> a{{1}}, b{{2}}; std::string text; std::string_view view; std::atomic<int> count{{}}; double x = 1;
            double all[] = {{double({})}};
            HERE
        }}",
        used.join("), double(")
    );
    for compiler in ["g++ -std=c++20", "clang++-22 -std=c++20", "clang++-22 -std=c++20 -stdlib=libc++"] {
        let program = Program::new(compiler, &source);
        let mut stop = program.stop();
        let mut is_said_missing =
            |expression| stop.evaluate(expression).unwrap().notes.iter().any(|note| note.code == "never-instantiated");
        for expression in used {
            assert!(!is_said_missing(expression), "`{expression}` with {compiler}");
        }
        assert!(is_said_missing("a.at(0)"));
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn an_instance_whose_default_arguments_are_not_marked_is_named() {
    let source = "
        template <class T> struct Box { T v; template <int N = 2, class = void> T times(T x) const { return N * v * x; } };
        int main() { Box<int> box{3}; int used = box.times(1); HERE }";
    let program = Program::new("clang++-22 -gdwarf-4 -gstrict-dwarf", source);
    let mut stop = program.stop();
    let refused = crate::common::refusal(&mut stop, "box.times(5)");
    assert!(refused.code == "unsupported" && refused.message.contains("times<2, void>"), "{refused:?}");
    assert_eq!(crate::common::value(&mut stop, "box.times<2, void>(5)"), "30");
}
