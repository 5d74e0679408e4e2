//! Finds the containers in a file, and the images in the containers.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;
use offsight_image::{Bytes, DebugSearch};

use crate::layout::{contents, sections};
use crate::packing::Packed;
use crate::stream::{Entry, Format, field};
use crate::{DeviceImage, archive, bundle, fatbin, offload_binary, spirv, target};

/// An offload binary may hold a compressed bundle, which holds a bundle, which holds an image.
const MAX_NESTING: u32 = 4;
const CONTAINERS: [&Format; 3] = [&bundle::FORMAT, &fatbin::FORMAT, &offload_binary::FORMAT];
const ZSTD_MAGIC: &[u8] = &[0x28, 0xB5, 0x2F, 0xFD];

/// Device code that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub name: PathBuf,
    pub why: String,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device code in `{}` was skipped: {}", self.name.display(), self.why)
    }
}

/// One image, or one compressed container of several, as it lies in the file.
#[derive(Clone)]
pub struct Part {
    name: PathBuf,
    target: String,
    packed: Packed,
}

/// Whether the file is itself a device image or a container of them, as opposed to a host binary.
pub fn is_device_file(data: &[u8]) -> bool {
    CONTAINERS.iter().any(|format| format.starts(data))
        || data.starts_with(&spirv::MAGIC)
        || data.starts_with(b"\x7fELF")
            && field(data, 18, 2).is_ok_and(|machine| target::is_device(object::elf::Machine(machine as u16)))
}

/// The ELF files in a static library, each named `LIBRARY(MEMBER)`. `None` if the file is no archive.
pub fn archive_members(path: &Path, data: &Bytes) -> Option<Vec<Result<(PathBuf, Bytes), Skipped>>> {
    let member = |entry: Entry| Ok((suffixed(path, &format!("({})", entry.target)), entry.packed.inflate()?));
    let entries = archive::FORMAT.starts(data).then(|| archive::FORMAT.entries(data))?;
    Some(entries.into_iter().map(|entry| entry.and_then(member).map_err(|why| skipped(path, why))).collect())
}

/// The device code of a host binary, of a bare container or of a bare image. Nothing is inflated.
pub fn parts(path: &Path, data: &Bytes) -> Vec<Result<Part, Skipped>> {
    if let Some(format) = CONTAINERS.iter().find(|format| format.starts(data)) {
        numbered(path, format.entries(data))
    } else if is_device_file(data) {
        vec![Ok(Part { name: path.into(), target: String::new(), packed: Packed::Plain(data.clone()) })]
    } else {
        numbered(path, embedded(data))
    }
}

/// All images of [`parts`], unpacked one part at a time.
pub fn device_images(
    path: &Path,
    data: &Bytes,
    search: &Arc<DebugSearch>,
) -> impl Iterator<Item = Result<DeviceImage, Skipped>> + use<> {
    let search = search.clone();
    parts(path, data).into_iter().flat_map(move |part| part.map_or_else(|why| vec![Err(why)], |it| it.unpack(&search)))
}

impl Part {
    pub fn unpack(&self, search: &Arc<DebugSearch>) -> Vec<Result<DeviceImage, Skipped>> {
        let mut images = Vec::new();
        self.unpack_into(&mut images, search, 0, false);
        images
    }

    fn unpack_into(
        &self,
        images: &mut Vec<Result<DeviceImage, Skipped>>,
        search: &Arc<DebugSearch>,
        depth: u32,
        was_inflated: bool,
    ) {
        let is_compressed = matches!(self.packed, Packed::Compressed { .. });
        // Compression within compression would multiply the limits.
        let is_too_deep = depth > MAX_NESTING || is_compressed && was_inflated;
        let data = match if is_too_deep { Err("its containers nest too deeply".into()) } else { self.packed.inflate() }
        {
            Ok(data) => data,
            Err(why) => return images.push(Err(skipped(&self.name, why))),
        };
        let Some(format) = CONTAINERS.into_iter().chain([&archive::FORMAT]).find(|format| format.starts(&data)) else {
            let image = DeviceImage::read(self.name.clone(), &self.target, data, search.clone());
            return images.push(image.map_err(|why| skipped(&self.name, why)));
        };
        for inner in numbered(&self.name, format.entries(&data)) {
            match inner {
                Ok(inner) => inner.unpack_into(images, search, depth + 1, was_inflated || is_compressed),
                Err(why) => images.push(Err(why)),
            }
        }
    }
}

fn skipped(name: &Path, why: String) -> Skipped {
    Skipped { name: name.into(), why }
}

fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix.replace('/', "_"));
    name.into()
}

