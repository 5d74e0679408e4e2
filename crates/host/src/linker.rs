//! Works out which binaries a program had loaded, where, and in which order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use object::elf;
use offsight_image::{BuildId, Elf};
use offsight_target::LoadedModule;

use crate::binary::{self, Fit, PAGE, Proof};
use crate::files::{Finder, Found, NotFound};
use crate::link_list::{self, Link, MAX_LIBRARIES};
use crate::memory::Memory;
use crate::notes::{Auxv, Mapping};
use crate::{OpenError, Warning, jit, start};

const VDSO: &str = "linux-vdso.so.1";
const MAX_VDSO_SIZE: u64 = 1 << 20;

pub(crate) struct Loader<'a> {
    pub memory: &'a dyn Memory,
    pub auxv: &'a Auxv,
    pub mappings: &'a [Mapping],
    pub finder: &'a Finder,
    pub warnings: &'a mut Vec<Warning>,
}

impl Loader<'_> {
    /// In the order that [`offsight_eval::Target::modules`] promises.
    ///
    /// `named` is the user's choice of executable, and `started` leads to the file that the kernel started.
    pub fn modules(&mut self, named: Option<&Path>, started: Option<&Path>) -> Result<Vec<LoadedModule>, OpenError> {
        let found = match self.program_behind_loader() {
            Some(first) => self.finder.executable(named, Some(&first.path), |binary| {
                binary::compare_all(binary, self.memory, first.range.start)
            })?,
            None => self.started_executable(named.or(started))?,
        };
        let executable = self.executable(found)?;
        Ok(self.with_libraries(executable, Vec::new()))
    }

    /// Where the file may have changed, its headers in the program's memory stand in for it. They lead to the libraries.
    pub fn executable(&mut self, found: Found) -> Result<LoadedModule, OpenError> {
        let checked = found.check_unchanged();
        let Found { path, binary, fit, .. } = found;
        let Err(warning) = checked else { return Ok(self.finder.module(path, binary, fit.bias)) };
        let Some(headers) = self.headers_at(binary::header_address(&binary).wrapping_add(fit.bias)) else {
            return Err(warning.into());
        };
        self.warnings.push(warning);
        Ok(self.finder.module(path, headers, fit.bias))
    }

    /// `given` are libraries that were already found, which take the place of those in the dynamic linker's list.
    pub fn with_libraries(&mut self, executable: LoadedModule, mut given: Vec<LoadedModule>) -> Vec<LoadedModule> {
        let (binary, bias) = (executable.image.elf(), executable.bias);
        let own_dynamic = binary::dynamic_address(binary).map(|address| address.wrapping_add(bias));
        let links = link_list::rendezvous(self.memory, binary, bias).map(|at| link_list::links(self.memory, at));
        // An address in each binary that is accounted for.
        let mut placed = vec![binary.entry.wrapping_add(bias)];
        let mut modules = vec![executable];
        let mut vdso = self.auxv.get(Auxv::VDSO);
        for link in links.unwrap_or_default() {
            let mapped = self.file_at(link.dynamic);
            placed.push(link.dynamic);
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
        // The list is missing from a truncated core, and before glibc 2.35 it leaves out `dlmopen`'s namespaces.
        let seen: HashSet<&Path> = placed.iter().filter_map(|address| self.file_at(*address)).collect();
        let files =
            self.mappings.chunk_by(|a, b| a.path == b.path).filter(|run| run.len() > 1 && run[0].is_file_start());
        for run in files.take(MAX_LIBRARIES) {
            let extent = run[0].range.start..run[run.len() - 1].range.end;
            let is_second_copy = || !placed.iter().any(|at| extent.contains(at)) && self.is_relocated(extent.start);
            if !seen.contains(run[0].path.as_path()) || is_second_copy() {
                modules.extend(self.unlinked(&run[0], &modules));
            }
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

    /// The first page of a loaded binary, which a core holds even if it leaves out the code.
    fn headers_at(&self, address: u64) -> Option<Elf> {
        Elf::parse(self.memory.bytes(address, PAGE)?).ok()
    }

    /// Whether the dynamic linker loaded the file at this address. A program may also map a library just to read it.
    fn is_relocated(&self, header: u64) -> bool {
        let Some(binary) = self.headers_at(header) else { return false };
        let bias = header.wrapping_sub(binary::header_address(&binary));
        link_list::loaded_entry(self.memory, &binary, bias, elf::DT_STRTAB).is_some_and(|strings| strings > header)
    }

    /// After `ld.so PROGRAM`, all that the kernel records is about `ld.so`. This gives the program's first mapping.
    fn program_behind_loader(&self) -> Option<&'a Mapping> {
        if self.auxv.get(Auxv::INTERPRETER)? != 0 {
            return None;
        }
        let started = self.file_at(self.auxv.get(Auxv::ENTRY)?);
        let is_program = |first: &&Mapping| {
            let on_disk = || binary::open(&self.finder.search.rooted(&first.path)).ok();
            let Some(binary) = self.headers_at(first.range.start).or_else(on_disk) else { return false };
            let bias = first.range.start.wrapping_sub(binary::header_address(&binary));
            link_list::rendezvous(self.memory, &binary, bias).is_some()
        };
        let files = self.mappings.chunk_by(|a, b| a.path == b.path).filter(|run| run.len() > 1).map(|run| &run[0]);
        let others = files.filter(|first| first.is_file_start() && Some(first.path.as_path()) != started);
        others.take(MAX_LIBRARIES).find(is_program)
    }

    fn started_executable(&self, named: Option<&Path>) -> Result<Found, OpenError> {
        let (Some(entry), Some(headers)) = (self.auxv.get(Auxv::ENTRY), self.auxv.get(Auxv::PROGRAM_HEADERS)) else {
            let cause = "the core is truncated or damaged: it does not say where the executable was loaded";
            return Err(OpenError::new(cause, "copy it again, or dump the program again"));
        };
        let recorded = self.file_at(entry);
        // The kernel leaves the list of files out if it is too long, and qemu always does.
        let executed = recorded.is_none().then(|| self.executed()).flatten();
        let starts =
            self.mappings.iter().filter(|mapping| mapping.is_file_start() && Some(mapping.path.as_path()) == recorded);
        let header = starts.map(|mapping| mapping.range.start).find(|start| (*start..=entry).contains(&headers));
        let header = header.unwrap_or(headers & !(PAGE - 1));
        let recorded = recorded.or(executed.as_deref());
        let check = |binary: &Elf| {
            let fit = binary::compare_all(binary, self.memory, header)?;
            let count = self.auxv.get(Auxv::PROGRAM_HEADER_COUNT);
            let fits = binary.entry.wrapping_add(fit.bias) == entry
                && (fit.bias == 0 || binary.kind == elf::ET_DYN)
                && count.is_none_or(|count| count == binary.segments.len() as u64);
            if fits { Ok(fit) } else { Err("its entry point or its segments differ".to_string()) }
        };
        self.finder.executable(named, recorded, check).or_else(|error| {
            let recorded = recorded.filter(|_| named.is_none());
            recorded.and_then(|path| self.finder.fetch(self.id_at(header), path, check)).ok_or(error)
        })
    }

    fn id_at(&self, header: u64) -> Option<BuildId> {
        self.headers_at(header)?.build_id()
    }

    /// The library that was loaded at `header`: from this machine, from a module that contains it, or from a server.
    fn find_library(
        &self,
        names: &[&Path],
        header: u64,
        hosts: &[LoadedModule],
        check: impl Fn(&Elf) -> Result<Fit, String>,
    ) -> Result<Found, NotFound> {
        let found = self.finder.find_or_extract(names, hosts, &check);
        found.or_else(|failure| self.finder.fetch(self.id_at(header), names[0], check).ok_or(failure))
    }

    /// A path that the program had, from the folder that it was started in.
    fn completed(&self, path: &Path) -> PathBuf {
        let folder = path.is_relative().then(|| start::folder(self.memory, self.auxv)).flatten();
        folder.unwrap_or_default().join(path).components().collect()
    }

    fn executed(&self) -> Option<PathBuf> {
        Some(self.completed(&start::executable(self.memory, self.auxv)?))
    }

    fn linked(&mut self, link: &Link, mapped: Option<&Path>, hosts: &[LoadedModule]) -> Option<LoadedModule> {
        let own = if mapped.is_some() { link.name.clone() } else { self.completed(&link.name) };
        let names: Vec<&Path> = mapped.into_iter().chain([own.as_path()]).collect();
        let found = self.find_library(&names, link.bias, hosts, |binary| {
            let fit = binary::compare(binary, self.memory, binary::header_address(binary).wrapping_add(link.bias))?;
            // Vendors' runtimes are large, often have no build id, and describe no variables.
            if fit.proof != Proof::Identity && binary.leads_to_debug_info() {
                binary::compare_contents(binary, self.memory, link.bias)?;
            }
            let fits = binary::dynamic_address(binary) == Some(link.dynamic.wrapping_sub(link.bias));
            if fits { Ok(fit) } else { Err("its segments differ".to_string()) }
        });
        Some(LoadedModule { link_map: Some(link.address), ..self.library(names[0], found)? })
    }

    fn unlinked(&mut self, first: &Mapping, hosts: &[LoadedModule]) -> Option<LoadedModule> {
        let header = first.range.start;
        self.headers_at(header).filter(|loaded| loaded.kind == elf::ET_DYN)?;
        let check = |binary: &Elf| binary::compare(binary, self.memory, header);
        self.library(&first.path, self.find_library(&[&first.path], header, hosts, check))
    }

    pub fn library(&mut self, name: &Path, found: Result<Found, NotFound>) -> Option<LoadedModule> {
        self.finder.library(name, found).map_err(|warning| self.warnings.push(warning)).ok()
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
