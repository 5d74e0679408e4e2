//! The dynamic linker's own answers, in a module's global offset table.

use offsight_image::{Export, Slot, SlotKind, SymbolKind};
use offsight_resolver::Use;

use super::{Bound, EXECUTABLE, Linker};
use crate::facts::Fact;
use crate::{LoadedModule, memory};

impl Linker {
    /// What the module's slots for a name hold. `None` if it has none that is filled in and can be read.
    pub(super) fn in_got<'a>(&'a self, from: usize, name: &'a str, purpose: Use) -> Option<Bound<'a>> {
        let slot = |kind| self.dynamic(from).slots(name).find(|slot| slot.kind == kind);
        // A call that is not bound yet will go by the scopes as they are now, whatever the function's address is.
        if let Some(call) = slot(SlotKind::Call).filter(|_| purpose == Use::Call) {
            return self.in_address_slot(from, call, name, purpose);
        }
        if let Some(address) = slot(SlotKind::Address) {
            return self.in_address_slot(from, address, name, purpose);
        }
        self.dynamic(from).slots(name).find_map(|slot| self.in_thread_local_slot(from, slot, name))
    }

    /// The export that one of the module's slots for a name leads straight to.
    pub(super) fn export_in_got<'a>(&'a self, from: usize, name: &'a str) -> Option<Bound<'a>> {
        self.dynamic(from).slots(name).find_map(|slot| match slot.kind {
            SlotKind::Address | SlotKind::Call => self.export_at(self.content(from, slot.address)?, name),
            _ => self.in_thread_local_slot(from, slot, name),
        })
    }

