//! Instructions whose result comes from this machine and this moment, and not from the stopped program.
//!
//! The processor cannot be told to trap most of them. So the sandbox's copy of the code has a trap in their place.

use std::ops::Range;

use offsight_eval::Process;
use offsight_image::SymbolKind;
use offsight_target::LoadedModule;

use super::processor::{HALT, MAX_INSTRUCTION, decode, suspects};

const MAX_FUNCTION: u64 = 4 << 20;

pub struct Decoded {
    pub address: u64,
    pub end: u64,
    pub is_valid: bool,
    /// What it reads and what it is called, if it is one of them.
    pub ambient: Option<(&'static str, String)>,
}

/// The addresses of those in a whole function.
pub fn in_function(code: &[u8], start: u64) -> Vec<u64> {
    if suspects(code).next().is_none() {
        return Vec::new();
    }
    decode(code, start).filter(|it| it.ambient.is_some()).map(|it| it.address).collect()
}

/// Only decoding from a function's start shows where its instructions are.
fn function_around(module: &LoadedModule, address: u64) -> Option<Range<u64>> {
    let own = address.wrapping_sub(module.bias);
    let by_symbol = || {
        let symbol = module.image.symbol_at(own).filter(|symbol| symbol.kind == SymbolKind::Function)?;
        Some(symbol.address..symbol.address.checked_add(symbol.size)?)
    };
    // A signal's trampoline is described from a byte before its start.
    let row = module.image.unwind_row(own).filter(|row| !row.is_signal_frame);
    let function = row.map(|row| row.function).or_else(by_symbol)?;
    Some(function.start.wrapping_add(module.bias)..function.end.wrapping_add(module.bias))
}

fn instruction_around(process: &Process, address: u64) -> Option<Decoded> {
    let function = function_around(process.module_at(address)?.1, address)?;
    let end = address.saturating_add(MAX_INSTRUCTION).min(function.end);
    let mut code = vec![0; end.checked_sub(function.start).filter(|size| *size <= MAX_FUNCTION)? as usize];
    process.target().read(function.start, &mut code).ok()?;
    decode(&code, function.start).take_while(|it| it.is_valid).find(|it| it.end > address)
}

/// The suspects in a copy of the memory at `start`, and in an instruction that runs over its end.
fn suspects_at(process: &Process, start: u64, copy: &[u8]) -> Vec<u64> {
    // Instructions of one length never run over.
    if HALT.len() as u64 == MAX_INSTRUCTION {
        return suspects(copy).map(|at| start + at as u64).collect();
    }
    let (end, overlap) = (start + copy.len() as u64, copy.len().min(2));
    let mut seam = [0; 2 + MAX_INSTRUCTION as usize];
    seam[2 - overlap..2].copy_from_slice(&copy[copy.len() - overlap..]);
    // What cannot be read cannot be run.
    let _ = process.target().read(end, &mut seam[2..]);
    suspects(copy).map(|at| start + at as u64).chain(suspects(&seam).map(|at| end - 2 + at as u64)).collect()
}

pub fn may_be_in(process: &Process, start: u64, copy: &[u8]) -> bool {
    !suspects_at(process, start, copy).is_empty()
}

/// Puts traps into a copy of a module's code. Returns the addresses at which it may have missed one.
pub fn trap(process: &Process, start: u64, copy: &mut [u8]) -> Vec<u64> {
    let mut unsettled = Vec::new();
    for suspect in suspects_at(process, start, copy) {
        let Some(instruction) = instruction_around(process, suspect) else {
            unsettled.push(suspect);
            continue;
        };
        if instruction.ambient.is_some()
            && let Some(rest) = copy.get_mut(instruction.address.wrapping_sub(start) as usize..)
            && let Some(first) = rest.first_chunk_mut()
        {
            *first = HALT;
        }
    }
    unsettled
}

/// The kernel's own library, whose functions read its clocks and its state without a system call.
pub fn is_vdso(module: &LoadedModule) -> bool {
    module.image.file_name().starts_with("linux-vdso.so")
}
