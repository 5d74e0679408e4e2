//! What an address is, and where a name or a line has code.

use std::borrow::Cow;

use offsight_analysis::{self as analysis, Identity};
use offsight_symbols as symbols;
use offsight_workspace as workspace;
use serde::Serialize;

use super::{Diagnostic, Frame, list, path};
use crate::text::hex;

#[derive(Serialize)]
pub struct Mapping<'a> {
    name: Option<&'a str>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    device: u32,
    host_address: String,
    device_address: String,
    size: u64,
    references: Option<u64>,
}

#[derive(Serialize)]
struct InMapping<'a> {
    #[serde(flatten)]
    mapping: Mapping<'a>,
    side: &'a str,
    counterpart: Option<String>,
    part: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Whois<'a> {
    expr: &'a str,
    ok: bool,
    name: Option<&'a str>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    #[serde(flatten)]
    details: Option<Details<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Diagnostic<'a>>,
}

#[derive(Serialize)]
struct Details<'a> {
    address: String,
    kind: &'a str,
    offset: u64,
    #[serde(rename = "type")]
    type_name: Option<&'a str>,
    region: Option<&'a str>,
    thread: Option<usize>,
    frame: Option<Frame<'a>>,
    mapping: Option<InMapping<'a>>,
    notes: &'a [String],
}

/// Its addresses are numbers.
#[derive(Serialize)]
pub struct Location<'a> {
    role: &'a str,
    arch: &'a str,
    name: &'a str,
    parameters: Option<&'a str>,
    symbol: &'a str,
    address: Option<u64>,
    file: Option<Cow<'a, str>>,
    line: Option<u32>,
    module: Cow<'a, str>,
    device: bool,
    kernel: Option<&'a str>,
    inlined_into: Option<&'a str>,
    statements: Vec<Statement>,
}

#[derive(Serialize)]
struct Statement {
    address: u64,
    end: u64,
    column: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instruction: Option<Instruction>,
}

#[derive(Serialize)]
struct Instruction {
    word: u32,
    is_nop: bool,
    trap: Option<u32>,
}

impl<'a> From<&'a analysis::Mapping> for Mapping<'a> {
    fn from(mapping: &'a analysis::Mapping) -> Self {
        Mapping {
            name: mapping.name.as_deref(),
            file: path(mapping.file.as_deref()),
            line: mapping.line,
            device: mapping.device,
            host_address: hex(mapping.host.start),
            device_address: hex(mapping.on_device.start),
            size: mapping.host.end - mapping.host.start,
            references: mapping.references,
        }
    }
}

impl<'a> From<&'a Identity> for Details<'a> {
    fn from(identity: &'a Identity) -> Self {
        let mapping = identity.mapping.as_ref().map(|mapping| InMapping {
            mapping: mapping.into(),
            side: if mapping.host.contains(&identity.address) { "host" } else { "device" },
            counterpart: mapping.counterpart(identity.address).map(hex),
            part: identity.part.as_deref(),
        });
        Details {
            address: hex(identity.address),
            kind: identity.kind.name(),
            offset: identity.offset,
            type_name: identity.type_name.as_deref(),
            region: identity.region.as_deref(),
            thread: identity.thread,
            frame: identity.frame.as_ref().map(Frame::from),
            mapping,
            notes: &identity.notes,
        }
    }
}

impl<'a> Whois<'a> {
    pub fn new(expr: &'a str, outcome: &'a Result<Identity, Box<workspace::Diagnostic>>) -> Self {
        let identity = outcome.as_ref().ok();
        Whois {
            expr,
            ok: outcome.is_ok(),
            name: identity.map(|identity| &*identity.name),
            file: path(identity.and_then(|identity| identity.file.as_deref())),
            line: identity.and_then(|identity| identity.line),
            details: identity.map(Details::from),
            error: outcome.as_ref().err().map(|refusal| Diagnostic::from(&**refusal)),
        }
    }
}

impl From<&symbols::Statement> for Statement {
    fn from(statement: &symbols::Statement) -> Self {
        let instruction =
            statement.instruction.map(|it| Instruction { word: it.word, is_nop: it.is_nop, trap: it.trap });
        Statement { address: statement.address, end: statement.end, column: statement.column, instruction }
    }
}

impl<'a> From<&'a symbols::Location> for Location<'a> {
    fn from(location: &'a symbols::Location) -> Self {
        Location {
            role: location.role.as_str(),
            arch: &location.arch,
            name: &location.name,
            parameters: location.parameters.as_deref(),
            symbol: &location.symbol,
            address: location.address,
            file: path(location.file.as_deref()),
            line: location.line,
            module: location.module.to_string_lossy(),
            device: location.is_device,
            kernel: location.kernel.as_deref(),
            inlined_into: location.inlined_into.as_deref(),
            statements: list(&location.statements),
        }
    }
}
