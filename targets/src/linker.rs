//! Works out which binaries a program had loaded, where, and in which order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use object::elf;
use offsight_eval::LoadedModule;
use offsight_image::Elf;

use crate::binary::{self, PAGE};
use crate::files::{Finder, NotFound};
use crate::memory::{Memory, words};
use crate::notes::{Auxv, Mapping, reported_path};
use crate::{OpenError, Warning, jit};

const MAX_LIBRARIES: usize = 8192;
const MAX_PATH: usize = 4096;
const VDSO: &str = "linux-vdso.so.1";
const MAX_VDSO_SIZE: u64 = 1 << 20;

/// An entry of the dynamic linker's list.
struct Link {
    address: u64,
    bias: u64,
    name: PathBuf,
    dynamic: u64,
}

pub(crate) struct Loader<'a> {
    pub memory: &'a dyn Memory,
    pub auxv: &'a Auxv,
    pub mappings: &'a [Mapping],
    pub finder: &'a Finder,
    pub warnings: &'a mut Vec<Warning>,
}

impl Loader<'_> {
    /// In the order that [`offsight_eval::Target::modules`] promises.
    pub fn modules(&mut self, named: Option<&Path>) -> Result<Vec<LoadedModule>, OpenError> {
        let executable = self.executable(named)?;
        Ok(self.with_libraries(executable, Vec::new()))
    }

    /// `given` are libraries that were already found, which take the place of those in the dynamic linker's list.
    pub fn with_libraries(&mut self, executable: LoadedModule, mut given: Vec<LoadedModule>) -> Vec<LoadedModule> {
        let mut modules = vec![executable];
        let own_dynamic =
            binary::dynamic_address(modules[0].image.elf()).map(|address| address.wrapping_add(modules[0].bias));
        let mut vdso = self.auxv.get(Auxv::VDSO);
        let mut seen: HashSet<&Path> =
            self.auxv.get(Auxv::ENTRY).and_then(|entry| self.file_at(entry)).into_iter().collect();
        for link in links(self.memory, &modules[0]) {
            let mapped = self.file_at(link.dynamic);
            seen.extend(mapped);
            if Some(link.dynamic) == own_dynamic {
                modules[0].link_map = Some(link.address);
            } else if let Some(index) = given.iter().position(|library| library.bias == link.bias) {
                modules.push(LoadedModule { link_map: Some(link.address), ..given.remove(index) });
            } else if mapped.is_some() || (Some(link.bias) != vdso && link.name.parent() > Some(Path::new(""))) {
                modules.extend(self.linked(&link, mapped, &modules));
            } else if link.name == Path::new(VDSO) {
                vdso.get_or_insert(link.bias);
            }
        }
        modules.append(&mut given);
        // The list is missing from a truncated core, and leaves out other `dlmopen` namespaces.
        let files = self.mappings.chunk_by(|a, b| a.path == b.path).filter(|run| run.len() > 1 && run[0].is_file_start);
        for run in files.filter(|run| !seen.contains(run[0].path.as_path())).take(MAX_LIBRARIES) {
            modules.extend(self.unlinked(&run[0], &modules));
        }
        modules.extend(vdso.and_then(|address| self.vdso(address)));
        let (objects, is_whole) = jit::objects(self.memory, &modules, self.finder);
        modules.extend(objects);
        self.warnings.extend((!is_whole).then_some(Warning::JitList));
        modules
    }
}

