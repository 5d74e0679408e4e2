//! What the C and C++ runtimes keep of a program's end, and of a thread's wait. None of it needs their debug info.
//!
//! A snapshot leaves those libraries out, so it records where these things are.

use offsight_image::is_runtime_library;

use crate::exception::Message;
use crate::run::Runner;
use crate::scratch::Scratch;
use crate::{Evaluator, Exception, LoadedModule, Process, memory};

const ABORT_MESSAGE: &str = "abort message";
const EXCEPTION: &str = "exception";
const WHAT: &str = "what";
/// How much of a module's thread-local block is searched.
const MAX_THREAD_LOCALS: u64 = 1 << 16;
/// The size of `__cxa_exception` in libstdc++ and in libc++abi. The thrown object follows it.
const HEADER_SIZES: [u64; 2] = [112, 128];

/// The arguments of a `futex` call that waits.
#[derive(Clone, Copy)]
pub struct FutexWait {
    pub address: u64,
    /// What the word held when the wait began.
    pub expected: u32,
    /// glibc waits with a bit set where the call can have a deadline.
    pub has_bit_set: bool,
    pub has_timeout: bool,
    /// No other process can wake it.
    pub is_private: bool,
    /// The lock inherits priorities, and its word has the owner's id.
    pub is_inheriting: bool,
}

impl Process {
    /// The libraries whose names start in one of these ways, or else the executable, which may have them linked in.
    fn holders(&self, starts: &[&str]) -> Vec<&LoadedModule> {
        let modules = self.target().modules();
        let is_wanted = |loaded: &&LoadedModule| starts.iter().any(|start| loaded.image.file_name().starts_with(start));
        let libraries: Vec<&LoadedModule> = modules.iter().filter(is_wanted).collect();
        if libraries.is_empty() { modules.iter().take(1).collect() } else { libraries }
    }

    /// The address of a symbol of glibc's.
    pub fn in_libc(&self, name: &str) -> Option<u64> {
        self.holders(&["libc.", "libc-", "libpthread"]).into_iter().find_map(|loaded| {
            let symbol = loaded.image.exported_symbol(name).or_else(|| loaded.image.scan_for_symbol(name))?;
            Some(symbol.address.wrapping_add(loaded.bias))
        })
    }

    /// The call that a thread seems to be in, going by its registers alone.
    pub fn futex_wait(&self, thread: usize) -> Option<FutexWait> {
        const PRIVATE: u64 = 128;
        const REAL_TIME: u64 = 256;
        let registers = self.target().registers(thread)?;
        let argument = |index: usize| registers.word(*self.machine.system_call_arguments.get(index)?);
        let (address, operation) = (argument(0)?, argument(1)? & u64::from(u32::MAX));
        let (has_bit_set, is_inheriting) = match operation & !(PRIVATE | REAL_TIME) {
            0 => (false, false),
            9 => (true, false),
            6 | 13 => (false, true),
            _ => return None,
        };
        let (expected, is_private) = (argument(2)? as u32, operation & PRIVATE != 0);
        let has_timeout = argument(3) != Some(0);
        (address % 4 == 0).then_some(FutexWait {
            address,
            expected,
            has_bit_set,
            has_timeout,
            is_private,
            is_inheriting,
        })
    }
}

impl Evaluator<'_> {
    /// The text at an address, up to its zero.
    pub fn c_string(&self, address: u64) -> Option<String> {
        Runner::new(self, Scratch::default()).c_string(address).ok()
    }

    fn abort_message_address(&self) -> Option<u64> {
        let target = self.process.target();
        target.recorded_fact(ABORT_MESSAGE).or_else(|| {
            // `struct abort_msg_s` has its size before its text.
            let record =
                memory::word(target, self.process.in_libc("__abort_msg")?).ok().filter(|record| *record != 0)?;
            Some(record.wrapping_add(4))
        })
    }

    /// What glibc printed before it aborted. An assertion comes without the program's name and the place.
    pub fn abort_message(&self) -> Option<String> {
        let whole = self.c_string(self.abort_message_address()?)?;
        Some(whole[whole.find("Assertion `").unwrap_or(0)..].trim().to_string())
    }

    /// The runtime's `__cxa_eh_globals` has no symbol, but it starts with a pointer to a header that names itself.
    fn handled_address(&self) -> Option<u64> {
        let (process, thread) = (self.process, self.frame.thread()?);
        let recorded = process.target().recorded_fact(&format!("{EXCEPTION} {thread}"));
        let (runner, pointer) = (Runner::new(self, Scratch::default()), process.thread_pointer(thread)?);
        let search = |loaded: &LoadedModule| {
            let size = loaded.image.elf().thread_locals()?.memory_size.min(MAX_THREAD_LOCALS);
            let block = process.thread_local_block(loaded, pointer).ok()?;
            let headers = (0..size / 8).filter_map(|index| memory::word_at(process.target(), block, index).ok());
            let mut objects =
                headers.filter(|header| *header != 0).flat_map(|it| HEADER_SIZES.map(|size| it.wrapping_add(size)));
            objects.find(|object| runner.thrown(*object).is_ok())
        };
        let libraries = process.holders(&["libstdc++", "libc++"]).into_iter();
        recorded.or_else(|| libraries.chain(process.target().modules().first()).find_map(search))
    }

    /// The exception that the frame's thread is handling. That includes one for which `std::terminate` was called.
    pub fn handled_exception(&self) -> Option<Exception> {
        let mut exception = self.thrown(self.handled_address()?).ok()?;
        let recorded =
            || self.c_string(self.process.target().recorded_fact(&format!("{WHAT} {}", self.frame.thread()?))?);
        exception.what = exception.what.or_else(recorded);
        Some(exception)
    }

    /// Reads the above of the frame's thread, so that a recording target can note it, and gives the facts to record.
    ///
    /// `whole` is the same frame on the target itself, where the search is done, since that reads more than is wanted.
    pub fn last_words_to_record(&self, whole: &Evaluator<'_>) -> Vec<(String, u64)> {
        let (mut facts, process) = (Vec::new(), self.process);
        let Some(thread) = self.frame.thread() else { return facts };
        let is_in_libc = self.frame.module_name(self.db).is_some_and(|name| is_runtime_library(&name));
        if let Some(wait) = process.futex_wait(thread).filter(|_| is_in_libc) {
            // Up to the owner of a mutex or of a lock for readers and writers.
            process.read(wait.address, &mut [0; 20]);
        }
        if process.target().threads().get(thread).is_none_or(|thread| thread.signal.is_none()) {
            return facts;
        }
        if let Some((start, text)) = whole.abort_message_address().and_then(|it| Some((it, whole.c_string(it)?))) {
            let start = start.wrapping_add(text.find("Assertion `").unwrap_or(0) as u64);
            facts.extend(self.c_string(start).map(|_| (ABORT_MESSAGE.to_string(), start)));
        }
        if let Some(object) = whole.handled_address() {
            facts.push((format!("{EXCEPTION} {thread}"), object));
            let text = match Runner::new(self, Scratch::default()).thrown(object).map(|it| it.message) {
                Ok(Message::Stored(text)) => Some(text),
                // The runtime's code is left out. What it returns is kept, unless the call made it.
                Ok(Message::Computed { code, object }) => whole
                    .call_what(code, object)
                    .ok()
                    .and_then(|(address, text)| (self.c_string(address)? == text).then_some(address)),
                _ => None,
            };
            facts.extend(text.map(|text| (format!("{WHAT} {thread}"), text)));
            self.thrown(object).ok().and_then(|exception| self.show(&exception.value?, None).ok());
        }
        facts
    }
}