/// Names the entries `FILE[NUMBER:TARGET]`.
fn numbered(path: &Path, entries: Vec<Result<Entry, String>>) -> Vec<Result<Part, Skipped>> {
    let part = |number, Entry { target, packed }| {
        let suffix = if target.is_empty() { format!("[{number}]") } else { format!("[{number}:{target}]") };
        Part { name: suffixed(path, &suffix), target, packed }
    };
    let named = |(entry, number): (Result<Entry, String>, usize)| {
        entry.map(|entry| part(number, entry)).map_err(|why| skipped(path, why))
    };
    entries.into_iter().zip(1..).map(named).collect()
}

/// The entries in a host binary's sections.
fn embedded(data: &Bytes) -> Vec<Result<Entry, String>> {
    let Some(table) = sections(data) else { return Vec::new() };
    let named = |name: &str| table.section_by_name(LE, name.as_bytes()).map(|(_, section)| section);
    // A program with relocatable device code keeps the objects' copies beside the linked one.
    let fatbins = if named(".nv_fatbin").is_some() { ".nv_fatbin" } else { "__nv_relfatbin" };
    let bounds = named(".tgtimg").and_then(|section| contents(data, section)).unwrap_or(Bytes::EMPTY);
    let (mut entries, mut total) = (Vec::new(), 0);
    for section in table.iter().filter(|section| section.sh_type(LE) != object::elf::SHT_NOBITS) {
        let name = table.section_name(LE, section).ok().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default();
        let id = name.strip_prefix(bundle::MAGIC).filter(|id| !id.starts_with("host-"));
        let format = match name {
            ".hip_fatbin" => Some(&bundle::FORMAT),
            ".llvm.offloading" => Some(&offload_binary::FORMAT),
            _ if name == fatbins => Some(&fatbin::FORMAT),
            _ if id.is_some() => None,
            _ => continue,
        };
        let Some(content) = contents(data, section) else {
            entries.push(Err(format!("the section `{name}` lies past the end of the file")));
            continue;
        };
        total += content.len();
        if total > data.len() {
            entries.push(Err("its sections overlap".into()));
            break;
        }
        entries.extend(match format {
            Some(format) => format.entries(&content),
            None => in_bundle_section(id.unwrap_or_default(), &content, section.sh_addr(LE), &bounds),
        });
    }
    entries
}

/// A section with no header inside. DPC++ lists the address and size of each image in `bounds`.
fn in_bundle_section(id: &str, content: &Bytes, address: u64, bounds: &[u8]) -> Vec<Result<Entry, String>> {
    let listed = |pair: &[u8]| Some((field(pair, 0, 8).ok()?.checked_sub(address)?, field(pair, 8, 8).ok()?));
    let mut bounds: Vec<(u64, u64)> = bounds.chunks_exact(16).filter_map(listed).collect();
    bounds.retain(|(offset, size)| address != 0 && *size != 0 && *offset < content.len() as u64);
    bounds.sort_unstable();
    bounds.dedup_by(|next, (offset, size)| next.0 < offset.saturating_add(*size));
    if content.starts_with(ZSTD_MAGIC) {
        bounds = zstd_frames(content);
    } else if bounds.is_empty() {
        bounds = split_at_magics(content);
    }
    let entry = |(offset, size)| {
        let image =
            crate::stream::extent(content, offset, size).map_err(|why| format!("an image for `{id}`: {why}"))?;
        let packed = if image.starts_with(ZSTD_MAGIC) { Packed::zstd_frame(image)? } else { Packed::Plain(image) };
        Ok(Entry { target: bundle::target(id).into(), packed })
    };
    bounds.into_iter().map(entry).collect()
}

/// The list has the sizes from before compression, but a frame knows its own. A damaged one takes all that is left.
fn zstd_frames(content: &[u8]) -> Vec<(u64, u64)> {
    let (mut frames, mut at) = (Vec::new(), 0);
    while let Some(padding) = content[at..].iter().position(|byte| *byte != 0) {
        let rest = &content[at + padding..];
        let size = zstd::zstd_safe::find_frame_compressed_size(rest).unwrap_or(rest.len()).clamp(1, rest.len());
        frames.push(((at + padding) as u64, size as u64));
        at += padding + size;
    }
    frames
}

/// For a file whose list waits for the dynamic linker's relocations. Images are aligned, and one section has one kind.
fn split_at_magics(content: &Bytes) -> Vec<(u64, u64)> {
    let magic = &content[..content.len().min(4)];
    let mut starts: Vec<usize> = memchr::memmem::find_iter(content, magic).filter(|at| at % 16 == 0).collect();
    starts.push(content.len());
    starts.windows(2).map(|pair| (pair[0] as u64, (pair[1] - pair[0]) as u64)).collect()
}
