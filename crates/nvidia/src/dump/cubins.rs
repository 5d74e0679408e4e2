//! A dump's cubins, as modules.

use std::ops::Range;
use std::path::PathBuf;

use crate::Cubin;
use offsight_image::{Bytes, Monitor};
use offsight_target::LoadedModule;

use super::sections::Row;
use offsight_target::OpenError;

/// A search of a file without section headers gives up after this many.
const MAX_FOUND: usize = 4096;
const SEARCH_STEP: usize = 64 << 20;
const HEADER_SIZE: usize = 64;
const MAGIC: &[u8] = b"\x7fELF\x02\x01";

pub(super) struct Listed {
    pub bytes: Bytes,
    /// A grid runs one of its kernels.
    pub is_running: bool,
}

#[derive(Default)]
pub(super) struct Cubins {
    pub all: Vec<Cubin>,
    pub modules: Vec<LoadedModule>,
    /// Sorted, each with its cubin's index.
    extents: Vec<(Range<u64>, usize)>,
}

impl Cubins {
    /// Only the cubins that an expression can reach get their debug info rewritten: a framework loads hundreds.
    pub fn load(listed: Vec<Listed>, from_driver: bool, warnings: &mut Vec<OpenError>) -> Cubins {
        let is_idle = listed.iter().all(|listed| !listed.is_running);
        let parse = if from_driver { Cubin::loaded } else { Cubin::parse };
        let mut parsed = Vec::new();
        for (number, Listed { bytes, is_running }) in listed.into_iter().enumerate() {
            let mut warn = |why: &str| {
                let cause = format!("`cubin-{number}` in the dump is damaged: {why}");
                warnings.push(OpenError::new(cause, "its variables cannot be read; copy the dump again"));
            };
            match parse(PathBuf::from(format!("cubin-{number}")), bytes) {
                Ok(cubin) => {
                    let is_wanted = is_running || is_idle && cubin.has_lines();
                    if is_wanted && let Some(why) = cubin.damage() {
                        warn(why);
                    }
                    parsed.push((is_wanted, cubin));
                }
                Err(why) => warn(&why),
            }
        }
        // The first module counts as the program.
        parsed.sort_by_key(|(is_wanted, _)| !is_wanted);
        let mut cubins = Cubins::default();
        for (index, (is_wanted, cubin)) in parsed.into_iter().enumerate() {
            let image = if is_wanted { cubin.image() } else { cubin.outline() };
            cubins.extents.extend(image.elf().extents().into_iter().map(|range| (range, index)));
            cubins.modules.push(LoadedModule { image, bias: 0, is_device: true, link_map: None });
            cubins.all.push(cubin);
        }
        cubins.extents.sort_by_key(|(range, _)| range.start);
        cubins
    }

    pub fn at(&self, address: u64) -> Option<&Cubin> {
        let (range, index) =
            self.extents[..self.extents.partition_point(|(range, _)| range.start <= address)].last()?;
        range.contains(&address).then(|| &self.all[*index])
    }
}

/// The cubin that starts at this offset. Its tables of headers come last.
fn cubin_at(file: &Bytes, start: usize) -> Option<Bytes> {
    let header = Row(file.get(start..)?.get(..HEADER_SIZE)?);
    let end = |offset: usize, shape: usize| {
        let (size, count) = header.word(shape).map(|both| (both & 0xffff, both >> 16))?;
        header.long(offset)?.checked_add(u64::from(size) * u64::from(count))
    };
    let is_cubin = header.word(16)? >> 16 == u32::from(object::elf::EM_CUDA.0);
    file.part(start as u64, end(32, 54)?.max(end(40, 58)?)).filter(|bytes| is_cubin && bytes.len() >= HEADER_SIZE)
}

/// Finds the cubins by their content, in a dump that ends before its section headers.
pub(super) fn search(file: &Bytes, monitor: &Monitor) -> Vec<Listed> {
    let task = monitor.start("searching the dump for cubins", Some(file.len() as u64));
    let (mut found, mut from) = (Vec::<Listed>::new(), HEADER_SIZE);
    while from < file.len() && found.len() < MAX_FOUND && !monitor.is_cancelled() {
        let end = file.len().min(from + SEARCH_STEP + MAGIC.len());
        let Some(start) = memchr::memmem::find(&file[from..end], MAGIC).map(|at| from + at) else {
            from += SEARCH_STEP;
            task.report(end as u64);
            continue;
        };
        from = start + 1;
        if let Some(bytes) = cubin_at(file, start) {
            from = start + bytes.len();
            // A cubin is followed by its relocated copy.
            found.pop_if(|last| last.bytes[..HEADER_SIZE] == bytes[..HEADER_SIZE]);
            found.push(Listed { bytes, is_running: false });
        }
    }
    found
}
