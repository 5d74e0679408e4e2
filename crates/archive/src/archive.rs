//! A zip file of a snapshot and all that it needs.
//!
//! | Entry | Holds |
//! |---|---|
//! | `offsight-archive` | The number of the format |
//! | `snapshot.core` | The snapshot, which names each binary by its path in the archive |
//! | `binaries/N/` | A binary, and beside it the files of its debug info |
//! | `sources.src.zip` | A source bundle |
//! | `units/` | The preprocessed units |

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use offsight_image::{BuildId, Bytes, Monitor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use crate::folder::Folder;
use crate::unpacker::{Unpacker, allowance, cost};
use crate::{Refusal, bundle};

const MARK: &str = "offsight-archive";
const FORMAT: &str = "1";
const SNAPSHOT: &str = "snapshot.core";
const BINARIES: &str = "binaries";
const BUNDLE: &str = "sources.src.zip";
const SOURCES: &str = "sources";
const UNITS: &str = "units";
/// Debug info is most of an archive, and higher levels take far longer for a few per cent.
const LEVEL: i64 = 3;
/// The files were matched with the program when they were packed, so none of them counts as newer than another.
const PACKED: SystemTime = SystemTime::UNIX_EPOCH;

type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// An archive that is unpacked.
pub struct Archive {
    folder: Folder,
    pub snapshot: Bytes,
}

/// What goes into an archive.
#[derive(Default)]
pub struct Contents {
    pub snapshot: Vec<u8>,
    /// Each in or below the folder of a [`Contents::binary_path`].
    pub files: BTreeMap<PathBuf, Bytes>,
    /// By their paths in the debug info.
    pub sources: BTreeMap<PathBuf, Bytes>,
    pub units: BTreeMap<String, Bytes>,
    /// The executable's.
    pub build_id: Option<BuildId>,
}

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

fn check_format(zip: &mut Zip<'_>) -> Result<(), Refusal> {
    let Ok(mark) = zip.by_name(MARK) else {
        let cause = "it is a zip file that `offsight snapshot --with-files` did not write".into();
        return Err(Refusal { cause, remedy: "take the core out of it" });
    };
    let mut format = String::new();
    mark.take(16).read_to_string(&mut format).map_err(Refusal::damaged)?;
    if format.trim() != FORMAT {
        let cause = format!("its format is version {}, and this offsight reads {FORMAT}", format.trim());
        return Err(Refusal { cause, remedy: "use a newer offsight" });
    }
    Ok(())
}

/// The entry's content in a file without a name, which so goes away however offsight ends.
fn mapped(zip: &mut Zip<'_>, name: &str, folder: &Path, unpacker: &mut Unpacker<'_>) -> Result<Bytes, Refusal> {
    let mut entry = zip.by_name(name).map_err(|error| Refusal::damaged(format!("`{name}`: {error}")))?;
    let (size, mut file) = (entry.size(), tempfile::tempfile_in(folder).map_err(Refusal::unwritable)?);
    unpacker.copy(&mut entry, size, &mut file)?;
    Bytes::map_file(&file).map_err(Refusal::unwritable)
}

fn unpack(zip: &mut Zip<'_>, folder: &Path, unpacker: &mut Unpacker<'_>) -> Result<(), Refusal> {
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index).map_err(Refusal::damaged)?;
        let (name, size) = (PathBuf::from(entry.name()), entry.size());
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            let cause = format!("it has a file that would lie outside it: `{}`", name.display());
            return Err(Refusal { cause, remedy: "ask for an archive as offsight wrote it" });
        }
        if !entry.is_dir() && (name.starts_with(BINARIES) || name.starts_with(UNITS)) {
            unpacker.create((folder, &name), &mut entry, size, PACKED)?;
        }
    }
    let sources = mapped(zip, BUNDLE, folder, unpacker)?;
    bundle::unpack(&sources, &folder.join(SOURCES), PACKED, unpacker)
}

impl Archive {
    /// `bytes` are those of the file at `path`. The program's memory is not left in the cache.
    pub fn open(path: &Path, bytes: &[u8], cache: Option<&Path>, monitor: &Monitor) -> Result<Archive, Refusal> {
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(Refusal::damaged)?;
        check_format(&mut zip)?;
        let _task = monitor.start(format!("unpacking {}", path.display()), None);
        let mut unpacker = Unpacker::new(bytes.len(), monitor);
        let folder = Folder::of(path, cache, |folder| unpack(&mut zip, folder, &mut unpacker))?;
        Ok(Archive { snapshot: mapped(&mut zip, SNAPSHOT, folder.path(), &mut unpacker)?, folder })
    }

    /// The folder that the snapshot's paths start from.
    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    /// The unpacked bundle.
    pub fn sources(&self) -> PathBuf {
        self.root().join(SOURCES)
    }

    pub fn units(&self) -> PathBuf {
        self.root().join(UNITS)
    }
}

