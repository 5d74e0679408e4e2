//! Fields that serde needs help with, when an answer goes from one machine to another.

use std::path::PathBuf;

use offsight_resolver::Code;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Under this name, serde does not try to borrow it from its input.
pub(crate) type CodeName = &'static str;

pub(crate) fn code<'de, D: Deserializer<'de>>(input: D) -> Result<CodeName, D::Error> {
    let name = String::deserialize(input)?;
    Code::ALL
        .iter()
        .map(|code| code.text())
        .find(|known| *known == name)
        .ok_or_else(|| D::Error::custom("no such code"))
}

pub(crate) fn lossy_path<S: Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(out)
}
