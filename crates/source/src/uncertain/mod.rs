//! The parts of a unit that may have been different in the program's build.
//!
//! Plain `-g` records no `-D` flag. That matters only where the project's own files test a macro that they do not
//! settle themselves, as in `#ifndef LIMIT`. So those conditionals are found in the files as they are written, with the
//! macros that they define and the lines that use those. An answer that needs any of them is refused.

mod reserved;
mod skipped;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offsight_grammar::{Lexical, cpp_tokens};
use offsight_image::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::outline::pragmas::has_floating_pragma;
use crate::outline::records::MacroChange;
use crate::parse::tokens::{Class, class_of};
use crate::{Extent, Key, Outline, normalised};

/// A chain of macros that is longer than this is not followed to its end.
const MAX_ROUNDS: usize = 32;
/// With more conditionals or uses than this in doubt, all of the unit is.
const MAX_STRETCHES: usize = 1 << 14;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    /// It depends on this macro, which a flag may have defined.
    Flag(String),
    /// It depends on this macro, which a switch such as `-std` or `-O2` sets.
    Switch(String),
    /// It depends on whether this header is in one of the `-I` folders.
    Header(String),
    /// It depends on the version of the compiler, which is not the program's.
    Compiler,
    /// `#pragma pop_macro` restores it, which the preprocessor does not print.
    Popped,
}

/// What is not known of the build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unknown {
    pub macros: bool,
    /// Such as `-O2` and `-fopenmp`, which clang does not record.
    pub switches: bool,
    pub standard: bool,
    pub compiler: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Uncertain {
    stretches: Vec<(u32, u32, Doubt)>,
    /// Each with the point from which it is in doubt. Sorted by key.
    macros: Vec<(Key, u32, Doubt)>,
    /// The same for those that a branch defines which may not have been taken.
    optional_macros: Vec<(Key, u32, Doubt)>,
    /// What such branches declare, each with its offset and its scope's extent.
    pub(crate) skipped: Vec<(Key, u32, [u32; 2])>,
    /// The first such branch that changes how floating arithmetic is compiled.
    pub(crate) floating_pragma: Option<u32>,
}

/// The lines from `#if` to `#endif`.
struct Conditional<'a> {
    file: u32,
    lines: (u32, u32),
    /// Its text, with its directives.
    written: &'a [u8],
    start: usize,
    tested: Vec<&'a str>,
    /// What `__has_include("…")` asks for.
    header: Option<&'a str>,
    doubt: Option<Doubt>,
}

struct Definition<'a> {
    file: u32,
    line: u32,
    name: &'a str,
    body: Vec<&'a str>,
    /// It has only keywords and attributes, so it changes no value.
    is_inert: bool,
    is_removed: bool,
}

#[derive(Default)]
struct Directives<'a> {
    conditionals: Vec<Conditional<'a>>,
    definitions: Vec<Definition<'a>>,
    /// The words of the code that are macros, each with its file and line.
    uses: Vec<(u32, u32, &'a str)>,
}

fn spelled(text: &[u8]) -> Vec<(Lexical, &str)> {
    cpp_tokens(text)
        .without_directives()
        .filter_map(|token| Some((token.kind, str::from_utf8(&text[token.range]).ok()?)))
        .collect()
}

fn is_inert(body: &[(Lexical, &str)]) -> bool {
    let mut depth = 0_usize;
    body.iter().all(|(_, word)| {
        let is_outside = depth == 0;
        depth = (depth + usize::from(matches!(*word, "(" | "["))).saturating_sub(matches!(*word, ")" | "]").into());
        !is_outside
            || matches!(*word, "__attribute__" | "__declspec" | "_Pragma" | "noexcept" | "override" | "[")
            || class_of(word) == Class::Specifier
            || *word == "(" && body[0].1 != "("
    })
}

/// A header in the folder of the file that asks for it is found whatever the flags are.
fn was_read_beside(outline: &Outline, file: u32, header: &str) -> bool {
    let Some(asking) = outline.files().get(file as usize) else { return false };
    let beside = normalised(&asking.path.with_file_name(header));
    outline.files().iter().any(|other| normalised(&other.path) == beside)
}

