//! Thread-local storage: glibc's on x86-64, and the emulated kind that JIT-compiled kernels use.

use std::sync::OnceLock;

use offsight_resolver::{Code, Outcome};

use crate::{LoadedModule, Process, memory, refusal};

/// A number that only the runtime's libraries can tell.
#[derive(Clone, Copy)]
enum Fact {
    ModuleIdOffset,
    StaticBlockOffset,
    KeyTableOffset,
    EmulationKey,
}

const FACTS: [(Fact, &str); 4] = [
    (Fact::ModuleIdOffset, "_thread_db_link_map_l_tls_modid"),
    (Fact::StaticBlockOffset, "_thread_db_link_map_l_tls_offset"),
    (Fact::KeyTableOffset, "_thread_db_pthread_specific"),
    (Fact::EmulationKey, "emutls_pthread_key"),
];

#[derive(Default)]
pub(crate) struct Facts([OnceLock<Option<u64>>; FACTS.len()]);

impl Process {
    /// What a recording must give back from [`Target::recorded_fact`](crate::Target::recorded_fact).
    pub fn facts_to_record(&self) -> Vec<(String, u64)> {
        FACTS.iter().filter_map(|(fact, name)| Some((name.to_string(), self.fact(*fact)?))).collect()
    }

    fn fact(&self, fact: Fact) -> Option<u64> {
        let name = FACTS[fact as usize].1;
        let look_up = || match fact {
            Fact::EmulationKey => {
                self.int_in(&["libintelocl"], name, 0).or_else(|| self.int_in(&["libgcc_s"], "emutls_key", 0))
            }
            // glibc describes a member for debuggers with three ints: its size, its count and its offset.
            _ => self.int_in(&["libc.", "libc-", "libpthread"], name, 8),
        };
        *self.facts.0[fact as usize].get_or_init(|| self.target().recorded_fact(name).or_else(look_up))
    }

    /// The 32-bit number at an offset from a symbol of a library whose name starts in one of these ways.
    fn int_in(&self, libraries: &[&str], symbol: &str, offset: u64) -> Option<u64> {
        let is_wanted =
            |loaded: &&LoadedModule| libraries.iter().any(|start| loaded.image.file_name().starts_with(start));
        self.target().modules().iter().filter(is_wanted).find_map(|loaded| {
            let address = loaded.image.scan_for_symbol(symbol)?.address.wrapping_add(loaded.bias).wrapping_add(offset);
            memory::number(self.target(), address, 4).ok().map(|number| number as u64)
        })
    }

    /// Where a module's thread-local variables start, for the thread with this thread pointer.
    pub(crate) fn thread_local_block(&self, loaded: &LoadedModule, thread_pointer: u64) -> Outcome<u64> {
        let target = self.target();
        let unknown = || {
            refusal(
                Code::Unsupported,
                format!("cannot find the thread-local variables of {}", loaded.image.file_name()),
            )
            .help("this needs the glibc that the program ran with; name its folder with `--sysroot`")
        };
        if target.modules().first().is_some_and(|executable| std::sync::Arc::ptr_eq(&executable.image, &loaded.image)) {
            let segment = loaded.image.elf().thread_locals().ok_or_else(unknown)?;
            let padding = segment.address.wrapping_add(segment.memory_size).wrapping_neg() % segment.alignment.max(1);
            return Ok(thread_pointer.wrapping_sub(segment.memory_size).wrapping_sub(padding));
        }
        let link_map = loaded.link_map.ok_or_else(unknown)?;
        let member = |fact| memory::word(target, link_map.wrapping_add(self.fact(fact).ok_or_else(unknown)?));
        if let Ok(offset) = member(Fact::StaticBlockOffset)
            && offset.cast_signed() > 0
        {
            return Ok(thread_pointer.wrapping_sub(offset));
        }
        // The dynamic thread vector has two words for each module, after an entry that holds its length.
        let (id, vector) = (member(Fact::ModuleIdOffset)?, memory::word_at(target, thread_pointer, 1)?);
        let is_listed = (1..=memory::word(target, vector.wrapping_sub(16))?).contains(&id);
        match if is_listed { memory::word_at(target, vector, id.wrapping_mul(2))? } else { 0 } {
            0 | u64::MAX => {
                let message =
                    format!("this thread has not used the thread-local variables of {} yet", loaded.image.file_name());
                Err(refusal(Code::Undefined, message))
            }
            block => Ok(block),
        }
    }

    /// The address of the object that controls an emulated thread-local variable.
    pub(crate) fn emulation_control(loaded: &LoadedModule, name: &str) -> Option<u64> {
        Some(loaded.image.symbol_named(&format!("__emutls_v.{name}"))?.address.wrapping_add(loaded.bias))
    }

    /// The address of an emulated thread-local variable. `None` if this thread has no copy of it.
    pub(crate) fn emulated_thread_local(
        &self,
        loaded: &LoadedModule,
        name: &str,
        thread_pointer: u64,
    ) -> Outcome<Option<u64>> {
        let target = self.target();
        let Some(control) = Process::emulation_control(loaded, name) else { return Ok(None) };
        let (key, table) = self.fact(Fact::EmulationKey).zip(self.fact(Fact::KeyTableOffset)).ok_or_else(|| {
            refusal(
                Code::UnknownWorkItem,
                "the work-item's state cannot be found without the OpenCL runtime's and glibc's symbols",
            )
            .help("name the folder that holds libintelocl.so and libc.so.6 with `--sysroot`")
        })?;
        let index = memory::word_at(target, control, 2)?;
        // glibc keeps a thread's keys in blocks of 32, each a sequence number and a value.
        let block = memory::word_at(target, thread_pointer.wrapping_add(table), key / 32)?;
        let array = if block == 0 { 0 } else { memory::word_at(target, block, key % 32 * 2 + 1)? };
        if array == 0 || index == 0 || index > memory::word_at(target, array, 1)? {
            return Ok(None);
        }
        Ok(Some(memory::word_at(target, array, index.wrapping_add(1))?).filter(|address| *address != 0))
    }
}
