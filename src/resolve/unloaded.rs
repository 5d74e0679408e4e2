//! Device images as modules of a program that is not running.

use std::path::Path;
use std::sync::Arc;

use offsight_host::HostTarget;
use offsight_image::{Bytes, DebugSearch, Elf, Image};
use offsight_offload::{device_images, is_device_file, parts, place};
use offsight_target::{LoadedModule, MemoryCause, MemoryError, Target, Thread};

use super::by_line::Line;
use super::code::Found;
use super::locator::warning;
use super::{Locator, Role};
use crate::Error;
use crate::session::Opened;

/// Each module has a range of addresses of this size.
const SLOT: u64 = 1 << 40;
const MAX_IMAGES: usize = 256;

/// Where the scope of a line is.
pub(crate) enum Scope {
    Host,
    /// In device code that the session has loaded, at this address.
    Loaded(u64),
    Embedded(Arc<Image>, u64),
    /// In a kernel that has no types, or perhaps in one, where the host has a scope that can stand in.
    HostCopy,
    /// In device code that has no types.
    Untyped,
}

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
            Err(skipped) => warnings.push(warning(&skipped)),
        }
    }
    if modules.is_empty() {
        let cause = format!("`{}` has no machine code, and so no DWARF", path.display());
        let untyped = || Error::new(cause, "`offsight resolve` lists its kernels and lines");
        return Some(Err(warnings.pop().unwrap_or_else(untyped)));
    }
    Some(Ok(Opened { target: Arc::new(Unloaded { executable: None, modules }), stop: None, warnings }))
}

impl Locator {
    /// A line that the host really runs is the host's, even if a device has it too.
    pub(crate) fn scope_at(&self, file: &Path, line: u32) -> Result<Scope, Error> {
        if !self.has_devices() {
            return Ok(Scope::Host);
        }
        let Line { mut found, miss, .. } = self.find_line(file, line)?;
        if miss.is_some() {
            return Ok(Scope::HostCopy);
        }
        if found.is_empty() || found.iter().any(|it| !it.location.is_device && it.location.role == Role::Function) {
            return Ok(Scope::Host);
        }
        let has_copy = found.iter().any(|found| found.location.role == Role::HostCopy);
        found.retain(|found| found.location.is_device && found.has_scope);
        let Some(Found { location, image_address, .. }) =
            found.iter().min_by_key(|it| (!it.location.is_loaded, it.location.line))
        else {
            return Ok(if has_copy { Scope::HostCopy } else { Scope::Untyped });
        };
        if let Some(address) = location.address.filter(|_| location.is_loaded) {
            return Ok(Scope::Loaded(address));
        }
        let images = self.survey(|code| match code.module() == location.module {
            true => code.image().cloned().into_iter().collect(),
            false => Vec::new(),
        })?;
        let image = images.found.into_iter().next().zip(*image_address);
        Ok(image.map_or(Scope::Untyped, |(image, address)| Scope::Embedded(image, address)))
    }
}
