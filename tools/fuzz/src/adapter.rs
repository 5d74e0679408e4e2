//! Messages to the debug adapter.

pub fn sessions() -> Vec<Vec<u8>> {
    crate::server::files_in("debugging")
}

pub fn session(input: &[u8]) -> bool {
    let answer = offsight_server::dap::fuzzed::converse(input);
    // The adapter catches a panic, and answers with the id for a bug.
    assert!(!answer.contains(r#""error":{"id":6,"#), "{answer}");
    answer.contains(r#""command":"attach","success":true"#)
}
