//! Source bundles, as `symbolic` and `sentry-cli` write them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use offsight_image::{BuildId, Bytes, Monitor};
use offsight_source::{Stamp, path_in_bundle};
use symbolic_debuginfo::sourcebundle::{SourceBundle, SourceBundleWriter, SourceFileInfo, SourceFileType};
use zip::ZipArchive;

use crate::Refusal;
use crate::folder::Folder;
use crate::unpacker::Unpacker;

/// For a source, and for the list of them.
const MAX_ENTRY: u64 = 64 << 20;
/// A bundle holds only UTF-8. Any other file is stored with a character for each byte, and has this as its `url`.
const BYTES_AS_CHARACTERS: &str = "iso-8859-1:";

/// A bundle that the user gave as a source folder.
#[derive(Debug)]
pub struct Bundle {
    folder: Folder,
    pub path: PathBuf,
    /// That of the binary which it was made for.
    pub build_id: Option<BuildId>,
}

/// `symbolic` reads an entry of any size into memory, so each is measured first.
fn real_size(entry: impl Read) -> Result<u64, Refusal> {
    match io::copy(&mut entry.take(MAX_ENTRY), &mut io::sink()).map_err(Refusal::damaged)? {
        MAX_ENTRY => Err(Refusal::damaged("a file of its sources is over 64 MiB")),
        size => Ok(size),
    }
}

fn parse(bytes: &[u8]) -> Result<SourceBundle<'_>, Refusal> {
    if !SourceBundle::test(bytes) {
        let remedy = "give a folder, or a bundle such as `sentry-cli debug-files bundle-sources` writes";
        return Err(Refusal { cause: "it is neither a folder nor a source bundle".into(), remedy });
    }
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(Refusal::damaged)?;
    real_size(zip.by_name("manifest.json").map_err(Refusal::damaged)?)?;
    SourceBundle::parse(bytes).map_err(Refusal::damaged)
}

pub(crate) fn unpack(
    bytes: &[u8],
    folder: &Path,
    modified: SystemTime,
    unpacker: &mut Unpacker<'_>,
) -> Result<(), Refusal> {
    let (bundle, mut zip) = (parse(bytes)?, ZipArchive::new(Cursor::new(bytes)).map_err(Refusal::damaged)?);
    for index in 0..zip.len() {
        unpacker.spend(real_size(zip.by_index(index).map_err(Refusal::damaged)?)?)?;
    }
    let session = bundle.debug_session().map_err(Refusal::damaged)?;
    let mut written = BTreeSet::new();
    for file in session.files() {
        // The whole path would come tidied, and the bundle is looked up by the one that is written.
        let file = file.map_err(Refusal::damaged)?;
        let recorded = Path::new(&*file.dir_str()).join(&*file.name_str()).to_string_lossy().into_owned();
        let name = path_in_bundle(recorded.as_ref());
        // A line table may spell one file in several ways.
        if recorded.is_empty() || !written.insert(name.clone()) {
            continue;
        }
        let Some(source) = session.source_by_path(&recorded).map_err(Refusal::damaged)? else { continue };
        let Some(text) = source.contents() else { continue };
        let content: Vec<u8> = match source.url() {
            Some(url) if url.starts_with(BYTES_AS_CHARACTERS) => text.chars().map(|letter| letter as u8).collect(),
            _ => text.into(),
        };
        unpacker.create((folder, &name), &mut &content[..], content.len() as u64, modified)?;
    }
    Ok(())
}

/// `sources` go by their paths in the debug info.
pub(crate) fn write(sources: &BTreeMap<PathBuf, Bytes>, build_id: Option<&BuildId>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut writer = SourceBundleWriter::start(Cursor::new(&mut bytes)).map_err(io::Error::other)?;
    if let Some(id) = build_id {
        writer.set_attribute("code_id", id.as_str());
    }
    for (recorded, content) in sources.iter().filter(|(_, content)| (content.len() as u64) < MAX_ENTRY / 2) {
        let mut info = SourceFileInfo::new();
        info.set_ty(SourceFileType::Source);
        info.set_path(recorded.to_string_lossy().into_owned());
        let text = String::from_utf8(content.to_vec()).unwrap_or_else(|_| {
            info.set_url(format!("{BYTES_AS_CHARACTERS}{}", recorded.display()));
            content.iter().copied().map(char::from).collect()
        });
        let name = path_in_bundle(recorded);
        writer.add_file(name.to_string_lossy(), text.as_bytes(), info).map_err(io::Error::other)?;
    }
    writer.finish().map_err(io::Error::other)?;
    Ok(bytes)
}

impl Bundle {
    pub fn open(path: &Path, cache: Option<&Path>, monitor: &Monitor) -> Result<Bundle, Refusal> {
        let bytes = Bytes::map(path).map_err(|error| Refusal { cause: error.to_string(), remedy: "check the path" })?;
        let build_id = parse(&bytes)?.code_id().map(|id| BuildId::new(id.to_string()));
        // A bundle records no dates, and its files may have been edited up to the time that it was made.
        let modified = Stamp::of(path).map_or_else(SystemTime::now, |stamp| stamp.modified);
        let fill = |folder: &Path| unpack(&bytes, folder, modified, &mut Unpacker::new(bytes.len(), monitor));
        Ok(Bundle { folder: Folder::of(path, cache, fill)?, path: path.into(), build_id })
    }

    /// Where its files are. [`path_in_bundle`] leads from here to each.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_file_comes_back_as_it_was_and_inside_the_folder() {
        let files: [(&str, &[u8]); 4] = [
            ("/src/gr\u{f6}\u{df}e.cpp", "// \u{20ac}\r\n".as_bytes()),
            ("/src/latin.h", b"\"\xe9\xff\x80\""),
            ("../../outside.h", b"up"),
            ("./outside.h", b""),
        ];
        let sources = files.iter().map(|(path, content)| (path.into(), content.to_vec().into())).collect();
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a.src.zip");
        std::fs::write(&path, write(&sources, Some(&BuildId::from_binary(&[0xab; 20]))).unwrap()).unwrap();

        let bundle = Bundle::open(&path, Some(root.path()), &Monitor::default()).unwrap();
        assert_eq!(bundle.build_id, Some(BuildId::from_binary(&[0xab; 20])));
        for (recorded, content) in files {
            let unpacked = bundle.folder().join(path_in_bundle(recorded.as_ref())).canonicalize().unwrap();
            assert!(unpacked.starts_with(bundle.folder().canonicalize().unwrap()));
            assert_eq!(std::fs::read(unpacked).unwrap(), content);
        }
    }
}
