//! Corners of overload resolution: conversions, rewritten comparisons, constraints and default arguments.

use crate::project::{Project, answer};

#[test]
#[ignore = "needs g++, clang and gdb"]
fn conversion_functions_are_ranked_by_their_object_and_then_their_result() {
    let app = "
        struct Base { operator double() const { return 1; } operator int() const { return 2; } };
        struct Both : Base { operator int() { return 3; } };
        struct Wide { operator long() const { return 4; } };
        int pick(int, unsigned) { return 5; }
        template <class T> int pick(T, long) { return 6; }
        int main() {
            Both both; const Both fixed; Wide wide;
            STOP(here);
        }";
    Project::check(app, &[], &[("(long)(double)both", "3"), ("(int)fixed", "1"), ("pick(0, wide)", "6")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn argument_dependent_lookup_finds_just_what_it_should() {
    let app = "
        namespace far { struct Base {}; template <class T> int weigh(T) { return 1; } }
        struct Holder : far::Base { enum Kind { kind }; };
        namespace unused { enum Size { large }; inline int weigh(Size) { return 5; } }
        int weigh(long) { return 2; }
        struct Item { operator int() const { return 0; } };
        int count(int) { return 3; }
        int count(Item) { return 4; }
        void run(Holder::Kind kind, Item item) {
            int count(int);
            STOP(here);
        }
        int main() { run(Holder::kind, Item()); }";
    Project::check(app, &[], &[("weigh(kind)", "2"), ("count(item)", "3"), ("weigh(unused::large)", "5")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn each_using_declaration_of_a_block_adds_to_the_overloads() {
    let app = "
        namespace a { template <class T> int pick(T *) { int r = 1; return r; } }
        namespace b { inline int pick(const void *) { int r = 2; return r; } }
        int main() {
            using a::pick;
            using b::pick;
            int cell = 0;
            STOP(here);
        }";
    Project::check(app, &[], &[("pick(&cell)", "1")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_static_function_does_not_take_the_default_arguments_of_its_namesake() {
    let app = "
        inline int level(int = 0) { return 1; }
        namespace other { static int level(int) { return 2; } }
        int main() {
            using namespace other;
            other::level(0);
            STOP(here);
        }";
    Project::check(app, &[], &[("level()", "1")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn bases_without_debug_info_take_part_in_overloading() {
    let app = "
        namespace deep {
            struct Root { virtual int id() { return 0; } };
            inline int rank(const Root &) { return 1; }
        }
        struct Middle : deep::Root {};
        struct Leaf : Middle { operator bool() const { return true; } } leaf;
        inline int rank(bool) { return 2; }
        inline int operator<(const deep::Root &, int) { return 3; }
        int main() {
            STOP(here);
        }";
    Project::check(app, &[], &[("rank(leaf)", "1"), ("leaf < 5", "3")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_instance_does_not_answer_for_a_default_template_argument() {
    let app = "
        template <int Step = 40> int stride(char) { return Step; }
        int main() {
            int used = stride<3>('c');
            STOP(here);
        }";
    Project::check(app, &[], &[("stride('c')", "40"), ("stride<3>('c')", "3")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_operator_that_is_out_of_sight_does_not_replace_another_reading() {
    let app = "
        enum Level { low = 1, high = 2 };
        struct Item { int id = 3; operator int() const { return id; } };
        bool operator==(const Item &, bool) { return false; }
        void run(Level level, Item item) {
            STOP(here);
        }
        int operator*(Level, int) { return 500; }
        int elsewhere();
        int main() { run(high, Item()); return elsewhere(); }";
    let other = "
        enum Level { low = 1, high = 2 };
        struct Item { int id = 3; operator int() const { return id; } };
        int operator+(Level, int) { return 100; }
        int operator-(const Item &, int) { return 200; }
        int operator!=(const Item &, bool) { return 300; }
        static int operator<(Level, long) { return 400; }
        int elsewhere() { return low < 3L; }";
    let cases =
        [("level + 1", "3"), ("item - 1", "2"), ("item != true", "true"), ("level * 4", "8"), ("level < 3L", "true")];
    Project::check_with(app, Some(other), &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_namespace_that_is_reopened_outside_its_inline_one_has_the_overloads_that_its_compiler_sees() {
    let app = "
        int pick(long) { return 1; }
        inline namespace v1 { int pick(int) { return 2; } namespace geo {} }
        namespace geo { void run() {
            STOP(here);
        } }
        int main() { geo::run(); }";
    // The standard is on g++'s side.
    for (compiler, expected) in [("gcc", "2"), ("clang", "1")] {
        let project = Project::new(&[("app.cpp", &format!("#include \"stop.h\"\n{app}"))]).build(compiler, &[]);
        assert_eq!(answer(&mut project.open(), "pick(3L)").value, expected, "{compiler}");
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn comparisons_weigh_every_rewritten_form_at_once() {
    let app = "
        struct Wide { int operator<=>(long) const { return -1; } };
        struct Narrow { operator int() const { return 0; } int operator<=>(const Wide &) const { return -1; } };
        enum Unused { first };
        inline bool operator==(Unused, int) { return false; }
        struct Number { operator int() const { return 5; } bool operator==(int) const { return false; } };
        int main() {
            Wide wide; Narrow narrow; Number number;
            int used = (wide < 1L) + (narrow < wide) + (number == 1) + number + narrow;
            STOP(here);
        }";
    let cases = [("wide < narrow", "false"), ("first != 0", "true"), ("0 == first", "false"), ("5 != number", "true")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn comparisons_are_not_rewritten_before_cxx20() {
    let app = "
        struct Number { operator int() const { return 5; } bool operator==(const Number &) const { return false; } };
        int main() {
            Number a, b;
            int used = (a == b) + a;
            STOP(here);
        }";
    let cases = [("a != b", "false")];
    Project::check(app, &["-std=c++17"], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn conversions_that_look_alike_are_ranked_as_the_standard_says() {
    let app = "
        struct Root { int operator+(int) const { return 1; } };
        struct Middle : Root {};
        struct Side {};
        struct Leaf : Middle, Side {};
        int operator+(const Middle &, int) { return 2; }
        int near(const Root &, int) { return 3; }
        template <class T> int near(const Side &, T) { return 4; }
        int bind(int, const long &) { return 5; }
        template <class T> int bind(T, double &&) { return 6; }
        int null(int, const int *) { return 7; }
        template <class T> int null(T, int *) { return 8; }
        template <class T> static int refer(T &) { return 9; }
        int refer(double) { return 10; }
        template <class Result> static int make(int) { return 11; }
        int make(long) { return 12; }
        struct Child;
        struct Parent { int id = 13; Parent() {} Parent(const Child &) : id(14) {} };
        struct Child : Parent {};
        int main() {
            Leaf leaf; Child child; short small = 1; const int fixed = 2; int cell = 3;
            int used = Root() + 1 + near(Side(), 1) + bind(1, 1.5) + null(1, &cell) + refer(fixed) + make<char>(1);
            used += Parent(child).id;
            STOP(here);
        }";
    let cases = [
        ("leaf + 1", "2"),
        ("near(leaf, 1)", "3"),
        ("bind(1, small)", "6"),
        ("null(1, 0)", "7"),
        ("refer(1)", "10"),
        ("make(1)", "12"),
        ("Parent(child).id", "14"),
    ];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_conversion_functions_of_all_bases_compete() {
    let app = "
        struct Left { operator int() const { return 1; } };
        struct Right { operator int() { return 2; } };
        struct Two : Left, Right {};
        struct Mixed { operator int() { return 4; } operator long() const { return 5; } };
        struct Wrap { Wrap(const Mixed &) {} };
        int operator+(Wrap, long) { return 6; }
        int main() {
            Two two; Mixed mixed; Left left; Right right;
            int used = left + right + (Wrap(mixed) + 1L) + (int)mixed;
            STOP(here);
        }";
    let cases = [("(int)two", "2"), ("mixed + 1", "5")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_members_constraint_chooses_its_body() {
    let app = "
        template <int D> struct Mesh {
            int nx = 2, ny = 3, nz = 4;
            int cells() const requires (D == 2) { return nx * ny; }
            int cells() const requires (D == 3) { return nx * ny * nz; }
            int depth() const requires (D == 3) { return nz; }
            static int kind() { return 1; }
            static int kind() requires (D == 3) { return 2; }
            int twice() const { return 2 * cells(); }
        };
        int main() {
            Mesh<2> flat;
            Mesh<3> solid;
            STOP(here);
        }";
    let cases = [
        ("solid.cells() + flat.cells()", "30"),
        ("solid.twice()", "48"),
        ("solid.kind() * 10 + flat.kind()", "21"),
        ("flat.depth()", "ill-formed or no-member"),
    ];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_conversion_gives_an_lvalue_and_a_binding_has_its_elements_type() {
    let app = "
        #include <functional>
        #include <tuple>
        struct Ref { int *to; operator int &() const { return *to; } };
        inline int takes(const int &) { return 1; }
        inline int takes(int &) { return 2; }
        inline int takes(int &&) { return 3; }
        int main() {
            int i = 5;
            Ref own{&i};
            auto wrapped = std::ref(i);
            std::pair<int, double> both{1, 2};
            auto [key, copy] = both;
            auto &[first, second] = both;
            auto [tied] = std::tie(i);
            STOP(here);
        }";
    let cases = [
        ("(int &)own + (int &)wrapped", "10"),
        ("takes(own) * 10 + takes(wrapped)", "22"),
        ("&static_cast<const int &>(own) == &i", "true"),
        ("(decltype(key))2.5 + (decltype(first))2.5", "4"),
        ("std::is_same_v<decltype(copy), double> && std::is_same_v<decltype(second), double>", "true"),
        ("std::is_same_v<decltype(tied), int &>", "true"),
    ];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_bit_field_is_promoted_as_its_compiler_does_or_is_refused() {
    let app = r#"#include "stop.h"
        struct Flags { unsigned low : 3; } flags{5};
        int kind(int) { return 1; }
        int kind(unsigned) { return 2; }
        template <class T> void run(T count) {
            STOP(here);
        }
        int main() { run(1); }"#;
    for (compiler, chosen, is_negative) in [("gcc", "ambiguous", "false"), ("clang", "1", "true")] {
        let project = Project::new(&[("app.cpp", app)]).build(compiler, &[]);
        let mut session = project.open();
        let shown = session.evaluate("kind(flags.low - 6)").map_or_else(|it| it.code.to_string(), |it| it.value);
        assert_eq!(shown, chosen);
        assert_eq!(answer(&mut session, "kind(int(flags.low - 6))").value, "1");
        assert_eq!(answer(&mut session, "flags.low - 6").value, "-1");
        assert_eq!(answer(&mut session, "(count ? flags.low : -1) - 6 < 0").value, is_negative);
    }
}
