//! Inputs that are changes to a file, for files that are too large or too tied to a place to be inputs themselves.
//!
//! A change is five bytes: a position, and a mask to flip the byte there with.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use offsight::Session;
use offsight_image::{Bytes, DebugSearch, Elf, Image, Symbolizer};

use crate::fixtures::{self, all_in, explore, options, temporary};

/// A run of this many zeros is never changed: most of a dump is untouched memory.
const LINE: usize = 64;

fn changes(input: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    input.as_chunks().0.iter().map(|[a, b, c, d, mask]| (u32::from_le_bytes([*a, *b, *c, *d]) as usize, *mask))
}

/// The first byte chooses a file. No change flips anything yet.
pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |choice: u8| {
        let positions = (1..=8_u32).map(move |number| (number + 8 * u32::from(choice)).wrapping_mul(0x9e37_79b1));
        std::iter::once(choice).chain(positions.flat_map(|at| at.to_le_bytes().into_iter().chain([0]))).collect()
    };
    (0..8).map(seed).collect()
}

struct Dump {
    path: PathBuf,
    file: File,
    lines: Vec<u64>,
}

impl Dump {
    fn new(number: usize, content: &[u8]) -> Dump {
        let path = temporary(&format!("dump-{number}"), content);
        let lines = content.as_chunks::<LINE>().0.iter().zip(0..).filter(|(line, _)| **line != [0; LINE]);
        let file = File::options().read(true).write(true).open(&path).unwrap();
        Dump { path, file, lines: lines.map(|(_, index)| index * LINE as u64).collect() }
    }

    /// Doing this again undoes it.
    fn flip(&self, input: &[u8]) {
        for (position, mask) in changes(input) {
            let (offset, mut byte) = (self.lines[position / LINE % self.lines.len()] + (position % LINE) as u64, [0]);
            self.file.read_exact_at(&mut byte, offset).unwrap();
            self.file.write_all_at(&[byte[0] ^ mask], offset).unwrap();
        }
    }
}

pub fn gpu_dump(input: &[u8]) -> bool {
    thread_local! {
        static DUMPS: Vec<Dump> =
            all_in("fixtures/cuda", ".nvcore.xz").iter().zip(0..).map(|(dump, number)| Dump::new(number, dump)).collect();
    }
    let Some((choice, input)) = input.split_first() else { return false };
    DUMPS.with(|dumps| {
        let dump = &dumps[usize::from(*choice) % dumps.len()];
        dump.flip(input);
        let has_value = Session::open_core(&dump.path, None, &options()).is_ok_and(|mut session| {
            let _ = (session.gpu_stop(), session.lane_groups(), session.lanes_in_step());
            let _ =
                ["threadIdx", "$errorpc", "*(@shared int *)0x400", "img::gConfig"].map(|text| session.evaluate(text));
            explore(&mut session)
        });
        dump.flip(input);
        has_value
    })
}

/// What a binary says of some names and addresses, through its cache.
fn answers(cache_dir: &Path) -> String {
    let path = fixtures::path("fixtures/stops/tour/tour");
    let search = DebugSearch { cache_dir: Some(cache_dir.into()), ..DebugSearch::default() };
    let elf = Elf::parse(Bytes::map(&path).unwrap()).unwrap();
    let image = Arc::new(Image::new(path, elf, Arc::new(search)).treated_as_large());
    let info = image.debug_info().unwrap();
    let named = ["Circle", "descend", "brightness", "counter", "absent"].map(|name| info.find(name).count());
    let addresses: Vec<u64> = (0x1000..0x1800).step_by(24).collect();
    format!("{named:?} {:?}", Symbolizer::new(image.clone()).symbolize(&addresses))
}

struct Cached {
    folder: tempfile::TempDir,
    files: Vec<(PathBuf, Vec<u8>)>,
    answers: String,
}

impl Cached {
    fn new() -> Cached {
        let folder = tempfile::tempdir().unwrap();
        let answers = answers(folder.path());
        let listed = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let mut paths: Vec<PathBuf> = listed(folder.path().join("index")).flat_map(listed).collect();
        paths.sort();
        Cached {
            folder,
            files: paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect(),
            answers,
        }
    }
}

/// A damaged cache must not even change an answer. A mask of 255 cuts the file off.
pub fn index_cache(input: &[u8]) -> bool {
    thread_local! {
        static CACHED: Cached = Cached::new();
    }
    CACHED.with(|cached| {
        let mut files = cached.files.clone();
        for (position, mask) in changes(input.get(1..).unwrap_or_default()) {
            let (_, content) = &mut files[position % cached.files.len()];
            let offset = position / cached.files.len() % content.len().max(1);
            match content.get_mut(offset) {
                Some(byte) if mask < u8::MAX => *byte ^= mask,
                _ => content.truncate(offset),
            }
        }
        for (path, content) in files {
            let _ = fs::remove_file(&path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        }
        assert_eq!(answers(cached.folder.path()), cached.answers);
        true
    })
}