impl<'a> Directives<'a> {
    fn read(&mut self, file: u32, text: &'a [u8], outline: &Outline) {
        let (mut line, mut counted, mut open, first) = (1, 0, Vec::<Conditional<'a>>::new(), self.definitions.len());
        let (mut is_first, mut guard, mut guarded) = (true, None, 0);
        for token in cpp_tokens(text) {
            line += memchr::memchr_iter(
                b'\n',
                &text[std::mem::replace(&mut counted, token.range.start)..token.range.start],
            )
            .count() as u32;
            let parts = if token.kind == Lexical::Directive {
                spelled(&text[token.range.start + 1..token.range.end])
            } else {
                Vec::new()
            };
            let words = || {
                parts
                    .iter()
                    .skip(1)
                    .filter(|(kind, word)| *kind == Lexical::Word && *word != "defined")
                    .map(|(_, word)| *word)
            };
            let header = parts.windows(3).find_map(|three| match three {
                [(_, "__has_include"), _, (Lexical::Quoted, name)] => Some(name.trim_matches('"')),
                _ => None,
            });
            guarded += usize::from(guard.is_some());
            match parts.first().map(|(_, name)| *name) {
                Some("if" | "ifdef" | "ifndef") => {
                    // `__has_include(<a/b.h>)` tests no macro.
                    let mut tested: Vec<&str> = words().take_while(|word| !word.starts_with("__has_")).collect();
                    // It is always defined, and only its value is open.
                    tested.retain(|word| {
                        *word != "__cplusplus" || parts.iter().any(|(kind, _)| *kind == Lexical::Number)
                    });
                    guard = if is_first { Some(line) } else { guard };
                    open.push(Conditional {
                        file,
                        lines: (line, line),
                        written: &[],
                        start: token.range.start,
                        tested,
                        header,
                        doubt: None,
                    });
                }
                Some("elif" | "elifdef" | "elifndef") if let Some(group) = open.last_mut() => {
                    group.tested.extend(words().take_while(|word| !word.starts_with("__has_")));
                    group.header = group.header.or(header);
                }
                Some("endif") if let Some(group) = open.pop() => {
                    let own = &self.definitions[first..];
                    let is_named =
                        |name: &str| ["_H", "_HPP", "_INCLUDED", "_H_", "_HH"].iter().any(|end| name.ends_with(end));
                    // `TILE_H` may be a height, whose default has nothing but its `#define` and `#endif`.
                    let defines_it = |own: &Definition<'_>| {
                        group.tested == [own.name] && (own.is_inert || is_named(own.name) && guarded > 2)
                    };
                    if guard != Some(group.lines.0) || !own.first().is_some_and(defines_it) {
                        let written = &text[group.start..token.range.end];
                        self.conditionals.push(Conditional { lines: (group.lines.0, line), written, ..group });
                    }
                }
                Some("define" | "undef") if let Some(name) = words().next() => {
                    let line_text = &text[token.range.start + 1..token.range.end];
                    let written_name = cpp_tokens(line_text).without_directives().nth(1);
                    let has_parameters = written_name.is_some_and(|name| line_text.get(name.range.end) == Some(&b'('));
                    let start = if has_parameters {
                        parts.iter().position(|(_, word)| *word == ")").map_or(2, |close| close + 1)
                    } else {
                        2
                    };
                    self.definitions.push(Definition {
                        file,
                        line,
                        name,
                        body: words().skip(1).collect(),
                        is_inert: is_inert(&parts[start..]),
                        is_removed: parts[0].1 == "undef",
                    });
                }
                None if token.kind == Lexical::Word => {
                    let word = str::from_utf8(&text[token.range]).unwrap_or_default();
                    if !outline.changes_of(Key::of(word)).is_empty() {
                        self.uses.push((file, line, word));
                    }
                }
                _ => {}
            }
            is_first &= parts.first().is_some_and(|(_, name)| *name == "pragma");
        }
    }
}

impl Uncertain {
    /// `copy_of` says where a file that the outline names is now.
    pub fn find(outline: &Outline, unknown: Unknown, copy_of: &dyn Fn(&Path) -> PathBuf) -> Uncertain {
        let own = outline.files().iter().zip(0..).filter(|(file, _)| file.was_read && !file.is_installed);
        let texts: Vec<(u32, Bytes)> =
            own.filter_map(|(file, index)| Some((index, Bytes::map(&copy_of(&file.path)).ok()?))).collect();
        let mut uncertain = Uncertain::default();
        if unknown != Unknown::default() {
            let mut directives = Directives::default();
            texts.iter().for_each(|(file, text)| directives.read(*file, text, outline));
            uncertain.add_conditionals(outline, directives, unknown);
        }
        for (file, text) in &texts {
            for at in memchr::memmem::find_iter(text, "pop_macro").take(1024) {
                let line = 1 + memchr::memchr_iter(b'\n', &text[..at]).count() as u32;
                // In `_Pragma`, its quotes are escaped.
                let argument = String::from_utf8_lossy(&text[at + "pop_macro".len()..text.len().min(at + 256)]);
                let name = argument.trim_start_matches(['(', ' ', '\t', '\\', '"']).split(['"', '\\']).next();
                let point = outline.offset_of_line(&[*file], line).unwrap_or(0);
                uncertain.macros.push((Key::of(name.unwrap_or_default()), point, Doubt::Popped));
            }
        }
        // What was never defined is restored to nothing.
        uncertain.macros.retain(|(key, _, doubt)| {
            *doubt != Doubt::Popped || outline.changes_of(*key).iter().any(|change| !change.definition.is_empty())
        });
        uncertain.macros.sort_by_key(|(key, point, _)| (*key, *point));
        uncertain.optional_macros.sort_by_key(|(key, point, _)| (*key, *point));
        uncertain
    }

