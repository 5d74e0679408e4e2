//! Where a running program must stop for a request: in a kernel itself, and never in what stands in for it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::StackFrame;
use offsight_image::{Bytes, SourceLine};
use offsight_machine::{Flow, Instruction};
use offsight_resolver::{folded_functions, shows_optimisation};
use offsight_target::LoadedModule;
use offsight_workspace::{Context, Error, Frame};

use super::arrival::{self, Arrival};
use super::calls::Calls;
use super::{Location, Locator, Resolution, Role, file_and_line, loops};

/// The extensions of files that are compiled once. A header may have more code in a library that is yet to be loaded.
const UNITS: [&str; 8] = ["c", "cc", "cpp", "cxx", "c++", "C", "cu", "hip"];

/// How many bytes of other code may lie between the mark of an inlined call and its first instruction.
const MAX_LEAD: usize = 256;
const MAX_LINE_CODE: u64 = 1 << 16;

/// An address to stop at.
pub struct Breakpoint {
    pub address: u64,
    /// Which arrivals there are hits.
    pub arrival: Arrival,
    /// The number of the frame that was meant. A call that was inlined may start at the same address.
    pub number: usize,
    /// That frame, with no thread.
    pub frame: Frame,
    /// Several functions share the code, so each hit may be in another.
    pub is_folded: bool,
}

/// What [`breakpoints`] found.
pub struct Breakpoints {
    /// In the code that is loaded now.
    pub loaded: Vec<Breakpoint>,
    /// The frame of a kernel's host copy, which shows what its names are before the kernel is compiled.
    pub host_copy: Option<Frame>,
    /// With the kernels that are not loaded, and with what stands in for them.
    pub resolution: Resolution,
    /// There is a miss, and no module that is loaded later can mend it.
    pub is_miss_final: bool,
    /// Some of the code is optimised, so a pass through the place may have none of its own.
    pub is_optimised: bool,
    /// Why some calls of a function are sure to be missed.
    pub misses_calls: Option<Error>,
}

/// The lines of the kernels among the locations of a name. A kernel's entry point has none of its body's variables.
pub fn kernel_lines(found: &[Location]) -> Vec<(PathBuf, u32)> {
    // A functor's kernel has the line of its class, and only the copy of its body tells where that is.
    let body = |kernel: &Location| {
        let is_copy = |it: &&Location| it.role == Role::HostCopy && it.kernel.as_ref() == Some(&kernel.symbol);
        let body = found.iter().find(is_copy).unwrap_or(kernel);
        body.file.clone().zip(body.line)
    };
    let mut lines: Vec<_> = found.iter().filter(|it| it.role == Role::Kernel).filter_map(body).collect();
    lines.sort();
    lines.dedup();
    lines
}

fn meant(locator: &Locator, found: &[Location], is_line: bool) -> Result<Vec<Location>, Error> {
    let kernels: Vec<&str> = found.iter().filter(|it| it.role == Role::Kernel).map(|it| &*it.symbol).collect();
    let mut meant: Vec<Location> = found.iter().filter(|it| !it.role.stands_in()).cloned().collect();
    if is_line {
        // The host has code for a kernel's first and last lines too, where it launches that.
        meant.retain(|it| it.is_device || kernels.is_empty());
        return Ok(meant);
    }
    // A call gets to the part that g++ has split off only after the function's own start.
    meant.retain(|it| !it.symbol.contains(".part."));
    for (file, line) in kernel_lines(found) {
        let mut bodies = locator.locate_line(&file, line)?.locations;
        bodies.retain(|it| it.is_loaded && it.role == Role::Kernel && kernels.contains(&&*it.symbol));
        meant.retain(|it| it.role != Role::Kernel || bodies.iter().all(|body| body.symbol != it.symbol));
        meant.extend(bodies);
    }
    Ok(meant)
}

/// The number of the frame at an address that is in a location's function, and for a line also at that line.
fn frame_in(context: &Context<'_>, location: &Location, is_line: bool, address: u64) -> Option<usize> {
    let mut frames = context.process.frames_at_address(address);
    if is_line {
        let is_own = |at: &SourceLine| Some(at.line) == location.line && Some(&at.file) == location.file.as_ref();
        frames.position(|frame| frame.line().is_some_and(is_own))
    } else if location.inlined_into.is_some() {
        frames.position(|frame| {
            let is_named = |name: String| name == location.symbol || name == location.name;
            frame.is_inlined() && frame.linkage_name().into_iter().chain(frame.function(context.db)).any(is_named)
        })
    } else {
        frames.count().checked_sub(1)
    }
}

