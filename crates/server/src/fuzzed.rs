//! The server's fuzz target.

use std::io::{self, Cursor, Seek};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Client, Reply, Server};

/// A scan may rightly take hours, so the target cancels it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);
pub(crate) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub(crate) fn framed(body: &[u8]) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub(crate) fn may_export(params: &Value) -> bool {
    let letters = params["expression"].as_str().unwrap_or_default().replace(|it: char| !it.is_alphabetic(), "");
    letters.contains("npy") || letters.contains("png")
}

/// No input may stop a process, start a compiler, run the program's code or write a file.
fn confined_route(server: &mut Server, method: &str, mut params: Value) -> Reply {
    if let Some(fields) = params.as_object_mut() {
        fields.retain(|name, _| !["pid", "job", "slurm", "launch"].contains(&name.as_str()));
        fields.extend(
            [("noCalls", json!(true)), ("noCompile", json!(true)), ("directory", json!("."))]
                .map(|(name, value)| (name.into(), value)),
        );
    }
    if !params.is_object() || may_export(&params) {
        params = Value::Null;
    }
    let (_running, ended) = mpsc::channel::<()>();
    let target = params["target"].as_u64().and_then(|target| target.try_into().ok());
    if let Ok(session) = server.targets.session(target) {
        let canceller = session.canceller();
        thread::spawn(move || {
            (ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)).then(|| canceller.cancel())
        });
    }
    super::route(server, method, params)
}

/// Serves an input and returns what the client gets. An input that starts with `{` has one message on each line, so
/// that a change need not mend its length. Any other is the stream itself.
pub fn converse(input: &[u8]) -> String {
    // The conversations name files from the top of the repository.
    std::env::set_current_dir(ROOT).unwrap();
    let options = json!({ "core": "fixtures/stops/tour/bottom.core", "noCalls": true, "noCompile": true });
    let first = json!({ "id": 0, "method": "initialize", "params": { "initializationOptions": options } });
    let mut stream = framed(first.to_string().as_bytes());
    match input {
        [b'{', ..] => stream.extend(input.split(|byte| *byte == b'\n').flat_map(framed)),
        _ => stream.extend(input),
    }
    let mut transcript = tempfile::tempfile().unwrap();
    Server::new(Client::new(Cursor::new(stream), transcript.try_clone().unwrap())).serve(confined_route);
    transcript.rewind().unwrap();
    io::read_to_string(transcript).unwrap()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::converse;

    /// Each file in a folder whose name starts so, with what the server answers to it.
    fn replay(folder: &str, prefix: &str) -> Vec<(String, String)> {
        let files = fs::read_dir(format!("{}/{folder}", super::ROOT)).unwrap().map(Result::unwrap);
        let named = files.map(|file| (file.file_name().into_string().unwrap(), file.path()));
        let chosen = named.filter(|(name, _)| name.starts_with(prefix));
        chosen.map(|(name, path)| (name, converse(&fs::read(path).unwrap()))).collect()
    }

    #[test]
    fn the_seeds_are_requests_that_succeed() {
        let answers = replay("tools/fuzz/conversations", "");
        assert!(!answers.is_empty());
        for (name, answer) in answers {
            assert!(answer.contains(r#""id":1,"result""#) && !answer.contains(r#""code":-32"#), "{name}: {answer}");
        }
    }

    #[test]
    fn an_input_cannot_attach_to_a_process() {
        let answer = converse(br#"{"id": 1, "method": "offsight/open", "params": {"pid": 4294967295}}"#);
        assert!(answer.contains("there must be one program to open"), "{answer}");
    }
}
