//! Device images as modules of a program that is not running.

use std::path::Path;
use std::sync::Arc;

use offsight_eval::{LoadedModule, MemoryCause, MemoryError, Target, Thread};
use offsight_image::{Bytes, DebugSearch, Elf, Image};
use offsight_offload::{device_images, is_device_file, parts, place};
use offsight_targets::Stop;

use super::by_line::Line;
use super::code::Found;
use super::locator::warning;
use super::{Locator, Role};
use crate::Error;
use crate::session::Opened;

/// Device images lie above any executable, each in a range of this size.
const SLOT: u64 = 1 << 40;
const MAX_IMAGES: usize = 256;

/// Where the scope of a line is.
pub(crate) enum Scope {
    Host,
    /// In device code that the session has loaded, at this address.
    Loaded(u64),
    Embedded(Arc<Image>, u64),
    /// In device code that has no types.
    Untyped,
}

pub(crate) struct Unloaded {
    executable: Option<Arc<Stop>>,
    modules: Vec<LoadedModule>,
}

impl Unloaded {
    pub fn device(image: Arc<Image>, index: usize) -> LoadedModule {
        LoadedModule { image, bias: SLOT * (index as u64 + 1), is_device: true, link_map: None }
    }

    pub fn beside(executable: Arc<Stop>, device: LoadedModule) -> Unloaded {
        let modules = executable.modules().iter().cloned().chain([device]).collect();
        Unloaded { executable: Some(executable), modules }
    }
}

impl Target for Unloaded {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), MemoryError> {
        let absent = Err(MemoryError { address, cause: MemoryCause::NoProcess });
        self.executable.as_ref().map_or(absent, |executable| executable.read(address, buffer))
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
                modules.extend(device.image().map(|image| Unloaded::device(image.clone(), modules.len())));
            }
            Ok(_) => {}
            Err(skipped) => warnings.push(warning(&skipped)),
        }
    }
    let Some(first) = modules.first_mut() else {
        let cause = format!("`{}` has no machine code, and so no DWARF", path.display());
        let untyped = || Error::new(cause, "`offsight resolve` lists its kernels and lines");
        return Some(Err(warnings.pop().unwrap_or_else(untyped)));
    };
    first.bias = 0;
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
            return Ok(Scope::Untyped);
        }
        if found.is_empty() || found.iter().any(|it| !it.location.is_device && it.location.role == Role::Function) {
            return Ok(Scope::Host);
        }
        found.retain(|found| found.location.is_device && found.has_scope);
        let Some(Found { location, image_address, .. }) =
            found.iter().min_by_key(|it| (!it.location.is_loaded, it.location.line))
        else {
            return Ok(Scope::Untyped);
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
