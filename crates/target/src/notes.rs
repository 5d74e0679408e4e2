//! The notes of an x86-64 Linux core.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use offsight_eval::{MachineCall, Registers, Thread};

use crate::memory::words;

const NO_NUMBER: u32 = u32::MAX;
/// The DWARF number of each word of `user_regs_struct`.
const GENERAL: [u32; 27] =
    [15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, NO_NUMBER, 16, 51, 49, 7, 52, 58, 59, 53, 50, 54, 55];

const STATUS_SIZE: usize = 336;
const STATUS_SIGNAL: usize = 12;
const STATUS_ID: usize = 32;
const STATUS_REGISTERS: usize = 112;
const FLOATING_SIZE: usize = 512;
const FLOATING_REGISTERS: usize = 32;
/// The DWARF number and the place of each control register in an `fxsave` area.
const FLOATING_CONTROLS: [(u32, Range<usize>); 2] = [(MachineCall::X87_CONTROL, 0..2), (MachineCall::MXCSR, 24..28)];

/// The DWARF number and the width of each 16-byte register of an `fxsave` area: st0 to st7, then xmm0 to xmm15.
fn floating_numbers() -> impl Iterator<Item = (u32, u128)> {
    (33..41).map(|number| (number, (1 << 80) - 1)).chain((17..33).map(|number| (number, u128::MAX)))
}

pub(crate) fn general_registers(content: impl IntoIterator<Item = u64>) -> Registers {
    let mut registers = Registers::default();
    for (number, word) in GENERAL.into_iter().zip(content).filter(|(number, _)| *number != NO_NUMBER) {
        registers.set(number, Some(word.into()));
    }
    registers
}

/// `content` is the registers of an `fxsave` area, without its header.
pub(crate) fn add_floating_registers(registers: &mut Registers, content: &[u8]) {
    for ((number, mask), bytes) in floating_numbers().zip(content.as_chunks().0) {
        registers.set(number, Some(u128::from_le_bytes(*bytes) & mask));
    }
}

/// Reads `NT_PRSTATUS`.
pub(crate) fn read_status(data: &[u8]) -> Option<Thread> {
    let data = data.get(..STATUS_SIZE)?;
    let signal = u16::from_le_bytes(*data[STATUS_SIGNAL..].first_chunk()?);
    Some(Thread {
        id: u32::from_le_bytes(*data[STATUS_ID..].first_chunk()?),
        signal: (signal != 0).then_some(signal.into()),
        registers: general_registers(words(&data[STATUS_REGISTERS..])),
    })
}

pub(crate) fn write_status(thread: &Thread) -> Vec<u8> {
    let mut data = vec![0; STATUS_REGISTERS];
    data[STATUS_SIGNAL..][..2].copy_from_slice(&(thread.signal.unwrap_or(0) as u16).to_le_bytes());
    data[STATUS_ID..][..4].copy_from_slice(&thread.id.to_le_bytes());
    data.extend(GENERAL.iter().flat_map(|number| thread.registers.word(*number).unwrap_or(0).to_le_bytes()));
    data.resize(STATUS_SIZE, 0);
    data
}

/// Reads `NT_FPREGSET`.
pub(crate) fn read_floating(registers: &mut Registers, data: &[u8]) {
    add_floating_registers(registers, data.get(FLOATING_REGISTERS..).unwrap_or_default());
    for (number, place) in FLOATING_CONTROLS {
        // Older snapshots hold zeros here, which would unmask every exception.
        let content = data.get(place).map(|bytes| bytes.iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte)));
        registers.set(number, content.filter(|bits| *bits != 0));
    }
}

pub(crate) fn write_floating(registers: &Registers) -> Option<Vec<u8>> {
    let mut data = vec![0; FLOATING_REGISTERS];
    for (number, place) in FLOATING_CONTROLS {
        data[place.clone()].copy_from_slice(&registers.get(number).unwrap_or(0).to_le_bytes()[..place.len()]);
    }
    for (number, _) in floating_numbers() {
        data.extend(registers.get(number)?.to_le_bytes());
    }
    data.resize(FLOATING_SIZE, 0);
    Some(data)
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
    /// Where the dynamic linker was loaded. It is 0 if the kernel loaded none for the file that it started.
    pub const INTERPRETER: u64 = 7;
    pub const ENTRY: u64 = 9;
    pub const RANDOM: u64 = 25;
    pub const VDSO: u64 = 33;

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
    pub is_file_start: bool,
    pub path: PathBuf,
    /// The file has since been removed or replaced.
    pub is_deleted: bool,
}

const DELETED: &[u8] = b" (deleted)";

impl Mapping {
    pub fn new(range: Range<u64>, is_file_start: bool, name: &[u8]) -> Mapping {
        Mapping { range, is_file_start, path: reported_path(name), is_deleted: name.ends_with(DELETED) }
    }
}

/// A path as the kernel reports it, without its mark for a file that has since been removed or replaced.
pub(crate) fn reported_path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name.strip_suffix(DELETED).unwrap_or(name)).into()
}

/// Reads `NT_FILE`: a count, the page size, three words for each mapping, and then their names.
pub(crate) fn read_mappings(data: &[u8]) -> Option<Vec<Mapping>> {
    let count = usize::try_from(words(data).next()?).ok()?;
    let (table, names) = data.get(16..)?.split_at_checked(count.checked_mul(24)?)?;
    let mapping = |(entry, name): (&[u8; 24], &[u8])| {
        let mut fields = words(entry);
        Some(Mapping::new(fields.next()?..fields.next()?, fields.next()? == 0, name))
    };
    table.as_chunks().0.iter().zip(names.split(|byte| *byte == 0)).map(mapping).collect()
}
