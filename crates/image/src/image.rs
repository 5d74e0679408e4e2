//! A binary together with its separate debug file.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use offsight_machine::{GpuArchitecture, Machine};
use rustc_hash::FxHashMap;

use crate::cfi::Cfi;
use crate::dwarf::Thresholds;
use crate::search::{debuginfod, mini};
use crate::symbols::{self, Symbols};
use crate::{DebugInfo, DebugSearch, Dynamic, Elf, Symbol, UnwindRow};

pub struct Image {
    path: PathBuf,
    elf: Elf,
    search: Arc<DebugSearch>,
    separate: OnceLock<Option<(PathBuf, Elf)>>,
    /// The debug file from a server, once one was asked.
    fetched: OnceLock<Option<(PathBuf, Elf)>>,
    mini: OnceLock<Option<Elf>>,
    /// Without a separate debug file, and with one.
    symbols: [OnceLock<Symbols>; 2],
    /// The sources that servers were asked for.
    pub(crate) sources: Mutex<FxHashMap<PathBuf, Option<PathBuf>>>,
    exported: OnceLock<Symbols>,
    dynamic: OnceLock<Dynamic>,
    indirect: OnceLock<Vec<u64>>,
    debug_info: OnceLock<Result<DebugInfo, String>>,
    cfi: OnceLock<Cfi>,
    thresholds: Thresholds,
    gpu: Option<&'static GpuArchitecture>,
}

/// Whether a file of this name is part of the C or C++ runtime.
pub fn is_runtime_library(file_name: &str) -> bool {
    let stem = file_name.split(['.', '-']).next().unwrap_or_default();
    let known = [
        "libc",
        "libm",
        "libpthread",
        "libdl",
        "librt",
        "ld",
        "libstdc++",
        "libc++",
        "libc++abi",
        "libgcc_s",
        "libunwind",
        "linux",
    ];
    known.contains(&stem) && file_name.contains(".so")
}

impl Image {
    /// `path` is only a name for an image that came from memory.
    pub fn new(path: PathBuf, elf: Elf, search: Arc<DebugSearch>) -> Image {
        let (separate, fetched, mini, symbols, sources, exported, dynamic, indirect, debug_info, cfi) =
            Default::default();
        Image {
            path,
            elf,
            search,
            separate,
            fetched,
            mini,
            symbols,
            sources,
            exported,
            dynamic,
            indirect,
            debug_info,
            cfi,
            thresholds: Thresholds::USUAL,
            gpu: None,
        }
    }

    /// Has even a small binary inflated lazily, indexed on threads and cached, so that tests can reach that code.
    #[doc(hidden)]
    pub fn treated_as_large(self) -> Image {
        Image { thresholds: Thresholds { large_info: 0, lazy_section: 1 }, ..self }
    }

    /// Marks it as a GPU's binary that was rewritten as an ordinary one.
    pub fn for_gpu(self, architecture: &'static GpuArchitecture) -> Image {
        Image { gpu: Some(architecture), ..self }
    }

