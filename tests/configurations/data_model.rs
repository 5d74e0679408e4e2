//! The sign of `char`, the size of `wchar_t`, the format of `long double`, and the order of bytes.

use crate::common::{refusal, value};
use crate::program::Program;

const EVERY_TYPE: &str = "
    #include <limits>
    enum Level : char { High = (char)250 };
    struct Packet { char tag; char small : 3; wchar_t text[3]; long double weight; };
    long double half(long double x) { return x / 2; }
    int twice(char c) { return c * 2; }
    int main() {
        char c = (char)200; wchar_t w = 40000; long double ld = 1.1L; Level level = High;
        Packet p = {(char)130, (char)6, L\"ab\", 2.5L};
        HERE
    }";

const EXPRESSIONS: &[&str] = &[
    "c + 0",
    "(char)255 > 0",
    "'\\xff' + 0",
    "\"\\xe9\"[0] + 0",
    "level + 0",
    "p.tag + 0",
    "p.small + 0",
    "twice(c)",
    "w + 0",
    "w - 50000 < 0",
    "(wchar_t)-1 + 0",
    "p.text[1] + 0",
    "sizeof(L\"ab\")",
    "sizeof(L\"\\U0001F600\")",
    "L\"\\U0001F600\"[1] + 0",
    "ld",
    "ld == 1.1L",
    "ld - 1.1",
    "(1.0L + 1e-25L) - 1",
    "(1.0L + 1e-18L) - 1",
    "p.weight * 3",
    "half(ld) - 0.55",
    "sizeof(long double) + 100 * alignof(long double)",
    "std::numeric_limits<long double>::digits",
    "std::numeric_limits<long double>::epsilon()",
    "std::numeric_limits<char>::max() + std::numeric_limits<wchar_t>::min()",
];

#[test]
#[ignore = "needs g++, clang and gdb"]
fn flags_change_the_types_and_their_literals() {
    for compiler in ["g++", "clang++-22"] {
        for flags in ["", "-funsigned-char -fshort-wchar -mlong-double-128", "-mlong-double-64"] {
            Program::new(&format!("{compiler} {flags}"), EVERY_TYPE).gives(EXPRESSIONS);
        }
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn recorded_flags_decide_where_the_unit_has_no_such_type() {
    for compiler in ["g++", "clang++-22 -grecord-command-line"] {
        let command = format!("{compiler} -funsigned-char -fshort-wchar -mlong-double-128");
        Program::new(&command, "int main() { HERE }").gives(&["(char)255 + 0", "sizeof(L'a')", "(1.0L + 1e-25L) - 1"]);
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_complex_long_double_has_parts_of_that_format() {
    for flags in ["", "-mlong-double-64", "-mlong-double-128"] {
        let program = Program::new(&format!("g++ {flags}"), "int main() { _Complex long double z = {1.5L, -2}; HERE }");
        assert_eq!(value(&mut program.stop(), "z"), "{1.5, -2}");
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn clang_gives_a_128_bit_long_double_away() {
    for source in [
        "int main() { long double x = 1.5L; HERE }",
        "long double x = 1.5L; int main() { HERE }",
        "struct S { long double v; } s = {1.5L}; void f(long double &x) { HERE } int main() { f(s.v); }",
    ] {
        Program::new("clang++-22 -mlong-double-128", source).gives(&["x"]);
        Program::new("clang++-22", source).gives(&["x"]);
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_long_double_whose_unit_shows_no_format_is_checked_by_its_bytes() {
    let source = "struct S { int n; long double v; }; int main() { S s = {1, 1.5L}; HERE }";
    Program::new("clang++-22", source).gives(&["s.v", "s.v * 1.1L"]);
    Program::new("clang++-22 -mlong-double-128 -grecord-command-line", source).gives(&["s.v"]);
    let program = Program::new("clang++-22 -mlong-double-128", source);
    let mut stop = program.stop();
    assert_eq!(refusal(&mut stop, "s.v > 1").code, "ambiguous");
    assert!(value(&mut stop, "s").starts_with("{n = 1, v = <"));
    assert_eq!(value(&mut stop, "*(__float128 *)&s.v"), "1.5");
    let program = Program::new("clang++-22 -mlong-double-128", source)
        .with_unit("clang++-22 -mlong-double-128", "long double other = 2;");
    assert_eq!(refusal(&mut program.stop(), "(1.0L + 1e-25L) - 1").code, "ambiguous");
}

#[test]
#[ignore = "needs clang and gdb"]
fn the_flags_that_the_user_gives_decide_the_format_of_long_double() {
    let program = Program::new("clang++-22 -mlong-double-128", "int main() { HERE }");
    assert_eq!(value(&mut program.stop_with_flags("-mlong-double-128"), "1.0L + 1e-25L > 1"), "true");
}

#[test]
#[ignore = "needs gcc 12, gcc 16 and gdb"]
fn an_enum_that_makes_sense_only_reversed_is_not_read_in_an_order_that_is_not_recorded() {
    let source = "
        typedef enum { Ping = 1, Pong = 2 } Kind;
        struct __attribute__((scalar_storage_order(\"big-endian\"))) Big { Kind kind, more[2]; };
        struct Little { Kind kind, odd; };
        int main() { struct Big big = {Pong, {Ping | Pong}}; struct Little little = {Pong, 77}; HERE }";
    let program = Program::new("gcc", source);
    program.gives(&["little.kind", "little.odd", "big.more[1]"]);
    let mut stop = program.stop();
    assert_eq!(value(&mut stop, "little"), "{kind = Pong, odd = Ping | 0x4c}");
    assert!(value(&mut stop, "big").starts_with("{kind = <"));
    for expression in ["big.kind", "big.more[0] + 0"] {
        assert!(refusal(&mut stop, expression).message.contains("big-endian"));
    }
    let newer = crate::common::tools::toolchain("gcc16/bin/x86_64-conda-linux-gnu-gcc");
    Program::new(&format!("{} -x c", newer.display()), source).gives(&["big.kind", "big.kind == Pong", "big.more[0]"]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_char_has_the_sign_of_the_unit_that_reads_it() {
    let other = "char shared = (char)200; char fetch() { return shared; }";
    let source = "extern char shared; char fetch(); int main() { HERE }";
    for (own, theirs) in [("g++ -funsigned-char", "g++"), ("g++", "g++ -funsigned-char")] {
        Program::new(own, source).with_unit(theirs, other).gives(&["shared + 0", "fetch() + 0", "shared == '\\310'"]);
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_unit_that_does_not_say_is_not_guessed_from_one_that_differs() {
    let program = Program::new("clang++-22", "int main() { int n = 1; HERE }")
        .with_unit("clang++-22 -funsigned-char", "char shared = (char)200;");
    let mut stop = program.stop();
    assert_eq!(refusal(&mut stop, "(char)255 > 0").code, "ambiguous");
    assert_eq!(value(&mut stop, "(decltype(shared))255 + 0"), "255");
    assert_eq!(value(&mut stop, "'a' + n"), "98");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn flags_change_literals_alone() {
    let source = "int main() { float f = 0.1f; HERE }";
    Program::new("g++ -fsingle-precision-constant", source).gives(&["f == 0.1", "sizeof(1.0)", "0.1 + 0.2"]);
    for standard in ["g++ -std=c++17", "g++ -std=c++20"] {
        Program::new(standard, source).gives(&["u8\"\\u00e9\"[0] + 0"]);
    }
    let mut latin = Program::new("g++ -fexec-charset=ISO-8859-1", source).stop();
    assert_eq!(value(&mut latin, "'a' + 0"), "97");
    assert!(refusal(&mut latin, "sizeof(\"\\u00e9\")").message.contains("ISO-8859-1"));
}

#[test]
#[ignore = "needs g++ and gdb"]
fn the_x87_keeps_its_precision_within_an_expression() {
    let source = "int main() { double big = 1e16, one = 1; float f = 16777216; HERE }";
    Program::new("g++ -mfpmath=387", source).gives(&[
        "big + one - big",
        "big + one == big",
        "(long)(big + one) % 10",
        "f + 1 - f",
        "1e16 + 1 - 1e16",
    ]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_variable_in_an_x87_register_has_its_own_format() {
    for ty in ["float", "double", "long double"] {
        let source = format!(
            "[[gnu::noipa]] double f({ty} a, volatile int *p) {{
                {ty} b = a * 3; asm volatile(\"\" : \"+t\"(b)); *p = 1; asm volatile(\"\" : \"+t\"(b)); return b;
            }}
            int main(int n, char **) {{ return f(n + 0.5, 0); }}"
        );
        assert_eq!(value(&mut Program::new("g++ -O2 -mfpmath=387", &source).stop(), "b"), "4.5");
    }
}

#[test]
#[ignore = "needs gcc and gdb"]
fn a_big_endian_structure_is_read_in_its_own_order() {
    let source = "
        enum Kind { Ping = 1, Pong = 2 };
        struct Plain { int n; };
        struct __attribute__((scalar_storage_order(\"big-endian\"))) Header {
            unsigned short port; short delta[2]; enum Kind kind; float load;
            unsigned version : 4, length : 9; int skew : 5; char name[3]; struct Plain plain;
        };
        struct __attribute__((scalar_storage_order(\"big-endian\"))) Link { int id; char *text; };
        int main() { struct Header h = {80, {-2, 300}, Pong, 1.5, 4, 261, -3, \"ab\", {7}}; struct Link l = {1}; HERE }";
    for command in ["gcc", "gcc -gdwarf-4"] {
        let program = Program::new(command, source);
        program.gives(&["h.port", "h.delta[0]", "h.delta[1]", "h.kind", "h.load", "h.version", "h.length", "h.skew"]);
        let mut stop = program.stop();
        assert_eq!(
            value(&mut stop, "h"),
            "{port = 80, delta = {-2, 300}, kind = Pong, load = 1.5, version = 4, length = 261, skew = -3, \
             name = \"ab\", plain = {n = 7}}"
        );
        assert_eq!(refusal(&mut stop, "l.text == 0").code, "unsupported");
    }
}

#[test]
#[ignore = "needs gcc 12"]
fn an_enum_whose_byte_order_is_not_recorded_is_refused_where_that_matters() {
    let source = "
        #define BIG __attribute__((scalar_storage_order(\"big-endian\")))
        enum Kind { None, Ping = 1, Pong = 2, Last = 0x01000000 };
        struct BIG Counted { int n; };
        struct BIG Kinds { enum Kind none, ping, pong; };
        enum Small { Off, On };
        struct BIG Packed { enum Small low : 4, high : 4; };
        struct Plain { enum Kind pong; };
        int main() { struct Counted c = {1}; struct Kinds k = {None, Ping, Pong}; struct Packed p = {On, Off};
                     struct Plain plain = {Pong}; HERE }";
    let program = Program::new("gcc", source);
    program.gives(&["k.none", "plain.pong"]);
    let mut stop = program.stop();
    assert_eq!(["k.ping", "k.pong"].map(|it| refusal(&mut stop, it).code), ["ambiguous"; 2]);
    assert_eq!(refusal(&mut stop, "p.low + 0").code, "unsupported");
}
