//! A stopped program, whatever it was opened from.

use std::collections::BTreeMap;
use std::path::Path;

use offsight_image::DebugSearch;
use offsight_machine::SignalInfo;
use offsight_target::{FileLack, LoadedModule, MemoryCause, MemoryError, RecordedFrame, Target, Thread};

use crate::binary;
use crate::blanks::Doubted;
use crate::data_files::{DataFiles, Program};
use crate::files::Finder;
use crate::memory::{Memory, Pieces, Ranges, extent};
use crate::notes::Auxv;
use crate::{OpenError, Warning};

/// A core, a snapshot, a live process that is held still, or an executable that does not run.
pub struct HostTarget {
    memory: Box<dyn Memory>,
    /// What the modules' files can stand in for.
    constants: Pieces,
    modules: Vec<LoadedModule>,
    threads: Vec<Thread>,
    pub(crate) signal_info: Option<SignalInfo>,
    pub(crate) auxv: Auxv,
    /// All that the program had, whether or not it can be read.
    pub(crate) mapped: Ranges,
    /// Why a mapped address cannot be read, unless it is past the end of a truncated core.
    pub(crate) absence: MemoryCause,
    pub(crate) truncated: Ranges,
    /// Of a core.
    pub(crate) files: Option<DataFiles>,
    /// In the order of their addresses.
    pub(crate) doubted: Vec<Doubted>,
    pub(crate) stacks: Vec<Vec<RecordedFrame>>,
    pub(crate) facts: BTreeMap<String, u64>,
    pub(crate) warnings: Vec<Warning>,
}

impl HostTarget {
    pub(crate) fn new(memory: Box<dyn Memory>, modules: Vec<LoadedModule>, threads: Vec<Thread>) -> HostTarget {
        let placed = |module: &LoadedModule| {
            let (parts, bias) = (binary::constant_parts(module.image.elf()), module.bias);
            parts.into_iter().map(move |(address, bytes)| (address.wrapping_add(bias), bytes))
        };
        let constants = modules.iter().filter(|module| !module.is_device).flat_map(placed).collect();
        let constants = Pieces::new(constants, MemoryCause::Unmapped);
        let (signal_info, auxv, mapped, truncated, files, doubted, stacks, facts, warnings) = Default::default();
        let absence = MemoryCause::NotDumped;
        HostTarget {
            memory,
            constants,
            modules,
            threads,
            signal_info,
            auxv,
            mapped,
            absence,
            truncated,
            files,
            doubted,
            stacks,
            facts,
            warnings,
        }
    }

    /// An executable alone: it has no threads, and no memory but its read-only segments.
    pub fn executable(path: &Path, search: &DebugSearch) -> Result<HostTarget, OpenError> {
        let module = Finder::new(search, &[]).module(path.to_path_buf(), binary::open(path)?, 0);
        Ok(HostTarget::new(Box::new(Pieces::new(Vec::new(), MemoryCause::NoProcess)), vec![module], Vec::new()))
    }

    #[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
    pub fn attach(_pid: u32, _executable: Option<&Path>, _search: &DebugSearch) -> Result<HostTarget, OpenError> {
        Err(OpenError::new("live processes can be read only on x86-64 or AArch64 Linux", "open a core instead"))
    }

    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    pub fn is_snapshot(&self) -> bool {
        self.absence == MemoryCause::NotInSnapshot
    }

    /// The memory that only a private file on this machine supplies.
    pub(crate) fn private_file_ranges(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let private = self.files.iter().flat_map(DataFiles::private_ranges);
        private.filter(|range| self.memory.word(range.start).is_none())
    }

    fn explain(&self, error: MemoryError) -> MemoryError {
        match error.address {
            _ if error.cause == MemoryCause::Ended => error,
            address if self.truncated.holding(address).is_some() => {
                MemoryError { address, cause: MemoryCause::Truncated }
            }
            address if self.mapped.holding(address).is_some() => MemoryError { address, cause: self.absence },
            _ => error,
        }
    }

    /// Fills a buffer within one page that neither the dump nor a module has.
    fn read_left_out(&self, error: MemoryError, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let error @ MemoryError { address, cause } = self.explain(error);
        let Some(files) = self.files.as_ref().filter(|_| cause == MemoryCause::NotDumped) else { return Err(error) };
        let begun = &self.doubted[..self.doubted.partition_point(|it| it.start() <= address)];
        if let Some(outcome) = begun.last().and_then(|doubted| doubted.read(address, buffer)) {
            return outcome.map_err(|cause| MemoryError { address, cause });
        }
        let lacks_binary = self.warnings.iter().any(|warning| {
            matches!(
                warning,
                Warning::MissingLibrary(_) | Warning::MismatchedLibrary { .. } | Warning::ChangedFile { .. }
            )
        });
        let mapping = files.mapping_at(address);
        if mapping.map_or(!files.lists_files(), |mapping| files.is_binary(mapping, &*self.memory)) {
            let is_in = |module: &LoadedModule| {
                let extents = module.image.elf().loads().filter(|segment| segment.writable);
                extents
                    .map(|it| extent(it.address, it.memory_size))
                    .any(|it| it.contains(&address.wrapping_sub(module.bias)))
            };
            // `gcore` does not say which of the memory that it leaves out is read-only.
            let is_constant = files.is_read_only(address) || mapping.is_some() && !self.modules.iter().any(is_in);
            let cause = if lacks_binary && is_constant { MemoryCause::InFile(FileLack::Binary) } else { cause };
            return Err(MemoryError { address, cause });
        }
        // A core without the stack also lacks the pages that the program wrote to in a private mapping.
        if self.auxv.get(Auxv::RANDOM).and_then(|on_stack| self.memory.word(on_stack)).is_none() {
            return Err(error);
        }
        let program = Program { memory: &*self.memory, auxv: &self.auxv, modules: &self.modules };
        files.read(address, buffer, &program).map_err(|cause| MemoryError { address, cause })
    }
}

impl Target for HostTarget {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), MemoryError> {
        while let Err(error) = self.memory.read(address, buffer) {
            let rest = &mut buffer[(error.address - address) as usize..];
            // One page at a time, since the dump may hold the next one, and it knows better.
            let in_page = rest.len().min((binary::PAGE - error.address % binary::PAGE) as usize);
            let count = match self.constants.read_some(error.address, &mut rest[..in_page]) {
                Some(count) => count,
                None => self.read_left_out(error, &mut rest[..in_page]).map(|()| in_page)?,
            };
            address = error.address + count as u64;
            buffer = &mut rest[count..];
        }
        Ok(())
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    fn threads(&self) -> &[Thread] {
        &self.threads
    }

    fn signal_info(&self) -> Option<SignalInfo> {
        self.signal_info
    }

    fn recorded_stack(&self, thread: usize) -> Option<&[RecordedFrame]> {
        self.stacks.get(thread).map(Vec::as_slice).filter(|frames| !frames.is_empty())
    }

    fn mapped_file(&self, address: u64) -> Option<&Path> {
        Some(&self.files.as_ref()?.mapping_at(address)?.path)
    }

    fn recorded_fact(&self, name: &str) -> Option<u64> {
        self.facts.get(name).copied()
    }
}
