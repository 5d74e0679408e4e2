//! Numbers that only the runtime's libraries can tell. A snapshot leaves those out, and records the numbers.

use std::sync::OnceLock;

use crate::{LoadedModule, Target, memory};

#[derive(Clone, Copy)]
pub(crate) enum Fact {
    ModuleIdOffset,
    StaticBlockOffset,
    /// The address of the pointer to the list that has each module's generation.
    SlotList,
    KeyTableOffset,
    EmulationKey,
    /// Only where the descriptor lies below the thread pointer.
    DescriptorSize,
}

const FACTS: [(Fact, &str); 6] = [
    (Fact::ModuleIdOffset, "_thread_db_link_map_l_tls_modid"),
    (Fact::StaticBlockOffset, "_thread_db_link_map_l_tls_offset"),
    (Fact::SlotList, "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list"),
    (Fact::KeyTableOffset, "_thread_db_pthread_specific"),
    (Fact::EmulationKey, "emutls_pthread_key"),
    (Fact::DescriptorSize, "_thread_db_sizeof_pthread"),
];
const GLIBC: [&str; 3] = ["libc.", "libc-", "libpthread"];

#[derive(Default)]
pub(crate) struct Facts([OnceLock<Option<u64>>; FACTS.len()]);

/// The address of a symbol in a library whose name starts in one of these ways.
fn address_in(target: &dyn Target, libraries: &[&str], symbol: &str) -> Option<u64> {
    let is_wanted = |loaded: &&LoadedModule| libraries.iter().any(|start| loaded.image.file_name().starts_with(start));
    let mut wanted = target.modules().iter().filter(is_wanted);
    wanted.find_map(|loaded| Some(loaded.image.scan_for_symbol(symbol)?.address.wrapping_add(loaded.bias)))
}

fn int_in(target: &dyn Target, libraries: &[&str], symbol: &str, offset: u64) -> Option<u64> {
    Some(memory::number(target, address_in(target, libraries, symbol)?.wrapping_add(offset), 4).ok()? as u64)
}

fn find(target: &dyn Target, fact: Fact, name: &str) -> Option<u64> {
    // glibc describes a member for debuggers with three ints: its size, its count and its offset.
    let offset = || int_in(target, &GLIBC, name, 8);
    match fact {
        Fact::EmulationKey => {
            int_in(target, &["libintelocl"], name, 0).or_else(|| int_in(target, &["libgcc_s"], "emutls_key", 0))
        }
        Fact::SlotList => {
            let through_libc = || memory::word(target, address_in(target, &GLIBC, "__nptl_rtld_global")?).ok();
            let globals = address_in(target, &["ld-"], "_rtld_global").or_else(through_libc)?;
            Some(globals.wrapping_add(offset()?))
        }
        Fact::DescriptorSize => target.machine().has_thread_locals_above.then(|| int_in(target, &GLIBC, name, 0))?,
        _ => offset(),
    }
}

impl Facts {
    pub fn get(&self, target: &dyn Target, fact: Fact) -> Option<u64> {
        let name = FACTS[fact as usize].1;
        *self.0[fact as usize].get_or_init(|| target.recorded_fact(name).or_else(|| find(target, fact, name)))
    }

    /// Whether the target is a recording that has this fact.
    pub fn is_recorded(target: &dyn Target, fact: Fact) -> bool {
        target.recorded_fact(FACTS[fact as usize].1).is_some()
    }

    pub fn all(&self, target: &dyn Target) -> Vec<(String, u64)> {
        FACTS.iter().filter_map(|(fact, name)| Some((name.to_string(), self.get(target, *fact)?))).collect()
    }

    /// The member of a module's `link_map` whose offset the fact is.
    pub fn link_map_member(&self, target: &dyn Target, module: &LoadedModule, offset: Fact) -> Option<u64> {
        memory::word(target, module.link_map?.wrapping_add(self.get(target, offset)?)).ok()
    }
}
