//! The source files of frames.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use offsight_workspace::{Context, Error, Frame, Variables, escape};
use serde::Deserialize;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::failure::{Failure, Reply};
use super::program::Program;
use crate::text::Text;

#[derive(Default)]
pub struct Sources {
    /// By the recorded path, and whether a library's frame has it.
    described: HashMap<(PathBuf, bool), Value>,
    /// The files that the client has no path for, as recorded and as found. Their references start at 1.
    referenced: Vec<(PathBuf, Option<PathBuf>)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wanted {
    #[serde(default)]
    source_reference: usize,
    source: Option<Box<Wanted>>,
}

impl Sources {
    pub fn describe(&mut self, recorded: &Path, frame: &Frame, is_library: bool, dialect: Dialect) -> Value {
        let key = (recorded.to_path_buf(), is_library);
        if let Some(known) = self.described.get(&key) {
            return known.clone();
        }
        let name = recorded.file_name().unwrap_or(recorded.as_os_str());
        let (mut source, found) = (json!({ "name": escape(&name.to_string_lossy()) }), frame.source_path());
        match found.as_deref().and_then(|path| dialect.path(path)) {
            Some(path) => source["path"] = json!(path),
            None => {
                self.referenced.push((recorded.into(), found.clone()));
                source["sourceReference"] = json!(self.referenced.len());
            }
        }
        if is_library {
            source["presentationHint"] = json!("deemphasize");
        } else if found.is_some()
            && let Some(Err(why)) = Context::enter(frame, &Variables::new(), |context| context.checked_source())
        {
            source["origin"] = json!(why.to_string());
        }
        self.described.insert(key, source.clone());
        source
    }
}

pub fn content(program: &mut Program, wanted: Wanted) -> Reply {
    let reference = wanted.source.map_or(0, |source| source.source_reference).max(wanted.source_reference);
    let known = reference.checked_sub(1).and_then(|index| program.sources.referenced.get(index));
    let (recorded, found) =
        known.ok_or_else(|| Failure::invalid(format!("no source has the reference {reference}")))?;
    let missing =
        || Error::new(format!("the source `{}` was not found", recorded.display()), "add its folder to `sourceDirs`");
    Ok(json!({ "content": found.as_deref().and_then(Text::read).ok_or_else(missing)?.content() }))
}
