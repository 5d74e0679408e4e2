//! Messages to the server.

use std::fs;

pub fn conversations() -> Vec<Vec<u8>> {
    files_in("conversations")
}

pub fn files_in(folder: &str) -> Vec<Vec<u8>> {
    let files = fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut all: Vec<Vec<u8>> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    all.sort();
    all
}

pub fn conversation(input: &[u8]) -> bool {
    let answer = offsight_server::fuzzed::converse(input);
    // The server catches a panic, and answers with JSON-RPC's code for an internal error.
    assert!(!answer.contains(r#""code":-32603"#), "{answer}");
    answer.contains(r#""id":1,"result""#)
}
