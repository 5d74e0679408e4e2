//! A program that a debugger holds, and serves the memory of.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use offsight_image::{Bytes, DebugSearch, Elf};
use offsight_target::{LoadedModule, MemoryCause, MemoryError};

use crate::binary::{self, Fit, PAGE};
use crate::files::Finder;
use crate::linker::Loader;
use crate::memory::Memory;
use crate::notes::Auxv;
use crate::{OpenError, Warning};

/// How a debugger knows where a binary is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The address of its first byte.
    Header(u64),
    /// The address of its entry point.
    Entry(u64),
}

/// Finds the first byte that cannot be read, through a debugger that reads all or nothing.
pub fn read_through(
    read: impl Fn(u64, &mut [u8]) -> bool,
    mut address: u64,
    mut buffer: &mut [u8],
) -> Result<(), MemoryError> {
    let unmapped = |address| MemoryError { address, cause: MemoryCause::Unmapped };
    address.checked_add(buffer.len() as u64).ok_or(unmapped(address))?;
    if buffer.is_empty() || read(address, buffer) {
        return Ok(());
    }
    let is_one_page = buffer.len() as u64 <= PAGE - address % PAGE;
    while !buffer.is_empty() {
        let (page, rest) = buffer.split_at_mut(buffer.len().min((PAGE - address % PAGE) as usize));
        if is_one_page || !read(address, page) {
            return Err(unmapped(address));
        }
        (address, buffer) = (address + page.len() as u64, rest);
    }
    Ok(())
}

/// A debugger takes many seconds to serve all the code of a vendor's runtime, so a file is compared only if nothing
/// else shows that it is the loaded one.
struct Served<'a, F> {
    read: F,
    /// Those that were compared at an earlier stop.
    known: &'a [LoadedModule],
    /// The files that the kernel has mapped, by the address of their first byte.
    mapped: Vec<(u64, PathBuf)>,
}

impl<F: Fn(u64, &mut [u8]) -> bool + Send + Sync> Memory for Served<'_, F> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        read_through(&self.read, address, buffer)
    }

    fn has_file_at(&self, address: u64, file: &Bytes) -> bool {
        if !self.mapped.is_empty() {
            let path = self.mapped.iter().find(|(start, _)| *start == address);
            return path.is_some_and(|(_, path)| Bytes::map(path).is_ok_and(|mapped| mapped.is_same_file(file)));
        }
        self.known.iter().any(|known| {
            let binary = known.image.elf();
            binary::header_address(binary).wrapping_add(known.bias) == address && binary.bytes.is_same_file(file)
        })
    }
}

/// A file that was replaced or removed has ` (deleted)` after its name, and so is not found.
fn mapped_files(process: u32) -> Vec<(u64, PathBuf)> {
    let file_start = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
        let [range, _, b"00000000", _, _, name] = fields[..] else { return None };
        let start = u64::from_str_radix(str::from_utf8(range).ok()?.split_once('-')?.0, 16).ok()?;
        let name = OsStr::from_bytes(name.trim_ascii_start().strip_prefix(b"/")?);
        Some((start, PathBuf::from(format!("/proc/{process}/root")).join(name)))
    };
    let maps = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(file_start).collect()
}

/// Checks that a binary is the one that was loaded there.
fn placed(binary: &Elf, placement: Placement, memory: &dyn Memory) -> Result<Fit, String> {
    let first = binary::header_address(binary);
    let bias = match placement {
        Placement::Header(address) => address.wrapping_sub(first),
        Placement::Entry(address) => address.wrapping_sub(binary.entry),
    };
    if !bias.is_multiple_of(PAGE) {
        return Err("it cannot have been loaded at that address".into());
    }
    binary::compare_all(binary, memory, first.wrapping_add(bias))
}

fn is_same(known: &LoadedModule, found: &LoadedModule) -> bool {
    let (a, b) = (known.image.elf(), found.image.elf());
    let has_same_content = || match a.build_id() {
        Some(id) => Some(id) == b.build_id(),
        None => a.bytes.is_same_file(&b.bytes) || *a.bytes == *b.bytes,
    };
    (known.bias, known.is_device, a.bytes.len()) == (found.bias, found.is_device, b.bytes.len())
        && (known.is_device || known.image.path() == found.image.path())
        && has_same_content()
}

/// The binaries that a debugger lists, with the libraries and JIT objects that the program's memory lists.
/// Those in `known` that are still loaded keep their images, and so their indexes.
/// `process` is the program's id, if it runs on this machine.
pub fn hosted_modules(
    read: impl Fn(u64, &mut [u8]) -> bool + Send + Sync,
    listed: &[(PathBuf, Placement)],
    known: &[LoadedModule],
    process: Option<u32>,
    search: &DebugSearch,
) -> Result<(Vec<LoadedModule>, Vec<Warning>), OpenError> {
    let ((executable, placement), libraries) = listed
        .split_first()
        .ok_or_else(|| OpenError::new("the debugger names no executable", "load a program in the debugger"))?;
    let memory = Served { read, known, mapped: process.map(mapped_files).unwrap_or_default() };
    let finder = Finder::new(search, &[Some(executable)]);
    let found = finder.executable(Some(executable), None, |binary| placed(binary, *placement, &memory))?;
    let (auxv, mut warnings) = (Auxv::default(), Vec::new());
    let mut loader = Loader { memory: &memory, auxv: &auxv, mappings: &[], finder: &finder, warnings: &mut warnings };
    let executable = loader.executable(found)?;
    let mut given = Vec::new();
    for (path, placement) in libraries {
        given.extend(loader.library(path, finder.find(&[path], |binary| placed(binary, *placement, &memory))));
    }
    let mut modules = loader.with_libraries(executable, given);
    for module in &mut modules {
        if let Some(known) = known.iter().find(|known| is_same(known, module)) {
            module.image = Arc::clone(&known.image);
        }
    }
    Ok((modules, warnings))
}
