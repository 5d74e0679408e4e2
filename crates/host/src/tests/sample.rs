//! A made-up program with one library and one JIT object, and cores of it.

use std::fs;
use std::path::{Path, PathBuf};

use object::elf;
use offsight_image::DebugSearch;
use offsight_machine::Machine;
use offsight_target::Thread;
use tempfile::TempDir;

use crate::notes::{self, Auxv};
use crate::writer::CoreWriter;
use crate::{HostTarget, OpenError};

pub const APP: u64 = 0x40_0000;
pub const LIBRARY: u64 = 0x7000_0000;
pub const HEAP: u64 = 0x50_0000;
pub const STACK: u64 = 0x7fff_0000;
/// The offsets in each binary of a page of code, which no core holds, and of a writable page.
pub const CODE: u64 = 0x1000;
pub const DATA: u64 = 0x2000;
pub const ENVIRONMENT: u64 = STACK + 0x810;
pub const JIT_ENTRY: u64 = HEAP + 0x200;
pub const LINK_MAPS: [u64; 2] = [HEAP + 0x40, HEAP + 0x80];
const DESCRIPTOR: u64 = DATA + 0x100;

pub fn put(bytes: &mut [u8], offset: u64, words: &[u64]) {
    let data: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    bytes[offset as usize..][..data.len()].copy_from_slice(&data);
}

/// A shared object with a build id, a `DT_DEBUG` entry and a JIT descriptor.
pub fn binary(build_id: u64, has_dwarf: bool) -> Vec<u8> {
    let mut file = vec![0; 0x3400];
    file[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\0");
    put(
        &mut file,
        16,
        &[3 | 62 << 16 | 1 << 32, CODE, 64, 0x3000, 64 << 32 | 56 << 48, 4 | 64 << 16 | 4 << 32 | 2 << 48],
    );
    let segments = [(1 | 5 << 32, 0, DATA), (1 | 6 << 32, DATA, 0x1000), (2, DATA, 32), (4, 0x200, 24)];
    for ((kind_and_flags, start, size), index) in segments.into_iter().zip(0..) {
        put(&mut file, 64 + 56 * index, &[kind_and_flags, start, start, start, size, size, 4]);
    }
    put(&mut file, 0x200, &[4 | 8 << 32, 3 | u64::from(u32::from_le_bytes(*b"GNU\0")) << 32, build_id]);
    file[CODE as usize..][..4].copy_from_slice(b"code");
    put(&mut file, DATA, &[21, 0]);

    let names = b"\0__jit_debug_descriptor\0.debug_info\0";
    file[0x3200..][..names.len()].copy_from_slice(names);
    put(&mut file, 0x3118, &[1 | 0x11 << 32 | 1 << 48, DESCRIPTOR, 24]);
    put(&mut file, 0x3040, &[2 << 32, 0, 0, 0x3100, 48, 2, 8, 24]);
    put(&mut file, 0x3080, &[3 << 32, 0, 0, 0x3200, names.len() as u64]);
    put(&mut file, 0x30c0, &[if has_dwarf { 24 } else { 0 } | 1 << 32, 0, 0, 0x3300, 16]);
    file
}

pub struct Sample {
    pub folder: TempDir,
    /// The paths that the core records for the executable and the library.
    pub recorded: [PathBuf; 2],
    pub memory: Vec<(u64, Vec<u8>)>,
}

impl Sample {
    pub fn new() -> Sample {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        let recorded = ["bin/app", "bin/libjit.so"].map(|name| folder.path().join(name));
        let mut memory = Vec::new();
        for (path, base) in recorded.iter().zip([APP, LIBRARY]) {
            let file = binary(base, base == APP);
            fs::write(path, &file).unwrap();
            memory.extend([(base, file[..0x1000].to_vec()), (base + DATA, file[DATA as usize..][..0x1000].to_vec())]);
        }
        let object = binary(7, true);
        let object_size = object.len() as u64;
        memory.extend([
            (STACK, [[0x5a; 0x800], [0; 0x800]].concat()),
            (HEAP + 0x1000, object),
            (HEAP, vec![0; 0x1000]),
        ]);

        let mut sample = Sample { folder, recorded, memory };
        sample.poke(APP + DATA + 8, &[HEAP]);
        sample.poke(HEAP, &[1, LINK_MAPS[0]]);
        sample.poke(LINK_MAPS[0], &[APP, 0, APP + DATA, LINK_MAPS[1]]);
        sample.poke(LINK_MAPS[1], &[LIBRARY, 0, LIBRARY + DATA, 0]);
        sample.poke(LIBRARY + DESCRIPTOR + 16, &[JIT_ENTRY]);
        sample.poke(JIT_ENTRY, &[0, 0, HEAP + 0x1000, object_size]);
        sample.poke(ENVIRONMENT, &[u64::from_le_bytes(*b"KEY=s3cr")]);
        sample
    }

    pub fn poke(&mut self, address: u64, words: &[u64]) {
        let holds = |(start, bytes): &&mut (u64, Vec<u8>)| (*start..*start + bytes.len() as u64).contains(&address);
        let (start, bytes) = self.memory.iter_mut().find(holds).unwrap();
        put(bytes, address - *start, words);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Two threads, whose general registers hold their own positions in `user_regs_struct`.
    pub fn core(&self) -> Vec<u8> {
        let mut core = CoreWriter::default();
        let words: Vec<u8> = (0..27_u64).flat_map(u64::to_le_bytes).collect();
        for id in [101, 100] {
            let thread = Thread { id, signal: Some(11), registers: Machine::DEFAULT.linux.read_general(&words) };
            core.note(b"CORE", elf::NT_PRSTATUS, &notes::write_status(Machine::DEFAULT, &thread)).unwrap();
            let mut floating = [0; 512];
            put(&mut floating, 160 + 16, &[id.into(), 1]);
            core.note(b"CORE", elf::NT_FPREGSET, &floating).unwrap();
        }
        let mut auxv = [0; 48];
        put(&mut auxv, 0, &[Auxv::ENTRY, APP + CODE, Auxv::PROGRAM_HEADERS, APP + 64, Auxv::RANDOM, ENVIRONMENT - 16]);
        core.note(b"CORE", elf::NT_AUXV, &auxv).unwrap();
        let mut files = vec![0; 16 + 4 * 24];
        put(&mut files, 0, &[4, 4096]);
        for ((path, base), offset) in self.recorded.iter().zip([APP, LIBRARY]).zip([16, 64]) {
            put(&mut files, offset, &[base, base + DATA, 0, base + DATA, base + DATA + 0x1000, 2]);
            files.extend(format!("{0}\0{0}\0", path.display()).bytes());
        }
        core.note(b"CORE", elf::NT_FILE, &files).unwrap();
        core.memory.clone_from(&self.memory);
        let mut bytes = Vec::new();
        core.write(Machine::DEFAULT, &mut bytes).unwrap();
        bytes
    }

    pub fn open_bytes(&self, core: &[u8]) -> Result<HostTarget, OpenError> {
        fs::write(self.path("core"), core).unwrap();
        open(&self.path("core"))
    }

    pub fn open(&self) -> Result<HostTarget, OpenError> {
        self.open_bytes(&self.core())
    }
}

pub fn open(core: &Path) -> Result<HostTarget, OpenError> {
    HostTarget::core(core, None, &DebugSearch::default())
}
