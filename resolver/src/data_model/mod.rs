//! What a unit's compiler made of `char`, `wchar_t` and `long double`.
//!
//! Flags change each of them, and units of one program may differ. A base type's entry gives the size and the sign.
//! Where a unit has no such entry its recorded flags decide, and without those the program's other units are asked.

mod flags;
mod folding;
mod fusing;
mod long_double;

use gimli::constants::*;
use offsight_grammar::Arithmetic;
use offsight_image::Die;
use offsight_machine::Machine;

pub(crate) use flags::Flags;
pub(crate) use folding::{Known, known};
pub(crate) use fusing::{Fusing, fusing};

use crate::lookup::Home;
use crate::{Db, Entry, Module, Numeric, Scalar, Scope, Site, Thunk};

const DW_AT_INTEL_COMP_FLAGS: DwAt = DwAt(0x3b01);
/// How many other units are asked, so that a large program is not read whole.
const MAX_WITNESSES: usize = 16;

fn root(db: &dyn Db, home: Home) -> Option<Entry> {
    Some(Entry::of(db, home.module, &home.module.debug_info(db)?.root(home.unit)?))
}

/// `None` if the compiler did not record them.
pub(crate) fn flags(db: &dyn Db, home: Home) -> Option<&Flags> {
    recorded_flags(db, root(db, home)?).as_ref()
}

pub(crate) fn is_from_gcc(db: &dyn Db, home: Home) -> bool {
    gcc_version(db, home).is_some()
}

/// The major version, if gcc built the unit.
pub(crate) fn gcc_version(db: &dyn Db, home: Home) -> Option<u32> {
    let producer = root(db, home)?.die(db).string(DW_AT_producer)?.strip_prefix("GNU ")?;
    Some(producer.split([' ', '.']).nth(1).and_then(|major| major.parse().ok()).unwrap_or(0))
}

/// The year of the unit's C++ standard, in two digits, if g++ recorded it.
pub(crate) fn standard(db: &dyn Db, home: Home) -> Option<u8> {
    root(db, home)?.die(db).string(DW_AT_producer)?.strip_prefix("GNU C++")?.get(..2)?.parse().ok()
}

#[salsa::tracked]
fn recorded_flags(db: &dyn Db, unit: Entry) -> Option<Flags> {
    let root = unit.die(db);
    Flags::parse(root.string(DW_AT_producer)?, root.string(DW_AT_INTEL_COMP_FLAGS))
}

/// The type of a base type's entry that has this name. `None` if the entry does not fit the name.
pub(crate) fn described(db: &dyn Db, module: Module, name: Arithmetic, die: &Die<'_>) -> Option<Numeric> {
    let size = die.unsigned(DW_AT_byte_size)?;
    let is_signed = || matches!(die.encoding(), Some(DW_ATE_signed | DW_ATE_signed_char));
    let scalar = match (name, size) {
        (Arithmetic::Char, 1) | (Arithmetic::WideChar, 2 | 4) => Scalar::integer(size, is_signed())?,
        (Arithmetic::LongDouble, 8) => Scalar::F64,
        (Arithmetic::LongDouble, 16) => long_double::format(db, root(db, Home { module, unit: die.id().unit })?),
        _ => Numeric::usual(name).scalar,
    };
    (u64::from(scalar.size()) == size).then_some(Numeric { name, scalar })
}

/// Whether a 16-byte `long double` has IEEE's format in the entry's unit.
pub(crate) fn has_quad_long_double(db: &dyn Db, module: Module, die: &Die<'_>) -> bool {
    root(db, Home { module, unit: die.id().unit }).is_some_and(|unit| long_double::format(db, unit) == Scalar::F128)
}

/// The type that keywords name in this scope. `None` if the program shows that the usual one may be wrong, and does
/// not show which is right.
pub(crate) fn written(db: &dyn Db, scope: Scope, name: Arithmetic) -> Option<Numeric> {
    if !varies(name) {
        return Some(Numeric::usual(name));
    }
    if let Some(unit) = scope.home(db).and_then(|home| root(db, home)) {
        return stated(db, unit, name).or_else(|| presumed(db, unit, name));
    }
    // Outside any unit there is no line to compile at, so the program's first unit stands in.
    let first = scope.realm(db).modules(db).first().and_then(|module| witnesses(db, *module).first());
    Some(first.and_then(|unit| stated(db, *unit, name)).unwrap_or(Numeric::on(scope.realm(db).machine(db), name)))
}

/// The type as the scope's own unit has it, or else the usual one. This reads no other unit.
pub(crate) fn nearest(db: &dyn Db, scope: Scope, name: Arithmetic) -> Numeric {
    let unit = scope.home(db).filter(|_| varies(name)).and_then(|home| root(db, home));
    unit.and_then(|unit| stated(db, unit, name)).unwrap_or_else(|| Numeric::on(scope.realm(db).machine(db), name))
}