    fn add_conditionals<'a>(&mut self, outline: &'a Outline, mut directives: Directives<'a>, unknown: Unknown) {
        let is_in_file =
            |change: &MacroChange| outline.files().get(change.file as usize).is_some_and(|file| file.was_read);
        let mut doubts: FxHashMap<&str, Doubt> = FxHashMap::default();
        for (word, is_unknown) in [("__cplusplus", unknown.standard), ("__OPTIMIZE__", unknown.switches)] {
            doubts.extend(is_unknown.then(|| (word, Doubt::Switch(word.into()))));
        }
        doubts
            .extend(reserved::OF_THE_VERSION.iter().filter(|_| unknown.compiler).map(|word| (*word, Doubt::Compiler)));
        // What the command line defined, as far as that is known.
        for change in outline.macro_changes().iter().filter(|_| unknown.macros) {
            let is_given = outline
                .files()
                .get(change.file as usize)
                .is_some_and(|file| file.path.to_string_lossy().starts_with("<command"));
            if let Some(name) = outline.macro_name(change).filter(|name| is_given && !name.starts_with('_')) {
                doubts.insert(name, Doubt::Flag(name.into()));
            }
        }
        let mut undoubted: BTreeSet<usize> = (0..directives.definitions.len()).collect();
        for _ in 0..MAX_ROUNDS {
            let known = doubts.len();
            for group in directives.conditionals.iter_mut().filter(|group| group.doubt.is_none()) {
                let doubt_of = |word: &&str| {
                    let is_before = |change: &MacroChange| {
                        is_in_file(change) && (change.file != group.file || change.line < group.lines.0)
                    };
                    let is_free = reserved::may_be_given(word)
                        && class_of(word) == Class::Identifier
                        && !outline.changes_of(Key::of(word)).iter().any(|it| is_before(it) || word.starts_with('_'));
                    match doubts.get(word) {
                        Some(doubt) => Some(doubt.clone()),
                        None if unknown.macros && is_free => Some(Doubt::Flag(word.to_string())),
                        None if unknown.switches && reserved::is_set_by_a_switch(word)
                            || unknown.standard && reserved::is_set_by_the_standard(word) =>
                        {
                            Some(Doubt::Switch(word.to_string()))
                        }
                        None => None,
                    }
                };
                let is_open = |name: &&str| unknown.macros && !was_read_beside(outline, group.file, name);
                let of_header = || group.header.filter(is_open).map(|name| Doubt::Header(name.into()));
                let Some(doubt) = group.tested.iter().find_map(doubt_of).or_else(of_header) else { continue };
                let first =
                    directives.definitions.partition_point(|own| (own.file, own.line) < (group.file, group.lines.0));
                let end =
                    directives.definitions.partition_point(|own| (own.file, own.line) <= (group.file, group.lines.1));
                for index in undoubted.extract_if(first..end, |_| true) {
                    doubts.entry(directives.definitions[index].name).or_insert_with(|| doubt.clone());
                }
                group.doubt = Some(doubt);
            }
            for own in &directives.definitions {
                if let Some(doubt) = own.body.iter().find_map(|word| doubts.get(word)).cloned() {
                    doubts.entry(own.name).or_insert(doubt);
                }
            }
            if doubts.len() == known {
                break;
            }
        }
        let mut stretch = |file: u32, first: u32, last: u32, doubt: &Doubt| {
            let offsets = outline.offset_of_line(&[file], first).zip(outline.offset_of_line(&[file], last));
            self.stretches.extend(offsets.map(|(start, end)| (start, end, doubt.clone())));
        };
        let mut groups = directives.conditionals.iter().filter_map(|group| Some((group, group.doubt.as_ref()?)));
        for (group, doubt) in groups.by_ref().take(MAX_STRETCHES) {
            stretch(group.file, group.lines.0, group.lines.1, doubt);
        }
        self.stretches.extend(groups.next().map(|(_, doubt)| (0, u32::MAX, doubt.clone())));
        let conditionals = self.stretches.clone();
        self.add_skipped(outline, &directives);
        let mut matters: FxHashMap<&str, bool> = FxHashMap::default();
        for _ in 0..2 {
            for own in &directives.definitions {
                let only_wraps_inert = own.body.len() == 1 && matters.get(own.body[0]) == Some(&false);
                *matters.entry(own.name).or_default() |= !own.is_inert && !only_wraps_inert;
            }
        }
        let uses = directives.uses.iter().filter(|(.., word)| matters.get(word) != Some(&false));
        let mut uses = uses.filter_map(|(file, line, word)| Some((*file, *line, doubts.get(word)?)));
        for (file, line, doubt) in uses.by_ref().take(MAX_STRETCHES) {
            let extents = outline.line_extents(&[file], line);
            self.stretches.extend(extents.iter().map(|extent| (extent.start, extent.end, doubt.clone())));
        }
        self.stretches.extend(uses.next().map(|(.., doubt)| (0, u32::MAX, doubt.clone())));
        self.macros.extend(doubts.into_iter().map(|(name, doubt)| (Key::of(name), 0, doubt)));
        // A header of the project's that is included under a conditional.
        let is_own = |change: &&MacroChange| {
            outline.files().get(change.file as usize).is_some_and(|file| file.was_read && !file.is_installed)
        };
        for change in outline.macro_changes().iter().filter(is_own) {
            let around = conditionals.iter().find(|(start, end, _)| (*start..*end).contains(&change.point));
            self.macros.extend(around.map(|(.., doubt)| (change.key, 0, doubt.clone())));
        }
    }

    fn add_skipped(&mut self, outline: &Outline, directives: &Directives<'_>) {
        let mut groups: Vec<_> =
            directives.conditionals.iter().filter_map(|it| Some((it, it.doubt.as_ref()?))).collect();
        groups.sort_by_key(|(group, _)| (group.file, group.lines));
        groups.dedup_by(|(inner, _), (outer, _)| inner.file == outer.file && inner.lines.0 < outer.lines.1);
        for (group, doubt) in groups.into_iter().take(MAX_STRETCHES) {
            let [Some(start), Some(end)] =
                [group.lines.0, group.lines.1].map(|it| outline.offset_of_line(&[group.file], it))
            else {
                continue;
            };
            let first =
                directives.definitions.partition_point(|own| (own.file, own.line) < (group.file, group.lines.0));
            let inside = directives.definitions[first..]
                .iter()
                .take_while(|own| (own.file, own.line) < (group.file, group.lines.1));
            // A stand-in for a keyword is for an old compiler.
            let names = inside.filter(|own| !own.is_removed && class_of(own.name) == Class::Identifier);
            // One that the unit defines is in doubt for that, and may be removed again.
            let keys = names.map(|own| Key::of(own.name)).filter(|key| outline.changes_of(*key).is_empty());
            self.optional_macros.extend(keys.map(|key| (key, start, doubt.clone())));

            if has_floating_pragma(group.written) {
                self.floating_pragma = Some(self.floating_pragma.map_or(start, |first| first.min(start)));
            }
            let declared = skipped::declarations(outline, Extent { start, end }, group.written);
            self.stretches.extend((!declared.is_empty() && end <= start).then(|| (start, start + 1, doubt.clone())));
            for (key, scope) in declared {
                let extent = outline.scope(scope).extent;
                self.skipped.push((key, start, [extent.start, extent.end]));
            }
        }
    }

    /// Of a macro that is not defined as the unit reads now, the question is only whether the build defined it.
    pub fn of_macro(&self, key: Key, point: u32, is_defined: bool) -> Option<&Doubt> {
        fn of(all: &[(Key, u32, Doubt)], key: Key, point: u32) -> impl Iterator<Item = &Doubt> {
            let own = all[all.partition_point(|(other, ..)| *other < key)..].iter();
            own.take_while(move |(other, from, _)| *other == key && *from <= point).map(|(.., doubt)| doubt)
        }
        let changed = of(&self.macros, key, point).find(|doubt| is_defined || **doubt == Doubt::Popped);
        changed.or_else(|| of(&self.optional_macros, key, point).next())
    }
}

impl Outline {
    /// Why a stretch of the text may not be what the program was built from, if it may not.
    pub fn doubt_in(&self, extent: Extent) -> Option<&Doubt> {
        let overlaps = |(start, end, _): &&(u32, u32, Doubt)| *start < extent.end && extent.start < *end;
        self.uncertain.stretches.iter().find(overlaps).map(|(.., doubt)| doubt)
    }

    pub fn has_doubts(&self) -> bool {
        !self.uncertain.stretches.is_empty()
    }
}
