//! A live process, which must go on however the adapter ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::client::Client;
use crate::common::processes::status;
use crate::protocol::{reporting, start_endless};

#[test]
fn a_process_goes_on_after_every_ending() {
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (cat.stdin.take().unwrap(), BufReader::new(cat.stdout.take().unwrap()).lines());
    let mut echoes = || {
        writeln!(input, "still here").unwrap();
        assert_eq!(output.next().unwrap().unwrap(), "still here");
    };
    let endings: [fn(&mut Client); 5] = [
        |client| _ = client.ask("disconnect", json!({ "terminateDebuggee": true })),
        |client| drop(client.wire.process.stdin.take()),
        |client| client.wire.process.kill().unwrap(),
        |client| {
            start_endless(client);
            client.ask("disconnect", json!({}));
        },
        |client| {
            client.wire.write(b"Content-Length: 100\r\n\r\n{");
            drop(client.wire.process.stdin.take());
        },
    ];
    for end in endings {
        echoes();
        let mut client = reporting(json!({ "pid": cat.id() }));
        assert_eq!(status(cat.id()).unwrap().0, 't');
        assert!(client.thread_names()[0].starts_with(&format!("thread 1 (id {})", cat.id())));
        end(&mut client);
        client.wire.process.wait().unwrap();
    }
    echoes();
    drop(input);
    assert!(cat.wait().unwrap().success());
}
