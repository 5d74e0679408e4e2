//! Thread-local storage: glibc's, and the emulated kind that JIT-compiled kernels use.

mod access;

use offsight_resolver::{Cause, Code, Outcome};

use crate::facts::{Fact, Facts};
use crate::{LoadedModule, Process, Registers, memory, refusal};

/// Each part of glibc's list of modules with thread-locals has 62 or more of them.
const MAX_SLOT_LISTS: usize = 1024;
const MAX_FRAMES: usize = 64;

impl Process {
    fn fact(&self, fact: Fact) -> Option<u64> {
        self.linker.facts.get(self.target(), fact)
    }

    /// The generation of the dynamic thread vectors in which the module with this number was loaded.
    fn generation_of(&self, list: u64, mut id: u64) -> Outcome<Option<u64>> {
        // A part has its length, the next part, and then a generation and a `link_map` for each module.
        let mut part = memory::word(self.target(), list)?;
        for _ in 0..MAX_SLOT_LISTS {
            let length = memory::word(self.target(), part)?;
            if id < length {
                return memory::word_at(self.target(), part, id.wrapping_mul(2).wrapping_add(2)).map(Some);
            }
            (id, part) = (id - length, memory::word_at(self.target(), part, 1)?);
        }
        Ok(None)
    }

    /// Whether one of the thread's frames has been given the address of one of the library's thread-locals.
    fn has_accessed(&self, library: &LoadedModule, thread_pointer: u64) -> bool {
        let has_pointer = |it: Registers| it.word(self.machine.thread_pointer) == Some(thread_pointer);
        let thread = (0..self.threads.len()).find(|thread| self.target().registers(*thread).is_some_and(has_pointer));
        let slots = self.linker.own_thread_local_slots(library);
        let calls = thread.into_iter().flat_map(|thread| self.calls(thread));
        let own =
            calls.filter(|call| !call.state.is_guessed && call.loaded().is_some_and(|it| it.bias == library.bias));
        let mut addresses = own.take(MAX_FRAMES).filter_map(|call| call.file_address());
        addresses.any(|address| access::precedes(&library.image, &slots, address) == Some(true))
    }

    /// Where a module's thread-local variables start, for the thread with this thread pointer.
    pub(crate) fn thread_local_block(&self, loaded: &LoadedModule, thread_pointer: u64) -> Outcome<u64> {
        let target = self.target();
        let unknown = || {
            refusal(
                Code::Unsupported,
                format!("cannot find the thread-local variables of {}", loaded.image.file_name()),
            )
            .because(Cause::MissingLibrary)
            .help("this needs the glibc that the program ran with")
        };
        if target.modules().first().is_some_and(|executable| std::sync::Arc::ptr_eq(&executable.image, &loaded.image)) {
            let segment = loaded.image.elf().thread_locals().ok_or_else(unknown)?;
            let layout = [segment.address, segment.memory_size, segment.alignment];
            return Ok((self.machine.executables_thread_locals)(thread_pointer, layout));
        }
        let link_map = loaded.link_map.ok_or_else(unknown)?;
        let member = |fact| memory::word(target, link_map.wrapping_add(self.fact(fact).ok_or_else(unknown)?));
        if let Ok(offset) = member(Fact::StaticBlockOffset)
            && offset.cast_signed() > 0
        {
            return Ok(thread_pointer.wrapping_add(self.machine.thread_local_start(offset)));
        }
        // The dynamic thread vector has two words for each module, after an entry that holds its length.
        let vector = memory::word_at(target, thread_pointer, (!self.machine.has_thread_locals_above).into());
        let (id, vector) = (member(Fact::ModuleIdOffset)?, vector?);
        let is_listed = (1..=memory::word(target, vector.wrapping_sub(16))?).contains(&id);
        // A thread catches up with `dlclose` only at its next access. Until then, the entry is that of whichever module
        // had this number before.
        let is_current = match self.fact(Fact::SlotList) {
            Some(list) => self.generation_of(list, id)?.ok_or_else(unknown)? <= memory::word(target, vector)?,
            // A snapshot may hold a thread's block without that list.
            None if Facts::is_recorded(target, Fact::ModuleIdOffset) => {
                if self.linker.may_have_closed() && !self.has_accessed(loaded, thread_pointer) {
                    let message = format!(
                        "this snapshot does not show whether the thread's variables are those of {}, or of a library that was closed before",
                        loaded.image.file_name()
                    );
                    return Err(refusal(Code::Ambiguous, message).help("open the core, or make the snapshot again"));
                }
                true
            }
            None => return Err(unknown()),
        };
        match if is_listed && is_current { memory::word_at(target, vector, id.wrapping_mul(2))? } else { 0 } {
            0 | u64::MAX => {
                let message =
                    format!("this thread has not used the thread-local variables of {} yet", loaded.image.file_name());
                Err(refusal(Code::Undefined, message)
                    .help("it gets its own copies at its first use; choose a thread that has them"))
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
            .because(Cause::MissingLibrary)
            .help("this needs the libintelocl.so and libc.so.6 that the program ran with")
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
