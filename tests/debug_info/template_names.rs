//! `-gsimple-template-names`.

use std::collections::BTreeSet;
use std::path::Path;

use offsight_image::{Bytes, Elf, Image};

use crate::assert_says;
use crate::common::suite::Suite;
use crate::common::value;
use crate::project::Project;

const SHAPES: &str = r#"
namespace outer { inline namespace v1 { struct Plain { struct Inner {}; int m; }; } namespace { struct Hidden {}; } }
enum Colour { red, green = -2 }; enum class Bits : unsigned long { all = ~0UL }; enum class Opaque : short;
using Alias = const outer::Plain;
template <class... T> struct Types { template <class U> struct Nested {}; struct Member {}; enum Kind { one }; };
template <auto... V> struct Values {};
template <template <class...> class T> struct Holder {};
template <class T> struct Declared;
union Both { int i; };
template <class T> union Either { T t; };
struct Operators {
    template <class T> Operators(T) {}
    template <class T> bool operator<(T) { return true; }
    template <class T> bool operator>(T) { return true; }
    template <class T> int operator<<(T) { return 1; }
    template <class T> int operator()(T) { return 1; }
    template <class T> operator T *() { return nullptr; }
    operator Types<int>() { return {}; }
};
template <class... T> void function() {}
int global;
using P = outer::Plain;
Types<> a; Types<void, decltype(nullptr), unsigned, long double, __int128, Both, Either<char>> b;
Types<Alias, Alias *, int *const, const volatile int *const *volatile, int &, P &&, int *__restrict> c;
Types<int[3], const int[2][4], int[], int (*)[3], int (&)[2], int *[5], int *const[5], int[0], int (*const)[3]> d;
Types<void(), int(char, ...), void (*)(int), int *(&)(P), void (*(*)(int))(char), void() const, void() &&, void (*[2])()> e;
Types<int P::*, void (P::*)(), int (P::*)(int) const &, int P::*const, int *P::*, void (P::*)() const volatile> f;
Types<Types<Types<int>>, Types<int>::Nested<char>, Types<long>::Member, Types<char>::Kind, P::Inner, outer::Hidden> g;
Values<1, -1, 2U, -3L, ~0UL, 5LL, 6ULL, (short)-7, (unsigned short)8, true, false> h;
Values<'a', '\n', '\'', '\\', '\0', '"', (char)200, (signed char)-1, (unsigned char)255> i;
Values<L'x', u8'y', u'\x1234', U'\x12345'> j; Values<green, Bits::all, (Opaque)-4, Types<int>::one> k;
Values<&global, nullptr> l; Holder<Types> m; Declared<Types<int>> *n; Types<void() noexcept> o; Values<(__int128)1> p;
int main() {
    struct Local {};
    auto lambda = [](auto) {};
    Types<Local> local; Types<decltype(lambda)> closure;
    lambda(1); function<>(); function<int, Types<Local>>(); function<decltype(g)>();
    Operators x(1.5); x < 1; x > 'c'; x << 2L; x(a); char *text = x; Types<int> converted = x.operator Types<int>();
}"#;

fn names(path: &Path) -> BTreeSet<String> {
    let image = Image::new(path.into(), Elf::parse(Bytes::map(path).unwrap()).unwrap(), Default::default());
    let info = image.debug_info().unwrap();
    // Only with the flag does a declaration list its parameters.
    let is_compared = |tag| tag != gimli::DW_TAG_template_type_parameter;
    let entries = info.units().iter().flat_map(|unit| info.root(*unit).unwrap().descendants_with(is_compared));
    entries.filter_map(|die| die.name()).map(String::from).collect()
}

