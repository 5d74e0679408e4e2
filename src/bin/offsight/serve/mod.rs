//! `serve`.

pub fn run() -> crate::Outcome {
    Err(offsight::Error::new("this command is not available", "see `offsight --help`").into())
}
