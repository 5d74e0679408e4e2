//! Whether a unit's compiler makes one instruction of `a * b + c`, which rounds only once.
//!
//! g++ does when it optimises, and clang does always, if the processor that they compile for has the instruction. g++
//! records its flags. clang seldom does, so there the code must show it.

use gimli::constants::*;
use offsight_image::{Die, Image};
use offsight_machine::Fusing;

use super::recorded_flags;
use crate::outer::read_only;
use crate::{Db, Entry};

/// How much of a unit's code is searched.
const MAX_CODE: u64 = 1 << 20;
/// Before this version, clang had to be asked.
const FIRST_CLANG: u32 = 14;

fn shown_by(image: &Image, owner: &Die<'_>) -> Option<Fusing> {
    let (machine, mut budget, mut shown) = (image.machine()?, MAX_CODE, None);
    // The linker moves a function that it drops to address 0.
    for range in owner.ranges().into_iter().filter(|range| range.start != 0) {
        let size = range.end.saturating_sub(range.start).min(budget);
        budget -= size;
        match read_only(image, range.start, size).and_then(|code| machine.decoder.fusing(&code)) {
            Some(Fusing::Possible) => shown = Some(Fusing::Possible),
            Some(certain) => return Some(certain),
            None => {}
        }
    }
    shown
}

#[salsa::tracked(returns(copy))]
pub(super) fn of_unit(db: &dyn Db, unit: Entry) -> Fusing {
    let (root, machine) = (unit.die(db), unit.realm(db).machine(db));
    let producer = root.string(DW_AT_producer).unwrap_or_default();
    let flags = recorded_flags(db, unit).as_ref();
    let version = producer.split_once("clang version ").and_then(|(_, rest)| rest.split('.').next()?.parse().ok());
    let by_default = match producer.starts_with("GNU ") {
        true => flags.is_some_and(|flags| flags.optimises_fully),
        false => version.is_none_or(|major: u32| major >= FIRST_CLANG),
    };
    let shown = || shown_by(unit.module(db).image(db), &root);
    let Some(flags) = flags else {
        // Only a fused instruction shows that `-ffp-contract=off` was not given.
        return match shown() {
            Some(Fusing::Done) => Fusing::Done,
            Some(Fusing::Possible) if by_default => Fusing::Possible,
            _ => Fusing::Impossible,
        };
    };
    let is_wanted = match flags.contracts {
        Some(true) if producer.starts_with("GNU ") => by_default,
        chosen => chosen.unwrap_or(by_default),
    };
    match flags.has_fma {
        _ if !is_wanted => Fusing::Impossible,
        _ if machine.data.always_has_fma => Fusing::Done,
        Some(true) => Fusing::Done,
        Some(false) => Fusing::Impossible,
        None => shown().unwrap_or(Fusing::Impossible),
    }
}
