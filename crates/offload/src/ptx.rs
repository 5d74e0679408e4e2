//! PTX, for a fatbin that leaves all compiling to the driver: <https://docs.nvidia.com/cuda/parallel-thread-execution>.

use rustc_hash::FxHashMap;

use crate::{Outline, Routine};

/// Reads `.entry`, `.func`, `.file` and `.loc`, each of which compilers start on a line of its own.
pub(crate) fn outline(text: &[u8]) -> Outline {
    let text = String::from_utf8_lossy(text);
    let (mut outline, mut files) = (Outline::default(), FxHashMap::default());
    for rest in text.lines().filter_map(|line| line.trim().strip_prefix(".file")) {
        let mut pieces = rest.split('"');
        if let (Some(number), Some(path)) = (pieces.next(), pieces.next()) {
            files.insert(number.trim(), outline.files.len());
            outline.files.push(path.into());
        }
    }
    let (mut declared, mut by_symbol) = (None, FxHashMap::default());
    for line in text.lines().map(str::trim) {
        let mut words = line.split([' ', '\t', ',']).filter(|word| !word.is_empty());
        match words.find(|word| ![".visible", ".weak", ".extern"].contains(word)) {
            Some(kind @ (".entry" | ".func")) => {
                declared = line.split_once(kind).map(|(_, rest)| (name(rest), kind == ".entry"));
            }
            // Only a definition has a body.
            Some("{") => {
                if let Some((symbol, is_kernel)) = declared.take() {
                    outline.routines.push(Routine { symbol: symbol.into(), is_kernel, ..Routine::default() });
                    by_symbol.clear();
                }
            }
            Some(".loc") => {
                let place = words.next().and_then(|file| Some((*files.get(file)?, words.next()?.parse().ok()?)));
                let Some((place, last)) = place.zip(outline.routines.len().checked_sub(1)) else { continue };
                let function = outline.routines[last].inlined_into.unwrap_or(last);
                // An inlined function is named by a label in the debug strings, which are not read.
                let index = words.skip_while(|word| *word != "function_name").nth(1).map_or(function, |label| {
                    *by_symbol.entry(label).or_insert_with(|| {
                        outline.routines.push(Routine { inlined_into: Some(function), ..Routine::default() });
                        last + 1
                    })
                });
                outline.routines[index].add_line(place);
            }
            _ => {}
        }
    }
    outline
}

/// The name in `(.param .b32 result) name(`.
fn name(declaration: &str) -> &str {
    let declaration = declaration.trim_start();
    let rest = declaration.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(declaration, |(_, it)| it);
    rest.trim_start().split(['(', ' ', ';']).next().unwrap_or_default()
}
