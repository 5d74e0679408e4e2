//! Machine code as text, from NVIDIA's own disassembler.

use offsight_target::{Launcher, ListedInstruction};

use crate::instruction::SIZE;

const PROGRAM: &str = "nvdisasm";

/// `/*0a10*/  @P0 BRA 0x10 ;`
fn parse(line: &str) -> Option<ListedInstruction> {
    let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let text = rest.split(';').next()?.split_whitespace().collect::<Vec<_>>().join(" ");
    Some(ListedInstruction { address: u64::from_str_radix(address, 16).ok()?, text })
}

/// Lists code that lies at `address`. The disassembler gets those few bytes alone, and not the dump's own ELF file.
pub(crate) fn disassemble(
    architecture: &str,
    code: &[u8],
    address: u64,
    launch: &Launcher<'_>,
) -> Vec<ListedInstruction> {
    let Some(number) = architecture.strip_prefix("sm_").and_then(|number| number.parse::<u16>().ok()) else {
        return Vec::new();
    };
    // The `a` variant has all of an architecture's instructions.
    let name = format!("SM{number}{}", if number >= 90 { "a" } else { "" });
    let arguments = ["--binary".into(), name, "--base-address".into(), format!("{address:#x}")];
    let printed = launch(PROGRAM, &arguments, code).unwrap_or_default();
    printed.lines().filter_map(parse).take(code.len() / SIZE as usize).collect()
}
