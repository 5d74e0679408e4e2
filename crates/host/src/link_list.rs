//! The dynamic linker's lists of what it has loaded, as they are in the program's memory.

use std::collections::HashSet;
use std::path::PathBuf;

use object::elf;
use offsight_image::Elf;

use crate::memory::{Memory, words};
use crate::notes::reported_path;

pub(crate) const MAX_LIBRARIES: usize = 8192;
const MAX_PATH: usize = 4096;
const MAX_DYNAMIC_ENTRIES: u64 = 1024;
/// glibc's `DL_NNS`.
const MAX_NAMESPACES: usize = 16;

/// The start of a `link_map`.
pub(crate) struct Link {
    pub address: u64,
    pub bias: u64,
    pub name: PathBuf,
    pub dynamic: u64,
}

/// The value of an entry of a loaded binary's dynamic section. Only the program headers of `binary` are needed.
pub(crate) fn loaded_entry(memory: &dyn Memory, binary: &Elf, bias: u64, wanted: elf::DynamicTag) -> Option<u64> {
    let segment = binary.segments.iter().find(|segment| segment.kind == elf::PT_DYNAMIC)?;
    for index in 0..(segment.memory_size / 16).min(MAX_DYNAMIC_ENTRIES) {
        let entry = segment.address.wrapping_add(bias).wrapping_add(index * 16);
        match elf::DynamicTag(memory.word(entry)?.cast_signed()) {
            elf::DT_NULL => break,
            tag if tag == wanted => return memory.word(entry.wrapping_add(8)),
            _ => {}
        }
    }
    None
}

/// The address of `r_debug`. The dynamic linker writes it into the program's `DT_DEBUG`, and into no library's.
pub(crate) fn rendezvous(memory: &dyn Memory, binary: &Elf, bias: u64) -> Option<u64> {
    loaded_entry(memory, binary, bias, elf::DT_DEBUG).filter(|address| *address != 0)
}

/// The program's own list and then those of `dlmopen`'s namespaces, as far as they can be read.
pub(crate) fn links(memory: &dyn Memory, rendezvous: u64) -> Vec<Link> {
    // From version 2, which came with glibc 2.35, each `r_debug` leads to the next namespace's.
    let following = |record: &u64| {
        if (memory.word(*record)? as u32) < 2 {
            return None;
        }
        memory.word(record.checked_add(40)?).filter(|next| *next != 0)
    };
    let (mut links, mut seen) = (Vec::new(), HashSet::new());
    for record in std::iter::successors(Some(rendezvous), following).take(MAX_NAMESPACES) {
        let mut next = memory.word(record.wrapping_add(8)).unwrap_or(0);
        while next != 0 && links.len() < MAX_LIBRARIES && seen.insert(next) {
            let fields: Vec<u64> = memory.bytes(next, 32).map(|entry| words(&entry).collect()).unwrap_or_default();
            let [bias, name, dynamic, after] = fields[..] else { break };
            let mut text = [0; MAX_PATH];
            // A name may end just before unreadable memory, and what was read by then is kept.
            let _ = memory.read(name, &mut text);
            let name = reported_path(text.split(|byte| *byte == 0).next().unwrap_or_default());
            links.push(Link { address: next, bias, name, dynamic });
            next = after;
        }
    }
    // Each namespace lists the one dynamic linker.
    let mut sections = HashSet::from([0]);
    links.retain(|link| sections.insert(link.dynamic));
    links
}