pub(super) fn code_at(context: &Context<'_>, address: u64) -> Vec<Instruction> {
    let mut code = [0; MAX_LEAD];
    // The code may end earlier, and what was read by then is kept.
    let _ = context.target().read(address, &mut code);
    context.process.machine.instructions(&code, address)
}

/// The instructions that are sure to follow the one at an address.
fn straight_on(context: &Context<'_>, address: u64) -> Vec<u64> {
    code_at(context, address).iter().take_while(|it| it.flow == Flow::Next).map(|it| it.end).collect()
}

/// Where a location's own names are in scope, from an address on, and the number of that frame.
///
/// An optimiser may mark the start of an inlined call some instructions before the call's own first one. The caller's
/// variables are in scope there, and one of those might have the name of the callee's.
pub(super) fn settle(context: &Context<'_>, location: &Location, is_line: bool, address: u64) -> Option<(u64, usize)> {
    if let Some(number) = frame_in(context, location, is_line, address) {
        return Some((address, number));
    }
    let frame = |at, number| context.process.frames_at_address(at).nth(number);
    let frames: Vec<StackFrame> = context.process.frames_at_address(address).collect();
    if let Some((later, number)) =
        straight_on(context, address).into_iter().find_map(|at| Some((at, frame_in(context, location, is_line, at)?)))
    {
        let own = arrival::function(&frame(later, number)?);
        let is_here = frames.iter().position(|frame| arrival::function(frame) == own);
        return Some(is_here.map_or((later, number), |number| (address, number)));
    }
    // The line has no code of its own here. It is in the function that starts most closely before it.
    let start = |frame: &StackFrame| {
        let at = frame.blocks().first()?.declared_at()?;
        (Some(&at.file) == location.file.as_ref() && Some(at.line) <= location.line).then_some(at.line)
    };
    let (_, number) = frames.iter().enumerate().filter_map(|(number, frame)| Some((start(frame)?, number))).max()?;
    is_line.then_some((address, number))
}

/// The columns of a line that run in each turn, if the line starts a loop.
fn turns(context: &Context<'_>, location: &Location) -> Option<Vec<Range<u32>>> {
    let address = location.break_address()?;
    let frame = context.process.frames_at_address(address).nth(frame_in(context, location, true, address)?)?;
    let path = Context { frame: &Arc::new(frame), ..*context }.checked_source()?.ok()?;
    let file = Bytes::map(&path).ok()?;
    Some(loops::turns(file.split(|byte| *byte == b'\n').nth(location.line?.checked_sub(1)? as usize)?))
}

/// The first instruction of a line's unoptimised code that is in these columns. clang marks no statement there.
fn first_in(context: &Context<'_>, location: &Location, columns: &Range<u32>) -> Option<u64> {
    let is_in = |address: &u64| {
        let frame = context.process.frames_at_address(*address).next();
        frame.is_some_and(|it| it.line().map(|at| at.line) == location.line && columns.contains(&it.column()))
    };
    location.statements.iter().find_map(|statement| {
        let mut code = vec![0; statement.end.saturating_sub(statement.address).min(MAX_LINE_CODE) as usize];
        context.target().read(statement.address, &mut code).ok()?;
        let instructions = context.process.machine.instructions(&code, statement.address);
        instructions.iter().map(|it| it.address).find(is_in)
    })
}

/// The producer of a location's code, if that is optimised.
pub(super) fn optimiser<'a>(context: &'a Context<'_>, location: &Location) -> Option<&'a str> {
    let first = location.statements.first()?;
    let (_, module) = context.process.module_at(first.address)?;
    let info = module.image.debug_info().ok()?;
    let function = info.scopes_at(first.address.wrapping_sub(module.bias)).into_iter().next()?;
    shows_optimisation(&module.image, &function).then_some(())?;
    info.root(function.id().unit)?.string(gimli::DW_AT_producer)
}

/// Where each pass through a location starts. An optimiser copies a statement when it unrolls or splits a loop.
pub(super) fn starts(context: &Context<'_>, location: &Location, is_line: bool) -> Vec<u64> {
    let turns = is_line.then(|| turns(context, location)).flatten().unwrap_or_default();
    let Some(producer) = optimiser(context, location) else {
        let in_loop = turns.iter().find_map(|columns| first_in(context, location, columns));
        return Vec::from_iter(in_loop.or(location.break_address()));
    };
    let columns = || location.statements.iter().map(|it| it.column);
    let in_loop = turns.iter().find_map(|part| columns().flatten().filter(|column| part.contains(column)).min());
    // g++ marks where statements start, in any order. clang marks whichever part of the line comes first.
    let first = if producer.starts_with("GNU") { columns().min() } else { columns().next() };
    let column = in_loop.or(first.flatten());
    location.statements.iter().filter(|it| it.column == column).map(|it| it.address).collect()
}

