//! An object is shown by what it holds.

use crate::common::{tools, value};
use crate::program::Program;

fn with_each_library(flags: &str, source: &str) -> impl Iterator<Item = Program> {
    let compilers = ["gcc", "clang", "clang-libc++", "clang14-libc++"];
    compilers.into_iter().map(move |name| Program::new(&format!("{} {flags}", tools::compiler(name).join(" ")), source))
}

#[test]
#[ignore = "needs g++, clang, libc++ and gdb"]
fn the_standard_librarys_holders() {
    let source = r#"
        #include <any>
        #include <chrono>
        #include <coroutine>
        #include <filesystem>
        #include <functional>
        #include <valarray>
        struct Task {
            struct promise_type {
                alignas(32) int steps = 4321;
                Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
                std::suspend_never initial_suspend() { return {}; }
                std::suspend_always final_suspend() noexcept { return {}; }
                void return_void() {}
                void unhandled_exception() {}
            };
            std::coroutine_handle<promise_type> handle;
        };
        Task wait() { co_await std::suspend_always{}; }
        Task quit() { co_return; }
        struct Box { long a, b, c, d; };
        struct Scale { int by; Scale(int by) : by(by) {} Scale(const Scale &o) : by(o.by) {} int operator()(int n) const { return n * by; } };
        struct Shift { int by; int operator()(int n) const { return n + by; } };
        int twice(int n) { return 2 * n; }
        int main() {
            using namespace std::chrono;
            std::any nothing, small = 2.75, large = Box{1, 2, 3, 4}, nested = std::make_any<std::any>(5u);
            std::function<int(int)> none, pointer = twice, inside = Shift{5}, outside = Scale(3);
            std::filesystem::path file = "/srv/a.csv";
            milliseconds timeout{2500}; duration<double> lapse{1.5}; hours shift{8}; duration<int, std::ratio<1, 60>> frames{3};
            system_clock::time_point started{milliseconds{1700000000250}};
            time_point<steady_clock, seconds> up{seconds{5}};
            auto written = file_clock::from_sys(sys_seconds{seconds{1700000000}});
            std::valarray<int> wave{31, 32, 33};
            Task waiting = wait(), over = quit(); std::coroutine_handle<> null;
            HERE
        }"#;
    for program in with_each_library("", source) {
        program.shows(&[
            ("nothing", "{}"),
            ("small", "(double) 2.75"),
            ("large", "(Box) {a = 1, b = 2, c = 3, d = 4}"),
            ("nested", "(std::any) (unsigned int) 5"),
            ("small.has_value() + nothing.has_value()", "1"),
            ("none", "nullptr"),
            ("pointer", "(int (*)(int)) … <twice(int)>"),
            ("inside", "(Shift) {by = 5}"),
            ("outside", "(Scale) {by = 3}"),
            ("file", "\"/srv/a.csv\""),
            ("file.native().size()", "10"),
            ("timeout", "2500ms"),
            ("/d timeout", "2500"),
            ("lapse", "1.5s"),
            ("shift", "8h"),
            ("frames", "3[1/60]s"),
            ("started", "2023-11-14 22:13:20.25 UTC"),
            ("up", "5s since the clock's epoch"),
            ("written", "2023-11-14 22:13:20 UTC"),
            ("wave", "{31, 32, 33}"),
            ("wave[3]", "index 3 is out of range: the bound is 3"),
            ("over.handle", "{frame = …, done = true, promise = {steps = 4321}}"),
            ("waiting.handle.promise().steps + waiting.handle.done()", "4321"),
            ("null", "nullptr"),
        ]);
    }
}

#[test]
#[ignore = "needs g++, clang, libc++ and gdb"]
fn exceptions() {
    let source = r#"
        #include <exception>
        #include <new>
        #include <stdexcept>
        struct Tag { virtual ~Tag() {} int tag = 7; };
        struct Failure : Tag, virtual std::logic_error { int code = 3; Failure() : logic_error("bad input") {} };
        struct Own : std::runtime_error { Own() : runtime_error("unsaid") {} const char *what() const noexcept override { return "own"; } };
        namespace { struct Hidden : std::runtime_error { using runtime_error::runtime_error; }; }
        template <class T> std::exception_ptr thrown(T t) { try { throw t; } catch (...) { return std::current_exception(); } }
        int main() {
            std::exception_ptr none, made = std::make_exception_ptr(std::runtime_error("disk is \x1b full")), number = thrown(42),
                failure = thrown(Failure()), own = thrown(Own()), hidden = thrown(Hidden("shy")), memory = thrown(std::bad_alloc());
            std::out_of_range range("too far");
            const std::exception &seen = range;
            HERE
        }"#;
    for program in with_each_library("", source) {
        program.shows(&[
            ("none", "nullptr"),
            ("made", "(std::runtime_error) \"disk is \\033 full\""),
            ("number", "(int) 42"),
            ("failure", "(Failure) {<Tag> = {tag = 7}, <std::logic_error> = \"bad input\", code = 3}"),
            ("own", "(Own) @…"),
            ("hidden", "(Hidden) \"shy\""),
            ("range", "\"too far\""),
            ("seen", "(std::out_of_range) \"too far\""),
        ]);
        let mut stop = program.stop();
        let mut thrown = |name: &str| {
            let address = value(&mut stop, &format!("*(unsigned long *)&{name}")).parse().unwrap();
            stop.inspect(name)
                .unwrap()
                .frame()
                .thrown(address)
                .map(|(ty, what)| format!("{ty}: {}", what.unwrap_or_default()))
                .ok()
        };
        assert_eq!(thrown("failure").unwrap(), "Failure: bad input");
        assert_eq!(thrown("own").unwrap(), "Own: own");
        assert_eq!(thrown("memory").unwrap(), "std::bad_alloc: std::bad_alloc");
        assert_eq!(thrown("number").unwrap(), "int: ");
        assert_eq!(thrown("none"), None);
    }
}

