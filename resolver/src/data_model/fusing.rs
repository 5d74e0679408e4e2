//! Whether a function's compiler makes one instruction of `a * b + c`, which rounds only once.
//!
//! It takes a processor that has the instruction, and a compiler that wants to use it. g++ records its flags. clang seldom
//! does, so there the user's flags or the code must show it. Pragmas and attributes can overrule them all.

use gimli::constants::*;
use offsight_image::{Die, Image};
use offsight_machine::Fusing as Shown;
use offsight_source::Outline;

use super::{Flags, recorded_flags};
use crate::outer::{read_only, shows_optimisation};
use crate::{Db, Entry, Realm, Scope, SourceUnit};

/// How much code is searched.
const MAX_CODE: u64 = 1 << 20;
/// Before this version, clang had to be asked.
const FIRST_CLANG: u32 = 14;
/// From this version on, g++ takes `-ffp-contract=on` as clang does, and not as `off`.
const FIRST_GCC: u32 = 14;
const OVERRULING: [&str; 11] = [
    "FP_CONTRACT",
    "clang fp",
    "float_control",
    "GCC optimize",
    "optimize(\"",
    "optimize__(",
    "GCC target",
    "target(\"",
    "target (\"",
    "target__(",
    "target_clones",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fusing {
    Never,
    /// Each product that is written as a term of a sum.
    AsWritten,
    /// What is left of those after optimising, unless something else needs the rounded product.
    ByOptimiser,
    Unknown,
}

/// A function without AVX shows that the unit has none, whatever an attribute gives to another.
fn shown_by<'a>(image: &Image, owners: impl Iterator<Item = Die<'a>>) -> Option<Shown> {
    let (machine, mut budget, mut shown) = (image.machine()?, MAX_CODE, None);
    // The linker moves a function that it drops to address 0.
    for range in owners.flat_map(|owner| owner.ranges()).filter(|range| range.start != 0) {
        let size = range.end.saturating_sub(range.start).min(budget);
        budget -= size;
        match read_only(image, range.start, size).and_then(|code| machine.decoder.fusing(&code)) {
            Some(Shown::Impossible) => return Some(Shown::Impossible),
            own => shown = shown.max(own),
        }
    }
    shown
}

#[salsa::tracked(returns(copy))]
fn shown_in(db: &dyn Db, owner: Entry) -> Option<Shown> {
    let (die, image) = (owner.die(db), owner.module(db).image(db));
    // A split unit leaves its ranges to its skeleton.
    if die.tag() == DW_TAG_compile_unit && die.id().unit.is_split() {
        return shown_by(image, die.descendants_with(|tag| tag == DW_TAG_subprogram));
    }
    shown_by(image, std::iter::once(die))
}

/// Where the program's own text first has one of these.
fn first_mention(outline: &Outline, words: &[&str]) -> Option<u32> {
    let is_own = |at: &u32| outline.place(*at).is_some_and(|(file, _)| !file.is_installed);
    let first = |word: &&str| outline.text().match_indices(word).map(|(at, _)| at as u32).find(is_own);
    words.iter().filter_map(first).min()
}

#[salsa::tracked(returns(copy))]
fn first_overruling(db: &dyn Db, source: SourceUnit) -> Option<u32> {
    first_mention(source.outline(db), &OVERRULING)
}

#[salsa::tracked(returns(copy))]
fn asks_for_fma(db: &dyn Db, source: SourceUnit) -> bool {
    first_mention(source.outline(db), &["fma(", "fmaf(", "fmadd", "fmsub"]).is_some()
}

fn major_version(producer: &str) -> Option<u32> {
    let version = match producer.split_once("clang version ") {
        Some((_, rest)) => rest,
        None => producer.strip_prefix("GNU ")?.split_once(' ')?.1,
    };
    version.split('.').next()?.parse().ok()
}

/// What a compiler with these flags does on a processor that has the instruction.
fn wanted(producer: &str, flags: &Flags) -> Fusing {
    let (is_gcc, version) = (producer.starts_with("GNU "), major_version(producer));
    match flags.contract.as_deref() {
        Some("off") => Fusing::Never,
        Some("on") if is_gcc && version < Some(FIRST_GCC) => Fusing::Never,
        Some("on") => Fusing::AsWritten,
        _ if is_gcc && flags.optimises && flags.is_expensive => Fusing::ByOptimiser,
        _ if is_gcc => Fusing::Never,
        None if version.is_some_and(|major| major < FIRST_CLANG) => Fusing::Never,
        None if version.is_some() => Fusing::AsWritten,
        _ if flags.optimises => Fusing::ByOptimiser,
        _ => Fusing::Unknown,
    }
}

/// `source` gives the unit's source and the stop's offset in it. It is not called where the code alone is enough.
pub(crate) fn fusing(db: &dyn Db, scope: Scope, source: impl FnOnce() -> Option<(SourceUnit, u32)>) -> Fusing {
    let Some(unit) = scope.home(db).and_then(|home| super::root(db, home)).filter(|it| it.realm(db) == Realm::Host)
    else {
        return Fusing::Never;
    };
    let function = scope.blocks(db).first().copied();
    let here = function.and_then(|function| shown_in(db, function));
    if here == Some(Shown::Impossible) {
        return Fusing::Never;
    }
    let source = source();
    if source.is_some_and(|(source, stop)| first_overruling(db, source).is_some_and(|first| first < stop)) {
        return Fusing::Unknown;
    }
    let producer = unit.die(db).string(DW_AT_producer).unwrap_or_default();
    let given = source.and_then(|(source, _)| Flags::parse(producer, Some(source.switches(db).as_ref()?)));
    let flags = recorded_flags(db, unit).as_ref().or(given.as_ref());
    let shown = || here.filter(|here| *here == Shown::Done).or_else(|| shown_in(db, unit));
    let Some(flags) = flags else {
        // Only an instruction that nobody asked for shows that `-ffp-contract=off` was not given.
        let is_optimised = function.is_some_and(|it| shows_optimisation(it.module(db).image(db), &it.die(db)));
        return match shown() {
            Some(Shown::Impossible) if here.is_none() => Fusing::Never,
            Some(Shown::Done) if source.is_some_and(|(source, _)| asks_for_fma(db, source)) => Fusing::Unknown,
            Some(Shown::Done) if is_optimised => Fusing::ByOptimiser,
            Some(Shown::Done) => Fusing::AsWritten,
            _ => Fusing::Unknown,
        };
    };
    let has_fma = flags.has_fma.or_else(|| match shown()? {
        Shown::Possible => None,
        certain => Some(certain == Shown::Done),
    });
    let is_unasked = || here == Some(Shown::Done) && !source.is_some_and(|(source, _)| asks_for_fma(db, source));
    match (wanted(producer, flags), has_fma) {
        (Fusing::Never, _) if flags.contract.is_none() && is_unasked() => Fusing::Unknown,
        (wanted, _) if wanted == Fusing::Never || unit.realm(db).machine(db).data.always_has_fma => wanted,
        (wanted, Some(true)) => wanted,
        (_, Some(false)) if here != Some(Shown::Done) => Fusing::Never,
        _ => Fusing::Unknown,
    }
}
