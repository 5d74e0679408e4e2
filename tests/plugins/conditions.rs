//! A lowered condition holds exactly where the condition holds or has no value.

use offsight::Session;
use offsight_server::{Bridge, Condition};

use crate::common::suite::Suite;
use crate::common::{open, value};

fn condition(session: &mut Session, text: &str) -> Condition {
    let pc = session.frame().pc.unwrap();
    Bridge(session).condition_at(pc, text)
}

/// What the lowered condition gives, with offsight in the debugger's place. `None` if it is not lowered.
fn stops(session: &mut Session, text: &str) -> Option<bool> {
    let Condition::Lowered { for_stub, .. } = condition(session, text) else { return None };
    Some(value(session, &format!("bool({for_stub})")) == "true")
}

#[test]
fn it_holds_where_a_check_would_fail_and_only_if_that_check_is_reached() {
    let mut session = open("sycl_first/kernel");
    for (text, expected) in [
        ("anAccessor[workItemId] == 1234", true),
        ("anAccessor[workItemId] == 1", false),
        ("anAccessor[5][index[0]][4] == 1", true),
        ("anAccessor[5][3][1000 - value] == 1", true),
        ("index[0] < 6 && anAccessor[5][index[0]][4] == 1", false),
        ("index[0] > 6 ? value == 1 : anAccessor[5][index[0]][4] == 1", false),
        ("7 / (value - 1234) == 9", true),
        ("(1 << index[0]) == 3", true),
        ("(1L << index[0]) == 3", false),
    ] {
        assert_eq!(stops(&mut session, text), Some(expected), "{text}");
    }
}

#[test]
fn it_agrees_with_the_compiler() {
    let mut lowered = 0;
    for (name, stop) in [("cpp_language", "numbers"), ("cpp_language", "objects"), ("std_containers", "main")] {
        let (suite, mut session) = (Suite::read(name), open(&format!("{name}/{stop}")));
        for case in suite.cases.iter().filter(|case| case.stop == stop && case.expected.parse::<i32>().is_ok()) {
            for (comparison, expected) in [("==", true), ("!=", false)] {
                let text = format!("long({}) {comparison} {}", case.expression, case.expected);
                let found = stops(&mut session, &text);
                assert!(found.is_none_or(|found| found == expected), "{text}");
                lowered += usize::from(found.is_some());
            }
        }
    }
    assert!(lowered > 200, "{lowered}");
}

#[test]
fn a_line_names_no_kernel_and_the_stop_in_one_is_where_it_was_meant() {
    let mut session = open("sycl_first/kernel");
    let frame = session.frame();
    let (bridge, line) = (Bridge(&mut session), format!("sycl_first.cpp:{}", frame.line.unwrap()));
    assert_eq!(bridge.kernel_lines(&line), []);
    assert_eq!(bridge.misplaced(&line, &[frame.pc.unwrap()]), [None]);
}

#[test]
fn gdb_itself_reads_each_member_once() {
    let Condition::Lowered { for_gdb, .. } = condition(&mut open("sycl_first/host"), "data[hostId[0]] < 0") else {
        panic!("it is not lowered");
    };
    assert_eq!(for_gdb.matches("data._M_impl._M_start").count(), 1, "{for_gdb}");
}

#[test]
fn it_is_not_lowered_where_a_debugger_would_read_something_else() {
    for (stop, text, reason) in [("sycl_reduce/step", "step == 4", "barrier"), ("tour/main", "$n > 0", "`$` variable")]
    {
        let found = condition(&mut open(stop), text);
        assert!(matches!(&found, Condition::Evaluated(why) if why.contains(reason)), "{found:?}");
    }
    assert!(matches!(condition(&mut open("tour/main"), "length = 1"), Condition::Refused(_)));
}
