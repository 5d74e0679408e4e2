//! Recovers a function's arguments from what its caller's debug info says it passed.

use gimli::constants::*;
use offsight_image::{Die, Location, Op};
use offsight_resolver::Outcome;

use crate::context::Context;
use crate::location::{self, Argument, lost};
use crate::unwind::PhysicalFrame;
use crate::{LoadedModule, Process};

const MAX_TAIL_CALLEES: usize = 64;
const MAX_FUNCTION_SIZE: u64 = 1 << 20;

fn call_sites<'a>(function: &Die<'a>) -> impl Iterator<Item = Die<'a>> {
    function.descendants_with(|tag| tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
}

fn origin<'a>(die: &Die<'a>, standard: DwAt) -> Option<Die<'a>> {
    die.reference(standard).or_else(|| die.reference(DW_AT_abstract_origin))
}

fn evaluate(die: &Die<'_>, names: [DwAt; 2], caller: &Context<'_>) -> Option<Outcome<u128>> {
    let location = names.into_iter().find_map(|name| die.location(name))?;
    Some(location::value(location.at(caller.call.file_address()?)?, caller, None))
}

/// Where in `module` the code of a function is, which `owner` describes. The symbol tells a function from its clones.
fn code_of(function: &Die<'_>, owner: &LoadedModule, module: &LoadedModule) -> Option<u64> {
    let is_same_module = std::sync::Arc::ptr_eq(&owner.image, &module.image);
    let described = function.ranges().first().map(|range| range.start).filter(|start| is_same_module && *start != 0);
    let linked = || module.image.symbol_named(function.linkage_name().or_else(|| function.name())?);
    described.or_else(|| linked().filter(|symbol| is_same_module || symbol.global).map(|symbol| symbol.address))
}

/// Whether the site calls this very function, and not one that then jumped to it.
fn calls_directly(site: &Die<'_>, caller: &Context<'_>, function: &Die<'_>, module: &LoadedModule) -> bool {
    let target = match origin(site, DW_AT_call_origin).filter(|callee| callee.tag() == DW_TAG_subprogram) {
        Some(callee) => caller.module.and_then(|owner| code_of(&callee, owner, module)),
        None => evaluate(site, [DW_AT_call_target, DW_AT_GNU_call_site_target], caller)
            .and_then(Result::ok)
            .map(|address| (address as u64).wrapping_sub(module.bias)),
    };
    target.is_some_and(|target| function.ranges().iter().any(|range| range.contains(&target)))
}

/// Whether tail calls within the module may have led from the function back to itself, with other arguments.
fn may_reenter(function: &Die<'_>, module: &LoadedModule) -> bool {
    let Ok(info) = module.image.debug_info() else { return true };
    let (mut reached, mut next) = (vec![function.clone()], 0);
    while let Some(from) = reached.get(next).cloned() {
        for site in call_sites(&from).filter(|site| site.flag(DW_AT_call_tail_call) || site.flag(DW_AT_GNU_tail_call)) {
            let Some(callee) = origin(&site, DW_AT_call_origin) else { return true };
            let Some(callee) =
                code_of(&callee, module, module).and_then(|code| info.scopes_at(code).into_iter().next())
            else {
                continue;
            };
            if callee.id() == function.id() || reached.len() > MAX_TAIL_CALLEES {
                return true;
            }
            if reached.iter().all(|seen| seen.id() != callee.id()) {
                reached.push(callee);
            }
        }
        next += 1;
    }
    false
}

fn describes(parameter: &Die<'_>, argument: Argument, callee: &PhysicalFrame) -> bool {
    match argument {
        Argument::InRegister(number) | Argument::PointedToBy(number) => {
            matches!(parameter.location(DW_AT_location), Some(Location::Everywhere(ops)) if ops[..] == [Op::Register(number)])
        }
        Argument::Parameter(wanted) => {
            let wanted = callee.debug_info().and_then(|info| info.die(wanted)).map(|die| die.declaration().id());
            wanted.is_some() && origin(parameter, DW_AT_call_parameter).map(|die| die.declaration().id()) == wanted
        }
    }
}

