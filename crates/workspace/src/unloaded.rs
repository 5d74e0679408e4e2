//! Device images as modules of a program that is not running.

use std::path::Path;
use std::sync::Arc;

use offsight_host::HostTarget;
use offsight_image::{Bytes, DebugSearch, Elf, Image};
use offsight_offload::{Skipped, device_images, is_device_file, parts, place};
use offsight_target::{LoadedModule, MemoryCause, MemoryError, Target, Thread};

use crate::Error;
use crate::stop::Opened;

/// Each module has a range of addresses of this size.
const SLOT: u64 = 1 << 40;
const MAX_IMAGES: usize = 256;

pub(crate) struct Unloaded {
    executable: Option<Arc<HostTarget>>,
    modules: Vec<LoadedModule>,
}

impl Unloaded {
    /// The executable moves aside, so that a device variable's address is the one that its image has.
    pub fn beside(executable: Arc<HostTarget>, image: Arc<Image>) -> Unloaded {
        let hosts = executable.modules().iter().map(|host| LoadedModule { bias: SLOT, ..host.clone() });
        Unloaded { modules: hosts.chain([device_module(image, 0)]).collect(), executable: Some(executable) }
    }
}

fn device_module(image: Arc<Image>, slot: usize) -> LoadedModule {
    LoadedModule { image, bias: SLOT * slot as u64, is_device: true, link_map: None }
}

impl Target for Unloaded {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let absent = Err(MemoryError { address, cause: MemoryCause::NoProcess });
        let host = self.executable.as_ref().zip(address.checked_sub(SLOT));
        host.and_then(|(executable, address)| executable.read(address, buffer).ok()).map_or(absent, Ok)
    }

    fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    fn threads(&self) -> &[Thread] {
        &[]
    }
}

/// Opens a bare device image or container, or an object with device code, for its first architecture.
/// `None` for any other file.
pub(crate) fn open_device_file(path: &Path, search: &DebugSearch) -> Option<Result<Opened, Error>> {
    let (data, search) = (Bytes::map(path).ok()?, Arc::new(search.clone()));
    let (mut modules, mut warnings, mut arch) = (Vec::new(), Vec::new(), None);
    if !is_device_file(&data) {
        let object = place(&data).filter(|_| !parts(path, &data).is_empty())?;
        let image = Arc::new(Image::new(path.into(), Elf::parse(object).ok()?, search.clone()));
        modules.push(LoadedModule { image, bias: 0, is_device: false, link_map: None });
    }
    for device in device_images(path, &data, &search).take(MAX_IMAGES) {
        match device {
            Ok(device) if device.elf().is_some() && *arch.get_or_insert(device.arch.clone()) == device.arch => {
                modules.extend(device.image().map(|image| device_module(image.clone(), modules.len())));
            }
            Ok(_) => {}
            Err(skipped) => warnings.push(skipped_warning(&skipped)),
        }
    }
    if modules.is_empty() {
        let cause = format!("`{}` has no machine code, and so no DWARF", path.display());
        let untyped = || Error::new(cause, "`offsight resolve` lists its kernels and lines");
        return Some(Err(warnings.pop().unwrap_or_else(untyped)));
    }
    Some(Ok(Opened::new(Arc::new(Unloaded { executable: None, modules }), warnings)))
}

/// What to tell the user of device code that cannot be read.
pub fn skipped_warning(skipped: &Skipped) -> Error {
    let remedy = match skipped.is_bitcode() {
        true => "give the program that it was linked into",
        false => "its kernels are left out; copy or build the file again, or report a format that is new",
    };
    Error::new(skipped.to_string(), remedy)
}
