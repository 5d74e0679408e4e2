//! Which code has the scope of a line: the host's, or a device's.

use std::path::Path;

use offsight_workspace::{Context, Error, Frame, LineScope, Variables};

use super::by_line::Line;
use super::code::Found;
use super::{Locator, Role};

/// The scope at a line of the file whose path ends with `file`, in the program that a frame belongs to.
pub fn frame_at_line(frame: &Frame, file: &Path, line: u32) -> Result<Frame, Error> {
    let scope = Context::enter(frame, &Variables::new(), super::locator).scope_at(file, line)?;
    scope.frame(frame.stop(), file, line)
}

impl Locator {
    /// A line that the host really runs is the host's, even if a device has it too.
    fn scope_at(&self, file: &Path, line: u32) -> Result<LineScope, Error> {
        if !self.has_devices() {
            return Ok(LineScope::Host);
        }
        let Line { mut found, miss, .. } = self.find_line(file, line)?;
        if miss.is_some() {
            return Ok(LineScope::HostCopy);
        }
        if found.is_empty() || found.iter().any(|it| !it.location.is_device && it.location.role == Role::Function) {
            return Ok(LineScope::Host);
        }
        let has_copy = found.iter().any(|found| found.location.role == Role::HostCopy);
        found.retain(|found| found.location.is_device && found.has_scope);
        let Some(Found { location, image_address, .. }) =
            found.iter().min_by_key(|it| (!it.location.is_loaded, it.location.line))
        else {
            return Ok(if has_copy { LineScope::HostCopy } else { LineScope::Untyped });
        };
        if let Some(address) = location.address.filter(|_| location.is_loaded) {
            return Ok(LineScope::Loaded(address));
        }
        let images = self.survey(|code| match code.module() == location.module {
            true => code.image().cloned().into_iter().collect(),
            false => Vec::new(),
        })?;
        let image = images.found.into_iter().next().zip(*image_address);
        Ok(image.map_or(LineScope::Untyped, |(image, address)| LineScope::Embedded(image, address)))
    }
}