    pub fn gpu(&self) -> Option<&'static GpuArchitecture> {
        self.gpu
    }

    /// The processor that runs its code, unless that is a GPU.
    pub fn machine(&self) -> Option<&'static Machine> {
        Machine::of(self.elf.machine)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(crate) fn search(&self) -> &DebugSearch {
        &self.search
    }

    pub fn elf(&self) -> &Elf {
        &self.elf
    }

    /// The separate debug file, if no server must be asked for it.
    fn separate_at_hand(&self) -> Option<&(PathBuf, Elf)> {
        let find = || if self.elf.has_dwarf() { None } else { self.search.debug_file(&self.path, &self.elf) };
        self.separate.get_or_init(find).as_ref().or_else(|| self.fetched.get()?.as_ref())
    }

    fn separate(&self) -> Option<&(PathBuf, Elf)> {
        let fetch = || if self.elf.has_dwarf() { None } else { self.search.fetched(&self.elf.build_id()?, &self.path) };
        self.separate_at_hand().or_else(|| self.fetched.get_or_init(fetch).as_ref())
    }

    /// Whether its debug info could only come from a server, and none has been asked.
    pub fn awaits_server(&self) -> bool {
        self.debug_info.get().is_none()
            && self.fetched.get().is_none()
            && debuginfod::has_servers()
            && !self.elf.has_dwarf()
            && self.separate_at_hand().is_none()
    }

    /// Whether a search of all modules for an identifier should read this one's debug info. A server is asked only
    /// for a module that exports something with that name, so a misspelt name downloads nothing.
    pub fn may_describe(&self, identifier: &str) -> bool {
        if !self.awaits_server() {
            return true;
        }
        let mangled = format!("{}{identifier}", identifier.len());
        let exported = self.exported.get_or_init(|| symbols::exported(&self.elf));
        exported.all().iter().any(|symbol| symbol.name == identifier || symbol.name.contains(&mangled))
    }

    /// The DWARF, if it has been needed.
    pub(crate) fn loaded_debug_info(&self) -> Option<&DebugInfo> {
        self.debug_info.get()?.as_ref().ok()
    }

    /// The files with its symbols.
    fn symbol_files(&self) -> impl Iterator<Item = &Elf> {
        let mini = || self.mini.get_or_init(|| mini::unpack(&self.elf)).as_ref();
        std::iter::once(&self.elf).chain(self.separate_at_hand().map(|(_, elf)| elf).or_else(mini))
    }

    /// The file that holds the DWARF, if there is any. This does not read it.
    pub fn debug_file(&self) -> Option<&Path> {
        self.dwarf_source().map(|(path, _)| path)
    }

    pub(crate) fn dwarf_source(&self) -> Option<(&Path, &Elf)> {
        let (path, elf) = self.separate().map_or((&self.path, &self.elf), |(path, elf)| (path, elf));
        elf.has_dwarf().then_some((path, elf))
    }

    /// The DWARF, or why there is none.
    pub fn debug_info(&self) -> Result<&DebugInfo, &str> {
        let loaded = self.debug_info.get_or_init(|| {
            let _timed = tracing::info_span!("load debug info", path = ?self.path).entered();
            let found = self.dwarf_source().ok_or_else(|| "it has no debug info".to_string());
            let loaded = found
                .and_then(|(path, elf)| DebugInfo::load(&self.path, path, elf, self.search.clone(), self.thresholds));
            loaded.inspect_err(|why| tracing::info!(why, "not loaded"))
        });
        loaded.as_ref().map_err(String::as_str)
    }

    fn symbols_so_far(&self) -> &OnceLock<Symbols> {
        &self.symbols[usize::from(self.separate_at_hand().is_some())]
    }

    fn symbol_table(&self) -> &Symbols {
        self.symbols_so_far().get_or_init(|| Symbols::read(&Vec::from_iter(self.symbol_files())))
    }

    /// In the order of their addresses.
    pub fn symbols(&self) -> &[Symbol<'_>] {
        self.symbol_table().all()
    }

    pub fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        self.symbol_table().at(address).or_else(|| self.separate().and_then(|_| self.symbol_table().at(address)))
    }

    /// Whether gold linked it, which drops the symbols of the functions that it folds.
    pub fn is_linked_by_gold(&self) -> bool {
        self.elf.section(".note.gnu.gold-version").is_some()
    }

    /// All the symbols that start at these addresses of a linked file.
    pub fn symbols_starting_at(&self, addresses: &[u64]) -> Vec<Symbol<'_>> {
        let Some(table) = self.symbols_so_far().get() else {
            return self.symbol_files().flat_map(|elf| symbols::scan_at(elf, addresses)).collect();
        };
        let at = |address: &u64| {
            let from = &table.all()[table.all().partition_point(|symbol| symbol.address < *address)..];
            &from[..from.partition_point(|symbol| symbol.address == *address)]
        };
        addresses.iter().flat_map(at).copied().collect()
    }

    pub fn symbol_named(&self, name: &str) -> Option<Symbol<'_>> {
        self.symbol_table().named(name)
    }

    /// A symbol that other modules can bind to.
    pub fn exported_symbol(&self, name: &str) -> Option<Symbol<'_>> {
        self.exported.get_or_init(|| symbols::exported(&self.elf)).named(name)
    }

    pub fn dynamic(&self) -> &Dynamic {
        self.dynamic.get_or_init(|| Dynamic::read(&self.elf).unwrap_or_default())
    }

    /// Whether a symbol is private to the C or C++ runtime, also where that was linked into the program.
    pub fn is_runtimes_static(&self, symbol: &Symbol<'_>) -> bool {
        let mut files = [&self.elf].into_iter().chain(self.separate().map(|(_, elf)| elf));
        !symbol.global
            && (is_runtime_library(&self.file_name()) || files.any(|elf| symbols::is_from_runtime(elf, symbol)))
    }

    /// Whether it is an IFUNC: its address is that of a function which returns the real one.
    pub fn is_indirect(&self, symbol: &Symbol<'_>) -> bool {
        let read = || {
            self.separate();
            self.symbol_files().flat_map(symbols::indirect).collect()
        };
        self.indirect.get_or_init(read).contains(&symbol.address)
    }

    /// Like [`Image::symbol_named`], but cheaper for a single name, and only in the binary itself.
    pub fn scan_for_symbol<'a>(&'a self, name: &'a str) -> Option<Symbol<'a>> {
        symbols::scan(&self.elf, name)
    }

    /// How to find the caller's registers at this address.
    pub fn unwind_row(&self, address: u64) -> Option<UnwindRow> {
        let cfi = self.cfi.get_or_init(|| Cfi::new(&self.elf));
        cfi.row(address, || self.separate().map_or(&self.elf, |(_, elf)| elf))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.fmt(f)
    }
}