    fn export_at<'a>(&'a self, value: u64, name: &str) -> Option<Bound<'a>> {
        let index = self.hosts().find(|index| self.holds(*index, value))?;
        let address = value.wrapping_sub(self.loaded(index).bias);
        let is_meant = |export: &Export<'_>| export.symbol.address == address && !export.is_indirect;
        Some(Bound::Export(index, self.dynamic(index).versions_of(name).find(is_meant)?))
    }

    fn content(&self, from: usize, address: u64) -> Option<u64> {
        memory::word(&*self.target, address.wrapping_add(self.loaded(from).bias)).ok()
    }

    fn holds(&self, index: usize, address: u64) -> bool {
        let (loaded, address) = (self.loaded(index), address.wrapping_sub(self.loaded(index).bias));
        loaded.image.elf().loads().any(|segment| address.wrapping_sub(segment.address) < segment.memory_size)
    }

    /// Whether a call's slot still leads back into the PLT, as it does until the first call.
    pub(super) fn is_unbound(&self, from: usize, slot: &Slot) -> bool {
        let own = self.loaded(from);
        let stored = own.image.elf().word_at(slot.address).unwrap_or(0);
        slot.kind == SlotKind::Call
            && self.content(from, slot.address).is_some_and(|it| it == stored || it == stored.wrapping_add(own.bias))
    }

    /// The addresses, in its file, of the slots with which a library asks for its own thread-locals.
    pub(crate) fn own_thread_local_slots(&self, library: &LoadedModule) -> Vec<u64> {
        let Some(from) = self.hosts().find(|index| std::ptr::eq(self.loaded(*index), library)) else {
            return Vec::new();
        };
        let dynamic = self.dynamic(from);
        let mut slots: Vec<Slot> = dynamic.own_slots().map(|(slot, _)| slot).collect();
        for export in dynamic.preemptible().filter(|export| export.symbol.kind == SymbolKind::ThreadLocal) {
            if self.resolve(from, export.symbol.name, Use::Address).module() == Some(from) {
                slots.extend(dynamic.slots(export.symbol.name));
            }
        }
        slots.retain(|slot| matches!(slot.kind, SlotKind::TlsModule | SlotKind::TlsDescriptor));
        slots.iter().map(|slot| slot.address).collect()
    }

    fn in_address_slot<'a>(&'a self, from: usize, slot: &Slot, name: &'a str, purpose: Use) -> Option<Bound<'a>> {
        let value = self.content(from, slot.address)?;
        if self.is_unbound(from, slot) {
            return None;
        }
        if value == 0 {
            return self.dynamic(from).is_optional(name).then_some(Bound::Nothing);
        }
        if let Some(export) = self.export_at(value, name) {
            return Some(export);
        }
        if self.canonical_entry(name) == Some(value) {
            return Some(self.resolve_in_executable(name, purpose));
        }
        // The slot of an indirect function holds the code that it chose, which may be in any module.
        match self.search(from, name, purpose) {
            found @ Bound::Export(_, Export { is_indirect: true, .. }) => Some(found),
            _ if !self.hosts().any(|index| self.holds(index, value)) => Some(Bound::Outside(value)),
            _ => Some(Bound::Unknown(format!("its GOT holds {value:#x}, where nothing has that name"))),
        }
    }

    fn canonical_entry(&self, name: &str) -> Option<u64> {
        Some(self.dynamic(EXECUTABLE).canonical_address(name)?.wrapping_add(self.loaded(EXECUTABLE).bias))
    }

    /// A PLT entry of the executable leads where the executable's own calls do.
    fn resolve_in_executable<'a>(&'a self, name: &'a str, purpose: Use) -> Bound<'a> {
        let call = self.dynamic(EXECUTABLE).slots(name).find(|slot| slot.kind == SlotKind::Call);
        // A damaged slot could lead to the entry again.
        let call = call.filter(|call| self.content(EXECUTABLE, call.address) != self.canonical_entry(name));
        self.canonical(name, purpose)
            .or_else(|| self.in_address_slot(EXECUTABLE, call?, name, Use::Call))
            .unwrap_or_else(|| self.search(EXECUTABLE, name, Use::Call))
    }

    fn in_thread_local_slot<'a>(&'a self, from: usize, slot: &Slot, name: &'a str) -> Option<Bound<'a>> {
        let machine = self.target.machine();
        let (value, is_module) = match slot.kind {
            SlotKind::TlsModule => (self.content(from, slot.address)?, true),
            SlotKind::TlsOffset => (self.content(from, slot.address)?, false),
            // The argument is a distance from the thread pointer, or points at a module's number and an offset.
            SlotKind::TlsDescriptor => match self.content(from, slot.address.wrapping_add(8))? {
                distance if distance.cast_signed() < 0 => (distance, false),
                index if let Ok(number) = memory::word(&*self.target, index) => (number, true),
                distance => (Some(distance).filter(|_| machine.has_thread_locals_above)?, false),
            },
            _ => return None,
        };
        let member = |index: usize, fact| self.facts.link_map_member(&*self.target, self.loaded(index), fact);
        self.hosts().find_map(|index| {
            let export = self.dynamic(index).export(name, None)?;
            let is_meant = match export.symbol.kind {
                SymbolKind::ThreadLocal if is_module => member(index, Fact::ModuleIdOffset)? == value,
                SymbolKind::ThreadLocal => {
                    let block = member(index, Fact::StaticBlockOffset).filter(|offset| offset.cast_signed() > 0)?;
                    export.symbol.address.wrapping_add(machine.thread_local_start(block)) == value
                }
                _ => false,
            };
            // With `--dynamic-list`, lld may pair the number of whichever module is found with the library's own offset.
            let offset = || self.content(from, slot.address.wrapping_add(8));
            if is_meant && slot.kind == SlotKind::TlsModule && offset().is_some_and(|it| it != export.symbol.address) {
                return Some(Bound::Unknown(format!("its GOT leads to another variable of `{}`", self.name(index))));
            }
            is_meant.then_some(Bound::Export(index, export))
        })
    }

    /// Whether the module's calls are bound when they are first made. `None` if it makes none through a PLT.
    pub(super) fn is_lazy(&self, from: usize) -> Option<bool> {
        Some(self.content(from, self.dynamic(from).resolver_slot()?)? != 0)
    }

    /// Reads the GOT of a module, so that a recording target can note it.
    pub(super) fn read_got(&self, index: usize) {
        self.is_lazy(index);
        for slot in self.dynamic(index).all_slots() {
            match slot.kind {
                SlotKind::Copy | SlotKind::Data => {}
                SlotKind::TlsDescriptor => {
                    let argument = self.content(index, slot.address.wrapping_add(8));
                    argument.map(|address| memory::word(&*self.target, address));
                }
                SlotKind::TlsModule => _ = [0, 8].map(|word| self.content(index, slot.address.wrapping_add(word))),
                _ => _ = self.content(index, slot.address),
            }
        }
        for fact in [Fact::ModuleIdOffset, Fact::StaticBlockOffset] {
            self.facts.link_map_member(&*self.target, self.loaded(index), fact);
        }
    }
}