/// `function` is the frame that is meant, at any address.
pub(super) fn breakpoint(
    context: &Context<'_>,
    function: &StackFrame,
    (address, arrival): (u64, Arrival),
) -> Option<Breakpoint> {
    let frames = || context.process.frames_at_address(address);
    let (number, frame) =
        frames().enumerate().find(|(_, frame)| arrival::function(frame) == arrival::function(function))?;
    let outermost = frames().last()?;
    let function = outermost.module().zip(outermost.blocks().into_iter().next());
    let is_folded = function.is_some_and(|(module, it)| !folded_functions(context.db, module, &it).is_empty());
    Some(Breakpoint { address, arrival, number, frame: context.handle(Arc::new(frame)), is_folded })
}

/// For one of the [`starts`] of a line, or of a function that is not inlined.
fn at_start(context: &Context<'_>, location: &Location, wants_line: bool, address: u64) -> Option<Breakpoint> {
    // A kernel has its entry point's name, whichever function holds the line.
    let (address, number) = settle(context, location, wants_line || location.role == Role::Kernel, address)?;
    let frame = context.process.frames_at_address(address).nth(number)?;
    let is_of_calls = |_: &_| !wants_line || arrival::opens_function(context, location.line, address) == Some(true);
    let of_calls = (!frame.is_inlined()).then(|| arrival::of_calls(context, &frame, address)).flatten();
    breakpoint(context, &frame, of_calls.filter(is_of_calls).unwrap_or((address, Arrival::Any)))
}

fn is_past_a_units_end(locator: &Locator, request: &str) -> Result<bool, Error> {
    let Some(file) = file_and_line(request).map(|(file, _)| Path::new(file)) else { return Ok(false) };
    let is_unit = file.extension().is_some_and(|extension| UNITS.iter().any(|unit| *unit == extension));
    Ok(is_unit && !locator.find_line(file, 1)?.found.is_empty())
}

/// Resolves a request in the modules that `is_searched` accepts. Saying why it misses takes long, and can be left out.
pub fn breakpoints(
    context: &Context<'_>,
    request: &str,
    is_searched: &dyn Fn(&LoadedModule) -> bool,
    explains_miss: bool,
) -> Result<Breakpoints, Error> {
    let (modules, search) = context.binaries();
    let modules: Vec<LoadedModule> = modules.iter().filter(|module| is_searched(module)).cloned().collect();
    let mut locator = Locator::of_modules(&modules, search);
    locator.explains_miss = explains_miss;
    let (resolution, request) = (locator.locate(request)?, request.trim());

    let is_line = file_and_line(request).is_some();
    let meant = meant(&locator, &resolution.locations, is_line)?;
    let (mut found, mut calls) = (Vec::new(), Calls::new(context, &locator));
    let (mut is_optimised, mut misses_calls) = (false, None);
    for location in meant.iter().filter(|location| location.is_loaded) {
        let is_kernel = location.role == Role::Kernel;
        let own: Vec<Breakpoint> = if is_line || is_kernel || location.inlined_into.is_none() {
            let starts = starts(context, location, is_line || is_kernel);
            starts.into_iter().filter_map(|at| at_start(context, location, is_line, at)).collect()
        } else {
            calls.in_inlined_copy(location).unwrap_or_default()
        };
        if optimiser(context, location).is_some() {
            is_optimised = true;
            if !is_line && !is_kernel && misses_calls.is_none() {
                misses_calls = calls.why_missed(location, &own);
            }
        }
        found.extend(own.into_iter().map(|breakpoint| (location, breakpoint)));
    }
    // A SYCL kernel's entry point has the first line of its body too.
    let is_body = |it: &Breakpoint| it.frame.info().function.is_some_and(|name| name.contains("operator()"));
    let in_kernels = found.iter().filter(|(location, it)| location.role == Role::Kernel && is_body(it));
    let with_body: Vec<&Location> = in_kernels.map(|(location, _)| *location).collect();
    found.retain(|(own, it)| {
        is_body(it) || !with_body.iter().any(|it| it.symbol == own.symbol && it.module == own.module)
    });

    let mut copies = resolution.locations.iter().filter(|it| it.role == Role::HostCopy && it.is_loaded);
    Ok(Breakpoints {
        loaded: found.into_iter().map(|(_, breakpoint)| breakpoint).collect(),
        host_copy: copies.find_map(|copy| Some(at_start(context, copy, is_line, copy.break_address()?)?.frame)),
        is_miss_final: explains_miss && resolution.miss.is_some() && is_past_a_units_end(&locator, request)?,
        resolution,
        is_optimised,
        misses_calls,
    })
}
