//! Which values an optimiser knows while it compiles. It computes with those itself, and may then round differently.

use gimli::constants::*;
use offsight_image::{Die, Image, Location, Op};
use offsight_machine::{Instruction, Purpose};

use crate::outer::read_only;
use crate::{Db, Entry, Node, Scope, Step, Storage, Variable};

/// A larger function is taken to store constants.
const MAX_CODE: u64 = 1 << 18;
/// How many instructions before its store a constant is looked for.
const MAX_LEAD: usize = 32;
/// How many steps of an operand are looked at.
const MAX_STEPS: usize = 1024;

/// Whether an optimiser knows a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Known {
    Surely,
    Perhaps,
    No,
}

/// The function that has the code of one that may be inlined.
pub(super) fn outermost(function: Die<'_>) -> Option<Die<'_>> {
    std::iter::successors(Some(function), Die::parent).find(|it| it.tag() == DW_TAG_subprogram)
}

/// Whether one of its four words is a `float`, or the upper half of a `double`, of an everyday size.
fn looks_floating(bits: u128) -> bool {
    (0..4).any(|word| (0x2000_0000..0x6000_0000).contains(&((bits >> (32 * word)) as u32 & 0x7fff_ffff)))
}

fn stores_constant(image: &Image, code: &[Instruction]) -> Option<bool> {
    let read = |address, bytes: &mut [u8]| {
        read_only(image, address, bytes.len() as u64).map(|found| bytes.copy_from_slice(&found))
    };
    let decoder = image.machine()?.decoder;
    let mut stores = code.iter().enumerate().filter(|(_, it)| it.accesses(Purpose::Write).is_some());
    Some(stores.any(|(at, store)| {
        let mut leads = (at.saturating_sub(MAX_LEAD)..=at).map(|end| &code[..end]);
        leads.any(|before| decoder.stored_constant(&read, before, store).is_some_and(looks_floating))
    }))
}

/// An optimiser knows what memory holds only where it has put that there itself.
#[salsa::tracked(returns(copy))]
fn stores_constants(db: &dyn Db, function: Entry) -> bool {
    let image = function.module(db).image(db);
    let ranges = outermost(function.die(db)).map(|it| it.ranges()).unwrap_or_default();
    let mut budget = Some(MAX_CODE);
    ranges.iter().any(|range| {
        let size = range.end.saturating_sub(range.start);
        budget = budget.and_then(|left| left.checked_sub(size));
        let Some((code, machine)) = budget.and(read_only(image, range.start, size)).zip(image.machine()) else {
            return true;
        };
        stores_constant(image, &machine.instructions(&code, range.start)) != Some(false)
    })
}

pub(crate) fn known_in_memory(db: &dyn Db, scope: Scope) -> Known {
    let may_be_stored = scope.blocks(db).first().is_some_and(|function| stores_constants(db, *function));
    if may_be_stored { Known::Perhaps } else { Known::No }
}

fn is_constant(ops: &[Op]) -> bool {
    let is_part = |op: &Op| matches!(op, Op::Constant(..) | Op::ImplicitValue(_) | Op::StackValue | Op::Piece { .. });
    ops.iter().all(is_part)
}

/// A sum that starts at 0 does not count: with 0, nothing is rounded.
fn has_constant(ops: &[Op]) -> bool {
    ops.split(|op| matches!(op, Op::Piece { .. })).any(|piece| match piece {
        [Op::ImplicitValue(bytes), ..] => bytes.iter().any(|byte| *byte != 0),
        [Op::Constant(bits, _), .., Op::StackValue] => *bits != 0,
        [Op::ImplicitPointer(..)] => true,
        _ => false,
    })
}

fn of_variable(db: &dyn Db, scope: Scope, variable: &Variable) -> Known {
    let (ty, in_memory) = (variable.ty.without_reference(db), || known_in_memory(db, scope));
    let places: Vec<&[Op]> = match &variable.storage {
        _ if ty.cv.is_volatile => return Known::No,
        Storage::Constant(_) => Vec::new(),
        Storage::Located(Location::Everywhere(ops)) => vec![ops],
        Storage::Located(Location::List(list)) => list.iter().map(|(_, ops)| &ops[..]).collect(),
        _ => return in_memory(),
    };
    let is_read_only =
        |ops: &[Op]| matches!(ops, [Op::Address(at)] if read_only(variable.module.image(db), *at, 1).is_some());
    let is_in_register = places.iter().any(|ops| matches!(ops, [Op::Register(_)]));
    match variable.ty.arithmetic() {
        // A loop's counter is constant before the loop.
        Some(number) if is_in_register && !number.is_float() => Known::No,
        _ if variable.ty.pointee(db).is_none() && places.iter().all(|ops| is_constant(ops)) => Known::Surely,
        _ if places.iter().any(|ops| has_constant(ops) || is_read_only(ops)) => Known::Perhaps,
        Some(_) if is_in_register => Known::No,
        _ => in_memory(),
    }
}

/// For what a step yields. `of_slot` gives the step that has filled a slot, unless that is an input.
pub(crate) fn known<'a>(db: &dyn Db, scope: Scope, step: &'a Node, of_slot: &dyn Fn(u32) -> Option<&'a Node>) -> Known {
    let (mut known, mut pending) = (Known::Surely, vec![step]);
    for _ in 0..MAX_STEPS {
        let Some(step) = pending.pop().filter(|_| known != Known::No) else { return known };
        known = known.max(match &**step {
            Step::Variable(variable, _) => of_variable(db, scope, variable),
            Step::Slot(slot) if let Some(value) = of_slot(*slot) => {
                pending.push(value);
                continue;
            }
            Step::Load { address, .. } if address.constant().is_some() => Known::No,
            Step::Slot(_) | Step::Register(..) | Step::OuterVariable { .. } => Known::No,
            Step::Call(_) | Step::Address(..) | Step::Native(..) => Known::Perhaps,
            _ => Known::Surely,
        });
        pending.extend(step.children());
    }
    known.max(Known::Perhaps)
}
