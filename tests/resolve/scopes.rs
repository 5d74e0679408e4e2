//! Evaluating at a line of device code.

use offsight::{Options, Session};

use crate::Sample;
use crate::common::{refusal, value};

fn open(sample: &Sample) -> Session {
    let mut options = Options::default();
    options.no_compile = true;
    Session::open_executable(&sample.path, &options).unwrap()
}

fn go(session: &mut Session, file: &str, line: u32) {
    session.select_line(file.as_ref(), line).unwrap();
}

#[test]
fn a_kernels_line_has_the_kernels_locals() {
    let mut session = open(&Sample::new("kernels-clang-hip"));
    go(&mut session, "kernels.hip", 22);
    assert_eq!(value(&mut session, "sizeof(i) + sizeof(data) + sizeof(Pair)"), "20");
    assert!(session.frame().module.unwrap().contains("gfx908"));
    go(&mut session, "kernels.hip", 33);
    assert_eq!(session.frame().function.as_deref(), Some("main"));
    assert!(refusal(&mut session, "i").message.contains("`i`"));
    assert_eq!(session.modules().len(), 1);
}

#[test]
fn host_and_device_have_their_own_layouts() {
    let mut session = open(&Sample::new("cells.o"));
    go(&mut session, "cells.cu", 22);
    assert_eq!(value(&mut session, "sizeof(own)"), "16");
    go(&mut session, "cells.cu", 36);
    assert_eq!(value(&mut session, "sizeof(Cell)"), "4");
}

#[test]
fn a_bare_image_opens() {
    let mut session = open(&Sample::new("reverse.zebin"));
    go(&mut session, "reverse.cl", 4);
    assert_eq!(value(&mut session, "sizeof(lane)"), "4");
}
