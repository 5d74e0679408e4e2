//! A place that is chosen by its line.

use std::path::Path;
use std::sync::Arc;

use offsight_eval::Target;
use offsight_image::Image;

use crate::resolve::{Scope, Unloaded};
use crate::session::Opened;
use crate::{Error, Session};

impl Session {
    /// Moves to the scope at a line of the file whose path ends with `file`. Its locals have types, but no values.
    ///
    /// A line that only device code has is in that code, with the device's layouts and functions. If that code has no
    /// DWARF, a host copy of it stands in, and [`Session::warnings`] says so.
    pub fn select_line(&mut self, file: &Path, line: u32) -> Result<(), Error> {
        let scope = self.locator().scope_at(file, line)?;
        self.opened.warnings.retain(|warning| warning.remedy != ADD_DEVICE_DWARF);
        let frame = match scope {
            Scope::Loaded(address) => self.process.frame_at_address(address, file),
            Scope::Embedded(image, address) if self.is_executable_alone() => {
                self.show_device(Some(image));
                self.process.frame_at_address(address, file)
            }
            Scope::Untyped => {
                let cause = format!("{}:{line} is in device code that has no types in its debug info", file.display());
                return Err(Error::new(cause, ADD_DEVICE_DWARF));
            }
            other => {
                self.show_device(None);
                if !matches!(other, Scope::Host) {
                    let cause = format!(
                        "no device types are known for {}:{line}, so answers use the host's layouts",
                        file.display()
                    );
                    self.opened.warnings.push(Error::new(cause, ADD_DEVICE_DWARF));
                }
                self.process.frame_at_line(&self.db, file, line)
            }
        };
        self.move_to(frame.ok_or_else(|| {
            let cause = format!("there is no code at or after {}:{line}", file.display());
            Error::new(cause, "choose a line in a function, in a file that was built with -g")
        }))
    }

    pub(crate) fn is_executable_alone(&self) -> bool {
        self.opened.stop.as_ref().is_some_and(|stop| stop.threads().is_empty())
    }

    /// One embedded image at a time joins an executable, since two architectures would define the same names.
    fn show_device(&mut self, device: Option<Arc<Image>>) {
        let Some(stop) = self.opened.stop.clone().filter(|_| self.is_executable_alone()) else { return };
        let target: Arc<dyn Target> = match device {
            Some(device) => Arc::new(Unloaded::beside(stop, device)),
            None if self.opened.target.modules().len() == stop.modules().len() => return,
            None => stop,
        };
        self.replace_target(Opened { target, ..self.opened.clone() });
    }
}

const ADD_DEVICE_DWARF: &str =
    "build the device code with -g (nvcc: -G); for SPIR-V, open a core or a process that has run the kernel";