impl<'a> Loader<'a> {
    fn file_at(&self, address: u64) -> Option<&'a Path> {
        self.mappings.iter().find(|mapping| mapping.range.contains(&address)).map(|mapping| mapping.path.as_path())
    }

    fn executable(&mut self, named: Option<&Path>) -> Result<LoadedModule, OpenError> {
        let (Some(entry), Some(headers)) = (self.auxv.get(Auxv::ENTRY), self.auxv.get(Auxv::PROGRAM_HEADERS)) else {
            let cause = "the core is truncated or damaged: it does not say where the executable was loaded";
            return Err(OpenError::new(cause, "copy it again, or dump the program again"));
        };
        let recorded = self.file_at(entry);
        let starts =
            self.mappings.iter().filter(|mapping| mapping.is_file_start && Some(mapping.path.as_path()) == recorded);
        let header = starts.map(|mapping| mapping.range.start).find(|start| (*start..=entry).contains(&headers));
        let header = header.unwrap_or(headers & !(PAGE - 1));
        let check = |binary: &Elf| {
            let verified = binary::compare(binary, self.memory, header)?;
            let bias = header.wrapping_sub(binary::header_address(binary));
            let count = self.auxv.get(Auxv::PROGRAM_HEADER_COUNT);
            let fits = binary.entry.wrapping_add(bias) == entry
                && (bias == 0 || binary.kind == elf::ET_DYN)
                && count.is_none_or(|count| count == binary.segments.len() as u64);
            if !fits {
                return Err("its entry point or its segments differ".to_string());
            }
            if binary.build_id().is_none() {
                binary::compare_contents(binary, self.memory, bias)?;
            }
            Ok((bias, verified))
        };
        let (path, binary, (bias, verified)) = self.finder.executable(named, recorded, check)?;
        self.warnings.extend((!verified).then(|| Warning::UnverifiedExecutable(path.clone())));
        Ok(self.finder.module(path, binary, bias))
    }

    fn linked(&mut self, link: &Link, mapped: Option<&Path>, hosts: &[LoadedModule]) -> Option<LoadedModule> {
        let names: Vec<&Path> = mapped.into_iter().chain([link.name.as_path()]).collect();
        let found = self.finder.find_or_extract(&names, hosts, |binary| {
            binary::compare(binary, self.memory, binary::header_address(binary).wrapping_add(link.bias))?;
            // Vendors' runtimes are large, often have no build id, and describe no variables.
            if binary.build_id().is_none() && binary.leads_to_debug_info() {
                binary::compare_contents(binary, self.memory, link.bias)?;
            }
            let fits = binary::dynamic_address(binary) == Some(link.dynamic.wrapping_sub(link.bias));
            if fits { Ok(link.bias) } else { Err("its segments differ".to_string()) }
        });
        Some(LoadedModule { link_map: Some(link.address), ..self.library(names[0], found)? })
    }

    fn unlinked(&mut self, first: &Mapping, hosts: &[LoadedModule]) -> Option<LoadedModule> {
        let header = first.range.start;
        Elf::parse(self.memory.bytes(header, PAGE)?).ok().filter(|loaded| loaded.kind == elf::ET_DYN)?;
        let found = self.finder.find_or_extract(&[&first.path], hosts, |binary| {
            binary::compare(binary, self.memory, header).map(|_| header.wrapping_sub(binary::header_address(binary)))
        });
        self.library(&first.path, found)
    }

    pub fn library(&mut self, name: &Path, found: Result<(PathBuf, Elf, u64), NotFound>) -> Option<LoadedModule> {
        match found {
            Ok((path, binary, bias)) => return Some(self.finder.module(path, binary, bias)),
            Err(failure) => self.warnings.push(failure.warning(name)),
        }
        None
    }

    /// The kernel's own library, which is in memory as a whole file.
    fn vdso(&self, address: u64) -> Option<LoadedModule> {
        let sections_offset = self.memory.word(address.checked_add(40)?)?;
        let section_count = (self.memory.word(address.checked_add(56)?)? >> 32) & 0xffff;
        let size = sections_offset.checked_add(section_count * 64).filter(|size| *size <= MAX_VDSO_SIZE)?;
        let binary = Elf::parse(self.memory.bytes(address, size)?).ok()?;
        let bias = address.wrapping_sub(binary::header_address(&binary));
        Some(self.finder.module(VDSO.into(), binary, bias))
    }
}

/// Follows `DT_DEBUG` to `r_debug`, and walks its list as far as it can be read.
fn links(memory: &dyn Memory, executable: &LoadedModule) -> Vec<Link> {
    let first = || {
        let binary = executable.image.elf();
        let index = binary::dynamic_entries(binary).iter().position(|(tag, _)| *tag == elf::DT_DEBUG)? as u64;
        let slot = binary::dynamic_address(binary)?.wrapping_add(executable.bias).wrapping_add(index * 16 + 8);
        memory.word(memory.word(slot)?.checked_add(8)?)
    };
    let (mut links, mut seen, mut next) = (Vec::new(), HashSet::new(), first());
    while let Some(address) =
        next.filter(|address| *address != 0 && links.len() < MAX_LIBRARIES && seen.insert(*address))
    {
        let fields: Vec<u64> = memory.bytes(address, 32).map(|entry| words(&entry).collect()).unwrap_or_default();
        let [bias, name, dynamic, following] = fields[..] else { break };
        let mut text = [0; MAX_PATH];
        // A name may end just before unreadable memory, and what was read by then is kept.
        let _ = memory.read(name, &mut text);
        let name = reported_path(text.split(|byte| *byte == 0).next().unwrap_or_default());
        links.push(Link { address, bias, name, dynamic });
        next = Some(following);
    }
    links
}
