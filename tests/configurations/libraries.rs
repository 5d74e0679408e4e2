//! A model checks what it assumes of a library. Where the program has changed that, the compiler answers.

use crate::common::{open, refusal, value};
use crate::program::Program;

const LIBSTDCXX: &str = "g++ -std=c++20";
const LIBCXX: &str = "clang++-22 -std=c++20 -stdlib=libc++";

#[test]
#[ignore = "needs g++ and gdb"]
fn a_deque_has_the_blocks_that_it_was_built_with() {
    let source = "
        #include <deque>
        int main() {
            std::deque<int> queue;
            for (int i = 0; i < 3000; i++) queue.push_back(i), queue.push_front(-i);
            auto middle = queue.begin() + 2500;
            HERE
        }";
    for size in [4096, 12] {
        let program = Program::new(&format!("{LIBSTDCXX} -D_GLIBCXX_DEQUE_BUF_SIZE={size}"), source);
        program.gives(&[
            "queue.size()",
            "queue[200]",
            "queue.back()",
            "*(queue.end() - 1500)",
            "middle[1100]",
            "*(middle - 2000)",
            "queue.end() - middle",
        ]);
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_programs_own_hash_and_order_are_not_taken_for_the_librarys() {
    let source = "
        #include <map>
        #include <set>
        #include <string>
        #include <unordered_map>
        template <class T> struct Pool : std::allocator<T> { template <class U> struct rebind { using other = Pool<U>; }; };
        using Text = std::basic_string<char, std::char_traits<char>, Pool<char>>;
        struct Base {};
        template <> struct std::hash<Text> : Base { size_t operator()(const Text &s) const { return s.back() * 31; } };
        template <> struct std::less<Text> { bool operator()(const Text &a, const Text &b) const { return b.compare(a) < 0; } };
        struct Span : std::pair<int, int> { bool operator<(const Span &o) const { return second < o.second; } };
        struct Tag { int n; };
        using Tagged = std::pair<int, Tag>;
        bool operator<(const Tagged &a, const Tagged &b) { return a.first > b.first; }
        enum Rank { Low, Middle, High };
        bool operator<(Rank a, Rank b) { return int(a) > int(b); }
        int main() {
            std::unordered_map<Text, int> ids;
            std::map<Text, int> sorted;
            std::set<Span> spans;
            std::map<Tagged, int> tagged;
            for (char c = 'a'; c < 'z'; c++) {
                ids[Text(3, c)] = sorted[Text(3, c)] = tagged[{c, {}}] = c;
                spans.insert(Span{{-c, c}});
            }
            std::map<Rank, int> ranks{{Low, 1}, {Middle, 2}, {High, 3}};
            Text key = \"ccc\"; Span span{{0, 'c'}}; Tagged tag{'c', {}};
            HERE
        }";
    for compiler in [LIBSTDCXX, LIBCXX] {
        let program = Program::new(compiler, source);
        let lookups = ["ids.count(key)", "sorted.count(key)", "spans.count(span)", "tagged.count(tag)"];
        for lookup in lookups {
            assert!(refusal(&mut program.stop(), lookup).message.contains("the program's own"), "{lookup}");
        }
        program.check(
            &["ids.size()", "sorted.begin()->second", "ranks.at(Low)", "ranks.at(High)"],
            &[&lookups.join(" + ")],
        );
    }
}

#[test]
#[ignore = "needs clang, libc++ and gdb"]
fn both_of_the_hashes_and_string_layouts_of_libcxx_are_known() {
    // With no `__hash_memory` to call, the headers' own hash is used.
    let source = "
        #include <__config>
        #undef _LIBCPP_AVAILABILITY_HAS_HASH_MEMORY
        #define _LIBCPP_AVAILABILITY_HAS_HASH_MEMORY 0
        #include <string>
        #include <unordered_map>
        template <class T> struct Pool : std::allocator<T> { template <class U> struct rebind { using other = Pool<U>; }; };
        using Text = std::basic_string<char, std::char_traits<char>, Pool<char>>;
        int cells[50];
        int main() {
            std::unordered_map<std::string_view, int> ids{{\"one\", 1}, {\"three\", 3}, {\"eleven\", 11}, {\"seventeen\", 17}};
            ids.rehash(101);
            std::unordered_map<int *, int> places;
            for (int &cell : cells) places[&cell] = &cell - cells;
            Text text(100, 'x'), little = \"ab\";
            HERE
        }";
    for flags in ["", "-D_LIBCPP_ABI_FIX_CITYHASH_IMPLEMENTATION -D_LIBCPP_ABI_ALTERNATE_STRING_LAYOUT"] {
        Program::new(&format!("{LIBCXX} {flags}"), source).gives(&[
            "ids.at(\"three\") + ids.at(\"eleven\") + ids.at(\"seventeen\") + ids.count(\"four\")",
            "ids.bucket(\"three\")",
            "ids.bucket(\"absent\")",
            "places.at(cells + 7) + places.at(cells + 33)",
            "text.capacity()",
            "little.capacity()",
            "(text + little).size()",
        ]);
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_checked_container_is_not_the_one_inside_it() {
    let source = "
        #include <vector>
        int main() { std::vector<int> levels{12, 15, 18}; auto second = levels.begin() + 1; HERE }";
    for compiler in [LIBSTDCXX, "clang++-22 -gdwarf-4"] {
        let program = Program::new(&format!("{compiler} -D_GLIBCXX_DEBUG"), source);
        program.gives(&["levels.size()", "sizeof(std::vector<int>)", "sizeof(std::vector<int>::iterator)"]);
        program.shows(&[("levels", "{12, 15, 18}")]);
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn results_have_the_category_and_the_type_that_the_library_gives_them() {
    let source = "
        #include <array>
        #include <chrono>
        #include <optional>
        #include <tuple>
        #include <variant>
        #include <vector>
        int kind(int &) { return 1; }
        int kind(const int &) { return 2; }
        int kind(int &&) { return 3; }
        int width(long) { return 1; }
        int width(long long) { return 2; }
        template <class T> struct Small {
            using value_type = T;
            using size_type = unsigned;
            T *allocate(unsigned n) { return new T[n]; }
            void deallocate(T *p, unsigned) { delete[] p; }
            bool operator==(const Small &) const = default;
        };
        int main() {
            int n = 1;
            std::tuple<int, int &> parts{2, n}; std::pair<int, int> two{1, 2}; std::array<int, 2> row{};
            std::optional<int> maybe = 3; std::variant<int, char> either = 4;
            std::vector<int, Small<int>> few{1, 2}; std::vector<bool> flags(3);
            HERE
        }";
    for compiler in [LIBSTDCXX, LIBCXX] {
        let program = Program::new(compiler, source);
        // The model's `bool` stands for a proxy, which libc++'s debug info only declares.
        let size = program.stop().evaluate("sizeof(flags[0])").map(|size| size.value).map_err(|refusal| refusal.code);
        assert_eq!(size, if compiler == LIBCXX { Err("incomplete-type") } else { Ok("16".into()) });
        program.gives(&[
            "kind(std::get<0>(parts))",
            "kind(std::get<0>(std::move(parts)))",
            "kind(std::get<1>(std::move(parts)))",
            "kind(std::get<1>(std::make_pair(1, 2)))",
            "kind(std::get<0>(std::move(row)))",
            "kind(std::get<int>(std::move(either)))",
            "kind(*maybe)",
            "kind(*std::move(maybe))",
            "kind(std::move(maybe).value())",
            "kind(std::max(1, 2))",
            "kind(std::min(n, n + 1))",
            "kind(std::move(n + 1))",
            "few.size() - 3",
            "width(std::chrono::seconds(3).count())",
        ]);
    }
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_programs_specialisation_has_no_model() {
    let source = "
        #include <atomic>
        #include <set>
        struct Handle { long id; };
        template <> struct std::atomic<Handle> { long lock; Handle held; Handle load() const { return held; } };
        #pragma pack(1)
        struct Packed { int n; bool operator<(const Packed &o) const { return n < o.n; } };
        #pragma pack()
        struct Plain { int n; };
        int main() {
            std::atomic<Handle> own{1, {2}}; std::atomic<Plain> usual{{3}}; std::atomic<int *> none{}; std::set<Packed> packed{{77}};
            HERE
        }";
    for compiler in [LIBSTDCXX, LIBCXX] {
        Program::new(compiler, source)
            .check(&["usual.load().n", "none.load() == nullptr", "packed.begin()->n"], &["own.load().id"]);
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn where_a_model_does_not_apply_the_programs_own_function_is_called() {
    let source = "
        #include <set>
        #include <string>
        struct Descending { bool operator()(int a, int b) const { return a > b; } };
        int main() { std::set<int, Descending> all{1, 2, 3}; std::string text = \"ab\"; int used = all.count(1); HERE }";
    let program = Program::new(LIBSTDCXX, source);
    program.gives(&["all.count(3)", "all.count(4)"]);
    assert_eq!(refusal(&mut program.stop(), "all.contains(3)").code, "unsupported");
    // A string that a model made has not the room that the library's would have.
    assert_eq!(refusal(&mut program.stop(), "(text + text).capacity()").code, "unsupported");
}

#[test]
fn an_element_of_an_operation_on_swizzles_is_left_to_the_compiler() {
    let (mut kernel, sum) = (open("sycl_first/kernel"), "(sycl::int4(1, 2, 3, 4).xy() + sycl::int2(10, 20))");
    for access in [".y()", "[1]", ".yx()"] {
        assert_eq!(refusal(&mut kernel, &format!("{sum}{access}")).code, "unsupported");
    }
    assert_eq!(value(&mut kernel, &format!("sycl::int2{sum}.y()")), "22");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn maths_has_the_last_bit_of_the_c_library() {
    let source = "#include <cmath>\nint main() { double x = 0.7; float y = 3.7f; HERE }";
    let names = ["asinh", "atanh", "cbrt", "erf", "erfc", "lgamma", "tgamma", "exp", "sin", "log1p"];
    let calls = names.map(|name| format!("std::{name}(x)"));
    let mut calls: Vec<&str> = calls.iter().map(String::as_str).collect();
    calls.extend(["std::tgamma(x + 3)", "std::acosh(y)", "std::cbrt(y)", "std::lgamma(y)"]);
    Program::new("g++", source).gives(&calls);
}
