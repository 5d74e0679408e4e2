//! From addresses to functions and lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf;
pub use offsight_image::SourceFrame;
use offsight_image::{Bytes, Elf, Image, SymbolKind};
use offsight_offload::{DeviceImage, device_images, is_device_file, place, section_offset};

use offsight_workspace::{Error, Options, debug_search, lack_of_debug_info};

/// Gives the function, file, line and inlined calls at addresses of one binary.
///
/// Addresses are the file's own, without a load bias. For a large binary, what was worked out is kept in the cache;
/// the last of it is written when the symbolizer is dropped.
///
/// ```no_run
/// let mut symbolizer = offsight_symbols::Symbolizer::open("app".as_ref(), &Default::default())?;
/// for frame in &symbolizer.symbolize(&[0x1139])?[0] {
///     println!("{} at {}:{}", frame.function, frame.file, frame.line);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Symbolizer {
    path: PathBuf,
    /// More than one where a binary has several device images for an architecture.
    images: Vec<Code>,
    skipped: Vec<Error>,
}

struct Code {
    inner: offsight_image::Symbolizer,
    /// The way back, if each of the file's sections starts at 0 and so they were given addresses apart.
    placed: Option<FileAddress>,
    /// What to add to an address of the file, unless it could be in any of several sections.
    shift: Option<u64>,
}

fn unusable(path: &Path, why: impl std::fmt::Display, remedy: &str) -> Error {
    Error::new(format!("cannot symbolize in `{}`: {why}", path.display()), remedy)
}

/// Takes an address in an image back to the file's own.
type FileAddress = Box<dyn Fn(u64) -> u64 + Send + Sync>;

impl Code {
    fn new(image: Arc<Image>, file_address: Option<FileAddress>) -> Code {
        let (mut shift, mut is_placed) = (Some(0), false);
        if let Some(file_address) = &file_address {
            let functions = image.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Function);
            let mut sections =
                functions.map(|it| it.address.wrapping_sub(file_address(it.address))).filter(|at| *at != 0);
            if let Some(first) = sections.next() {
                (shift, is_placed) = (sections.all(|section| section == first).then_some(first), true);
            }
        }
        Code { inner: offsight_image::Symbolizer::new(image), placed: file_address.filter(|_| is_placed), shift }
    }

    fn symbolize(&mut self, addresses: &[u64]) -> Vec<Vec<SourceFrame>> {
        let mut answers = self.inner.symbolize(addresses);
        if let Some(file_address) = &self.placed {
            answers.iter_mut().flatten().for_each(|frame| frame.start_address = frame.start_address.map(file_address));
        }
        answers
    }
}

/// The `2:gfx90a` of `app[2:gfx90a]`.
fn label(image: &DeviceImage) -> String {
    let name = image.name.to_string_lossy();
    let inside = name.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    inside.map_or(&*image.arch, |(_, label)| label).to_string()
}

impl Symbolizer {
    /// Opens an executable, a library, an object, or a file that holds only device code.
    pub fn open(path: &Path, options: &Options) -> Result<Symbolizer, Error> {
        let bytes = Bytes::map(path).map_err(|why| unusable(path, why, "check the path"))?;
        if is_device_file(&bytes) {
            return Symbolizer::of_devices(path, &bytes, None, options);
        }
        let placed = place(&bytes);
        let file_address = placed
            .clone()
            .map(|placed| Box::new(move |address| section_offset(&placed, address).unwrap_or(address)) as FileAddress);
        let elf = Elf::parse(placed.unwrap_or(bytes));
        let elf = elf.map_err(|why| unusable(path, why, "give a 64-bit executable, library or object"))?;
        if elf.kind == elf::ET_CORE {
            return Err(unusable(path, "it is a core", "give the binary that the addresses are in"));
        } else if !elf.whole {
            return Err(unusable(path, "it is truncated", "copy or build it again"));
        }
        let image = Arc::new(Image::new(path.into(), elf, Arc::new(debug_search(options)?)));
        Ok(Symbolizer { path: path.into(), images: vec![Code::new(image, file_address)], skipped: Vec::new() })
    }

