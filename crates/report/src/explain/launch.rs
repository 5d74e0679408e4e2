//! The kernel that faulted: its launch, its arguments and its machine code.

use std::io::{self, Write};

use offsight_analysis::Launch;
use offsight_workspace::{KernelArgument, KernelInfo, escape};

use super::statement::head;
use crate::names::{self, WIDTH};
use crate::text::count;

const MAX_ARGUMENTS: usize = 10;

/// Such as `blur<float, 8> <<<(4,1,1), (8,8,1)>>>`.
pub(super) fn heading(kernel: &KernelInfo) -> String {
    let [grid, block] = [kernel.grid_dim, kernel.block_dim].map(|[x, y, z]| format!("({x},{y},{z})"));
    let name = names::shorten(kernel.name.as_deref().unwrap_or("??"), WIDTH / 2);
    format!("{} <<<{grid}, {block}>>>", escape(&name))
}

/// Such as `float *out`, as far as either is known.
pub(super) fn declaration(argument: &KernelArgument, room: usize) -> String {
    let ty = argument.type_name.as_deref().map(|ty| names::shorten(ty, room));
    let gap = if ty.as_ref().is_none_or(|ty| ty.ends_with(" *")) || argument.name.is_none() { "" } else { " " };
    escape(&format!("{}{gap}{}", ty.unwrap_or_default(), argument.name.as_deref().unwrap_or_default()))
}

pub(super) fn write(launch: &Launch, out: &mut dyn Write) -> io::Result<()> {
    if !launch.code.is_empty() {
        writeln!(out)?;
    }
    for line in &launch.code {
        let mark = if line.is_at_fault { '>' } else { ' ' };
        writeln!(out, "{mark} {:#x}  {}", line.address, head(&escape(&line.text), WIDTH - 20))?;
    }
    writeln!(out, "\nkernel {}", heading(&launch.kernel))?;
    let arguments = launch.arguments.as_deref().unwrap_or_default();
    for (index, argument) in arguments.iter().enumerate().take(MAX_ARGUMENTS) {
        let declared = Some(declaration(argument, WIDTH / 3)).filter(|text| !text.is_empty());
        let declared = declared.map_or(String::new(), |text| format!(": {text}"));
        writeln!(out, "  {}", head(&format!("argument {index}{declared} = {}", argument.value), WIDTH))?;
    }
    match arguments.len().saturating_sub(MAX_ARGUMENTS) {
        0 => Ok(()),
        more => writeln!(out, "  and {}, which --json lists", count(more, "more argument")),
    }
}