fn site_of(caller: &PhysicalFrame) -> Option<Die<'_>> {
    let returns_to = caller.file_address()?.wrapping_add(1);
    let is_ours =
        |site: &Die<'_>| site.address(DW_AT_call_return_pc).or_else(|| site.address(DW_AT_low_pc)) == Some(returns_to);
    call_sites(&caller.scopes().next()?).find(is_ours)
}

/// Whether the caller's debug info names the callee's function, and not another that has the same code.
pub(crate) fn names_callee(caller: &PhysicalFrame, callee: &PhysicalFrame) -> bool {
    let named = site_of(caller).and_then(|site| origin(&site, DW_AT_call_origin));
    let Some((named, function)) = named.zip(callee.scopes().next()) else { return false };
    let is_same_module = caller.module.as_ref().map(|it| it.0) == callee.module.as_ref().map(|it| it.0);
    let symbol = |die: &Die<'_>| die.linkage_name().or(die.name()).filter(|_| die.is_external()).map(String::from);
    is_same_module && named.declaration().id() == function.declaration().id()
        || symbol(&named).is_some_and(|name| Some(name) == symbol(&function))
}

/// A scalar parameter that was in this register at the entry, if the function's own code shows where it still is.
pub(crate) fn kept(process: &Process, callee: &PhysicalFrame, number: u32) -> Option<u128> {
    process.machine.link_register.filter(|_| !callee.state.is_after_call && !callee.state.is_guessed)?;
    let (function, bias) = (callee.scopes().next()?, callee.loaded()?.bias);
    let [range] = &function.ranges()[..] else { return None };
    let starts_there = |parameter: &Die<'_>| {
        let location = parameter.location(DW_AT_location);
        location.is_some_and(|it| it.at(range.start).is_some_and(|ops| ops[..] == [Op::Register(number)]))
    };
    let parameter = function.children_with(|tag| tag == DW_TAG_formal_parameter).find(starts_there)?;
    let types =
        std::iter::successors(parameter.inherited(|die| die.reference(DW_AT_type)), |ty| ty.reference(DW_AT_type));
    let is_alias = |ty: &Die<'_>| [DW_TAG_typedef, DW_TAG_const_type, DW_TAG_volatile_type].contains(&ty.tag());
    let size = types.take(16).find(|ty| !is_alias(ty)).map(|ty| ty.unsigned(DW_AT_byte_size).unwrap_or(8));
    let mut code = vec![0; range.end.checked_sub(range.start).filter(|size| *size <= MAX_FUNCTION_SIZE)? as usize];
    let entry = range.start.wrapping_add(bias);
    process.read(entry, &mut code)?;
    process.machine.decoder.argument_kept(&code, entry, number, size?, &callee.state.registers)
}

pub(crate) fn passed(callee: &PhysicalFrame, caller: &Context<'_>, argument: Argument) -> Outcome<u128> {
    let unrecorded = || lost("only the caller knew it, and did not keep it");
    let site = site_of(caller.call).ok_or_else(unrecorded)?;
    let (function, module) = callee.scopes().next().zip(callee.loaded()).ok_or_else(unrecorded)?;
    if !calls_directly(&site, caller, &function, module) || may_reenter(&function, module) {
        return Err(lost("only the caller knew it, and a tail call may have hidden the caller"));
    }
    let parameter = site.children().find(|parameter| describes(parameter, argument, callee)).ok_or_else(unrecorded)?;
    let names = match argument {
        Argument::PointedToBy(_) => [DW_AT_call_data_value, DW_AT_GNU_call_site_data_value],
        _ => [DW_AT_call_value, DW_AT_GNU_call_site_value],
    };
    evaluate(&parameter, names, caller).ok_or_else(unrecorded)?
}
