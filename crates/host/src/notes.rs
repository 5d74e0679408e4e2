//! The notes of a Linux core.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use offsight_machine::Machine;
use offsight_target::Thread;

use crate::binary::PAGE;
use crate::memory::words;

const STATUS_SIGNAL: usize = 12;
const STATUS_ID: usize = 32;
const STATUS_REGISTERS: usize = 112;

/// After the registers comes `pr_fpvalid`, with its padding.
fn status_size(machine: &Machine) -> usize {
    STATUS_REGISTERS + machine.linux.general_size() + 8
}

/// Reads `NT_PRSTATUS`.
pub(crate) fn read_status(machine: &Machine, data: &[u8]) -> Option<Thread> {
    let data = data.get(..status_size(machine))?;
    let signal = u16::from_le_bytes(*data[STATUS_SIGNAL..].first_chunk()?);
    Some(Thread {
        id: u32::from_le_bytes(*data[STATUS_ID..].first_chunk()?),
        signal: (signal != 0).then_some(signal.into()),
        registers: machine.linux.read_general(&data[STATUS_REGISTERS..]),
    })
}

pub(crate) fn write_status(machine: &Machine, thread: &Thread) -> Vec<u8> {
    let mut data = vec![0; STATUS_REGISTERS];
    data[STATUS_SIGNAL..][..2].copy_from_slice(&(thread.signal.unwrap_or(0) as u16).to_le_bytes());
    data[STATUS_ID..][..4].copy_from_slice(&thread.id.to_le_bytes());
    data.extend(machine.linux.write_general(&thread.registers));
    data.resize(status_size(machine), 0);
    data
}

/// `NT_PRPSINFO` with a process id and a name, and no arguments.
pub(crate) fn write_process_info(id: u32, name: &str) -> Vec<u8> {
    let mut data = vec![0; 136];
    data[24..28].copy_from_slice(&id.to_le_bytes());
    let name = &name.as_bytes()[..name.len().min(15)];
    for field in [40, 56] {
        data[field..][..name.len()].copy_from_slice(name);
    }
    data
}

/// The auxiliary vector: what the kernel told the program at its start.
#[derive(Clone, Default)]
pub(crate) struct Auxv(pub Vec<u8>);

impl Auxv {
    pub const PROGRAM_HEADERS: u64 = 3;
    pub const PROGRAM_HEADER_COUNT: u64 = 5;
    const PAGE_SIZE: u64 = 6;
    /// Where the dynamic linker was loaded. It is 0 if the kernel loaded none for the file that it started.
    pub const INTERPRETER: u64 = 7;
    pub const ENTRY: u64 = 9;
    pub const RANDOM: u64 = 25;
    /// `AT_EXECFN`: the last of the strings, which is the executable's path.
    pub const EXECUTED: u64 = 31;
    pub const VDSO: u64 = 33;

    pub fn page_size(&self) -> u64 {
        self.get(Auxv::PAGE_SIZE).filter(|size| size.is_power_of_two() && *size >= PAGE).unwrap_or(PAGE)
    }

    pub fn get(&self, key: u64) -> Option<u64> {
        self.0
            .as_chunks::<16>()
            .0
            .iter()
            .find(|pair| words(*pair).next() == Some(key))
            .and_then(|pair| words(pair).nth(1))
    }
}

/// A part of a file that the program had in its memory.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub range: Range<u64>,
    /// In the file.
    pub offset: u64,
    pub path: PathBuf,
    /// The file has since been removed or replaced.
    pub is_deleted: bool,
}

const DELETED: &[u8] = b" (deleted)";

impl Mapping {
    pub fn new(range: Range<u64>, offset: u64, name: &[u8]) -> Mapping {
        Mapping { range, offset, path: reported_path(name), is_deleted: name.ends_with(DELETED) }
    }

    pub fn is_file_start(&self) -> bool {
        self.offset == 0
    }
}

/// A path as the kernel reports it, without its mark for a file that has since been removed or replaced.
pub(crate) fn reported_path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name.strip_suffix(DELETED).unwrap_or(name)).into()
}

/// Reads `NT_FILE`: a count, the page size, three words for each mapping, and then their names.
pub(crate) fn read_mappings(data: &[u8]) -> Option<Vec<Mapping>> {
    let count = usize::try_from(words(data).next()?).ok()?;
    let page = words(data).nth(1)?.max(1);
    let (table, names) = data.get(16..)?.split_at_checked(count.checked_mul(24)?)?;
    let mapping = |(entry, name): (&[u8; 24], &[u8])| {
        let mut fields = words(entry);
        Some(Mapping::new(fields.next()?..fields.next()?, fields.next()?.saturating_mul(page), name))
    };
    table.as_chunks().0.iter().zip(names.split(|byte| *byte == 0)).map(mapping).collect()
}
