//! Where a running program must stop for a request: in a kernel itself, and never in what stands in for it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight_eval::StackFrame;
use offsight_resolver::{folded_functions, shows_optimisation};
use offsight_target::LoadedModule;
use offsight_workspace::{Context, Error, Frame};

use super::{Location, Locator, Resolution, Role, file_and_line};

/// The extensions of files that are compiled once. A header may have more code in a library that is yet to be loaded.
const UNITS: [&str; 8] = ["c", "cc", "cpp", "cxx", "c++", "C", "cu", "hip"];

/// An address to stop at.
pub struct Breakpoint {
    pub address: u64,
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
    for (file, line) in kernel_lines(found) {
        let mut bodies = locator.locate_line(&file, line)?.locations;
        bodies.retain(|it| it.is_loaded && it.role == Role::Kernel && kernels.contains(&&*it.symbol));
        meant.retain(|it| it.role != Role::Kernel || bodies.iter().all(|body| body.symbol != it.symbol));
        meant.extend(bodies);
    }
    Ok(meant)
}

/// The frame at an address that belongs to a location, with its number.
fn frame_for(context: &Context<'_>, location: &Location, address: u64) -> Option<(usize, StackFrame)> {
    let mut frames: Vec<StackFrame> = context.process.frames_at_address(address).collect();
    let is_named = |frame: &StackFrame| {
        frame.linkage_name().as_ref() == Some(&location.symbol)
            || frame.function(context.db).as_ref() == Some(&location.name)
    };
    let is_at_line = |frame: &StackFrame| {
        frame.line().is_some_and(|at| Some(at.line) == location.line && Some(&at.file) == location.file.as_ref())
    };
    let number = match location.role {
        Role::Function if location.inlined_into.is_none() => frames.len().checked_sub(1)?,
        Role::Function => frames.iter().position(is_named).or_else(|| frames.iter().position(is_at_line)).unwrap_or(0),
        _ => frames.iter().position(is_at_line).unwrap_or(0),
    };
    (number < frames.len()).then(|| (number, frames.swap_remove(number)))
}

/// Where each pass through a location starts. An optimiser copies a statement when it unrolls or splits a loop.
fn starts(context: &Context<'_>, location: &Location) -> Vec<u64> {
    let column = || {
        let first = location.statements.first()?;
        let (_, module) = context.process.module_at(first.address)?;
        let info = module.image.debug_info().ok()?;
        let function = info.scopes_at(first.address.wrapping_sub(module.bias)).into_iter().next()?;
        shows_optimisation(&module.image, &function).then_some(())?;
        // g++ marks where statements start, in any order. clang marks whichever part of the line comes first.
        let producer = info.root(function.id().unit)?.string(gimli::DW_AT_producer)?;
        if producer.starts_with("GNU") {
            location.statements.iter().map(|it| it.column).min()
        } else {
            Some(first.column)
        }
    };
    match column() {
        Some(column) => location.statements.iter().filter(|it| it.column == column).map(|it| it.address).collect(),
        None => Vec::from_iter(location.break_address()),
    }
}

fn breakpoint(context: &Context<'_>, location: &Location, address: u64) -> Option<Breakpoint> {
    let (number, frame) = frame_for(context, location, address)?;
    let outermost = context.process.frames_at_address(address).last()?;
    let function = outermost.module().zip(outermost.blocks().into_iter().next());
    let is_folded = function.is_some_and(|(module, it)| !folded_functions(context.db, module, &it).is_empty());
    Some(Breakpoint { address, number, frame: context.handle(Arc::new(frame)), is_folded })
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

    let meant = meant(&locator, &resolution.locations, file_and_line(request).is_some())?;
    let mut found = Vec::new();
    for location in meant.iter().filter(|location| location.is_loaded) {
        let own = starts(context, location).into_iter().filter_map(|address| breakpoint(context, location, address));
        found.extend(own.map(|breakpoint| (location, breakpoint)));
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
        host_copy: copies.find_map(|copy| Some(breakpoint(context, copy, copy.break_address()?)?.frame)),
        is_miss_final: explains_miss && resolution.miss.is_some() && is_past_a_units_end(&locator, request)?,
        resolution,
    })
}
