//! A frame's variables are listed as the source has them, and as `eval` reads them.

mod common;

use common::{open, value};
use offsight::Session;

fn names(session: &Session) -> Vec<String> {
    let names: Vec<String> = session.locals().into_iter().map(|local| local.name).collect();
    let declared: Vec<String> = session.declarations().in_scope.into_iter().map(|local| local.name).collect();
    assert_eq!(names, declared);
    names.into_iter().filter(|name| name != "stop_here_").collect()
}

#[test]
fn a_variable_of_an_inlined_call_is_listed_once() {
    assert_eq!(names(&open("cpp_optimised/inlined")), ["range", "factor", "span"]);
}

#[test]
fn a_lambda_has_its_captures_in_place_of_its_closure() {
    assert_eq!(names(&open("tour/lambda")), ["length"]);
    assert_eq!(names(&open("sycl_first/kernel")), ["anAccessor", "out", "index", "workItemId", "value"]);
}

#[test]
fn each_listed_value_is_that_of_its_name() {
    for stop in ["cpp_optimised/inlined", "cpp_language/lambda", "sycl_first/kernel", "sycl_reduce/step"] {
        let mut session = open(stop);
        for local in session.locals() {
            let evaluated = session.evaluate(&local.name).map(|answer| answer.value);
            assert_eq!(local.value.ok(), evaluated.ok(), "{} at {stop}", local.name);
        }
    }
}

#[test]
fn the_compilers_own_variables_can_still_be_evaluated() {
    assert_eq!(value(&mut open("tour/lambda"), "__closure->__length"), "3");
}
