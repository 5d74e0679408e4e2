//! A name means what it does at the line, though debug info lacks its declaration.

use offsight::{Basis, Via};

use crate::common::refusal;
use crate::project::{Project, answer};

#[test]
#[ignore = "needs g++, clang and gdb"]
fn macros_are_as_they_stand_at_the_line() {
    let app = "
        #define GONE 1
        #define LATER 2
        #define TWICE(x) ((x) + (x))
        #define NAMED(x) #x
        #define JOIN(a, ...) a##__VA_ARGS__
        int GONE_ = 0, width = 3, height = 4;
        #undef GONE
        int GONE = 50;
        int main() {
            int local = 6;
        #define local height
            STOP(here);
        #undef LATER
        #define LATER 9
        #define width 77
        }";
    let cases = [
        ("GONE", "50"),
        ("LATER", "2"),
        ("width", "3"),
        ("local", "4"),
        ("TWICE(TWICE(width))", "12"),
        ("sizeof NAMED(a + b)", "6"),
        ("JOIN(wid, th)", "3"),
        ("TWICE(1, 2)", "ill-formed"),
        ("__LINE__", "14"),
        ("__TIME__", "unsupported"),
    ];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn packs_can_be_folded_counted_and_expanded() {
    let app = "
        int weigh(int a, long b, char c) { return a + 10 * b + 100 * c; }
        template <class... Ts> void take(int first, Ts... rest) {
            STOP(here);
        }
        int main() { take(9, 1, 2L, char(3)); return weigh(0, 0, 0); }";
    let cases = [
        ("(rest + ...)", "6"),
        ("(first - ... - rest)", "3"),
        ("(rest - ...)", "2"),
        ("sizeof...(rest) + sizeof...(Ts)", "6"),
        ("(sizeof(Ts) + ...)", "13"),
        ("weigh(rest...)", "321"),
        ("rest", "ill-formed"),
    ];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_packs_elements_are_among_the_locals() {
    let app = "#include \"stop.h\"
template <class... Ts> void take(int first, Ts... rest) {
    STOP(here);
}
int main() { take(9, 1, 2.5); }";
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", app)]).build(compiler, &[]);
        let locals = project.open().locals();
        let shown: Vec<_> =
            locals.into_iter().take(3).map(|it| format!("{} = {}", it.name, it.value.unwrap())).collect();
        assert_eq!(shown, ["first = 9", "rest = 1", "rest = 2.5"], "with {compiler}");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn code_is_compiled_at_the_line_of_a_templates_instance() {
    let app = "
        namespace units { template <class T> T doubled(T x) { x += x; return x; } }
        template <class T> class Store : private T {
          public:
            template <int N> void visit() {
                using namespace units;
                struct Row { int a; int sum() const { int all = a + N; return all; } } row{this->size};
                auto scale = [&](auto by) { auto all = row.a * by; return all; };
                if (N == 2) {
                    STOP(here);
                }
            }
        };
        struct Small { int size = 3; };
        struct Large { int pad = 0, size = 30; };
        int main() { Store<Small>().visit<1>(); Store<Large>().visit<2>(); }";
    let cases =
        [("row.sum()", "32"), ("scale(2)", "60"), ("doubled(this->size + N)", "64"), ("doubled(sizeof(T))", "16")];
    Project::check(app, &[], &cases);
}

const SMALL: &str = "#include \"stop.h\"
namespace geo {
constexpr int margin = 2;
enum Side { left = 4, right };
using Length = unsigned char;
struct Grid {
    int n;
    Length cells(int extra = margin) const { return n * n + extra; }
};
}
int margin = 100;
int main() {
    geo::Grid grid{16};
    STOP(here);
}";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn small_declarations_need_no_compilation_and_keep_their_scope_and_conversions() {
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", SMALL)]).build(compiler, &[]);
        let session = &mut project.open_with(|options| options.no_calls = true);
        for (text, value) in [("+grid.cells()", "2"), ("+grid.cells(margin)", "100")] {
            let answer = answer(session, text);
            assert_eq!((answer.value.as_str(), answer.via, answer.basis), (value, Via::Source, Basis::Source));
        }
        assert_eq!(answer(session, "geo::right + geo::margin + sizeof(geo::Length)").value, "8");
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn without_the_source_a_doubt_that_the_binary_shows_is_refused() {
    let app = "#include \"stop.h\"
int level = 1;
int main() {
    { static int level = 2; ++level; }
    STOP(here);
    return level;
}";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &[]);
    assert_eq!(answer(&mut project.open(), "level").value, "1");
    let alone = &mut project.open_with(|options| options.no_compile = true);
    let refused = refusal(alone, "level");
    assert!(refused.code == "ambiguous" && refused.help[0].contains("`::level`"), "{refused:?}");
    let global = answer(alone, "::level");
    assert_eq!((global.value.as_str(), global.basis), ("1", Basis::Binary));
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_getter_hides_the_one_that_its_class_imports() {
    let app = "#include \"stop.h\"
enum { ReadOnly, Writable };
struct Root { int rows() const { return 1; } };
template <class T, int Level> struct Map;
template <class T> struct Map<T, ReadOnly> : Root { int n = 5; using Root::rows; int rows() const { return n; } };
template <class T> struct Map<T, Writable> : Map<T, ReadOnly> { typedef Map<T, ReadOnly + 0> Base; using Base::rows; };
int main() {
    Map<int, Writable> map;
    STOP(here);
}";
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", app)]).build(compiler, &[]);
        assert_eq!(answer(&mut project.open_with(|options| options.no_calls = true), "map.rows()").value, "5");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_parameter_of_a_member_that_is_defined_outside_its_template() {
    let app = "
        enum { Lanes = 4 };
        template <class T> struct Product {
            static void run(T rows);
        };
        template <class T> void Product<T>::run(T rows) {
            STOP(here);
        }
        int main() { Product<long>::run(7); }";
    Project::check(app, &[], &[("rows - Lanes", "3")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn assertions_errno_and_exact_conversions_are_not_compiled() {
    let app = "
        #include <errno.h>
        #include <stdlib.h>
        #define CHECK(condition) ((condition) ? (void)0 : (void)atoi(\"failed\"))
        inline int half(int n) { static_assert(sizeof(n) == 4); CHECK(n % 2 == 0); return n / 2; }
        struct Json { operator short() const { return 7; } template <class T> operator T() const { return 8; } };
        int main() {
            Json json;
            errno = (short)json;
            STOP(here);
        }";
    for compiler in ["gcc", "clang"] {
        let project = Project::new(&[("app.cpp", &format!("#include \"stop.h\"\n{app}"))]).build(compiler, &[]);
        let session = &mut project.open_with(|options| options.cxxflags = vec!["-std=c++20".into()]);
        for (expression, expected) in [("half(10)", "5"), ("errno", "7"), ("(short)json", "7")] {
            let answer = answer(session, expression);
            assert_eq!(answer.value, expected, "{expression} with {compiler}");
            assert_ne!(answer.via, Via::Compiled, "{expression} with {compiler}");
        }
        assert_eq!(answer(session, "(long)json").value, "8");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn without_the_source_a_handlers_variable_and_an_unnamed_pack_are_in_doubt() {
    let app = "#include \"stop.h\"
int caught = 1, rest = 2, plain = 3;
template <class... Rest> void run(Rest... rest) {
    int plain = 4;
    try { throw 5; } catch (int caught) { plain += caught; }
    try { throw 6; } catch (...) { plain = 9; }
    STOP(here);
}
int main() { run(6, 7); }";
    for (compiler, doubtful) in [("clang", "caught"), ("gcc", "rest")] {
        let project = Project::new(&[("app.cpp", app)]).build(compiler, &[]);
        let alone = &mut project.open_with(|options| options.no_compile = true);
        let refused = refusal(alone, doubtful);
        // From version 13, g++ names the pack.
        assert!(["ambiguous", "ill-formed"].contains(&refused.code), "{refused:?}");
        assert_eq!(answer(alone, "plain + ::caught + ::rest").value, "12");
    }
}
