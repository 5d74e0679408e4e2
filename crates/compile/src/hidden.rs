//! Names in code that has lines but no variables, as `nvcc -lineinfo` builds it.
//!
//! A cast may ask for a symbol by its bare name there. Only the source can tell that the name means something else.

use offsight_image::Bytes;
use offsight_resolver::{Code, Database, Diagnostic, ExpressionTokens, Outcome};
use offsight_source::{Settings, WrittenFile, line_start};

use crate::StopPoint;

const MAX_LENGTH: usize = 16 << 20;

/// Whether the file declares the name anywhere but at its top, in a way that may be seen from the token `here`.
fn may_hide(file: &WrittenFile<'_>, name: &str, here: usize) -> bool {
    let tokens = (0..).take_while(|index| !file.text(*index).is_empty());
    let mut namesakes = tokens.filter(|index| file.text(*index) == name && file.declares(*index));
    file.redefines(name)
        || namesakes.any(|index| match file.function_at(index) {
            Some(_) => (index..=file.scope_end(index)).contains(&here),
            None => !file.is_global(index),
        })
}

/// Refuses a bare name that a local, a member or a macro may hide.
pub(crate) fn check(db: &Database, stop: &StopPoint<'_>, settings: &Settings<'_>, text: &str) -> Outcome<()> {
    if !stop.is_gpu() || stop.frame.scope(db).records_variables(db) {
        return Ok(());
    }
    let Some((at, written)) = stop.frame.line().zip(ExpressionTokens::new(text)) else { return Ok(()) };
    let bytes = settings.find_source(&at.file).ok().and_then(|file| Bytes::map(&file).ok());
    let Some(bytes) = bytes.filter(|bytes| bytes.len() <= MAX_LENGTH) else { return Ok(()) };
    let source = String::from_utf8_lossy(&bytes);
    let Some((file, start)) = WrittenFile::new(&source).zip(line_start(source.as_bytes(), at.line)) else {
        return Ok(());
    };
    // A variable of the stop's own line counts too.
    let end = line_start(source.as_bytes(), at.line.saturating_add(1)).unwrap_or(source.len());
    let line = [file.token_from(start), file.token_from(end).saturating_sub(1)];
    for (index, name) in written.words().filter(|(index, _)| written.is_unqualified(*index)) {
        if line.iter().any(|here| may_hide(&file, name, *here)) {
            let message = format!(
                "the source declares another `{name}` here, and the debug info has no variables for this frame"
            );
            return Err(Diagnostic::new(Code::NoDebugInfo, message, written.span(index))
                .help(format!("for a global, write `::{name}`"))
                .help("for variables, build with `nvcc -G`"));
        }
    }
    Ok(())
}
