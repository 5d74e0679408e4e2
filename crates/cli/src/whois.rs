//! `whois`.

use std::ffi::OsString;
use std::io::{self, Write};

use offsight_report::whois::{write_mappings, write_outcome};
use offsight_report::{Line, Outcome, Status, json, text};

use crate::arguments::Setting;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  offsight whois --core core '&data[6]'
  offsight whois --core core --frame main 0x7ffc3b2a1c40
  offsight whois --core core --mappings";

/// Say what an address is: a variable, an element, a function, a stack or an OpenMP mapping
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// Write a line of JSON
    #[arg(long)]
    json: bool,
    /// List the live mappings of OpenMP's `target`, a line for each
    #[arg(long, conflicts_with = "address")]
    mappings: bool,
    /// A pointer, an integer, an array or a function
    #[arg(value_name = "ADDRESS-EXPR", required_unless_present = "mappings")]
    address: Option<OsString>,
    #[command(flatten)]
    setting: Setting,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (mut session, out) = (self.setting.open()?, &mut io::stdout());
        let Some(address) = self.address else {
            if !self.json {
                return write_mappings(&session, out);
            }
            session.mappings()?.iter().try_for_each(|mapping| json::write(out, &json::Mapping::from(mapping)))?;
            return Ok(Status::Answered);
        };
        let line = Line::from(address.as_encoded_bytes());
        let outcome = line.expression().and_then(|text| session.whois(text));
        if self.json {
            json::write(out, &json::Whois::new(&line.text, &outcome))?;
            return Ok(if outcome.is_ok() { Status::Answered } else { Status::Refused });
        }
        writeln!(out, "{}", text::place(&session))?;
        write_outcome(&line.text, &outcome, out, output::refusal)
    }
}
