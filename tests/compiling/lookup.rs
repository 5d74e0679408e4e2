//! Corners of lookup and overload resolution, where the nearest declaration is not the one that is meant.

use crate::project::{Project, answer};

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_namespace_inside_an_inline_one_is_opened_again_by_its_name() {
    let app = "
        int size = 1, depth = 2;
        inline namespace v1 { namespace geo { constexpr int size = 10; namespace deep { int depth = 20; } } }
        namespace geo { namespace deep { void run() {
            STOP(here);
        } } }
        int main() { geo::deep::run(); }";
    Project::check(app, &[], &[("size", "10"), ("depth", "20"), ("v1::geo::deep::depth + ::size", "21")]);
}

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
fn variables_that_the_program_never_uses_are_not_taken_for_their_namesakes() {
    let app = "
        unsigned count = 1;
        struct Pool { int id = 0; static inline long count = 2; };
        namespace a { static int level = 3; }
        namespace b { static int level = 4; }
        template <class T> constexpr int width = 5;
        template <> inline constexpr int width<long> = 6;
        int main() {
            Pool pool;
            count += a::level + width<long>;
            STOP(here);
        }";
    let cases = [("pool.count", "2"), ("b::level", "4"), ("width<long>", "6"), ("width<char>", "5")];
    Project::check(app, &[], &cases);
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
fn code_is_compiled_in_a_generic_lambda_of_a_member() {
    let app = "
        template <class T> int twice(T x) { int all = x + x; return all; }
        struct Cell { char letter; } cell;
        struct Base { int size = 4; };
        template <class T> struct Grid : Base {
            void run() {
                long outer[3] = {};
                [this](auto step) {
                    struct Cell { int a = 1, b = 2; int sum() const { int all = a + b; return all; } } local;
                    auto copy = step + size + local.a;
                    STOP(here);
                }(outer[0] + 2);
            }
        };
        int main() { Grid<int>().run(); }";
    let cases = [("twice(copy)", "14"), ("twice(Base::size)", "8"), ("local.sum()", "3"), ("sizeof outer", "24")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_range_for_may_have_a_first_statement_and_a_templates_enum_may_be_unused() {
    let app = "
        template <class T> struct Box { enum class Side { left = 4 }; Side side; };
        int main() {
            Box<int> box{};
            for (int all[] = {1}; int left : all) {
                {
                    using enum Box<char>::Side;
                    STOP(here);
                }
            }
        }";
    Project::check(app, &[], &[("(int)left", "4"), ("(int)Box<int>::Side::left", "4")]);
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
fn a_template_that_is_defined_outside_its_namespace() {
    let app = "
        struct Base { template <class T> int pick(T) { return 1; } };
        struct Derived : Base { using Base::pick; int pick(int) const { return 2; } };
        struct Flags { unsigned low : 3 = 1; };
        inline const Flags flags{};
        template <class T> constexpr int width = sizeof(T);
        int size = 3;
        inline namespace v1 { namespace geo {} }
        namespace geo { constexpr int size = 4; template <class T> void run(); }
        template <class T> void geo::run() {
            Derived derived;
            int used = width<long>;
            STOP(here);
        }
        int main() { geo::run<int>(); }";
    let cases = [("derived.pick(0)", "1"), ("flags.low - 2", "-1"), ("size", "4"), ("width<char>", "1")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_using_declaration_brings_only_what_is_not_hidden() {
    let app = "
        enum Level { low = 1 };
        struct Root { static constexpr int low = 2; int get(int = 0) { return 3; } };
        struct Middle : Root { using enum Level; };
        struct Leaf : Middle {
            using Middle::low;
            using Root::get;
            int get(int) { return 4; }
            int get() const { return 5; }
        };
        int main() {
            Leaf leaf;
            STOP(here);
        }";
    Project::check(app, &[], &[("(int)Leaf::low", "1"), ("leaf.get()", "5")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_qualified_base_does_not_depend_on_a_local_namesake() {
    let app = "
        struct Base { static constexpr int size = 1; };
        int size = 2;
        template <class T> void run() {
            struct Base {};
            struct Local : ::Base { void go() {
                STOP(here);
            } };
            Local().go();
        }
        int main() { run<int>(); }";
    Project::check(app, &[], &[("size", "1")]);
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
fn a_blocks_extern_is_its_namespaces_variable() {
    let app = "
        long level = 345;
        namespace inner {
        static int level = 506;
        template <class T> void run(int level);
        }
        template <class T> void inner::run(int level) {
            {
                extern int level;
                STOP(here);
            }
        }
        int main() { inner::run<long>(inner::level); }";
    Project::check(app, &[], &[("level", "506")]);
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
fn another_units_function_is_not_taken_for_a_private_namesake() {
    let app = "
        namespace geo {
        struct Point {};
        inline int rank(Point) { return 1; }
        static int weigh(Point);
        int weigh(Point) { return 2; }
        }
        int elsewhere();
        int main() {
            geo::Point point;
            STOP(here);
            return elsewhere();
        }";
    let other = "
        namespace geo {
        struct Point {};
        static int rank(Point) { return 10; }
        int weigh(Point) { return 20; }
        }
        int elsewhere() { return rank(geo::Point()); }";
    let cases = [("rank(point)", "1"), ("weigh(point)", "2")];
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
fn a_dependent_base_hides_nothing() {
    let app = "
        int size = 1, depth = 2;
        struct Key { friend int rank(Key) { return 3; } };
        struct Shared { int depth = 4; };
        template <class T> struct Base : virtual Shared { int depth = 5; int rank(Key) { return 6; } };
        template <class T> struct Grid { int size = 7; };
        template <class T> struct Grid<T *> : Base<T>, virtual Shared, Grid<int> {
            void run(Key key) {
                STOP(here);
            }
        };
        int main() { Grid<long *> grid; grid.rank(Key()); grid.run(Key()); }";
    let cases = [("rank(key)", "3"), ("size", "7"), ("Shared::depth", "4")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_member_that_is_specialised_sees_its_bases() {
    let app = "
        int size = 1;
        template <class T> struct Base { int size = 2; };
        template <class T> struct Grid : Base<T> { void run(); };
        template <> void Grid<int>::run() {
            STOP(here);
        }
        int main() { Grid<int>().run(); }";
    let cases = [("size", "2")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn the_names_in_using_are_looked_up_in_bases_and_in_the_functions_own_namespace() {
    let app = "
        enum class Side { left = 1 };
        namespace detail { constexpr int depth = 2; }
        int right = 3;
        namespace geo {
        namespace detail { constexpr int depth = 20; }
        struct Base { enum class Side { right = 30 }; };
        struct Grid : Base { using enum Side; void run(); };
        }
        void geo::Grid::run() {
            using namespace detail;
            STOP(here);
        }
        int main() { geo::Grid().run(); }";
    let cases = [("depth", "20"), ("(int)right", "30")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn declarations_mean_what_they_do_where_they_stand() {
    let app = "
        template <class T> struct Traits { using Index = long; using Size = Index; };
        typedef short Index;
        Traits<int>::Size count = 1;
        inline int steps(long) { return 100; }
        inline int steps(int n) { return n ? steps(0) + 1 : 0; }
        inline int span(int, int = 1);
        inline int span(int a = 2, int b) { return a + b; }
        template <class... None> int span(None...) { return 50; }
        int pick(int) { return 4; }
        int pick(long) { return 5; }
        int main() {
            int pick(int);
            int pick(long);
            switch (int twin = 8) { default: { static int twin = 9;
                twin += 0;
                STOP(here);
            } }
        }";
    let cases = [("sizeof(Index)", "2"), ("steps(1)", "1"), ("span()", "3"), ("pick(1)", "4"), ("twin", "9")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_type_in_an_unnamed_namespace_is_not_compiled_as_its_namesake() {
    let app = "
        namespace geo { struct Cell { int id = 1; int twice() const { int all = id + 100; return all; } }; }
        namespace { namespace geo { struct Cell { int id = 2; int twice() const { int all = id * 2; return all; } }; }
        void run() {
            geo::Cell cell;
            STOP(here);
        } }
        int main() { run(); }";
    let cases = [("cell.twice()", "4"), ("(&cell)->twice()", "4")];
    Project::check(app, &[], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_base_that_is_there_twice_is_hidden_only_on_one_way() {
    let app = "
        struct Root { operator int() { return 1; } };
        struct Hider : Root { operator int() const { return 2; } };
        struct Plain : Root {};
        struct Twice : Hider, Plain {};
        int main() {
            Twice twice;
            int used = (int)Hider() + (int)Plain();
            STOP(here);
        }";
    let project = Project::new(&[("app.cpp", &format!("#include \"stop.h\"\n{app}"))]).build("gcc", &[]);
    assert_eq!(answer(&mut project.open(), "(int)twice").value, "1");
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_virtual_function_of_a_class_without_debug_info_is_not_taken_from_its_text() {
    let shape = "struct Shape { virtual ~Shape(); virtual int sides() const { return 0; } }; Shape *make();";
    let app = format!("{shape}\nint main() {{ Shape *shape = make();\nSTOP(here);\n}}");
    let library = "
        struct Square : Shape { int sides() const override { return 4; } };
        Shape::~Shape() {}
        Shape *make() { return new Square; }";
    let other = Project::new(&[("library.cpp", &format!("{shape}{library}"))]);
    let object = crate::common::tools::build("gcc", &other.path("library.cpp"), &["-g0", "-c"], &other.path(""));
    let cases = [("shape->sides()", "4"), ("shape->Shape::sides()", "0")];
    Project::check(&app, &[object.to_str().unwrap()], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_blocks_function_is_that_of_the_namespace_which_the_stopped_one_belongs_to() {
    let app = "
        long weigh(long) { return 1; }
        namespace inner { long weigh(long) { return 2; } void run(); }
        void inner::run() {
            long weigh(long);
            STOP(here);
        }
        int main() { inner::run(); }";
    Project::check(app, &[], &[("weigh(0)", "2")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn what_the_program_never_emits_is_reached_through_a_block_or_an_arrow() {
    let app = "
        struct Cell { int id = 1; int twice() const { int all = id * 2; return all; } };
        static const Cell origin{};
        inline short level = 3;
        int main() {
            extern short level;
            STOP(here);
        }";
    Project::check(app, &[], &[("(&origin)->twice()", "2"), ("level", "3")]);
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_namespace_whose_name_fits_two_is_left_to_the_compiler() {
    let app = "#include \"stop.h\"
        inline namespace v1 { inline namespace v1 { inline int weigh(int) { return 1; } } }
        inline namespace v1 { namespace geo { inline int weigh(int, int = 0) { return 2; } } }
        namespace geo { int run() {
            int own = weigh(0);
            STOP(here);
            return own;
        } }
        int main() { geo::run(); }";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &[]);
    assert_eq!(answer(&mut project.open(), "weigh(0) == own").value, "true");
}

#[test]
#[ignore = "needs clang and gdb"]
fn a_later_anonymous_union_hides_nothing() {
    let app = "#include \"stop.h\"
        int main() {
            if (int cell = 5; cell) {
                [](int) {
                    STOP(here);
                    union { short cell; }; cell = 6;
                }(0);
            }
        }";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &[]);
    assert_eq!(answer(&mut project.open(), "sizeof(cell)").value, "4");
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_later_using_declaration_and_a_union_that_gcc_passes_over_give_no_other_value() {
    let app = "
        inline struct A { int tag = 121; } z{};
        namespace m {
            inline const struct C { int tag = 618; } z{};
            template <class T> void run() {
                [](auto) {
                    int d = 751;
                    {
                        union { long d; }; d = 793;
                        STOP(here);
                        using ::z;
                    }
                }(744);
            }
        }
        int main() { m::run<int>(); }";
    Project::check(app, &[], &[("z.tag", "618"), ("d", "793 or not-in-scope")]);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_member_of_a_class_without_debug_info_and_a_later_union_are_no_namesakes() {
    let app = "
        inline unsigned d = 471;
        inline long sink;
        template <class T> struct W {};
        template <> struct W<long> { virtual int f() const { return 660; } static inline unsigned d = 674; };
        int main() {
            sink += W<long>::d;
            [e = 506](int) {
                try { throw 520; } catch (int) {
                    STOP(here);
                    union { int e; }; e = 562;
                }
            }(0);
        }";
    Project::check(app, &[], &[("d", "471"), ("W<long>::d", "674"), ("e", "506")]);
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
fn a_weak_constant_gives_way_and_a_flag_packs() {
    let app = "
        __attribute__((weak)) extern const int level = 1;
        struct Pair { int a, b; } pair;
        int main() {
            STOP(here);
            return level;
        }";
    let cases = [("level", "2"), ("alignof(Pair)", "1")];
    Project::check_with(app, Some("extern const int level = 2;"), &["-fpack-struct"], &cases);
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_using_declaration_after_a_template_counts_only_for_dependent_calls() {
    let app = "
        struct B {};
        namespace n { inline int g(const B &) { return 135; } }
        template <class U> int g(U) { return 422; }
        B fixed;
        template <class T> void run(T dependent) {
            STOP(here);
        }
        using n::g;
        int main() { run(B{}); }";
    Project::check(app, &[], &[("g(fixed)", "422"), ("g(dependent)", "135")]);
}
