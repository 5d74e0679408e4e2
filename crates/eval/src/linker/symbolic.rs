//! Whether a library's references to a name that it exports stay inside it.
//!
//! `-Bsymbolic-functions`, `--dynamic-list` and `-fno-semantic-interposition` bind them early, and leave no mark. Only
//! the library's code shows it. That is read only when the dynamic linker would choose another module's copy.

use offsight_image::{Export, Image, SlotKind, Symbol, SymbolKind, is_runtime_library};
use offsight_machine::{Base, Destination, Flow, Purpose};
use rustc_hash::FxHashMap;

use super::{Bound, Linker};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reference {
    None,
    /// Its address is taken, but that may be meant as the end of an array before it.
    Likely,
    Certain,
}

/// A library's references to its own exports that do not go through the dynamic linker.
#[derive(Default)]
pub(super) struct References(FxHashMap<(SymbolKind, u64), Reference>);

/// Whether an address in an exported object could be meant as something else. Linkers turn a load from the GOT into a
/// `lea`, so most early-bound uses of a variable only take its address.
fn has_other_meaning(image: &Image, export: &Symbol<'_>, address: u64) -> bool {
    if address != export.address {
        return false;
    }
    let all = image.symbols();
    let (before, after) = all.split_at(all.partition_point(|symbol| symbol.address < address));
    let ends_array = before.iter().rev().take(4).any(|it| it.size > 8 && it.address.wrapping_add(it.size) == address);
    let has_private_alias = after.iter().take_while(|it| it.address == address).any(|it| !it.global);
    ends_array || has_private_alias || export.kind == SymbolKind::Function
}

impl References {
    fn find(image: &Image) -> References {
        let (dynamic, mut found) = (image.dynamic(), References::default());
        let mut exports: Vec<_> = dynamic.exports().filter(|it| !it.is_protected).map(|it| it.symbol).collect();
        exports.sort_unstable_by_key(|symbol| (symbol.kind == SymbolKind::ThreadLocal, symbol.address));
        let (plain, thread_locals) = exports.split_at(exports.partition_point(|it| it.kind != SymbolKind::ThreadLocal));
        let mut note = |is_thread_local, address: u64, reference: Reference, from: u64| {
            let all = if is_thread_local { thread_locals } else { plain };
            let Some(symbol) = all[..all.partition_point(|symbol| symbol.address <= address)].last() else { return };
            let is_hit = match symbol.kind {
                // A function may call itself directly whatever the flags.
                SymbolKind::Function => address == symbol.address && from.wrapping_sub(symbol.address) >= symbol.size,
                _ => address - symbol.address < symbol.size,
            };
            if is_hit {
                let is_only_meaning = !is_thread_local && !has_other_meaning(image, symbol, address);
                let reference = if is_only_meaning { Reference::Certain } else { reference };
                let known = found.0.entry((symbol.kind, symbol.address)).or_insert(reference);
                *known = reference.max(*known);
            }
        };
        for (slot, addend) in dynamic.own_slots() {
            match slot.kind {
                SlotKind::TlsOffset | SlotKind::TlsDescriptor if addend != 0 => {
                    note(true, addend, Reference::Certain, 0)
                }
                // Offset 0 is also how code asks for the start of the module's block.
                SlotKind::TlsOffset | SlotKind::TlsDescriptor => note(true, 0, Reference::Likely, 0),
                SlotKind::TlsModule => match image.elf().word_at(slot.address.wrapping_add(8)) {
                    Some(offset @ 1..) => note(true, offset, Reference::Certain, 0),
                    _ => note(true, 0, Reference::Likely, 0),
                },
                _ => note(false, addend, Reference::Likely, slot.address),
            }
        }
        let Some(machine) = image.machine() else { return found };
        for (start, code) in image.elf().code() {
            machine.decoder.decode(&code, start, &mut |instruction| {
                if let Flow::Call(Destination::At(to)) | Flow::Jump(Destination::At(to)) | Flow::Branch(to) =
                    instruction.flow
                {
                    note(false, to, Reference::Certain, instruction.address);
                } else if let Some(access) = instruction.access.filter(|access| access.base == Base::Code) {
                    let reference =
                        if access.purpose == Purpose::Address { Reference::Likely } else { Reference::Certain };
                    note(false, access.offset.cast_unsigned(), reference, instruction.address);
                }
            });
        }
        found
    }