#[test]
#[ignore = "needs g++, clang, libc++ and gdb"]
fn expected_and_atomic_references() {
    let source = "
        #include <atomic>
        #include <expected>
        int main() {
            std::expected<int, char> good = 4, bad = std::unexpected('n'); std::expected<void, int> done, undone = std::unexpected(5);
            int cell = 9; std::atomic_ref<int> shared(cell);
            HERE
        }";
    for compiler in ["gcc", "clang19-libc++", "clang-libc++"] {
        Program::new(&(tools::compiler(compiler).join(" ") + " -std=c++23"), source).shows(&[
            ("good", "{4}"),
            ("bad", "{error = 110 'n'}"),
            ("done", "{}"),
            ("*good + bad.value_or(1) + undone.error()", "10"),
            ("*bad", "the `expected` holds an error"),
            ("shared", "9"),
        ]);
    }
}

#[test]
#[ignore = "needs g++, Abseil, libtorch's Abseil and gdb"]
fn abseils_hash_containers() {
    let source = "
        #include <absl/container/flat_hash_map.h>
        #include <absl/container/flat_hash_set.h>
        #include <absl/container/node_hash_map.h>
        int main() {
            absl::flat_hash_map<int, int> none, one{{1, 10}}, thinned;
            for (int i = 0; i < 300; i++) thinned[i] = -i;
            auto full = thinned;
            for (int i = 0; i < 299; i++) thinned.erase(i);
            absl::flat_hash_set<std::string> words{\"only\"};
            absl::node_hash_map<int, double> nodes{{4, 0.5}};
            HERE
        }";
    let newest = tools::toolchain("libtorch").display().to_string();
    for place in [String::new(), format!("-I{newest}/include -L{newest}/lib -Wl,-rpath,{newest}/lib")] {
        let libraries = "-Wl,--no-as-needed -labsl_raw_hash_set -labsl_hash -labsl_raw_logging_internal";
        Program::new(&format!("g++ -std=c++17 -DNDEBUG {place} {libraries}"), source).shows(&[
            ("none", "{}"),
            ("one", "{[1] = 10}"),
            ("thinned", "{[299] = -299}"),
            ("full.size()", "300"),
            ("words", "{\"only\"}"),
            ("nodes", "{[4] = 0.5}"),
        ]);
    }
}

#[test]
#[ignore = "needs g++, Qt 5 and 6, and gdb"]
fn qts_strings_and_containers() {
    let source = r#"
        #include <QtCore/QMap>
        #include <QtCore/QSet>
        #include <QtCore/QStringList>
        #include <QtCore/QVector>
        struct Large { long a, b; };
        int main() {
            QString text = QString::fromUtf8("grüß"), null; QByteArray bytes("a\0b", 3);
            QList<int> list{0, 1, 2}; list.removeFirst();
            QList<Large> large{{3, 4}}; QVector<double> halves{0.5, 1.5}; QStringList words{"a", "b"};
            QMap<int, int> squares{{3, 9}, {1, 1}, {4, 16}, {2, 4}}, noSquares;
            QHash<int, QString> names{{1, "one"}}, noNames;
            QSet<int> last; for (int i = 0; i < 300; i++) last << i;
            for (int i = 0; i < 299; i++) last.remove(i);
            HERE
        }"#;
    for qt in [5, 6] {
        let flags = format!("-fPIC -I/usr/include/x86_64-linux-gnu/qt{qt} -Wl,--no-as-needed -lQt{qt}Core");
        Program::new(&format!("g++ -std=c++17 {flags}"), source).shows(&[
            ("text", "u\"grüß\""),
            ("null", "u\"\""),
            ("bytes", "\"a\\000b\""),
            ("list", "{1, 2}"),
            ("large", "{{a = 3, b = 4}}"),
            ("halves.last() + list[1] + text.size()", "7.5"),
            ("words", "{u\"a\", u\"b\"}"),
            ("squares", "{[1] = 1, [2] = 4, [3] = 9, [4] = 16}"),
            ("noSquares", "{}"),
            ("names", "{[1] = u\"one\"}"),
            ("noNames", "{}"),
            ("last", "{299}"),
        ]);
    }
}
