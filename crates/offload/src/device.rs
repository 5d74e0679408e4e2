//! One device image.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use object::LittleEndian as LE;
use offsight_image::{Bytes, DebugSearch, Elf, Image};
use rustc_hash::FxHashSet;

use crate::layout::{contents, sections};
use crate::{Outline, architecture, kernels_of, place, ptx, section_offset, spirv};

const BITCODE_MAGIC: &[u8] = b"BC\xC0\xDE";
const IS_BITCODE: &str = "it is LLVM bitcode, which becomes device code when it is linked";

impl crate::Skipped {
    /// Whether nothing is wrong with it, but it is not yet code for any device.
    pub fn is_bitcode(&self) -> bool {
        self.why == IS_BITCODE
    }
}

pub struct DeviceImage {
    /// The file, and for an embedded image its number and target, as in `app[2:gfx90a]`.
    pub name: PathBuf,
    /// Such as `gfx90a`, `sm_90`, `intelgt`, `spirv64`, or `compute_90` for PTX.
    pub arch: String,
    pub kernels: FxHashSet<String>,
    /// `None` unless it is an ELF file.
    elf: Option<Bytes>,
    search: Arc<DebugSearch>,
    image: OnceLock<Option<Loaded>>,
    outline: OnceLock<Option<Outline>>,
}

struct Loaded {
    image: Arc<Image>,
    addresses: Addresses,
}

/// Where each section starts at 0, an image's addresses are made up.
enum Addresses {
    Own,
    Placed,
    /// The vendor's crate knows the way back.
    Rewritten(Box<dyn Fn(u64) -> Option<u64> + Send + Sync>),
}

impl DeviceImage {
    /// `target` is what the container says that the image is for.
    pub(crate) fn read(name: PathBuf, target: &str, data: Bytes, search: Arc<DebugSearch>) -> Result<Self, String> {
        let (arch, outline) = if data.starts_with(&spirv::MAGIC) {
            spirv::read(&data).map(|(arch, outline)| (arch.to_string(), outline))?
        } else if data.starts_with(b"\x7fELF") {
            if !Elf::parse(data.clone()).map_err(|error| error.to_string())?.whole {
                return Err("it is truncated or damaged: its section headers cannot be read".into());
            }
            let claimed = target.split(':').next().filter(|name| name.starts_with("gfx"));
            let arch = architecture(&data).or(claimed.map(String::from)).ok_or("its processor is unknown")?;
            let (kernels, image, outline) = (kernels_of(&data), OnceLock::new(), OnceLock::new());
            return Ok(DeviceImage { name, arch, kernels, elf: Some(data), search, image, outline });
        } else if target.starts_with("compute_") {
            (target.to_string(), ptx::outline(&data))
        } else if data.starts_with(BITCODE_MAGIC) {
            return Err(IS_BITCODE.into());
        } else {
            return Err("its format is unknown".into());
        };
        let kernels = outline.routines.iter().filter(|it| it.is_kernel).map(|it| it.symbol.to_string()).collect();
        Ok(DeviceImage {
            name,
            arch,
            kernels,
            elf: None,
            search,
            image: OnceLock::new(),
            outline: Some(outline).into(),
        })
    }

    /// The file as its container holds it, unless it is SPIR-V or PTX.
    pub fn elf(&self) -> Option<&Bytes> {
        self.elf.as_ref()
    }

    fn is_rewritten(&self) -> bool {
        self.elf.is_some() && self.arch.starts_with("sm_")
    }

    /// False only if no symbol, name or path in it has this text. That spares rewriting its debug info.
    pub fn may_mention(&self, text: &[u8]) -> bool {
        self.elf.as_ref().filter(|_| self.is_rewritten()).is_none_or(|data| memchr::memmem::find(data, text).is_some())
    }

    fn loaded(&self) -> Option<&Loaded> {
        let load = || {
            let data = self.elf.as_ref()?;
            if self.is_rewritten() {
                let (image, file_address) = offsight_nvidia::open_binary(self.name.clone(), data.clone())?;
                return Some(Loaded { image, addresses: Addresses::Rewritten(Box::new(file_address)) });
            }
            let placed = place(data);
            let addresses = if placed.is_some() { Addresses::Placed } else { Addresses::Own };
            let elf = Elf::parse(placed.unwrap_or_else(|| data.clone())).ok()?;
            Some(Loaded { image: Arc::new(Image::new(self.name.clone(), elf, self.search.clone())), addresses })
        };
        self.image.get_or_init(load).as_ref()
    }

    /// Its symbols, lines and types. SPIR-V and PTX have an [`Outline`] instead.
    pub fn image(&self) -> Option<&Arc<Image>> {
        self.loaded().map(|loaded| &loaded.image)
    }

    /// Takes an address of code in [`DeviceImage::image`] back to what the file and the vendor's tools show.
    pub fn file_address(&self, address: u64) -> u64 {
        let offset = |loaded: &Loaded| match &loaded.addresses {
            Addresses::Own => None,
            Addresses::Placed => section_offset(&loaded.image.elf().bytes, address),
            Addresses::Rewritten(file_address) => file_address(address),
        };
        self.loaded().and_then(offset).unwrap_or(address)
    }

    /// Of SPIR-V, of PTX, or of the SPIR-V that a zebin was compiled from.
    pub fn outline(&self) -> Option<&Outline> {
        let read = || {
            let data = self.elf.as_ref()?;
            let source = contents(data, sections(data)?.section_by_name(LE, b".spv")?.1)?;
            spirv::read(&source).ok().map(|(_, outline)| outline)
        };
        self.outline.get_or_init(read).as_ref()
    }
}
