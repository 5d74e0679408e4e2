//! The program's functions that the sandbox replaces, in its own copy of their code.

use std::ops::Range;

use offsight_image::{Symbol, SymbolKind};
use offsight_machine::native::TRAP;
use offsight_target::LoadedModule;
use rustc_hash::FxHashMap;

use super::{processor, stub};

#[derive(Clone, Copy, PartialEq)]
pub enum Hook {
    /// Goes on in the stub.
    Jump(u64),
    Terminate,
    /// `__assert_fail(text, file, line, function)`.
    Assert,
    /// libstdc++'s `__glibcxx_assert_fail(file, line, function, text)`.
    LibraryAssert,
    /// Ends the call, which did this.
    End(&'static str),
}

const ALLOCATOR: [(u64, &str); 8] = [
    (stub::MALLOC, "malloc"),
    (stub::FREE, "free cfree free_sized sdallocx dallocx"),
    (stub::CALLOC, "calloc"),
    (stub::REALLOC, "realloc"),
    (stub::MEMALIGN, "memalign aligned_alloc"),
    (stub::POSIX_MEMALIGN, "posix_memalign"),
    (stub::VALLOC, "valloc pvalloc"),
    (stub::USABLE_SIZE, "malloc_usable_size"),
];

/// An allocator such as jemalloc has its own `new` and `delete`, which do not go through `malloc`.
const OPERATORS: [(u64, &str, &str); 3] = [
    (stub::MALLOC, "_Znwm _Znam", " RKSt9nothrow_t"),
    (stub::ALIGNED_NEW, "_Znwm _Znam", "St11align_val_t St11align_val_tRKSt9nothrow_t"),
    (stub::FREE, "_ZdlPv _ZdaPv", " m RKSt9nothrow_t St11align_val_t mSt11align_val_t St11align_val_tRKSt9nothrow_t"),
];

const ENDINGS: [(&str, Hook); 9] = [
    ("_ZSt9terminatev", Hook::Terminate),
    ("_ZN9__gnu_cxx27__verbose_terminate_handlerEv", Hook::Terminate),
    ("__assert_fail", Hook::Assert),
    ("_ZSt21__glibcxx_assert_failPKciS0_S0_", Hook::LibraryAssert),
    ("abort", Hook::End("called `abort`")),
    ("exit", Hook::End("called `exit`")),
    ("__stack_chk_fail", Hook::End("overwrote its own stack")),
    ("__chk_fail", Hook::End("overflowed a buffer")),
    ("__cxa_pure_virtual", Hook::End("called a pure virtual function")),
];

#[derive(Default)]
pub struct Hooks {
    /// The modules that were searched, by their image's address.
    searched: Vec<usize>,
    /// With the bytes that replace the function's first.
    by_address: FxHashMap<u64, (Hook, Vec<u8>)>,
}

impl Hooks {
    /// Finds a module's hooks, once. An executable may hold its libraries, and then exports none of this.
    pub fn search(&mut self, module: &LoadedModule, is_executable: bool) {
        let key = std::sync::Arc::as_ptr(&module.image) as usize;
        if module.is_device || self.searched.contains(&key) {
            return;
        }
        self.searched.push(key);
        let find = |name: &str| {
            let found =
                if is_executable { module.image.symbol_named(name) } else { module.image.exported_symbol(name) };
            found.filter(|symbol| {
                symbol.kind == SymbolKind::Function && symbol.global && !module.image.is_indirect(symbol)
            })
        };
        let mut found: Vec<(Option<Symbol<'_>>, Hook)> =
            ENDINGS.iter().map(|(name, hook)| (find(name), *hook)).collect();
        if find("malloc").is_some() {
            for (to, names) in ALLOCATOR {
                found.extend(names.split(' ').map(|name| (find(name), Hook::Jump(to))));
            }
            for (to, names, suffixes) in OPERATORS {
                let full =
                    names.split(' ').flat_map(|name| suffixes.split(' ').map(move |suffix| format!("{name}{suffix}")));
                found.extend(full.map(|name| (find(&name), Hook::Jump(to))));
            }
        }
        for (symbol, hook) in found.into_iter().filter_map(|(symbol, hook)| Some((symbol?, hook))) {
            let patch = match hook {
                Hook::Jump(to) if symbol.size >= processor::jump(to).len() as u64 => processor::jump(to),
                _ => TRAP.into(),
            };
            self.by_address.insert(symbol.address.wrapping_add(module.bias), (hook, patch));
        }
    }

    /// Patches a copy of the memory in a range.
    pub fn apply(&self, range: Range<u64>, copy: &mut [u8]) {
        for (start, (_, patch)) in self.by_address.iter().filter(|(start, _)| **start < range.end) {
            for (address, byte) in (*start..).zip(patch).filter(|(address, _)| range.contains(address)) {
                copy[(address - range.start) as usize] = *byte;
            }
        }
    }

    pub fn at(&self, address: u64) -> Option<Hook> {
        self.by_address.get(&address).map(|(hook, _)| *hook)
    }
}
