//! Device functions on a GPU's dump. The GPU's machine code cannot run here, so its source is compiled for the host.
//!
//! clang compiles the source as the device sees it, with the headers that `toolkit` finds. `retarget` turns that IR
//! into the host's, and `binding` gives it the dump's variables and the lane's ids.

mod binding;
mod freshness;
mod retarget;
mod toolkit;

pub(crate) use binding::{Device, Import};
pub(crate) use freshness::recorded_sizes;
use object::Object;
use offsight_grammar::cpp_tokens;
use offsight_image::UnitId;
use offsight_resolver::{Code, Diagnostic, Module, Span, Thunk};
pub(crate) use retarget::{host_arguments, retarget};
pub(crate) use toolkit::{EMPTY_HEADERS, Toolkit};

use crate::StopPoint;

/// Comes before the thunk's own prelude.
pub(crate) const RUNTIME: &str = include_str!("runtime.hpp");

/// Where no lane is running: the unit that declares most of the expression's words.
pub(crate) fn unit_for(stop: &StopPoint<'_>, text: &str) -> Option<(Module, UnitId)> {
    stop.process.target().gpu().filter(|_| stop.frame.thread().is_none())?;
    let mut units = Vec::new();
    for (module, loaded) in stop.loaded() {
        let Ok(info) = loaded.image.debug_info() else { continue };
        for &unit in info.units().iter() {
            if info.root(unit).is_some_and(|root| !root.has(gimli::DW_AT_artificial)) {
                let known = cpp_tokens(text.as_bytes())
                    .filter(|word| info.find_in(unit, &text[word.range.clone()]).next().is_some())
                    .count();
                units.push((known, module, unit));
            }
        }
    }
    units.into_iter().rev().max_by_key(|(known, ..)| *known).map(|(_, module, unit)| (module, unit))
}

/// nvcc gives some classes no namespace. If clang's message says where such a class is, this writes it there.
pub(crate) fn qualify_types(thunk: &mut Thunk, message: &str) -> bool {
    let Some(meant) = message.split_once("did you mean '").and_then(|(_, rest)| rest.strip_suffix("'?")) else {
        return false;
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_path = meant.chars().all(|c| is_word(c) || c == ':');
    let Some((_, name)) = meant.rsplit_once("::").filter(|(scope, _)| is_path && !scope.is_empty()) else {
        return false;
    };
    let inputs = thunk.inputs.iter_mut().filter_map(|input| input.spelled.as_mut());
    let mut is_changed = false;
    for text in inputs.chain(thunk.classes.iter_mut().flatten()).chain(&mut thunk.declarations) {
        let paths = text.split_inclusive(|c| !is_word(c) && c != ':').map(|piece| {
            let path = piece.trim_end_matches(|c| !is_word(c) && c != ':');
            match path.trim_start_matches("::").strip_prefix(name) {
                Some(rest) if rest.is_empty() || rest.starts_with(':') => {
                    format!("::{}{rest}{}", meant.trim_start_matches("::"), &piece[path.len()..])
                }
                _ => piece.to_string(),
            }
        });
        let qualified: String = paths.collect();
        is_changed |= qualified != *text;
        *text = qualified;
    }
    is_changed
}

/// Refuses code that the program's flags would have made compute otherwise. The note is for a result that is one of
/// several which the language allows.
pub(crate) fn rounding_note(stop: &StopPoint<'_>, object: &[u8]) -> Result<Option<Diagnostic>, Box<Diagnostic>> {
    let Ok(file) = object::File::parse(object) else { return Ok(None) };
    let has = |marker| file.symbol_by_name(marker).is_some();
    let build = stop.process.target().gpu().zip(stop.frame.pc()).and_then(|(gpu, pc)| gpu.build_at(pc));
    if let Some(build) = build {
        let conflicts = [
            (build.approximates_quotients && has(retarget::DIVIDES), "approximates the division of `float`s"),
            (build.approximates_roots && has(retarget::TAKES_ROOTS), "approximates `sqrtf`"),
            (build.is_fast() && has(retarget::HAS_FAST_FORM), "approximates `sinf` and its kin"),
            (build.flushes && has(retarget::HAS_DOUBLES), "takes a subnormal `float` for zero, but no `double`"),
        ];
        if let Some((_, how)) = conflicts.into_iter().find(|(holds, _)| *holds) {
            let message = format!("the program was built with fast maths, and {how}; that needs the GPU itself");
            return Err(Diagnostic::new(Code::NeedsGpu, message, Span::default())
                .help("print the operands, or build without --use_fast_math, -ftz, -prec-div and -prec-sqrt"));
        }
    }
    let message =
        "this is the correctly rounded result, which is nvcc's default and within the bounds of its fast maths";
    let may_be_approximate = has(retarget::DIVIDES) || has(retarget::TAKES_ROOTS);
    Ok(may_be_approximate.then(|| *Diagnostic::new(Code::Rounding, message, Span::default())))
}
