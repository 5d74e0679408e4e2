//! `where` and `table`.

use crate::Outcome;

#[derive(clap::Args)]
pub struct Where {}

impl Where {
    pub fn run(self) -> Outcome {
        Err(offsight::Error::new("this command is not available", "see `offsight --help`").into())
    }
}

#[derive(clap::Args)]
pub struct Table {}

impl Table {
    pub fn run(self) -> Outcome {
        Err(offsight::Error::new("this command is not available", "see `offsight --help`").into())
    }
}
