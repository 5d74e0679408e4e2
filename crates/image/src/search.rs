//! Finds the files that hold a binary's debug info.

pub(crate) mod debuginfod;
pub(crate) mod mini;

mod companions;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::time::SystemTime;

use crate::{BuildId, Bytes, Elf, Images, Monitor};

/// As many as Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Where to look for files that a core or a binary names.
#[derive(Clone, Debug, Default)]
pub struct DebugSearch {
    pub sysroot: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
    /// The user vouches for files that cannot be matched, whatever their dates.
    pub trust_files: bool,
    /// When the core was written.
    pub dumped: Option<SystemTime>,
    /// Where indexes are kept between runs.
    pub cache_dir: Option<PathBuf>,
    pub monitor: Monitor,
    /// What other stops have opened. Each image holds its search, so this must not keep them alive.
    pub images: Weak<Images>,
}

fn open(path: &Path) -> Option<Elf> {
    let opened = Bytes::map(path).map_err(|why| why.to_string());
    let parsed = opened.and_then(|bytes| Elf::parse(bytes).map_err(|why| why.to_string()));
    parsed.inspect_err(|why| tracing::debug!(?path, why, "debug file not used")).ok()
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

/// The file that `path` names if `root` is taken for `/`. `None` if there is none, or if this machine would find the same.
fn follow_inside(root: &Path, path: &Path) -> Option<PathBuf> {
    let parts = |path: &Path| -> Vec<_> { path.components().rev().map(|part| part.as_os_str().to_owned()).collect() };
    let (mut pending, mut inside, mut links, mut would_leave) = (parts(path), PathBuf::new(), 0, false);
    while let Some(part) = pending.pop() {
        if part == "/" {
            (inside, would_leave) = (PathBuf::new(), true);
        } else if part == ".." {
            would_leave |= !inside.pop();
        } else if let Ok(target) = root.join(&inside).join(&part).read_link() {
            links = Some(links + 1).filter(|links| *links <= MAX_LINKS)?;
            pending.extend(parts(&target));
        } else if part != "." {
            inside.push(part);
        }
    }
    Some(root.join(inside)).filter(|found| would_leave && found.exists())
}

/// A section that holds a file name and then other data.
fn link(elf: &Elf, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let data = elf.raw(elf.section(section)?)?;
    let name = CStr::from_bytes_until_nul(&data).ok()?.to_bytes();
    Some((OsStr::from_bytes(name).into(), data[name.len() + 1..].to_vec()))
}

/// DWARF 5's `.debug_sup`, which both a supplementary file and the files that use it have.
struct Supplement {
    is_itself: bool,
    name: PathBuf,
    checksum: Vec<u8>,
}

fn supplement(elf: &Elf) -> Option<Supplement> {
    use gimli::Reader as _;
    let data = elf.contents(".debug_sup").ok()?;
    let mut rest = gimli::EndianSlice::new(&data, gimli::LittleEndian);
    let (_version, is_itself) = (rest.read_u16().ok()?, rest.read_u8().ok()? != 0);
    let name = OsStr::from_bytes(rest.read_null_terminated_slice().ok()?.slice()).into();
    let length = usize::try_from(rest.read_uleb128().ok()?).ok()?;
    Some(Supplement { is_itself, name, checksum: rest.slice().get(..length)?.to_vec() })
}

/// clang's id of a split unit does not cover the types in type units, and their signatures are of their names alone.
fn has_unmatched_types(split: &Elf) -> bool {
    let section = |name| split.contents(name).unwrap_or(Bytes::EMPTY);
    let info = section(".debug_info.dwo");
    let mut units = gimli::DebugInfo::new(&info, gimli::LittleEndian).units();
    let mut kinds = std::iter::from_fn(|| Some(units.next().ok()??.type_()));
    let has_types = split.section(".debug_types.dwo").is_some()
        || kinds.any(|kind| matches!(kind, gimli::UnitType::SplitType { .. }));
    has_types && memchr::memmem::find(&section(".debug_str.dwo"), b"GNU C").is_none()
}

impl DebugSearch {
    /// Whether a file is newer than the core, and the user has not vouched for it.
    pub fn is_too_new(&self, path: &Path) -> bool {
        let modified = || path.metadata().and_then(|file| file.modified()).ok();
        !self.trust_files && self.dumped.is_some() && modified() > self.dumped
    }

    fn open_split(&self, path: &Path) -> Option<Elf> {
        let path = &self.followed(path.into());
        let split = open(path)?;
        if self.is_too_new(path) && has_unmatched_types(&split) {
            tracing::info!(?path, why = "it is newer than the core", "debug file not used");
            return None;
        }
        Some(split)
    }

    /// Where a path of the program's machine is on this one.
    pub fn rooted(&self, path: &Path) -> PathBuf {
        self.sysroot.as_ref().map_or_else(|| path.to_path_buf(), |root| self.followed(root.join(relative(path))))
    }

    /// Where a path under the sysroot leads, if its links are read as the program's machine would.
    pub fn followed(&self, path: PathBuf) -> PathBuf {
        let inside = self.sysroot.as_ref().and_then(|root| follow_inside(root, path.strip_prefix(root).ok()?));
        inside.unwrap_or(path)
    }

    fn roots(&self) -> impl Iterator<Item = PathBuf> {
        let system = Path::new("/usr/lib/debug");
        self.debug_dirs.iter().cloned().chain([self.rooted(system), system.to_path_buf()])
    }

    fn by_build_id(&self, id: &BuildId) -> Vec<PathBuf> {
        let Some((head, tail)) = id.as_str().split_at_checked(2) else { return Vec::new() };
        self.roots().map(|root| root.join(format!(".build-id/{head}/{tail}.debug"))).collect()
    }

    fn opened(&self, paths: impl IntoIterator<Item = PathBuf>) -> impl Iterator<Item = (PathBuf, Elf)> {
        paths.into_iter().map(|path| self.followed(path)).filter_map(|path| Some((path.clone(), open(&path)?)))
    }

    /// The first file on this machine that has this build id.
    fn matching(&self, id: &BuildId, named: Vec<PathBuf>) -> Option<(PathBuf, Elf)> {
        self.first_with(id, self.by_build_id(id).into_iter().chain(named).chain(debuginfod::cached(id)))
    }

    /// The debug file that the user's servers have for a build id. `owner` is the file that needs it.
    pub(crate) fn fetched(&self, id: &BuildId, owner: &Path) -> Option<(PathBuf, Elf)> {
        self.first_with(id, self.fetch_debug_file(id, owner))
    }

    fn first_with(&self, id: &BuildId, candidates: impl IntoIterator<Item = PathBuf>) -> Option<(PathBuf, Elf)> {
        self.opened(candidates).find(|(path, elf)| {
            let why = match elf.build_id() {
                other if other.as_ref() != Some(id) => "it has another build id",
                _ if !elf.has_dwarf() && elf.section(".debug_str").is_none() => "it has no DWARF",
                _ => return true,
            };
            tracing::info!(?path, why, "debug file not used");
            false
        })
    }

    /// The separate debug file of a stripped binary, by build id or debug link. It asks no server.
    pub(crate) fn debug_file(&self, path: &Path, elf: &Elf) -> Option<(PathBuf, Elf)> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let link = link(elf, ".gnu_debuglink");
        let mut named = Vec::new();
        if let Some((name, _)) = &link {
            named.extend([folder.join(name), folder.join(".debug").join(name)]);
            let original =
                self.sysroot.as_ref().and_then(|root| folder.strip_prefix(root).ok()).unwrap_or(relative(folder));
            named.extend(self.roots().flat_map(|root| [root.join(original).join(name), root.join(name)]));
        }
        named.push(companions::debug_file(path));
        if let Some(id) = elf.build_id() {
            let name = path.file_name().unwrap_or_default();
            named.extend(
                self.debug_dirs.iter().flat_map(|dir| [dir.join(name).with_added_extension("debug"), dir.join(name)]),
            );
            return self.matching(&id, named);
        }
        let checksum = u32::from_le_bytes(*link?.1.last_chunk()?);
        self.opened(named).find(|(path, elf)| {
            let is_same = crc32fast::hash(&elf.bytes) == checksum;
            if !is_same {
                tracing::info!(?path, why = "it has another checksum", "debug file not used");
            }
            is_same
        })
    }

    /// The file into which dwz moved what several debug files share. `Err` names one that is missing.
    pub(crate) fn shared_file(&self, path: &Path, elf: &Elf) -> Result<Option<(PathBuf, Elf)>, PathBuf> {
        let by_id = link(elf, ".gnu_debugaltlink");
        let is_standard = by_id.is_none();
        let by_checksum = || supplement(elf).filter(|it| !it.is_itself).map(|it| (it.name, it.checksum));
        let Some((name, id)) = by_id.or_else(by_checksum) else { return Ok(None) };
        let real = path.canonicalize().unwrap_or_else(|_| path.to_path_buf());
        let mut named = vec![companions::shared_file(path), self.rooted(&name)];
        // A package unpacked elsewhere keeps its layout, under some folder above the debug file.
        named.extend(real.ancestors().skip(1).map(|folder| folder.join(relative(&name))));
        let inside = name.strip_prefix("/usr/lib/debug").ok().or(name.file_name().map(Path::new));
        named.extend(self.roots().filter_map(|root| Some(root.join(inside?))));
        let as_id = BuildId::from_binary(&id);
        if !is_standard {
            return self.matching(&as_id, named).or_else(|| self.fetched(&as_id, &name)).map(Some).ok_or(name);
        }
        // It may be filed under its checksum, as if that were a build id.
        let fetched = std::iter::once_with(|| self.fetch_debug_file(&as_id, &name)).flatten();
        let found =
            self.opened(named.into_iter().chain(self.by_build_id(&as_id)).chain(fetched)).find(|(path, elf)| {
                let is_same = supplement(elf).is_some_and(|it| it.is_itself && it.checksum == id);
                is_same && !(id.is_empty() && self.is_too_new(path))
            });
        found.map(Some).ok_or(name)
    }

    /// The files that may be a unit's `.dwo`.
    pub(crate) fn split_files(
        &self,
        binary: &Path,
        id: u64,
        compiled_in: &Path,
        name: &Path,
    ) -> impl Iterator<Item = Elf> {
        let recorded = compiled_in.join(name);
        let mut paths = vec![companions::split_file(binary, id), self.rooted(&recorded), recorded];
        for folder in binary.parent().into_iter().chain(self.debug_dirs.iter().map(PathBuf::as_path)) {
            paths.extend([folder.join(relative(name)), folder.join(name.file_name().unwrap_or_default())]);
        }
        paths.into_iter().filter_map(|path| self.open_split(&path))
    }

    /// The `.dwp` package of a binary's split units.
    pub(crate) fn package(&self, binary: &Path) -> Option<Elf> {
        let beside = companions::package(binary);
        let elsewhere = self.debug_dirs.iter().filter_map(|dir| Some(dir.join(beside.file_name()?)));
        std::iter::once(beside.clone()).chain(elsewhere).find_map(|path| self.open_split(&path))
    }
}
