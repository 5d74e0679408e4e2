//! Corners of lookup and overload resolution, where the nearest declaration is not the one that is meant.

use crate::project::Project;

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
