//! `offsight/symbolize`.

use std::path::PathBuf;

use offsight_symbols::Symbolizer;
use offsight_workspace::{Error, Stamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use super::fault::{Fault, Reply, problems};
use offsight_report::symbolized;

const MAX_ADDRESSES: usize = 100_000;

#[derive(Deserialize)]
pub struct SymbolizeParams {
    addresses: Vec<Value>,
    exe: Option<PathBuf>,
    arch: Option<String>,
    target: Option<u32>,
}

/// The latest file, which is kept because a profiler asks about one file many times.
pub struct Symbolized {
    file: Stamp,
    arch: Option<String>,
    symbolizer: Symbolizer,
}

/// Many clients cannot hold a 64-bit number.
fn address(given: &Value) -> Result<u64, Fault> {
    let hexadecimal = || u64::from_str_radix(given.as_str()?.strip_prefix("0x")?, 16).ok();
    let wrong =
        || Fault::invalid_params(format!("{given} is no address; write a number, or a string such as \"0x11a0\""));
    given.as_u64().or_else(hexadecimal).ok_or_else(wrong)
}

pub fn symbolize(server: &mut Server, SymbolizeParams { addresses, exe, arch, target }: SymbolizeParams) -> Reply {
    if addresses.len() > MAX_ADDRESSES {
        return Err(Fault::invalid_params(format!("a request may hold {MAX_ADDRESSES} addresses")));
    }
    let addresses = addresses.iter().map(address).collect::<Result<Vec<u64>, Fault>>()?;
    let path = match exe {
        Some(exe) => exe,
        None => {
            let own = server.targets.session(target)?.executable().map(PathBuf::from);
            own.ok_or_else(|| Error::new("the target has no executable", "give `exe`"))?
        }
    };
    let is_kept = |kept: &mut Symbolized| kept.file.path() == path && kept.arch == arch && kept.file.renew().is_none();
    let mut open = match server.symbolized.take().take_if(is_kept) {
        Some(kept) => kept,
        None => {
            let (file, options) = (Stamp::take(&path), server.targets.options_of(target));
            let symbolizer = match &arch {
                Some(arch) => Symbolizer::open_device(&path, arch, &options),
                None => Symbolizer::open(&path, &options),
            }?;
            Symbolized { file, arch, symbolizer }
        }
    };
    let answers = open.symbolizer.symbolize(&addresses);
    let warnings = problems(&open.symbolizer.warnings());
    server.symbolized = Some(open);
    let module = path.to_string_lossy();
    let answers =
        addresses.iter().zip(answers?).map(|(address, frames)| symbolized::object(&module, *address, &frames));
    Ok(json!({ "answers": answers.collect::<Value>(), "warnings": warnings }))
}
