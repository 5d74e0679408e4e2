//! `$` names: the user's variables, the history and registers.

use std::sync::Arc;

use offsight_grammar::Span;
use offsight_nvidia::Register;

use super::Checker;
use super::operand::{Category, Operand};
use crate::Scalar;
use crate::diagnostic::nearest;
use crate::{Code, Diagnostic, Outcome, Step, Type, plan};

/// The general registers of x86-64, in DWARF's order, by their names at 64, 32, 16 and 8 bits.
const REGISTERS: [[&str; 4]; 8] = [
    ["rax", "eax", "ax", "al"],
    ["rdx", "edx", "dx", "dl"],
    ["rcx", "ecx", "cx", "cl"],
    ["rbx", "ebx", "bx", "bl"],
    ["rsi", "esi", "si", "sil"],
    ["rdi", "edi", "di", "dil"],
    ["rbp", "ebp", "bp", "bpl"],
    ["rsp", "esp", "", "spl"],
];

impl Checker<'_> {
    /// The slot of an index or a `$` variable. A model's code sees neither.
    pub(super) fn slot_of(&self, name: &str, is_index: bool) -> Option<usize> {
        if self.frame.is_some() {
            return None;
        }
        self.inputs.iter().position(|input| input.is_index == is_index && input.name == name)
    }

    pub(super) fn input(&self, slot: usize, span: Span) -> Operand {
        let ty = self.inputs[slot].ty;
        let category = if ty.is_scalar() { Category::Prvalue } else { Category::Lvalue };
        Operand::new(ty, category, Arc::new(Step::Slot(slot as u32)), span)
    }

    pub(super) fn dollar(&mut self, name: &str, span: Span) -> Outcome<Operand> {
        if let Some(slot) = self.slot_of(name, false) {
            return Ok(self.input(slot, span));
        }
        self.register(name, span).ok_or_else(|| {
            if name.chars().all(|c| c.is_ascii_digit() || c == '$') {
                return Diagnostic::new(Code::UnknownName, format!("the history has no value `${name}`"), span);
            }
            if self.is_on_gpu() {
                return Diagnostic::new(
                    Code::UnknownName,
                    format!("`${name}` is neither a variable nor a register"),
                    span,
                )
                .help("a GPU's registers are spelled as in `$R0`, `$P0`, `$UR0`, `$UP0`, `$pc` and `$errorpc`");
            }
            let near = nearest(name, REGISTERS.iter().map(|names| names[0]));
            let error =
                Diagnostic::new(Code::UnknownName, format!("`${name}` is neither a variable nor a register"), span);
            error.did_you_mean(near.map(|near| format!("${near}"))).help(format!("give it a value with `${name} = …`"))
        })
    }

    pub(super) fn register(&self, name: &str, span: Span) -> Option<Operand> {
        const WIDTHS: [Scalar; 4] = [Scalar::I64, Scalar::I32, Scalar::I16, Scalar::I8];
        let numbered = |prefix: &str, suffix: &str| {
            name.strip_prefix(prefix)?.strip_suffix(suffix)?.parse::<u32>().ok().filter(|n| *n < 16)
        };
        let address = Type::VOID.pointer(self.db);
        let (number, ty) = match name {
            _ if self.is_on_gpu() => {
                let register = Register::named(name)?;
                (register.number(), if register.is_address() { address } else { Scalar::U32.into() })
            }
            "pc" | "rip" => (16, address),
            "sp" | "rsp" => (7, address),
            "fp" | "rbp" => (6, address),
            "eflags" => (49, Type::INT),
            "fs_base" => (58, Type::LONG),
            "gs_base" => (59, Type::LONG),
            "" => return None,
            _ if name.starts_with("xmm") => (17 + numbered("xmm", "")?, Scalar::U128.into()),
            _ => {
                let old = REGISTERS
                    .iter()
                    .zip(0..)
                    .find_map(|(names, number)| Some((number, names.iter().position(|known| *known == name)?)));
                let new = || {
                    ["", "d", "w", "b"]
                        .iter()
                        .enumerate()
                        .find_map(|(width, suffix)| Some((numbered("r", suffix).filter(|n| *n >= 8)?, width)))
                };
                old.or_else(new).map(|(number, width)| (number, WIDTHS[width].into()))?
            }
        };
        let content = Arc::new(Step::Register(number, span));
        Some(Operand::prvalue(ty, plan::convert(Scalar::U128, self.representation(ty), content, span), span))
    }
}