impl Contents {
    /// What the snapshot calls the binary of its module with this index. A zip file's names are text.
    pub fn binary_path(index: usize, file: &Path) -> PathBuf {
        format!("/{BINARIES}/{index}/{}", file.file_name().unwrap_or("binary".as_ref()).display()).into()
    }

    /// Fills an empty file.
    pub fn write(&self, mut file: &File) -> io::Result<()> {
        let bundle = bundle::write(&self.sources, self.build_id.as_ref())?;
        let mut entries: Vec<(PathBuf, &[u8])> =
            vec![(MARK.into(), FORMAT.as_bytes()), (SNAPSHOT.into(), &self.snapshot), (BUNDLE.into(), &bundle)];
        entries.extend(self.files.iter().map(|(path, bytes)| (path.iter().skip(1).collect(), &bytes[..])));
        entries.extend(self.units.iter().map(|(name, bytes)| (Path::new(UNITS).join(name), &bytes[..])));
        let deflated = SimpleFileOptions::default().compression_level(Some(LEVEL));
        write_zip(file, &entries, deflated.compression_method(CompressionMethod::Deflated))?;

        // An array of one value shrinks so much that the archive would be taken for a bomb.
        let sources = self.sources.iter().map(|(path, bytes)| cost(&Path::new(SOURCES).join(path), bytes.len() as u64));
        let unpacked: u64 = entries.iter().map(|(path, bytes)| cost(path, bytes.len() as u64)).chain(sources).sum();
        if unpacked > allowance(file.metadata()?.len()) / 2 {
            file.set_len(0).and_then(|()| file.rewind())?;
            write_zip(file, &entries, SimpleFileOptions::default().compression_method(CompressionMethod::Stored))?;
        }
        Ok(())
    }
}

fn write_zip(file: &File, entries: &[(PathBuf, &[u8])], options: SimpleFileOptions) -> io::Result<()> {
    let options = options.last_modified_time(DateTime::default()).unix_permissions(0o600);
    let mut zip = ZipWriter::new(BufWriter::new(file));
    for (name, bytes) in entries {
        zip.start_file(name.to_string_lossy(), options.large_file(bytes.len() >= 1 << 31))?;
        zip.write_all(bytes)?;
    }
    zip.finish()?.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An archive with one more entry, which `edit` may change as bytes.
    fn open_with(name: &str, edit: impl Fn(&mut [u8])) -> (tempfile::TempDir, Result<Archive, Refusal>) {
        let (root, bundle) = (tempfile::tempdir().unwrap(), bundle::write(&BTreeMap::new(), None).unwrap());
        let entries: [(&str, &[u8]); 4] = [(MARK, b"1"), (SNAPSHOT, b"core"), (BUNDLE, &bundle), (name, &[7; 1000])];
        let path = root.path().join("a.zip");
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        write_zip(&File::create(&path).unwrap(), &entries.map(|(name, bytes)| (name.into(), bytes)), options).unwrap();
        let mut bytes = std::fs::read(&path).unwrap();
        edit(&mut bytes);
        let opened = Archive::open(&path, &bytes, Some(&root.path().join("cache")), &Monitor::default());
        (root, opened)
    }

    /// Sets a field of the last entry in the central directory.
    fn set(offset: usize, value: u32) -> impl Fn(&mut [u8]) {
        move |bytes| {
            let entry = bytes.windows(4).rposition(|magic| magic == b"PK\x01\x02").unwrap();
            bytes[entry + offset..][..4].copy_from_slice(&value.to_le_bytes());
        }
    }

    fn refusal(name: &str, edit: impl Fn(&mut [u8])) -> String {
        let (root, opened) = open_with(name, edit);
        let left = std::fs::read_dir(root.path().join("cache/archives-1")).unwrap();
        assert_eq!((left.count(), std::fs::read_dir(root.path()).unwrap().count()), (0, 2));
        opened.err().unwrap().cause
    }

    #[test]
    fn no_name_leads_out_of_the_folder() {
        for name in ["../x", "binaries/../../x", "binaries/0/../../../../x"] {
            assert!(refusal(name, |_| ()).contains("would lie outside"), "{name}");
        }
    }

    #[test]
    fn a_link_or_a_program_becomes_a_plain_file() {
        use std::os::unix::fs::PermissionsExt;
        for mode in [0o120777, 0o104755] {
            let (_root, opened) = open_with("binaries/0/x", set(38, mode << 16));
            let file = opened.unwrap().root().join("binaries/0/x").symlink_metadata().unwrap();
            assert_eq!(file.permissions().mode(), 0o100400);
        }
    }

    #[test]
    fn nothing_is_unpacked_beyond_the_allowance_or_its_listed_size() {
        assert!(refusal("binaries/0/x", set(24, 1 << 30)).contains("more than 100 times"));
        assert!(refusal("binaries/0/x", set(24, 10)).contains("damaged"));
        assert!(refusal("binaries/0/x", set(16, 0)).contains("damaged"));
    }
}
