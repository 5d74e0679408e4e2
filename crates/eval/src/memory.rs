//! Reads the target's memory, and says why when it cannot.

use offsight_resolver::{Cause, Code, Diagnostic, Outcome};
use offsight_target::FileLack;

use crate::{MemoryCause, MemoryError, Target, refusal};

pub(crate) const PAGE: u64 = 4096;

pub(crate) fn read(target: &dyn Target, address: u64, buffer: &mut [u8]) -> Outcome<()> {
    if buffer.is_empty() {
        return Ok(());
    }
    if address.checked_add(buffer.len() as u64).is_none() {
        return Err(explain(MemoryError { address, cause: MemoryCause::Unmapped }));
    }
    target.read(address, buffer).map_err(|error| match (error.cause, target.mapped_file(error.address)) {
        (MemoryCause::InFile(lack), Some(file)) => left_to_file(error.address, &format!("`{}`", file.display()), lack),
        _ => explain(error),
    })
}

/// An unsigned number of up to 16 bytes.
pub(crate) fn number(target: &dyn Target, address: u64, size: u8) -> Outcome<u128> {
    let mut bytes = [0; 16];
    read(target, address, &mut bytes[..usize::from(size.min(16))])?;
    Ok(u128::from_le_bytes(bytes))
}

pub(crate) fn word(target: &dyn Target, address: u64) -> Outcome<u64> {
    Ok(number(target, address, 8)? as u64)
}

/// The word at this index of an array of words.
pub(crate) fn word_at(target: &dyn Target, array: u64, index: u64) -> Outcome<u64> {
    word(target, array.wrapping_add(index.wrapping_mul(8)))
}

pub(crate) fn no_process(what: &str) -> Box<Diagnostic> {
    refusal(Code::NoProcess, format!("{what} needs a stopped program, and there is only an executable"))
        .help("give a core with `--core`, or a process with `--pid`")
}

pub(crate) fn no_lane(what: &str) -> Box<Diagnostic> {
    refusal(Code::NoSuchLane, format!("{what} belongs to a thread, and the dump has none"))
        .help("an idle GPU has only its `__device__` and `__constant__` variables, and what they point to")
}

/// Whether a read failed because the address is bad, and not because the core is incomplete.
pub fn is_unmapped(refusal: &Diagnostic) -> bool {
    refusal.code == Code::NullDereference || refusal.cause == Some(Cause::Unmapped)
}

fn left_to_file(address: u64, file: &str, lack: FileLack) -> Box<Diagnostic> {
    let (why, remedy) = match lack {
        FileLack::Binary => (
            "is missing, or may be another build",
            "put the library that the program loaded beside the core, or under `--sysroot DIR`",
        ),
        FileLack::Missing => (
            "cannot be opened",
            "put an unchanged copy at that path or under `--sysroot DIR`, and pass `--trust-files`",
        ),
        FileLack::Unproven => (
            "may have changed since",
            "if it has not, pass `--trust-files`; to have such files in the next core, run `echo 0x3f >/proc/self/coredump_filter` before the program",
        ),
        FileLack::TooShort => ("ends before it", "the program gets a SIGBUS there; check the length that it maps"),
        FileLack::Blank => {
            let why = format!("`gcore` wrote zeros, as it does for a mapping that reaches past the end of {file}");
            return refusal(Code::Unreadable, format!("cannot read memory at {address:#x}: {why}"))
                .help("read it live with `--pid`; if the file was as long as its mapping, pass `--trust-files`");
        }
    };
    let message = format!("cannot read memory at {address:#x}: the core leaves it to {file}, which {why}");
    refusal(Code::Unreadable, message).help(remedy)
}

pub(crate) fn explain(MemoryError { address, cause }: MemoryError) -> Box<Diagnostic> {
    let unreadable = |why: &str| refusal(Code::Unreadable, format!("cannot read memory at {address:#x}: {why}"));
    match cause {
        MemoryCause::NoProcess => no_process("reading memory"),
        MemoryCause::Unmapped if address < PAGE => {
            refusal(Code::NullDereference, format!("cannot read memory at {address:#x}: the pointer is null"))
        }
        MemoryCause::Unmapped => unreadable("the program has nothing mapped there")
            .because(Cause::Unmapped)
            .help("the pointer may be dangling or not yet initialised"),
        MemoryCause::NotDumped => unreadable("the core leaves it out")
            .help("its mapping was never written, or `MADV_DONTDUMP` or coredump_filter excluded it; read it live with `--pid`, or dump all memory with `gcore -a PID`"),
        MemoryCause::InFile(lack) => left_to_file(address, "a file", lack),
        MemoryCause::Truncated => unreadable("the core file is truncated")
            .help("dump the core again with `ulimit -c unlimited` and enough disk space"),
        MemoryCause::Skipped(kind) => unreadable(&format!("the dump leaves out {} memory", kind.replace("constbank", "constant")))
            .help(format!("dump again without `skip_{kind}_memory` in CUDA_COREDUMP_GENERATION_FLAGS")),
        MemoryCause::NoLane => no_lane("shared and local memory"),
        MemoryCause::Ended => unreadable("the process has ended")
            .help("it was killed while it was held; to keep a stop, write it with `offsight snapshot` or `gcore`"),
        MemoryCause::NotInSnapshot => refusal(Code::NotInSnapshot, format!("the memory at {address:#x} is not in this snapshot"))
            .help("evaluate this on the core that the snapshot was made from"),
    }
}
