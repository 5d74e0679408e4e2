//! Messages to and from any debug adapter.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(300);

pub struct Wire {
    pub process: Child,
    incoming: Receiver<Value>,
    last_sent: i64,
}

fn read_message(output: &mut impl BufRead) -> Option<Value> {
    let mut lines = output.lines().map_while(Result::ok);
    let length = lines.next()?.strip_prefix("Content-Length: ").expect("a header").parse().unwrap();
    assert_eq!(lines.next()?, "");
    let mut body = Vec::new();
    output.take(length).read_to_end(&mut body).ok()?;
    serde_json::from_slice(&body).ok()
}

impl Wire {
    pub fn start(command: &mut Command) -> Wire {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut output, (sender, incoming)) = (BufReader::new(process.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || while read_message(&mut output).is_some_and(|it| sender.send(it).is_ok()) {});
        Wire { process, incoming, last_sent: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.process.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Gives the request's number.
    pub fn send(&mut self, command: &str, arguments: Value) -> i64 {
        self.last_sent += 1;
        let body = json!({ "seq": self.last_sent, "type": "request", "command": command, "arguments": arguments });
        let body = body.to_string();
        self.write(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
        self.last_sent
    }

    /// There is none once the adapter has ended.
    pub fn receive(&mut self) -> Option<Value> {
        let received = self.incoming.recv_timeout(PATIENCE);
        assert_ne!(received, Err(RecvTimeoutError::Timeout), "the adapter is silent");
        received.ok()
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
