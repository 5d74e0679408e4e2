//! A frame's registers and machine code, as a debugger lists them.

use offsight_image::demangle_name;
use offsight_machine::{Base, Destination, Flow, Instruction};

use crate::{Context, Error, Frame};

/// No machine has a longer instruction.
const LONGEST: usize = 16;
/// How much of a function is decoded to find where its instructions start.
const MAX_FUNCTION: u64 = 4 << 20;
const MAX_GPU_REGISTERS: usize = 255;

/// One instruction. Its texts are unescaped.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AssemblyLine {
    /// Where it is in the program.
    pub address: u64,
    /// Its symbol and the offset into that, such as `main+12`.
    pub place: Option<String>,
    /// In the assembler's syntax, with the symbol that it refers to.
    pub text: String,
}

impl Context<'_> {
    fn symbol_and_offset(&self, address: u64) -> Option<String> {
        let (symbol, offset) = self.process.symbol_at(address)?;
        let name = demangle_name(symbol.name);
        Some(if offset == 0 { name } else { format!("{name}+{offset}") })
    }

    /// As many of the bytes as can be read.
    fn code_at(&self, address: u64, length: usize) -> Result<Vec<u8>, Error> {
        if self.target().gpu().is_some() {
            return Err(Error::new("a GPU's code is not decoded here", "`explain` shows the code around a fault"));
        }
        let mut code = vec![0; length];
        if let Err(missing) = self.target().read(address, &mut code) {
            code.truncate(missing.address.saturating_sub(address) as usize);
            if code.is_empty() || self.target().read(address, &mut code).is_err() {
                let remedy = format!("`whois {address:#x}` says what is there");
                return Err(Error::new(format!("there is no code to read at {address:#x}"), remedy));
            }
        }
        Ok(code)
    }

    fn assembly_line(&self, instruction: &Instruction, code: &[u8], start: u64) -> AssemblyLine {
        let address = instruction.address;
        let mut text = self.process.machine.decoder.assembly(&code[address.wrapping_sub(start) as usize..], address);
        let fixed = instruction.access.as_ref().filter(|access| access.base == Base::Code);
        let referred = match instruction.flow {
            Flow::Call(Destination::At(target)) => Some(target),
            _ => instruction.target().or(fixed.map(|access| access.offset as u64)),
        };
        if let Some(name) = referred.and_then(|address| self.symbol_and_offset(address)) {
            text += &format!(" <{name}>");
        }
        AssemblyLine { address, place: self.symbol_and_offset(address), text }
    }
}

impl Frame {
    /// The names of its general registers, which an expression writes after a `$`.
    pub fn register_names(&self) -> Vec<String> {
        self.enter(|context| match context.target().gpu() {
            Some(gpu) => {
                let general = (0..MAX_GPU_REGISTERS).map(|n| format!("{}{n}", gpu.architecture().general_prefix));
                std::iter::once("pc".to_string()).chain(general).collect()
            }
            None => context.process.machine.general_names.iter().map(|name| name.to_string()).collect(),
        })
    }

    /// The instructions from an address on, with up to `before` earlier ones if a symbol says where its function starts.
    pub fn disassemble(&self, address: u64, before: usize, count: u16) -> Result<Vec<AssemblyLine>, Error> {
        self.enter(|context| {
            let offset = context.process.symbol_at(address).map(|(_, offset)| offset);
            let offset = offset.filter(|offset| before > 0 && *offset <= MAX_FUNCTION).unwrap_or(0);
            let (start, count) = (address - offset, usize::from(count));
            let code = context.code_at(start, offset as usize + count * LONGEST)?;
            let all = context.process.machine.instructions(&code, start);
            let at = all.partition_point(|instruction| instruction.end <= address);
            let shown = &all[at.saturating_sub(before)..all.len().min(at + count)];
            Ok(shown.iter().map(|instruction| context.assembly_line(instruction, &code, start)).collect())
        })
    }
}
