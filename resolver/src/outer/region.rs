//! OpenMP regions: the function that one was written in, and what clang describes wrongly inside one.

use gimli::constants::*;
use offsight_image::{Die, Location, Op};
use offsight_machine::{self as machine, Flow, Instruction, Purpose};

use super::code::Unoptimised;
use super::{function_of, own_entries};
use crate::names::{self, Parent};
use crate::{Code, Db, Diagnostic, Entry, Kind, Numeric, Span, Storage, Type, Variable, type_of};

/// The variable in which clang counts a loop's iterations from 0.
const ITERATION: &str = ".omp.iv";
const OUTLINED: &str = ".omp_outlined";

/// g++ nests a region's function in the one that it came from. clang only starts its name with that one's symbol.
pub(crate) fn function_with_region(db: &dyn Db, region: Entry) -> Option<Entry> {
    let (die, module) = (region.die(db), region.module(db));
    let (symbol, _) = die.name()?.split_once(OUTLINED)?;
    if symbol.is_empty() {
        return function_before(db, region);
    }
    let address = module.image(db).symbol_named(symbol)?.address;
    Some(Entry::of(db, module, module.debug_info(db)?.scopes_at(address).first()?))
}

/// Up to version 16, clang does not mark a region's function as artificial.
fn is_region(function: &Die<'_>) -> bool {
    function.is_artificial() || function.name().is_some_and(|name| name.starts_with(OUTLINED))
}

/// Nor does it name the function that the region came from. That is the last to start before the region, unless that
/// is a local one, which may have ended, or a template with several instances.
fn function_before(db: &dyn Db, region: Entry) -> Option<Entry> {
    let die = region.die(db);
    let (at, unit) = (die.declared_at()?, die.parent()?);
    let mut earlier = Vec::new();
    for function in unit.children_with(|tag| tag == DW_TAG_subprogram) {
        let start = function.declared_at().filter(|own| own.file == at.file && own.line <= at.line);
        if let Some(start) = start.filter(|_| !function.is_declaration() && !is_region(&function)) {
            earlier.push((start.line, region.sibling(db, &function)));
        }
    }
    let last = earlier.iter().map(|(line, _)| *line).max()?;
    earlier.retain(|(line, _)| *line == last);
    let [(_, function)] = earlier[..] else { return None };
    let is_local = names::parent(db, function).outwards(db).any(|outer| match outer {
        Parent::Class(class) => class.is_closure(db),
        outer => matches!(outer, Parent::Block(_)),
    });
    (!is_local).then_some(function)
}

fn unknown(message: String, help: &str) -> Storage {
    Storage::Unknown(Diagnostic::new(Code::OptimisedOut, message, Span::default()).help(help))
}

/// Unless a loop's bounds are constant, clang first makes each counter to test whether the loop runs at all, and
/// describes only that one. Gives those of this variable's loop, and the loop's [`ITERATION`].
fn trial_counters<'a>(variable: &Die<'a>) -> Option<(Vec<Die<'a>>, Die<'a>)> {
    let all: Vec<Die<'a>> = variable.parent()?.children_with(|tag| tag == DW_TAG_variable).collect();
    let is_copy = |die: &Die<'_>| die.is_artificial() && die.name().is_some_and(|name| !name.starts_with('.'));
    let at = all.iter().position(|own| own.id() == variable.id()).filter(|at| is_copy(&all[*at]))?;
    let bound = all[..at].iter().rposition(|own| !is_copy(own))?;
    all[bound].name().filter(|name| name.starts_with(".capture_expr."))?;
    let counters: Vec<Die<'a>> = all[bound + 1..].iter().take_while(|own| is_copy(own)).cloned().collect();
    // A `simd` loop has it after the counters, and the others before the bounds.
    let mut before =
        all[..bound].iter().rev().skip_while(|own| own.name().is_some_and(|it| it.starts_with(".capture")));
    let mut near = before.next().into_iter().chain(all.get(bound + 1 + counters.len())).chain(&all[bound..]);
    Some((counters, near.find(|own| own.name() == Some(ITERATION))?.clone()))
}

