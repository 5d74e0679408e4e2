//! Attaching to a live process.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use offsight_host::HostTarget;
use offsight_image::DebugSearch;
use offsight_target::Target;

#[test]
#[ignore = "needs the right to use ptrace"]
fn a_process_is_read_and_then_goes_on() {
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (cat.stdin.take().unwrap(), BufReader::new(cat.stdout.take().unwrap()).lines());
    let mut echo = |text: &str| {
        writeln!(input, "{text}").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), text);
    };
    echo("before");

    let stop = HostTarget::attach(cat.id(), None, &DebugSearch::default()).unwrap();
    assert_eq!(stop.threads()[0].id, cat.id());
    stop.read(stop.threads()[0].registers.word(stop.machine().stack_pointer).unwrap(), &mut [0; 8]).unwrap();
    let second = HostTarget::attach(cat.id(), None, &DebugSearch::default());
    assert!(second.err().unwrap().cause.contains("already tracing"));
    drop(stop);

    echo("after");
    drop(input);
    assert!(cat.wait().unwrap().success());
}

#[test]
fn a_process_that_does_not_exist_is_refused() {
    let error = HostTarget::attach(2_000_000_000, None, &DebugSearch::default()).err().unwrap();
    assert_eq!(error.cause, "there is no running process 2000000000");
}
