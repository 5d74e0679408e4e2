//! The parts of a unit that may have been different in the program's build.
//!
//! Plain `-g` records no `-D` flag. That matters only where the project's own files test a macro that they do not
//! settle themselves, as in `#ifndef LIMIT`. So those conditionals are found in the files as they are written, with the
//! macros that they define and the lines that use those. An answer that needs any of them is refused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use offsight_grammar::{Lexical, cpp_tokens};
use offsight_image::Bytes;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::outline::records::MacroChange;
use crate::parse::tokens::{Class, class_of};
use crate::{Extent, Key, Outline};

/// A chain of macros that is longer than this is not followed to its end.
const MAX_ROUNDS: usize = 32;
/// With more conditionals or uses than this in doubt, all of the unit is.
const MAX_STRETCHES: usize = 1 << 14;
const VERSION_MACROS: [&str; 7] = [
    "__GNUC__",
    "__GNUG__",
    "__GNUC_MINOR__",
    "__clang__",
    "__clang_major__",
    "__clang_minor__",
    "__INTEL_LLVM_COMPILER",
];

const SWITCH_MACROS: [&str; 8] =
    ["__cplusplus", "__cpp_", "__OPTIMIZE", "_OPENMP", "__AVX", "__SSE4", "__FMA", "__FAST_MATH__"];

fn is_set_by_a_switch(word: &str) -> bool {
    SWITCH_MACROS.iter().any(|prefix| word.starts_with(prefix))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    /// It depends on this macro, which a flag may have defined.
    Flag(String),
    /// It depends on the version of the compiler, which is not the program's.
    Compiler,
    /// `#pragma pop_macro` restores it, which the preprocessor does not print.
    Popped,
}

/// What is not known of the build.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unknown {
    pub macros: bool,
    /// Such as `-std` and `-O2`, which clang does not record.
    pub switches: bool,
    pub compiler: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Uncertain {
    stretches: Vec<(u32, u32, Doubt)>,
    /// Each with the point from which it is in doubt. Sorted by key.
    macros: Vec<(Key, u32, Doubt)>,
}

/// The lines from `#if` to `#endif`.
struct Conditional<'a> {
    file: u32,
    lines: (u32, u32),
    tested: Vec<&'a str>,
    doubt: Option<Doubt>,
}

struct Definition<'a> {
    file: u32,
    line: u32,
    name: &'a str,
    body: Vec<&'a str>,
    /// It has only keywords and attributes, so it changes no value.
    is_inert: bool,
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

impl<'a> Directives<'a> {
    fn read(&mut self, file: u32, text: &'a [u8], outline: &Outline) {
        let (mut line, mut counted, mut open, first) = (1, 0, Vec::<Conditional<'a>>::new(), self.definitions.len());
        let (mut is_first, mut guard) = (true, None);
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
            match parts.first().map(|(_, name)| *name) {
                Some("if" | "ifdef" | "ifndef") => {
                    // `__has_include(<a/b.h>)` tests no macro.
                    let mut tested: Vec<&str> = words().take_while(|word| !word.starts_with("__has_")).collect();
                    // It is always defined, and only its value is open.
                    tested.retain(|word| {
                        *word != "__cplusplus" || parts.iter().any(|(kind, _)| *kind == Lexical::Number)
                    });
                    guard = if is_first { Some(line) } else { guard };
                    open.push(Conditional { file, lines: (line, line), tested, doubt: None });
                }
                Some("elif" | "elifdef" | "elifndef") if let Some(group) = open.last_mut() => {
                    group.tested.extend(words().take_while(|word| !word.starts_with("__has_")));
                }
                Some("endif") if let Some(group) = open.pop() => {
                    let own = &self.definitions[first..];
                    let is_named =
                        |name: &str| ["_H", "_HPP", "_INCLUDED", "_H_", "_HH"].iter().any(|end| name.ends_with(end));
                    let defines_it =
                        |own: &Definition<'_>| group.tested == [own.name] && (own.is_inert || is_named(own.name));
                    if guard != Some(group.lines.0) || !own.first().is_some_and(defines_it) {
                        self.conditionals.push(Conditional { lines: (group.lines.0, line), ..group });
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
                if let [_, _, (Lexical::Quoted, name), ..] = spelled(&text[at..text.len().min(at + 256)])[..] {
                    let point = outline.offset_of_line(&[*file], line).unwrap_or(0);
                    uncertain.macros.push((Key::of(name.trim_matches('"')), point, Doubt::Popped));
                }
            }
        }
        // What was never defined is restored to nothing.
        uncertain.macros.retain(|(key, _, doubt)| {
            *doubt != Doubt::Popped || outline.changes_of(*key).iter().any(|change| !change.definition.is_empty())
        });
        uncertain.macros.sort_by_key(|(key, point, _)| (*key, *point));
        uncertain
    }

    fn add_conditionals<'a>(&mut self, outline: &'a Outline, mut directives: Directives<'a>, unknown: Unknown) {
        let is_in_file =
            |change: &MacroChange| outline.files().get(change.file as usize).is_some_and(|file| file.was_read);
        let mut doubts: FxHashMap<&str, Doubt> = FxHashMap::default();
        for word in ["__cplusplus", "__OPTIMIZE__"].into_iter().filter(|_| unknown.switches) {
            doubts.insert(word, Doubt::Flag(word.into()));
        }
        doubts.extend(VERSION_MACROS.iter().filter(|_| unknown.compiler).map(|word| (*word, Doubt::Compiler)));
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
                    let is_free = !word.starts_with('_')
                        && class_of(word) == Class::Identifier
                        && !outline.changes_of(Key::of(word)).iter().any(is_before);
                    match doubts.get(word) {
                        Some(doubt) => Some(doubt.clone()),
                        None if unknown.macros && is_free || unknown.switches && is_set_by_a_switch(word) => {
                            Some(Doubt::Flag(word.to_string()))
                        }
                        None => None,
                    }
                };
                let Some(doubt) = group.tested.iter().find_map(doubt_of) else { continue };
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

    /// A macro that is not defined as the unit reads now is in doubt only if it may have been restored.
    pub fn of_macro(&self, key: Key, point: u32, is_defined: bool) -> Option<&Doubt> {
        let own = self.macros[self.macros.partition_point(|(other, ..)| *other < key)..]
            .iter()
            .take_while(|(other, ..)| *other == key);
        own.filter(|(_, from, _)| *from <= point)
            .map(|(.., doubt)| doubt)
            .find(|doubt| is_defined || **doubt == Doubt::Popped)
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
