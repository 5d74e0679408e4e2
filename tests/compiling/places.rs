//! Where in its file a stop is, and what that means for the names.

use crate::project::Project;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_string_of_several_lines_moves_no_stop() {
    let app = "
        const char *usage = R\"x(usage:
            \"a\\b\"
        )x\";
        #define USAGE_SIZE sizeof(R\"(a)\")
        inline const char *more() { return R\"(1
2)\"; }
        constexpr int n = 90;
        int size = 80;
        int main() {
            { enum { n = 3 }; size++; }
        #define size 7
            STOP(here);
        #undef size
        }";
    Project::check(app, &[], &[("n", "90"), ("size", "7"), ("more()[1] + more()[2]", "60"), ("USAGE_SIZE", "2")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn what_a_macros_argument_declares_hides_the_global() {
    for body in [
        "TIMED(\n  typedef char T;\n  __builtin_trap();\n  y++;\n);",
        "RUN([&] {\n  typedef char T;\n  __builtin_trap();\n  y++;\n});",
    ] {
        let app = format!(
            "#include \"stop.h\"
            #define TIMED(...) do {{ __VA_ARGS__ }} while (0)
            #define RUN(f) (f)()
            typedef long T;
            int main() {{ int y = 1;\n{body}\nSTOP(here); }}"
        );
        for compiler in ["gcc", "clang"] {
            let project = Project::new(&[("app.cpp", &app)]).build(compiler, &[]);
            let mut session = project.open();
            let size = session.evaluate("sizeof(T)").map_or_else(|it| it.code.into(), |it| it.value);
            assert!(["1", "not-in-scope"].contains(&&*size), "{compiler}: {size} in {body}");
            assert_eq!(crate::common::value(&mut session, "sizeof(::T) + y"), "9", "{compiler}: {body}");
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_place_of_generated_code_is_never_given_for_the_programs() {
    let app = "
        inline int line(int own = __builtin_LINE()) { return own; }
        #define QUOTE(x) #x
        #define EXPAND(x) QUOTE(x)
        #define W 1
        _Pragma(\"push_macro(\\\"W\\\")\")
        #undef W
        #define W 2
        _Pragma(\"pop_macro(\\\"W\\\")\")
        int main() { STOP(here); }";
    let cases = [
        ("line()", "unsupported"),
        ("line(4)", "4"),
        ("EXPAND(__FILE__)", "unsupported"),
        ("sizeof QUOTE(__FILE__)", "9"),
        ("W", "unknown-flags"),
    ];
    Project::check(app, &[], &cases);
}
