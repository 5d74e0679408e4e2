//! Corners of lookup, where the nearest declaration is not the one that is meant.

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
fn a_weak_constant_gives_way_and_a_flag_packs() {
    let app = "
        __attribute__(( used , weak )) extern const int level = 1;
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

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_earlier_alias_does_not_see_a_capture_of_the_same_name() {
    let app = "
        int main() {
            [](auto) {
                long count = 681;
                typedef decltype(count + 0) Count;
                [count = 695](auto) {
                    STOP(here);
                }(702);
            }(674);
        }";
    Project::check(app, &[], &[("sizeof(Count)", "8"), ("sizeof(count)", "4")]);
}
