//! `resolve`.

use crate::Outcome;

#[derive(clap::Args)]
pub struct Arguments {}

impl Arguments {
    pub fn run(self) -> Outcome {
        Err(offsight::Error::new("this command is not available", "see `offsight --help`").into())
    }
}