    fn to(&self, export: &Export<'_>) -> Reference {
        *self.0.get(&(export.symbol.kind, export.symbol.address)).unwrap_or(&Reference::None)
    }
}

impl Linker {
    /// Binds a name that the library `from` exports itself. `by_linker` gives the dynamic linker's choice.
    pub(super) fn unless_bound_inside<'a>(
        &'a self,
        from: usize,
        own: Export<'a>,
        by_linker: impl FnOnce() -> Bound<'a>,
    ) -> Bound<'a> {
        let (dynamic, inside) = (self.dynamic(from), Bound::Export(from, own));
        let has_slot = dynamic.slots(own.symbol.name).next().is_some();
        let is_function = own.symbol.kind == SymbolKind::Function;
        // GNU ld leaves a unique symbol to the dynamic linker even with `-Bsymbolic`.
        if !has_slot && !own.is_unique && (own.is_protected || dynamic.is_symbolic()) {
            return inside;
        }
        let chosen = by_linker();
        // The copies of an inline function are alike, so its library's code need not be read.
        if chosen.module() == Some(from) || has_slot && (own.is_weak || !is_function) {
            return chosen;
        }
        if own.is_protected {
            return if has_slot { chosen } else { inside };
        }
        let references = self.state(from).references.get_or_init(|| References::find(&self.loaded(from).image));
        let unknown = |why: &str| Bound::Unknown(format!("another module defines it too, and {why}"));
        if has_slot {
            return match references.to(&own) {
                Reference::Certain => unknown("this one calls both, as `-fno-semantic-interposition` makes it"),
                _ => chosen,
            };
        }
        let is_alike = |other: &Export<'_>| {
            (other.symbol.kind == SymbolKind::Function) == is_function
                && !other.is_protected
                && other.is_unique == own.is_unique
                && (other.is_weak == own.is_weak || !is_function)
        };
        let leaves_some_open = dynamic.preemptible().any(|other| is_alike(&other));
        // A `--dynamic-list` that leaves out a variable mostly leaves out functions too.
        let is_telling = |other: &Export<'_>| is_alike(other) || !is_function && !leaves_some_open;
        let strongest = dynamic.exports().filter(is_telling).map(|other| references.to(&other)).max();
        let binds_some = strongest == Some(Reference::Certain);
        // Code that asks for the start of the module's thread-local block says nothing of the variable there.
        let may_bind_some = binds_some
            || dynamic
                .exports()
                .filter(is_alike)
                .any(|other| other.symbol.kind == SymbolKind::Data && references.to(&other) == Reference::Likely);
        match references.to(&own) {
            Reference::Certain => inside,
            Reference::Likely if !leaves_some_open || binds_some || is_function => inside,
            // A list leaves no trace at all in a library that uses only what is listed. The runtime is linked with none.
            Reference::None
                if is_runtime_library(&self.name(from))
                    && !may_bind_some
                    && (leaves_some_open || !is_function && !dynamic.is_symbolic()) =>
            {
                chosen
            }
            _ => {
                let why = "another module defines it too, and this one's code does not show whether it was linked to prefer its own";
                match chosen {
                    Bound::Export(other, theirs) => Bound::Either([(from, own), (other, theirs)], why.into()),
                    Bound::Either(both, _) if both.iter().any(|(index, _)| *index == from) => chosen,
                    _ => Bound::Unknown(why.into()),
                }
            }
        }
    }
}
