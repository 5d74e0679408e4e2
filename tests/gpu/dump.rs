//! A fixture as a list of sections, which a test can change.

use std::io::{Read, Write};

use offsight::{Error, Options, Session};
use tempfile::NamedTempFile;

use crate::common::fixture;

pub const GLOBAL_MEMORY: u32 = 2;
pub const LOCAL_MEMORY: u32 = 3;
pub const SHARED_MEMORY: u32 = 4;
pub const CUBIN: u32 = 7;
pub const CALL_STACK: u32 = 8;
pub const DEVICES: u32 = 9;
pub const SMS: u32 = 11;
pub const GRIDS: u32 = 12;
pub const BLOCKS: u32 = 13;
pub const WARPS: u32 = 14;
pub const LANES: u32 = 15;
const FIRST_KIND: u32 = 0x8000_0000;

#[derive(Clone, Default)]
pub struct Section {
    /// Less `SHT_LOUSER`.
    pub kind: u32,
    pub address: u64,
    pub table: u32,
    pub row: u32,
    pub entry_size: usize,
    pub data: Vec<u8>,
}

impl Section {
    pub fn rows(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.data.chunks_mut(self.entry_size)
    }
}

#[derive(Clone)]
pub struct Dump {
    header: Vec<u8>,
    pub sections: Vec<Section>,
}

pub fn number(bytes: &[u8], range: std::ops::Range<usize>) -> u64 {
    bytes[range].iter().rfold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn set_word(row: &mut [u8], offset: usize, word: u32) {
    row[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
}

pub fn unpacked(name: &str) -> Vec<u8> {
    let (file, mut bytes) = (std::fs::File::open(fixture(&format!("cuda/{name}.nvcore.xz"))).unwrap(), Vec::new());
    xz2::read::XzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn saved(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

pub fn try_open(bytes: &[u8]) -> Result<Session, Error> {
    let mut options = Options::default();
    options.no_compile = true;
    Session::open_core(saved(bytes).path(), None, &options)
}

/// At the lane that faulted.
pub fn open(name: &str) -> Session {
    try_open(&unpacked(name)).unwrap()
}

impl Dump {
    pub fn read(name: &str) -> Dump {
        let bytes = unpacked(name);
        let section = |header: &[u8]| Section {
            kind: (number(header, 4..8) as u32).wrapping_sub(FIRST_KIND),
            address: number(header, 16..24),
            table: number(header, 40..44) as u32,
            row: number(header, 44..48) as u32,
            entry_size: number(header, 56..64) as usize,
            data: bytes[number(header, 24..32) as usize..][..number(header, 32..40) as usize].to_vec(),
        };
        let sections = bytes[number(&bytes, 40..48) as usize..].chunks(64).map(section).collect();
        Dump { header: bytes[..64].to_vec(), sections }
    }

    pub fn of_kind(&mut self, kind: u32) -> impl Iterator<Item = &mut Section> {
        self.sections.iter_mut().filter(move |section| section.kind == kind)
    }

    pub fn without(mut self, kinds: &[u32]) -> Dump {
        let unwanted = self.sections.iter_mut().filter(|section| kinds.contains(&section.kind));
        unwanted.for_each(|section| *section = Section { kind: FIRST_KIND, ..Section::default() });
        self
    }

    /// The count of sections is in the first one's header, as in a large dump.
    pub fn bytes(&self) -> Vec<u8> {
        let (mut file, mut headers) = (self.header.clone(), Vec::new());
        for Section { kind, address, table, row, entry_size, data } in &self.sections {
            let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
            let size = if headers.is_empty() { self.sections.len() } else { data.len() } as u64;
            let (kind, offset) = (pair(0, kind.wrapping_add(FIRST_KIND)), file.len() as u64);
            let fields = [kind, 0, *address, offset, size, pair(*table, *row), 0, *entry_size as u64];
            headers.extend_from_slice(fields.map(u64::to_le_bytes).as_flattened());
            file.extend_from_slice(data);
        }
        let table = file.len() as u64;
        file[40..48].copy_from_slice(&table.to_le_bytes());
        file[60..62].fill(0);
        [file, headers].concat()
    }

    pub fn open(&self) -> Session {
        try_open(&self.bytes()).unwrap()
    }
}
