//! From a name or a line to the places in host and device code that it stands for.

mod arrival;
mod at_line;
mod body;
mod breakpoints;
mod by_line;
mod by_name;
mod calls;
mod code;
mod inlined;
mod location;
mod locator;
mod loops;
mod naming;
mod near;
mod outlined;
mod pattern;
mod recursion;
mod roles;
mod spelling;

use std::path::Path;

pub use arrival::Arrival;
pub use at_line::frame_at_line;
pub use breakpoints::{Breakpoint, Breakpoints, breakpoints, kernel_lines};
pub use location::{Instruction, Location, Resolution, Role, Statement};
pub use locator::Locator;

use offsight_workspace::{Context, Error};

const MAX_REQUEST: usize = 1 << 16;

/// `FILE:LINE`. A column after it, as compilers print one, is passed over.
fn file_and_line(request: &str) -> Option<(&str, &str)> {
    fn split(text: &str) -> Option<(&str, &str)> {
        let (file, number) = text.rsplit_once(':')?;
        (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some((file, number))
    }
    split(request).map(|(file, number)| split(file).unwrap_or((file, number)))
}

impl Locator {
    /// Resolves `FILE:LINE` or a name.
    ///
    /// A name may be mangled, leave out leading scopes and trailing template arguments, have parameters, and hold `*`
    /// for any text. A request that matches nothing is no error, and has a [`Resolution::miss`].
    pub fn locate(&self, request: &str) -> Result<Resolution, Error> {
        let remedy = "give a name such as `ns::blur<float>`, or FILE:LINE";
        match (request.trim(), file_and_line(request.trim())) {
            (text, _) if text.len() > MAX_REQUEST => {
                Err(Error::new(format!("the request is longer than {MAX_REQUEST} bytes"), remedy))
            }
            (text, _) if text.trim_matches([':', ' ']).is_empty() => Err(Error::new("the request is empty", remedy)),
            (_, Some(("", _))) => Err(Error::new("the request has a line but no file", remedy)),
            (_, Some((file, line))) => {
                let line = line.parse().map_err(|_| Error::new(format!("line {line} is too large"), remedy))?;
                self.locate_line(Path::new(file), line)
            }
            (name, None) => self.locate_name(name),
        }
    }

    fn admits(&self, location: &Location) -> bool {
        self.role.is_none_or(|role| role == location.role) && self.arch.as_ref().is_none_or(|it| *it == location.arch)
    }

    fn resolution(&self, mut locations: Vec<Location>, warnings: Vec<Error>) -> Resolution {
        let other = locations.first().map(|it| format!("a {} for {}", it.role.as_str(), it.arch));
        locations.retain(|location| self.admits(location));
        fn key(it: &Location) -> impl Ord {
            (it.role, &it.name, &it.symbol, &it.arch, it.module.as_os_str(), it.address, &it.inlined_into, &it.file)
        }
        locations.sort_by(|a, b| key(a).cmp(&key(b)));
        locations.dedup_by(|a, b| key(a) == key(b));
        let miss = other.filter(|_| locations.is_empty()).map(|other| {
            Error::new(format!("no location has that role and architecture, but there is {other}"), "ask for them all")
        });
        Resolution { locations, miss, warnings, ..Resolution::default() }
    }
}

pub fn locator(context: &Context<'_>) -> Locator {
    let (modules, search) = context.binaries();
    Locator::of_modules(modules, search)
}