/// The slots that the loop's body starts by computing from the iteration. They are the first undescribed ones of the frame.
fn counter_slots(code: &Unoptimised<'_>, locals: &[Die<'_>], iteration: &Die<'_>) -> Option<Vec<(i64, usize)>> {
    let slot = |instruction: &Instruction, purpose| {
        let access = instruction.accesses(purpose)?;
        let (base, offset) = access.slot()?;
        (base == code.machine.frame_pointer).then_some((offset, access.size))
    };
    let (_, source) = code.slot(iteration)?;
    let described: Vec<i64> = locals.iter().filter_map(|own| Some(code.slot(own)?.1)).collect();
    let reads_iteration = |read: &Instruction| slot(read, Purpose::Read).is_some_and(|(at, _)| at == source);
    let blocks = code.instructions.split(|any| any.flow != Flow::Next);
    let mut bodies = blocks.filter_map(|block| {
        let slots = block.iter().skip_while(|any| !reads_iteration(any)).filter_map(|any| slot(any, Purpose::Write));
        let mut slots: Vec<(i64, usize)> = slots.filter(|(at, _)| !described.contains(at)).collect();
        slots.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        slots.dedup();
        // The test of the loop's condition may spill, but it also compares.
        let is_test = block.last().is_some_and(|last| last.kind == machine::Kind::Compare)
            && block.iter().rev().take(4).any(reads_iteration);
        (!slots.is_empty() && !is_test).then_some(slots)
    });
    bodies.next()
}

fn loop_counter(db: &dyn Db, entry: Entry, variable: &Variable) -> Option<Storage> {
    let (die, module) = (entry.die(db), entry.module(db));
    let (counters, iteration) = trial_counters(&die)?;
    let find = || {
        let mut function = function_of(&die)?;
        let mut locals = own_entries(&function);
        // A task's body is inlined into its entry point, even without optimisation.
        if function.tag() == DW_TAG_inlined_subroutine {
            function = function_of(&function.parent()?).filter(|outer| outer.tag() == DW_TAG_subprogram)?;
            locals.extend(own_entries(&function));
        }
        let code = Unoptimised::of(module.image(db), &function)?;
        let slots = counter_slots(&code, &locals, &iteration)?;
        let has_its_size = |(counter, (_, size)): (&Die<'_>, &(i64, usize))| {
            Some(type_of(db, module, counter)).filter(|ty| ty.is_scalar()).and_then(|ty| ty.size(db))
                == Some(*size as u64)
        };
        (slots.len() >= counters.len() && counters.iter().zip(&slots).all(has_its_size)).then_some(())?;
        let (offset, _) = slots[counters.iter().position(|own| own.id() == die.id())?];
        let is_from_frame_pointer =
            function.location(DW_AT_frame_base)?.at(0)?[..] == [Op::Register(code.machine.frame_pointer)];
        is_from_frame_pointer.then(|| Storage::Located(Location::Everywhere(vec![Op::FrameOffset(offset)].into())))
    };
    Some(find().unwrap_or_else(|| {
        let message = format!("clang describes only the first value of this OpenMP loop's `{}`", variable.name);
        unknown(message, "copy it to a local in the loop's body")
    }))
}

/// The parameters that give the lengths of a shared array of variable length. They come just before it.
pub(crate) fn lengths_before<'a>(parameter: &Die<'a>) -> Vec<Die<'a>> {
    let all = parameter.parent().filter(is_region).into_iter().flat_map(|function| function.children());
    let before: Vec<Die<'a>> = all.take_while(|own| own.id() != parameter.id()).collect();
    before.into_iter().rev().take_while(|own| own.is_artificial() && own.name() == Some("vla")).collect()
}

