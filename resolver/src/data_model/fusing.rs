//! Whether a function's compiler makes one instruction of `a * b + c`, which rounds only once.
//!
//! It takes a processor that has the instruction, and a compiler that wants to use it. g++ records its flags. clang seldom
//! does, so there the user's flags or the code must show it. Pragmas and attributes can overrule them all.

use gimli::constants::*;
use offsight_image::{Die, Image};
use offsight_machine::Fusing as Shown;

use super::folding::{Known, outermost};
use super::{Flags, recorded_flags};
use crate::outer::{read_only, shows_optimisation};
use crate::{Db, Entry, Module, Realm, Scope, SourceUnit};

/// How much code is searched.
const MAX_CODE: u64 = 1 << 20;
/// Before this version, clang had to be asked.
const FIRST_CLANG: u32 = 14;
/// From this version on, g++ takes `-ffp-contract=on` as clang does, and not as `off`.
const FIRST_GCC: u32 = 14;
/// nvcc writes debug info under this name only with `-G`, and then fuses nothing.
const NVCC: &str = "lgenfe";
/// Intel's OpenCL runtime loads this for a processor that has AVX and no FMA.
const WITHOUT_FMA: &str = "libocl_svml_e9";

/// Gives the unit's source and the stop's offset in it. It is not called where the code alone is enough.
pub(crate) type Source<'a> = &'a dyn Fn() -> Option<(SourceUnit, u32)>;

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

#[salsa::tracked(returns(copy))]
fn first_overruling(db: &dyn Db, source: SourceUnit) -> Option<u32> {
    source.outline(db).first_floating_pragma()
}

#[salsa::tracked(returns(copy))]
fn asks_for_fma(db: &dyn Db, source: SourceUnit) -> bool {
    source.outline(db).first_own_mention(&["fma(", "fmaf(", "fmadd", "fmsub"]).is_some()
}

fn is_overruled(db: &dyn Db, source: Option<(SourceUnit, u32)>) -> bool {
    source.is_some_and(|(source, stop)| first_overruling(db, source).is_some_and(|first| first < stop))
}

fn producer(db: &dyn Db, unit: Entry) -> &str {
    unit.die(db).string(DW_AT_producer).unwrap_or_default()
}

fn flags(db: &dyn Db, unit: Entry, source: Option<(SourceUnit, u32)>) -> Option<Flags> {
    let given = || Flags::parse(producer(db, unit), Some(source?.0.switches(db).as_ref()?));
    recorded_flags(db, unit).clone().or_else(given)
}

#[salsa::tracked(returns(copy))]
fn is_optimised(db: &dyn Db, function: Entry) -> bool {
    outermost(function.die(db)).is_some_and(|it| shows_optimisation(function.module(db).image(db), &it))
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

/// A kernel on the CPU device is compiled for this very processor.
fn in_kernel(db: &dyn Db, flags: Option<Flags>, is_optimised: bool) -> Fusing {
    let name = |module: &Module| module.image(db).path().file_name().unwrap_or_default().to_string_lossy();
    if Realm::Host.modules(db).iter().any(|module| name(module).starts_with(WITHOUT_FMA)) {
        return Fusing::Never;
    }
    match flags.as_ref().map(|flags| flags.contract.as_deref()) {
        Some(Some("off")) => Fusing::Never,
        Some(_) if is_optimised => Fusing::ByOptimiser,
        Some(Some("on")) => Fusing::Never,
        // At `-O0` it depends on the other statements of the block.
        _ => Fusing::Unknown,
    }
}

/// What the code does that runs in the program.
fn at_run_time(db: &dyn Db, scope: Scope, unit: Entry, source: Source<'_>) -> Fusing {
    let function = scope.blocks(db).first().copied();
    let here = function.and_then(|function| shown_in(db, function));
    if here == Some(Shown::Impossible) {
        return Fusing::Never;
    }
    let source = source();
    if is_overruled(db, source) {
        return Fusing::Unknown;
    }
    let shown = || here.filter(|here| *here == Shown::Done).or_else(|| shown_in(db, unit));
    let is_asked = || source.is_some_and(|(source, _)| asks_for_fma(db, source));
    let flags = flags(db, unit, source);
    let is_optimised = || function.is_some_and(|it| is_optimised(db, it));
    if unit.realm(db) != Realm::Host && shown() != Some(Shown::Impossible) {
        return in_kernel(db, flags, is_optimised());
    }
    let Some(flags) = flags else {
        // Only an instruction that nobody asked for shows that `-ffp-contract=off` was not given.
        return match shown() {
            Some(Shown::Impossible) if here.is_none() => Fusing::Never,
            Some(Shown::Done) if is_asked() => Fusing::Unknown,
            Some(Shown::Done) if is_optimised() => Fusing::ByOptimiser,
            Some(Shown::Done) => Fusing::AsWritten,
            _ => Fusing::Unknown,
        };
    };
    let has_fma = flags.has_fma.or_else(|| match shown()? {
        Shown::Possible => None,
        certain => Some(certain == Shown::Done),
    });
    match (wanted(producer(db, unit), &flags), has_fma) {
        (Fusing::Never, _) if flags.contract.is_none() && here == Some(Shown::Done) && !is_asked() => Fusing::Unknown,
        (wanted, _) if wanted == Fusing::Never || unit.realm(db).machine(db).data.always_has_fma => wanted,
        (wanted, Some(true)) => wanted,
        (_, Some(false)) if here != Some(Shown::Done) => Fusing::Never,
        _ => Fusing::Unknown,
    }
}

/// What an optimiser does that knows both factors and the other term. clang then fuses for any processor.
fn when_folded(db: &dyn Db, unit: Entry, source: Source<'_>) -> Fusing {
    let source = source();
    match flags(db, unit, source).map(|flags| wanted(producer(db, unit), &flags)) {
        Some(Fusing::Never | Fusing::ByOptimiser) if !is_overruled(db, source) => Fusing::Never,
        Some(Fusing::AsWritten) if !is_overruled(db, source) && !producer(db, unit).starts_with("GNU ") => {
            Fusing::AsWritten
        }
        _ => Fusing::Unknown,
    }
}

/// For one sum. `known` says whether an optimiser knows its product, and its other term.
pub(crate) fn fusing(db: &dyn Db, scope: Scope, source: Source<'_>, known: impl FnOnce() -> [Known; 2]) -> Fusing {
    let unit = scope.home(db).and_then(|home| super::root(db, home));
    if scope.realm(db).gpu(db).is_some() {
        let is_debug_build = unit.is_some_and(|unit| producer(db, unit).starts_with(NVCC));
        return if is_debug_build { Fusing::Never } else { Fusing::Unknown };
    }
    let Some(unit) = unit else { return Fusing::Never };
    let running = at_run_time(db, scope, unit, source);
    let may_fold = scope.blocks(db).first().is_some_and(|function| is_optimised(db, *function));
    if !may_fold || running == Fusing::Never && producer(db, unit).starts_with("GNU ") {
        return running;
    }
    let [product, term] = known();
    let outcomes = [
        (product != Known::Surely).then_some(running),
        (product != Known::No && term != Known::Surely).then_some(Fusing::Never),
        (product != Known::No && term != Known::No).then(|| when_folded(db, unit, source)),
    ];
    let agreed = outcomes.into_iter().flatten().reduce(|a, b| if a == b { a } else { Fusing::Unknown });
    agreed.unwrap_or(running)
}
