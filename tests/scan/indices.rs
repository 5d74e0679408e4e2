//! An index is a name, as the variable of a loop around the expression would be.

use std::ops::ControlFlow;

use offsight::{Scan, Session};

use crate::common;
use crate::project::Project;

#[track_caller]
fn table(session: &mut Session, range: &str, expression: &str) -> String {
    let mut values = Vec::new();
    let report = session.scan_values(&Scan::new(expression).over(range), |_, cell| {
        values.push(cell.value.unwrap_or_else(|refusal| panic!("{expression}: {}", refusal.message)));
        ControlFlow::Continue(())
    });
    report.unwrap_or_else(|error| panic!("{expression}: {error}"));
    values.join(" ")
}

#[test]
fn an_index_hides_variables_and_types_but_no_members_or_literals() {
    let mut session = common::open("cpp_language/objects");
    common::value(&mut session, "$x = 100");
    for (range, expression, expected) in [
        ("i in 0..2", r#"sizeof(R"(" i ")") + i"#, "6 7"),
        ("f in 1..3", "1.f + 0xf + 'f' + f /* f */", "119 120"),
        ("x in 0..2", "Point{.x = 5, .y = 6}.x + x + $x", "105 106"),
        ("y in 0..2", "offsetof(Point, y) + y", "4 5"),
        ("row in 0..2", "row * 2", "0 2"),
        ("Point in 3..5", "(Point) - 1 + sizeof(struct Point)", "10 11"),
        ("i in 0..2", "sizeof(decltype(i)) + (i < 1 > 0)", "9 8"),
    ] {
        assert_eq!(table(&mut session, range, expression), expected, "{expression}");
    }
    assert_eq!(common::refusal(&mut session, "i").code, "unknown-name");
}

#[test]
#[ignore = "needs g++"]
fn compiled_code_and_macros_see_an_index_as_a_local() {
    let source = "#define HERE values[i]\nint values[3] = {5, 6, 7};\nint main() { int i = 2;\n__builtin_trap(); }";
    let project = Project::new(&[("m.cpp", source)]);
    let mut session = project.shell("g++ -g m.cpp -o m").crash("./m").open("core");
    for (expression, expected) in [
        ("[](int i) { return i * 10; }(7) + i", "70 71"),
        ("[i] { return values[i]; }()", "5 6"),
        ("[&] { long sum = i; for (int i = 0; i < 3; i++) sum += values[i]; return sum; }()", "18 19"),
        ("HERE", "5 6"),
    ] {
        assert_eq!(table(&mut session, "i in 0..2", expression), expected, "{expression}");
    }
}
