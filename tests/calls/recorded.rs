//! Calls on snapshots, which hold some bytes of a page and no libraries.

use offsight::{Options, Session, Via};

use crate::common::{fixture, open, open_with, refusal, value};

#[test]
fn a_function_runs_on_the_bytes_that_a_snapshot_has() {
    let mut main = open("tour/main");
    let answer = main.evaluate("box.get() + brightness(pixel) + larger(length, 2)").unwrap();
    assert_eq!((answer.value.as_str(), answer.via, answer.notes.len()), ("33", Via::Call, 0));
    assert_eq!(value(&mut main, "brightness(img::Pixel{4}) + inner()"), "7");
}

#[test]
fn memory_that_is_left_out_is_an_error_and_not_zero() {
    let error = refusal(&mut open("tour/main"), "brightness(*(img::Pixel *)(heap + 500000))");
    assert_eq!(error.code, "not-in-snapshot");
    assert!(error.message.contains("`img::brightness(const img::Pixel &)` needs memory"), "{error:?}");
}

#[test]
fn a_model_is_preferred_to_a_call() {
    assert_eq!(open("sycl_first/kernel").evaluate("anAccessor[workItemId]").unwrap().via, Via::Model);
}

#[test]
fn calls_can_be_turned_off_and_need_a_process() {
    let mut main = open_with("tour/main", |options| options.no_calls = true);
    assert_eq!(refusal(&mut main, "box.get()").code, "needs-call");
    assert_eq!(value(&mut main, "sizeof(box.get()) + (0 && box.get())"), "4");
    let mut alone = Session::open_executable(&fixture("stops/tour/tour"), &Options::default()).unwrap();
    assert_eq!(refusal(&mut alone, "descend(0)").code, "no-process");
}
