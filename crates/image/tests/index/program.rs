//! A made-up program that is large enough to be inflated lazily and cached.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use gimli::constants::*;
use offsight_image::{Bytes, DebugSearch, Elf, Image, Monitor};

pub const UNITS: u64 = 70;
const FILLER: usize = 64 << 10;
/// Longer than the part of a section that is read for one list at first.
pub const LIST_ENTRIES: u64 = 4000;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Packing {
    #[default]
    Zlib,
    Zstd,
    Plain,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Addresses {
    #[default]
    Aranges,
    /// With each unit's code said to be in the unit this many further on.
    GdbIndex(u64),
    Unlisted,
}

/// Unit `N` has `struct space::TypeN` of `N + growth` bytes, and `function_N` with a local and a local class's `inner`.
#[derive(Clone, Copy, Default)]
pub struct Program {
    pub packing: Packing,
    pub addresses: Addresses,
    pub growth: u64,
}

pub fn code_of(unit: u64) -> u64 {
    0x10000 * (unit + 1)
}

fn longs(values: &[u64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

fn words(values: &[usize]) -> Vec<u8> {
    values.iter().flat_map(|value| (*value as u32).to_le_bytes()).collect()
}

fn abbreviations() -> Vec<u8> {
    let (name, low, high) =
        ((DW_AT_name, DW_FORM_string), (DW_AT_low_pc, DW_FORM_addr), (DW_AT_high_pc, DW_FORM_data8));
    let all: [(DwTag, u8, &[_]); 5] = [
        (DW_TAG_compile_unit, 1, &[low, high, (DW_AT_description, DW_FORM_block4)]),
        (DW_TAG_namespace, 1, &[name]),
        (DW_TAG_structure_type, 1, &[name, (DW_AT_byte_size, DW_FORM_indirect)]),
        (DW_TAG_subprogram, 1, &[name, low, high]),
        (DW_TAG_variable, 0, &[name, (DW_AT_location, DW_FORM_sec_offset)]),
    ];
    let encoded = all.iter().zip(1..).flat_map(|((tag, children, attributes), code)| {
        let attributes = attributes.iter().flat_map(|(name, form)| [name.0 as u8, form.0 as u8]);
        [code, tag.0 as u8, *children].into_iter().chain(attributes).chain([0, 0])
    });
    encoded.chain([0]).collect()
}

impl Program {
    fn unit(self, number: u64) -> Vec<u8> {
        let named = |code: u8, name: &str| [&[code], name.as_bytes(), &[0]].concat();
        let class = |name: &str| [named(3, name), vec![DW_FORM_data8.0 as u8], longs(&[number + self.growth])].concat();
        let start = code_of(number);
        let parts = [
            vec![4, 0, 0, 0, 0, 0, 8, 1],
            longs(&[start, 0x2000]),
            words(&[FILLER]),
            vec![number as u8; FILLER],
            named(2, "space"),
            class(&format!("Type{number}")),
            vec![0, 0],
            named(4, &format!("function_{number}")),
            longs(&[start, 0x1000]),
            named(5, "local"),
            words(&[0]),
            class("Local"),
            named(4, "inner"),
            longs(&[start + 0x1000, 0x1000]),
            vec![0; 4],
        ];
        [words(&[parts.iter().map(Vec::len).sum()]), parts.concat()].concat()
    }

    fn sections(self) -> Vec<(&'static str, Vec<u8>)> {
        let (mut info, mut aranges, mut units, mut ranges) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let error = if let Addresses::GdbIndex(error) = self.addresses { error } else { 0 };
        for number in 0..UNITS {
            let (start, unit) = (code_of(number), self.unit(number));
            let header = [words(&[44]), vec![2, 0], words(&[info.len()]), vec![8, 0, 0, 0, 0, 0]];
            aranges.extend([header.concat(), longs(&[start, 0x2000, 0, 0])].concat());
            units.extend(longs(&[info.len() as u64, unit.len() as u64]));
            ranges.extend([longs(&[start, start + 0x2000]), words(&[((number + error) % UNITS) as usize])].concat());
            info.extend(unit);
        }
        let list = (0..LIST_ENTRIES).flat_map(|at| [longs(&[at, at + 1]), vec![1, 0, DW_OP_reg0.0]].concat());
        let mut all = vec![
            (".debug_info", info),
            (".debug_abbrev", abbreviations()),
            (".debug_loc", list.chain([0; 16]).collect()),
        ];
        let (middle, end) = (24 + units.len(), 24 + units.len() + ranges.len());
        match self.addresses {
            Addresses::Aranges => all.push((".debug_aranges", aranges)),
            Addresses::GdbIndex(_) => {
                all.push((".gdb_index", [words(&[8, 24, middle, middle, end, end]), units, ranges].concat()))
            }
            Addresses::Unlisted => {}
        }
        all
    }

    /// An ELF file without a build id. `.debug_info` comes first.
    pub fn bytes(self) -> Vec<u8> {
        let (mut file, mut headers, mut names) = (vec![0; 64], vec![0; 64], b"\0.shstrtab\0".to_vec());
        let mut add = |name: usize, kind: usize, flags: u64, data: &[u8]| {
            headers.extend(
                [words(&[name, kind]), longs(&[flags, 0, file.len() as u64, data.len() as u64, 0, 1, 0])].concat(),
            );
            file.extend(data);
        };
        for (name, data) in self.sections() {
            let header = |method| longs(&[method, data.len() as u64, 1]);
            match self.packing {
                Packing::Plain => add(names.len(), 1, 0, &data),
                Packing::Zstd => {
                    add(names.len(), 1, 0x800, &[header(2), zstd::encode_all(&data[..], 1).unwrap()].concat())
                }
                Packing::Zlib => {
                    let mut encoder = flate2::write::ZlibEncoder::new(header(1), flate2::Compression::fast());
                    encoder.write_all(&data).unwrap();
                    add(names.len(), 1, 0x800, &encoder.finish().unwrap());
                }
            }
            names.extend(name.bytes().chain([0]));
        }
        add(1, 3, 0, &names);
        let count = (headers.len() / 64) as u8;
        let start = [*b"\x7fELF\x02\x01\x01\0", [0; 8], [2, 0, 62, 0, 1, 0, 0, 0]].concat();
        let end = vec![0, 0, 0, 0, 64, 0, 56, 0, 0, 0, 64, 0, count, 0, count - 1, 0];
        let header = [start, longs(&[0, 0, file.len() as u64]), end].concat();
        [&header, &file[64..], &headers].concat()
    }
}

/// A binary and a cache of its own.
pub struct Machine {
    pub folder: tempfile::TempDir,
    tasks: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    pub fn with(binary: &[u8]) -> Machine {
        let machine = Machine { folder: tempfile::tempdir().unwrap(), tasks: Arc::default() };
        std::fs::write(machine.binary(), binary).unwrap();
        machine
    }

    pub fn binary(&self) -> PathBuf {
        self.folder.path().join("an app é")
    }

    pub fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    /// As a new process would.
    pub fn open(&self) -> Image {
        let tasks = self.tasks.clone();
        let monitor = Monitor::new(move |step| tasks.lock().unwrap().extend(step.is_over.then(|| step.task.into())));
        let search = DebugSearch { cache_dir: Some(self.cache()), monitor, ..DebugSearch::default() };
        Image::new(self.binary(), Elf::parse(Bytes::map(&self.binary()).unwrap()).unwrap(), Arc::new(search))
    }

    /// The long work that has ended since the last call.
    pub fn tasks(&self) -> Vec<String> {
        std::mem::take(&mut self.tasks.lock().unwrap())
    }

    pub fn cached_files(&self) -> Vec<PathBuf> {
        let inside = |folder| std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
        inside(self.cache().join("index")).flat_map(inside).collect()
    }

    pub fn cached(&self, name: &str) -> Option<Vec<u8>> {
        self.cached_files().iter().find(|file| file.ends_with(name)).map(|file| std::fs::read(file).unwrap())
    }
}