    /// Opens the device code in a binary: all for an architecture such as `gfx90a`, or one image such as `2:gfx90a`.
    pub fn open_device(path: &Path, arch: &str, options: &Options) -> Result<Symbolizer, Error> {
        let bytes = Bytes::map(path).map_err(|why| unusable(path, why, "check the path"))?;
        Symbolizer::of_devices(path, &bytes, Some(arch), options)
    }

    fn of_devices(path: &Path, bytes: &Bytes, arch: Option<&str>, options: &Options) -> Result<Symbolizer, Error> {
        let (mut images, mut skipped, mut known) = (Vec::new(), Vec::new(), BTreeSet::new());
        for found in device_images(path, bytes, &Arc::new(debug_search(options)?)) {
            match found {
                Err(why) => skipped.push(Error::new(why.to_string(), "copy or build it again")),
                // SPIR-V and PTX have no addresses.
                Ok(found) if found.elf().is_none() => {}
                Ok(found) => {
                    known.insert(found.arch.clone());
                    if arch.is_none_or(|arch| arch == found.arch || arch == label(&found))
                        && let Some(image) = found.image().cloned()
                    {
                        images.push(Code::new(image, Some(Box::new(move |address| found.file_address(address)))));
                    }
                }
            }
        }
        let choice = format!("choose one of {} with --arch", Vec::from_iter(known.iter().cloned()).join(", "));
        match arch {
            _ if known.is_empty() => Err(skipped.into_iter().next().unwrap_or_else(|| {
                unusable(path, "it has no machine code for a device", "give a binary that was built for a GPU")
            })),
            Some(arch) if images.is_empty() => Err(unusable(path, format!("it has no code for `{arch}`"), &choice)),
            None if known.len() > 1 => Err(unusable(path, "it has code for several architectures", &choice)),
            _ => Ok(Symbolizer { path: path.into(), images, skipped }),
        }
    }

    /// For each address, its inlined calls from the innermost outwards, and then its function.
    /// An address that nothing describes has no frames. Many addresses at once are faster than one at a time.
    ///
    /// This fails where an address alone names no one place, and [`Symbolizer::symbolize_in`] is needed.
    pub fn symbolize(&mut self, addresses: &[u64]) -> Result<Vec<Vec<SourceFrame>>, Error> {
        let remedy = "give the place as SYMBOL+OFFSET";
        let [only] = &mut self.images[..] else {
            let names = self.images.iter().take(8).map(|code| code.inner.image().file_name());
            let why = format!("an address could be in any of several images ({})", Vec::from_iter(names).join(", "));
            return Err(unusable(
                &self.path,
                why,
                &format!("{remedy}, or give --arch what is in one image's brackets"),
            ));
        };
        let shift = only.shift.ok_or_else(|| unusable(&self.path, "several sections of code start at 0", remedy))?;
        Ok(only.symbolize(&addresses.iter().map(|address| address.saturating_add(shift)).collect::<Vec<_>>()))
    }

    /// The frames at an offset from a symbol, which goes by its mangled name.
    pub fn symbolize_in(&mut self, symbol: &str, offset: u64) -> Result<Vec<SourceFrame>, Error> {
        for code in &mut self.images {
            let Some(found) = code.inner.image().symbol_named(symbol) else { continue };
            // What follows a placed function is not what follows it when it is loaded.
            if code.placed.is_some() && offset >= found.size.max(1) {
                return Err(Error::new(format!("`{symbol}` is only {:#x} bytes long", found.size), "check the offset"));
            }
            let address = found.address.saturating_add(offset);
            return Ok(code.symbolize(&[address]).pop().unwrap_or_default());
        }
        Err(Error::new(
            format!("there is no symbol `{symbol}`"),
            "give the mangled name, which `offsight resolve` shows",
        ))
    }

    /// Why frames may lack their lines: device code that was skipped, and debug info that is missing or damaged.
    /// Damage to a large file shows only once that part has been read.
    pub fn warnings(&self) -> Vec<Error> {
        let lacks = self.images.iter().filter_map(|code| lack_of_debug_info(code.inner.image()));
        self.skipped.iter().cloned().chain(lacks).collect()
    }
}
