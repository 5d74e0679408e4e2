//! Locations in code that has lines but no addresses: SPIR-V, PTX, and a zebin whose only lines are its SPIR-V's.

use std::path::Path;

use offsight_image::{SourceLine, names_file};
use offsight_offload::{Outline, Routine};
use rustc_hash::FxHashMap;

use super::code::{Code, Found};
use super::naming::name_of;

fn source_line(outline: &Outline, (file, line): (usize, u32)) -> SourceLine {
    SourceLine { file: outline.files[file].clone(), line }
}

/// By symbol. An entry point may have no lines, and call a function of the same name that does.
pub fn first_lines(outline: &Outline) -> FxHashMap<&str, SourceLine> {
    let functions = outline.routines.iter().filter(|routine| routine.inlined_into.is_none());
    functions.filter_map(|routine| Some((&*routine.symbol, source_line(outline, *routine.lines.first()?)))).collect()
}

impl Code<'_> {
    fn in_routine(&self, outline: &Outline, routine: &Routine, at: Option<SourceLine>) -> Found {
        let mut found = self.found(&routine.symbol, name_of(&routine.symbol), None, at);
        found.location.inlined_into = routine.inlined_into.map(|index| outline.routines[index].symbol.to_string());
        found.host_kernel = found.location.inlined_into.clone().filter(|symbol| self.kernels.contains(symbol));
        found.starts_at = routine.lines.first().map(|(_, line)| *line);
        found
    }

    /// The functions and inlined copies whose symbols are wanted.
    pub fn outlined(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Found> {
        let Some(outline) = self.outline() else { return Vec::new() };
        let lines = first_lines(outline);
        let wanted = outline.routines.iter().filter(|routine| !routine.symbol.is_empty() && is_wanted(&routine.symbol));
        let found = |routine: &Routine| {
            let own = routine.lines.first().map(|line| source_line(outline, *line));
            self.in_routine(outline, routine, lines.get(&*routine.symbol).cloned().or(own))
        };
        wanted.map(found).collect()
    }

    pub fn outlined_line(&self, file: &Path, line: u32) -> Vec<Found> {
        let Some(outline) = self.outline() else { return Vec::new() };
        let is_named: Vec<bool> = outline.files.iter().map(|recorded| names_file(recorded, file)).collect();
        let first_in = |routine: &Routine| {
            routine.lines.iter().copied().filter(|(file, at)| is_named[*file] && *at >= line).min_by_key(|(_, at)| *at)
        };
        let firsts: Vec<_> = outline.routines.iter().filter_map(|it| Some((it, first_in(it)?))).collect();
        let best = firsts.iter().map(|(_, (_, line))| *line).min();
        let best = firsts.into_iter().filter(|(_, (_, line))| Some(*line) == best);
        best.map(|(routine, at)| self.in_routine(outline, routine, Some(source_line(outline, at)))).collect()
    }
}
