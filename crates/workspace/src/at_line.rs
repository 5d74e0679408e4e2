//! A place that is chosen by its line.

use std::path::Path;
use std::sync::Arc;

use offsight_host::HostTarget;
use offsight_image::Image;
use offsight_target::Target;

use crate::host_copy::ADD_DEVICE_DWARF;
use crate::stop::Opened;
use crate::unloaded::Unloaded;
use crate::{Error, Frame, Stop};

/// Where the scope of a line is.
pub enum LineScope {
    /// In the host's own code.
    Host,
    /// In device code that the stop has loaded, at this address.
    Loaded(u64),
    /// In device code that is only in a file, at this address.
    Embedded(Arc<Image>, u64),
    /// In a kernel that has no types, or perhaps in one, where the host has a scope that can stand in.
    HostCopy,
    /// In device code that has no types.
    Untyped,
}

impl LineScope {
    /// A frame in that scope, which no thread is at. Its stop may have a device's image besides the modules of this one.
    pub fn frame(self, stop: &Stop, file: &Path, line: u32) -> Result<Frame, Error> {
        let place = format!("{}:{line}", file.display());
        let (stop, address) = match self {
            LineScope::Loaded(address) => (stop.showing(stop.0.opened.target.clone(), None), Some(address)),
            LineScope::Embedded(image, address) if let Some(host) = stop.executable_alone() => {
                // One image at a time joins an executable, since two architectures would define the same names.
                (stop.showing(Arc::new(Unloaded::beside(host.clone(), image)), None), Some(address))
            }
            LineScope::Untyped => {
                let cause = format!("{place} is in device code that has no types in its debug info");
                return Err(Error::new(cause, ADD_DEVICE_DWARF));
            }
            other => {
                let cause =
                    format!("no device types are known for {place}, so the host's copy stands in, without its layouts");
                let warning = (!matches!(other, LineScope::Host)).then(|| Error::new(cause, ADD_DEVICE_DWARF));
                let host = stop.executable_alone().map_or(stop.0.opened.target.clone(), |host| host.clone());
                (stop.showing(host, warning), None)
            }
        };
        let frame = match address {
            Some(address) => stop.0.process.frame_at_address(address, file),
            None => stop.0.process.frame_at_line(&*stop.db(), file, line),
        };
        let remedy = "choose a line in a function, in a file that was built with -g";
        Ok(stop.frame_of(frame.ok_or_else(|| Error::new(format!("there is no code at or after {place}"), remedy))?))
    }
}

impl Stop {
    pub(crate) fn executable_alone(&self) -> Option<&Arc<HostTarget>> {
        self.0.opened.host.as_ref().filter(|host| host.threads().is_empty())
    }

    fn showing(&self, target: Arc<dyn Target>, host_copy: Option<Error>) -> Stop {
        let opened = &self.0.opened;
        if Arc::ptr_eq(&target, &opened.target) && host_copy == opened.host_copy {
            return self.clone();
        }
        self.seen_as(Opened { target, host_copy, ..opened.clone() })
    }
}
