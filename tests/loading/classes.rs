//! Modules that give one name to different classes.

use crate::project::Project;
use crate::{COMPILERS, assert_refused, assert_values};

#[test]
#[ignore = "needs g++ and clang"]
fn a_class_comes_from_the_frames_own_module() {
    let project = Project::new(&[
        ("c.h", "struct Config { Config(); virtual int area() const; int tall() const; int height, width; static int made; };
            enum class Mode : int;"),
        ("c.cpp", "Config::Config() : height(20), width(10) {} int Config::area() const { return 200; }
            int Config::tall() const { return height; } int Config::made = 5;
            enum class Mode : int { Slow, Fast }; Mode mode = Mode::Fast; struct Spare { long a, b; } spare;"),
        ("l.cpp", r#"extern "C" [[gnu::visibility("default")]] void run() { Config c; Mode own = Mode(1); __builtin_trap(); }"#),
        ("m.cpp", r#"struct Config { int width, height; int tall() const { return height; } static int made; }; int Config::made = 6;
            enum class Mode : int { Fast, Slow } mode; struct Spare { char a; } spare;
            extern "C" void run(); int main() { Config mine{1, 2}; mine.tall(); run(); }"#),
    ]);
    for compiler in COMPILERS {
        project.shell(&format!(
            "{compiler} -g -shared -fPIC -fvisibility=hidden -include c.h c.cpp l.cpp -o l.so
             {compiler} -g -rdynamic m.cpp ./l.so -o m"
        ));
        let mut session = project.crash("./m").open("core");
        session.allow_compiling(false);
        let in_library =
            [("c.width", "10"), ("c.tall()", "20"), ("c.made", "5"), ("sizeof(Spare)", "16"), ("own", "Fast")];
        assert_values(&mut session, &in_library);
        session.select_function("main").unwrap();
        assert_values(&mut session, &[("mine.tall()", "2"), ("Config::made", "6"), ("sizeof(Spare)", "1")]);
    }
}

#[test]
#[ignore = "needs g++ and clang"]
fn an_object_has_the_class_of_the_module_that_made_it() {
    let project = Project::new(&[
        ("s.h", "struct Shape { virtual int sides() = 0; };"),
        (
            "l.cpp",
            r#"struct Impl : Shape { int FIRST = 1, SECOND = 2; int sides() override { return 3; } };
            extern "C" [[gnu::visibility("default")]] Shape *MAKE() { return new Impl; }"#,
        ),
        (
            "m.cpp",
            r#"extern "C" Shape *make_a(), *make_b(); int main() { Shape *a = make_a(), *b = make_b();
            __builtin_trap(); }"#,
        ),
    ]);
    for compiler in COMPILERS {
        let library = format!("{compiler} -g -include s.h -shared -fPIC -fvisibility=hidden l.cpp");
        project.shell(&format!(
            "{library} -DFIRST=x -DSECOND=y -DMAKE=make_a -o a.so; {library} -DFIRST=y -DSECOND=x -DMAKE=make_b -o b.so
             {compiler} -g -include s.h m.cpp ./a.so ./b.so -o m"
        ));
        let mut session = project.crash("./m").open("core");
        session.allow_compiling(false);
        assert_values(&mut session, &[("*a", "(Impl) {x = 1, y = 2}"), ("*b", "(Impl) {y = 1, x = 2}")]);
        assert_refused(&mut session, "((Impl *)b)->x", "ambiguous");
    }
}

#[test]
#[ignore = "needs clang"]
fn a_declared_class_is_that_of_the_library_which_has_its_members() {
    let project = Project::new(&[
        ("a.cpp", "struct Config { int width, height; } unrelated; struct Handle { int x, y; } first;"),
        (
            "b.cpp",
            "Config::Config() : height(20), width(10) {} struct Handle { int y, x; } second; Handle *open() { return &second; }",
        ),
        ("c.h", "struct Config { Config(); int height, width; }; struct Handle; Handle *open();"),
        ("m.cpp", "int main() { Config c; Handle *handle = open();\n __builtin_trap(); }"),
    ]);
    project.shell(
        "clang++-22 -g -shared -fPIC a.cpp -o a.so; clang++-22 -g -shared -fPIC -include c.h b.cpp -o b.so
         clang++-22 -g -include c.h m.cpp ./a.so ./b.so -o m",
    );
    let mut session = project.crash("./m").open("core");
    session.allow_compiling(false);
    assert_values(&mut session, &[("c.width", "10")]);
    assert_refused(&mut session, "handle->x", "its definitions differ");
}
