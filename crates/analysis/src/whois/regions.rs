//! Addresses that no variable names: code, symbols, stacks and a GPU's kinds of memory.

use offsight_eval::StackSlot;
use offsight_image::{SymbolKind, demangle_name};
use offsight_machine::LaneState;
use offsight_resolver::{Code, Diagnostic, Span};
use offsight_target::{Gpu, MemoryCause};

use super::{Identity, IdentityKind};
use offsight_workspace::Context;

pub(super) struct Region {
    pub name: String,
    /// 0 in a region whose start is not known.
    pub offset: u64,
}

pub(super) fn function_identity(context: &Context<'_>, address: u64) -> Option<Identity> {
    let (symbol, offset) =
        context.process.symbol_at(address).filter(|(symbol, _)| symbol.kind == SymbolKind::Function)?;
    let frames: Vec<_> = context.process.frames_at_address(address).collect();
    let (function, inlined) = frames.split_last()?;
    let name = function.function(context.db).unwrap_or_else(|| demangle_name(symbol.name));
    let note = |frame| format!("the instruction belongs to {}", context.frame_info(frame));
    Some(Identity {
        region: function.module_name(context.db).map(|module| format!("the code of `{module}`")),
        notes: inlined.iter().take(1).map(note).collect(),
        ..Identity::new(address, IdentityKind::Function, name, offset).at(function.line().cloned())
    })
}

pub(super) fn symbol_identity(context: &Context<'_>, address: u64) -> Option<Identity> {
    let (symbol, offset) = context.process.symbol_at(address)?;
    Some(Identity::new(address, IdentityKind::Symbol, demangle_name(symbol.name), offset))
}

pub(super) fn region_at(context: &Context<'_>, address: u64, slot: Option<&StackSlot>) -> Option<Region> {
    if let Some(gpu) = context.target().gpu() {
        return gpu_region(context, gpu, address);
    } else if let Some(slot) = slot {
        return Some(Region { name: format!("the stack of thread {}", slot.thread + 1), offset: 0 });
    }
    let (_, loaded) = context.process.module_at(address)?;
    let (own, module) = (address.wrapping_sub(loaded.bias), loaded.image.file_name());
    let segment = loaded.image.elf().loads().find(|it| own.wrapping_sub(it.address) < it.memory_size)?;
    let name = format!("the {} of `{module}`", if segment.writable { "data" } else { "code or constants" });
    Some(Region { name, offset: own.wrapping_sub(segment.address) })
}

/// Why the byte at an address cannot be read.
pub(super) fn absence(context: &Context<'_>, address: u64) -> Option<MemoryCause> {
    match address {
        u64::MAX => Some(MemoryCause::Unmapped),
        _ => context.target().read(address, &mut [0]).err().map(|error| error.cause),
    }
}

/// The current lane's window that holds an address, whether or not the lane has memory there.
fn window(context: &Context<'_>, address: u64) -> Option<Region> {
    let ((gpu, lane), own) = context.process.lane().zip(context.stop.lane())?;
    let offset_in =
        |window| address.checked_sub(gpu.state(lane, window)?).filter(|at| *at < gpu.architecture().window_size);
    let local = |offset| Region { name: format!("the local memory of {own}"), offset };
    let [x, y, z] = own.block;
    let shared = |offset| Region { name: format!("the shared memory of block ({x},{y},{z})"), offset };
    offset_in(LaneState::LocalWindow).map(local).or_else(|| offset_in(LaneState::SharedWindow).map(shared))
}

fn gpu_region(context: &Context<'_>, gpu: &dyn Gpu, address: u64) -> Option<Region> {
    let absence = absence(context, address);
    if absence == Some(MemoryCause::Unmapped) {
        return None;
    }
    let constant = |(bank, offset)| {
        let name = if bank == 0 { "the constant memory of the kernel's launch" } else { "constant memory" };
        Region { name: name.into(), offset }
    };
    // Of memory that the dump leaves out, nothing says that it was allocated.
    let global = || absence.is_none().then(|| Region { name: "global memory".into(), offset: 0 });
    window(context, address).or_else(|| gpu.constant_bank_at(address).map(constant)).or_else(global)
}

pub(super) fn unknown(context: &Context<'_>, address: u64) -> Box<Diagnostic> {
    let refusal = |why: &str| Diagnostic::new(Code::UnknownAddress, format!("{address:#x} {why}"), Span::default());
    let elsewhere = "choose a thread and a frame whose variables lead to it";
    match (absence(context, address), window(context, address)) {
        _ if address == 0 => refusal("is the null pointer"),
        (Some(MemoryCause::Unmapped), Some(Region { name, offset })) => {
            refusal(&format!("is at offset {offset} in the window of {name}, which has nothing there"))
        }
        (Some(MemoryCause::Unmapped), None) => refusal("is not mapped: the program has no memory there")
            .help("the pointer may be dangling or not yet initialised"),
        (Some(MemoryCause::NoProcess), _) => {
            refusal("is not in the executable").help("give a core with `--core`, or a process with `--pid`")
        }
        (Some(MemoryCause::Ended), _) => refusal("cannot be traced: the process has ended"),
        (Some(MemoryCause::NoLane), _) => refusal("is in shared or local memory, and there is no lane"),
        (Some(_), _) if context.stop.is_gpu() => {
            refusal("is not in the dump, and no variable here leads to it").help(elsewhere)
        }
        _ => {
            refusal("is in the heap or other memory of the program's, but in no object that the variables here lead to")
                .help(elsewhere)
        }
    }
}
