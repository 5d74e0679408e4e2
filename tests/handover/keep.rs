//! `snapshot --keep`.

use crate::answers;
use crate::project::Project;

const PROGRAM: &str = r#"
#include <vector>
struct Cell { int id; std::vector<short> sides; };
int deep(int n) { if (n == 400) __builtin_trap(); return deep(n + 1) + 1; }
int main() {
    std::vector<int> numbers(70000, 3), other(70000, 4);
    std::vector<Cell> cells(2);
    cells[1].sides.resize(70000, 5);
    int count = 5000;
    long *raw = new long[count]{}, *wild = (long *)0x10000;
    raw[4999] = 6;
    return deep(0);
}
"#;

#[test]
#[ignore = "needs g++ and gdb"]
fn what_is_named_is_kept_to_its_last_element() {
    let project = Project::new(&[("m.cpp", PROGRAM)]);
    project.shell("g++ -g m.cpp -o m").crash("./m");
    let snapshot =
        |keep: &str| project.offsight(&format!("snapshot --core core --no-compile --frame main -o small {keep}"));
    let said = snapshot("--keep numbers --keep cells --keep *raw@count");
    assert!(said.contains("kept whole: numbers, cells, *raw@count"), "{said}");
    let expressions = ["numbers[69999]", "cells[1].sides[69999]", "raw[4999]", "other[69999]", "count"];
    let found = answers(&project.path(""), false, "--core small --no-compile --frame main", &expressions);
    assert_eq!(found, ["3 binary", "5 binary", "6 binary", "not-in-snapshot", "5000 binary"]);

    assert!(snapshot("--keep raw").contains("write `*p@n`"));
    assert!(snapshot("--keep *wild@9").contains("cannot keep `*wild@9`"));
}
