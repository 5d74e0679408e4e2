//! The adapter's fuzz target.

use std::io::{self, Cursor, Seek};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use serde_json::{Value, json};

use super::failure::Reply;
use super::lifecycle::{Adapter, serve};
use crate::fuzzed::{PATIENCE, ROOT, framed, may_export};

/// No input may stop a process, start a compiler, run the program's code or write a file.
fn confined_route(adapter: &mut Adapter, command: &str, mut arguments: Value) -> Reply {
    if let Some(fields) = arguments.as_object_mut().filter(|_| command == "attach") {
        fields.retain(|name, _| ["core", "exe", "grid", "block", "thread", "frame", "at"].contains(&name.as_str()));
        fields.extend(["noCalls", "noCompile"].map(|name| (name.into(), json!(true))));
    }
    if may_export(&arguments) {
        arguments = Value::Null;
    }
    let (_running, ended) = mpsc::channel::<()>();
    let (connection, slow) = (adapter.connection.clone(), command.to_string());
    // `attach` is left alone, so that a seed is accepted on a slow machine too.
    if command != "attach" && command != "initialize" {
        thread::spawn(move || {
            if ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                connection.cancel_where(|ticket| ticket.command == slow);
            }
        });
    }
    super::route(adapter, command, arguments)
}

/// Serves an input and returns what the client gets. An input that starts with `{` has one message on each line, so
/// that a change need not mend its length. Any other is the stream itself.
pub fn converse(input: &[u8]) -> String {
    // The conversations name files from the top of the repository.
    std::env::set_current_dir(ROOT).unwrap();
    let stream = match input {
        [b'{', ..] => input.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()).flat_map(framed).collect(),
        _ => input.to_vec(),
    };
    let mut transcript = tempfile::tempfile().unwrap();
    serve(Cursor::new(stream), transcript.try_clone().unwrap(), confined_route).unwrap();
    transcript.rewind().unwrap();
    io::read_to_string(transcript).unwrap()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_seeds_open_their_programs() {
        let seeds: Vec<_> = fs::read_dir(format!("{ROOT}/tools/fuzz/debugging")).unwrap().map(Result::unwrap).collect();
        assert!(!seeds.is_empty());
        for seed in seeds {
            let answer = converse(&fs::read(seed.path()).unwrap());
            assert!(answer.contains(r#""command":"attach","success":true"#), "{seed:?}: {answer}");
        }
    }

    #[test]
    fn an_input_cannot_attach_to_a_process() {
        let answer = converse(
            br#"{"seq": 1, "command": "initialize"}
                {"seq": 2, "command": "attach", "arguments": {"pid": 4294967295, "launch": "false"}}"#,
        );
        assert!(answer.contains("there must be one program to open"), "{answer}");
    }
}
