//! MiniDebugInfo: the symbols of a stripped binary's functions, as a small ELF file that is packed into a section.

use std::io::Read;

use crate::Elf;

const MAX_SIZE: u32 = 256 << 20;

pub(crate) fn unpack(binary: &Elf) -> Option<Elf> {
    let packed = binary.raw(binary.section(".gnu_debugdata")?)?;
    let mut plain = Vec::new();
    let mut decoder = lzma_rust2::XzReader::new_mem_limit(&*packed, false, MAX_SIZE >> 10).take(MAX_SIZE.into());
    let read = decoder.read_to_end(&mut plain).inspect_err(|error| tracing::info!(%error, "MiniDebugInfo not used"));
    read.ok().filter(|size| *size < MAX_SIZE as usize)?;
    Elf::parse(plain.into()).ok()
}
