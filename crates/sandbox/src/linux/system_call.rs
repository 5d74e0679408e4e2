//! No system call is carried out. The few that touch nothing outside the process are imitated.

use offsight_resolver::{Code, Outcome};

use super::execution::Execution;
use super::layout::{HEAP_SIZE, HEAP_STATE, page_size};

const FUTEX_OPERATION: i32 = !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);

impl Execution<'_> {
    pub fn system_call(&mut self) -> Outcome<()> {
        let (number, [first, second, third, fourth]) = self.state.system_call();
        let flags = fourth as i32;
        let result = match (number, second as i32 & FUTEX_OPERATION) {
            // No other thread is here to wake.
            (libc::SYS_futex, libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) => 0,
            (libc::SYS_futex, _) => {
                return Err(self
                    .failure(Code::SystemCall, "would wait for a lock or another thread, in the system call `futex`")
                    .help("no other thread runs during a call, so a lock that was held at the stop stays held"));
            }
            (libc::SYS_mmap, _)
                if flags & libc::MAP_ANONYMOUS != 0 && flags & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) == 0 =>
            {
                self.allocate_pages(second)?
            }
            (libc::SYS_munmap | libc::SYS_mprotect, _) if self.machine.is_in_heap(first) => 0,
            // libc++ asks for this when it first initialises a static variable.
            (libc::SYS_gettid, _) if let Some(id) = self.call.thread_id => id.into(),
            // A break below the one that was asked for means failure, after which allocators turn to `mmap`.
            (libc::SYS_brk, _) if first != 0 => 0,
            (number, _) => {
                let name =
                    syscalls::Sysno::new(number as usize).map_or(number.to_string(), |known| format!("`{known}`"));
                let text = (number == libc::SYS_write && matches!(first, 1 | 2)).then(|| self.text(second, third));
                // libc++ has no symbol for its handler of uncaught exceptions, which starts by printing this.
                if text.as_ref().is_some_and(|text| text.starts_with("libc++abi:"))
                    && let Some(thrown) = self.uncaught()
                {
                    return Err(thrown);
                }
                let detail = text.map(|text| format!(" to print {:?}", text.trim_end())).unwrap_or_default();
                return Err(self
                    .failure(Code::SystemCall, format!("made the system call {name}{detail}"))
                    .help("a call may compute and allocate, but cannot use files, clocks, threads or devices"));
            }
        };
        self.state.set_system_call_result(result);
        Ok(())
    }

    /// Takes pages from the call's heap, where nothing has been written yet.
    fn allocate_pages(&mut self, size: u64) -> Outcome<u64> {
        let start = (self.machine.heap_end(self.heap)? + 1).next_multiple_of(page_size());
        let end = start + size.min(2 * HEAP_SIZE).next_multiple_of(page_size());
        if end > self.heap + HEAP_SIZE {
            return Err(self.out_of_memory());
        }
        self.machine.tracee.write(&[(HEAP_STATE, &end.to_le_bytes())]).map(|()| start)
    }
}