#[test]
#[ignore = "needs clang"]
fn names_are_those_that_clang_would_have_written() {
    let project = Project::new(&[("m.cpp", SHAPES)]);
    for flags in ["", "-fdebug-types-section", "-gdwarf-4 -gsplit-dwarf"] {
        let build = format!("clang++-22 -std=c++20 -w -g {flags} m.cpp");
        project.shell(&format!("{build} -o whole; {build} -gsimple-template-names -o simple"));
        let (whole, simple) = (names(&project.path("whole")), names(&project.path("simple")));
        assert!(whole.contains("Holder<Types>"));
        assert_eq!(Vec::from_iter(whole.symmetric_difference(&simple)), [] as [&str; 0], "with `{flags}`");
    }
}

const NESTED: &str = "
template <class T> struct Box { int held = 1; };
template <int N> struct Nest { using Type = Box<typename Nest<N - 1>::Type>; };
template <> struct Nest<0> { using Type = int; };
int main() { Nest<400>::Type deep; Nest<2>::Type shallow; __builtin_trap(); }";

#[test]
#[ignore = "needs clang and gdb"]
fn a_name_that_is_nested_too_deeply_harms_no_other() {
    let project = Project::new(&[("m.cpp", NESTED)]);
    project.shell("clang++-22 -g -gsimple-template-names m.cpp -o m").crash("./m");
    assert_eq!(value(&mut project.open("core"), "deep.held + sizeof(Box<Box<int>>)"), "5");
    assert!(names(&project.path("m")).contains(&format!("{}int>{}", "Box<".repeat(90), " >".repeat(89))));
}

const HEADER: &str = "
struct Base { virtual ~Base() {} };
template <class T> struct Derived : Base { T v = sizeof(T); static inline int count = sizeof(T); T get() { return v; } };
template <class T> struct Handle;
template <class T> int bytes() { return sizeof(T); }
Base *make(); Handle<long> *handle();";

const OTHER: &str = r#"#include "h.h"
template <class T> struct Handle { T held = 40 + sizeof(T); };
Handle<char> narrow; Handle<long> wide;
Handle<long> *handle() { return &wide; }
Base *make() { auto *made = new Derived<long>; made->get(); Derived<long>::count += bytes<long>(); return made; }"#;

const MAIN: &str = r#"#include "h.h"
template <class T> [[gnu::always_inline]] inline void stop(Base *base, Handle<long> *held, T) { __builtin_trap(); }
int main() { Derived<char> own; Derived<char>::count += bytes<char>() + own.get(); stop(make(), handle(), 'c'); }"#;

#[test]
#[ignore = "needs clang"]
fn units_with_and_without_the_flag_share_their_types() {
    let project = Project::new(&[("h.h", HEADER), ("other.cpp", OTHER), ("m.cpp", MAIN)]);
    let simple = "-gsimple-template-names";
    for (own, other) in [(simple, simple), (simple, ""), ("", simple)] {
        project
            .shell(&format!("clang++-22 -g -c {other} other.cpp; clang++-22 -g {own} m.cpp other.o -o m"))
            .crash("./m");
        let mut session = project.open("core");
        for (expression, expected) in [
            ("Derived<long>::count * 10 + Derived<char>::count", "163"),
            ("bytes<long>() * 10 + bytes<char>()", "81"),
            ("held->held", "48"),
            ("dynamic_cast<Derived<long> *>(base)->get()", "8"),
            ("dynamic_cast<Derived<char> *>(base) == nullptr", "true"),
        ] {
            assert_says(
                &project.offsight(&format!("eval --core core --no-compile {}", expression.replace(' ', ""))),
                &format!("= {expected}\n"),
            );
        }
        assert_says(&value(&mut session, "*base"), "v = 8");
        assert_says(&project.offsight("threads --core core"), "stop<char>");
        let found = project.offsight("resolve --exe m bytes<long>");
        assert!(found.contains("bytes<long>") && !found.contains("bytes<char>"), "{found}");
    }
}

#[test]
#[ignore = "needs clang and gdb"]
fn the_suites_pass() {
    for name in ["cpp_language", "std_containers"] {
        let mut suite = Suite::read(name);
        suite.compilers = vec!["clang".into()];
        suite.check(&["-gsimple-template-names"]);
    }
}