/// Whether the scope's unit says what the type is.
pub(crate) fn is_stated(db: &dyn Db, scope: Scope, name: Arithmetic) -> bool {
    scope.home(db).and_then(|home| root(db, home)).is_none_or(|unit| stated(db, unit, name).is_some())
}

impl Scope {
    /// Whether this unit's compiler would make one instruction of `a * b + c` in a thunk. `None` if that is not certain.
    pub fn fuses(self, db: &dyn Db, site: Site, thunk: &Thunk) -> Option<bool> {
        let source = || Some((site.unit(db), site.position(db).offset));
        // Nothing shows which of the values meet in a product.
        let known = || {
            let inputs = thunk.inputs.iter().map(|input| known(db, self, &input.step, &|_| None));
            [inputs.min().unwrap_or_else(|| folding::known_in_memory(db, self)).max(Known::Perhaps); 2]
        };
        match fusing(db, self, &source, known) {
            Fusing::Never => Some(false),
            Fusing::AsWritten | Fusing::ByOptimiser => Some(true),
            Fusing::Unknown => None,
        }
    }

    /// Whether `long double` is taken for the x87's here only because that is usual.
    pub fn presumes_x87(self, db: &dyn Db) -> bool {
        let format = |unit| Some(stated(db, unit, Arithmetic::LongDouble)?.scalar);
        let Some(unit) = self.home(db).and_then(|home| root(db, home)).filter(|unit| format(*unit).is_none()) else {
            return false;
        };
        let producer = unit.die(db).string(DW_AT_producer);
        let peers =
            witnesses(db, unit.module(db)).iter().filter(|peer| peer.die(db).string(DW_AT_producer) == producer);
        let shown: Vec<Scalar> = peers.filter_map(|peer| format(*peer)).collect();
        shown.is_empty() || shown.iter().any(|theirs| *theirs != Scalar::X87)
    }
}

fn varies(name: Arithmetic) -> bool {
    matches!(name, Arithmetic::Char | Arithmetic::WideChar | Arithmetic::LongDouble)
}

/// What a unit itself says of the type.
#[salsa::tracked(returns(copy))]
fn stated(db: &dyn Db, unit: Entry, name: Arithmetic) -> Option<Numeric> {
    let mut base_types = unit.die(db).children_with(|tag| tag == DW_TAG_base_type);
    match base_types.find(|die| die.name() == Some(name.text())) {
        Some(die) if name == Arithmetic::LongDouble && long_double::is_open(db, unit, &die) => None,
        Some(die) => described(db, unit.module(db), name, &die),
        None => recorded_flags(db, unit).as_ref().map(|flags| flags.numeric(unit.realm(db).machine(db), name)),
    }
}

/// The usual type, unless another unit of the same compiler departs from it.
#[salsa::tracked(returns(copy))]
fn presumed(db: &dyn Db, unit: Entry, name: Arithmetic) -> Option<Numeric> {
    let (usual, producer) = (usual_in(db, unit, name), unit.die(db).string(DW_AT_producer));
    let mut peers =
        witnesses(db, unit.module(db)).iter().filter(|peer| peer.die(db).string(DW_AT_producer) == producer);
    peers.all(|peer| stated(db, *peer, name).is_none_or(|theirs| theirs == usual)).then_some(usual)
}

/// A GPU's characters have the signs of its host's, which only the folders of its headers show.
fn usual_in(db: &dyn Db, unit: Entry, name: Arithmetic) -> Numeric {
    let is_open = name != Arithmetic::LongDouble && unit.realm(db).gpu(db).is_some();
    let info = unit.module(db).debug_info(db).filter(|_| is_open);
    let files = info.map(|info| info.unit_files(unit.id(db).unit)).unwrap_or_default();
    let named = |folder: &std::ffi::OsStr| {
        // NVIDIA names Arm's servers after their standard.
        let start = folder.to_str()?.split_once('-')?.0.replace("sbsa", "aarch64");
        Machine::ALL.into_iter().find(|machine| machine.name == start && folder.to_string_lossy().contains("-linux"))
    };
    let host = files.iter().flat_map(|(file, _)| file.iter()).find_map(named);
    Numeric::on(host.unwrap_or_else(|| unit.realm(db).machine(db)), name)
}

/// A module's first units.
#[salsa::tracked]
fn witnesses(db: &dyn Db, module: Module) -> Vec<Entry> {
    let roots = module.debug_info(db).into_iter().flat_map(|info| info.source_units());
    roots.take(MAX_WITNESSES).map(|root| Entry::of(db, module, &root)).collect()
}