/// clang describes a shared array of variable length as its first element.
fn shared_array(db: &dyn Db, entry: Entry, variable: &mut Variable) -> Option<()> {
    let (die, module) = (entry.die(db), entry.module(db));
    let region = function_of(&die).filter(|function| function.children().any(|own| own.name() == Some("vla")))?;
    let is_original = |own: &Die<'_>| own.name() == die.name() && own.declared_at() == die.declared_at();
    let outer = function_with_region(db, entry.sibling(db, &region)).map(|outer| own_entries(&outer.die(db)));
    let original = outer.and_then(|all| all.into_iter().find(is_original)).map(|own| type_of(db, module, &own));
    let has_open_bound = |ty: Type| {
        let mut parts = std::iter::successors(Some(ty), |ty| ty.pointee(db).or_else(|| Some(ty.elements(db)?.0)));
        parts.by_ref().take(64).any(|part| matches!(part.kind, Kind::Array(_, None)))
    };
    match original.map(|ty| ty.without_reference(db)) {
        Some(ty) if !has_open_bound(ty) => {}
        None if lengths_before(&die).is_empty() => {}
        Some(ty) if matches!(ty.kind, Kind::Array(inner, None) if !has_open_bound(inner.get(db))) => {
            variable.ty = ty.reference(db, false);
        }
        _ => {
            let message =
                format!("clang does not describe the shape that `{}` has in this OpenMP region", variable.name);
            variable.storage = unknown(message, "choose the frame that started the region");
        }
    }
    Some(())
}

/// The type of the variable that a parameter of a region stands for, if its function's namesakes agree on that.
pub(crate) fn original_type(db: &dyn Db, parameter: Entry) -> Option<Type> {
    let (die, module) = (parameter.die(db), parameter.module(db));
    let region = function_of(&die)?;
    let outer = function_with_region(db, parameter.sibling(db, &region))?;
    let is_original =
        |own: &Die<'_>| own.name() == die.name() && (die.is_artificial() || own.declared_at() == die.declared_at());
    let mut types = own_entries(&outer.die(db)).into_iter().filter(is_original).map(|own| type_of(db, module, &own));
    let first = types.next()?;
    types.all(|other| other.same(db, first)).then_some(first)
}

/// clang hands a region a small value in the low bytes of an `unsigned long`, and its outer function shows only that.
fn passed_by_value(db: &dyn Db, entry: Entry, variable: &mut Variable) {
    let is_word = variable.ty.arithmetic() == Some(Numeric::UNSIGNED_LONG);
    if !is_word || variable.name.starts_with('.') || variable.name == "vla" {
        return;
    }
    match original_type(db, entry).filter(|ty| ty.is_scalar() && ty.size(db) <= Some(8)) {
        Some(ty) => variable.ty = ty,
        None => {
            let message =
                format!("clang does not describe the type of `{}` where this region is entered", variable.name);
            variable.storage = unknown(message, "choose the region's own frame, or the one that started it");
        }
    }
}

/// Corrects a local that clang describes wrongly, or marks it as unknown.
pub(crate) fn correct_in_region(db: &dyn Db, entry: Entry, variable: &mut Variable) {
    let die = entry.die(db);
    if die.tag() == DW_TAG_formal_parameter {
        let is_in_region = die.parent().is_some_and(|function| is_region(&function));
        if is_in_region && !die.is_artificial() {
            shared_array(db, entry, variable);
        } else if die.is_artificial()
            && function_of(&die).and_then(|it| it.name()).is_some_and(|it| it.contains(OUTLINED))
        {
            passed_by_value(db, entry, variable);
        }
    // A location list follows both counters.
    } else if die.is_artificial()
        && !matches!(variable.storage, Storage::Located(Location::List(_)) | Storage::Gone)
        && let Some(storage) = loop_counter(db, entry, variable)
    {
        variable.storage = storage;
    }
}
