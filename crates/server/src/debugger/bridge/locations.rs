//! Which of the places that a debugger finds for a breakpoint are the ones that were meant.

use std::path::PathBuf;

use super::Bridge;
use offsight_symbols::{Location, Role, kernel_lines};

impl Bridge<'_> {
    /// A debugger takes more forms of location than offsight does, and those resolve to nothing here.
    fn resolved(&self, request: &str) -> Vec<Location> {
        self.0.locate(request).map(|found| found.locations).unwrap_or_default()
    }

    fn resolved_at(&self, address: u64) -> Option<Vec<Location>> {
        self.enter(|context| {
            let (module, loaded) = context.process.module_at(address)?;
            let at = module.debug_info(context.db)?.line_at(address.wrapping_sub(loaded.bias))?;
            Some(self.0.locator().locate_line(&at.file, at.line).ok()?.locations)
        })
    }

    fn function_at(&self, address: u64) -> Option<u64> {
        self.enter(|context| context.process.symbol_at(address).map(|(_, offset)| address.wrapping_sub(offset)))
    }

    /// The lines of the kernels that have this name. A debugger can wait for code at a line.
    pub fn kernel_lines(&self, request: &str) -> Vec<(PathBuf, u32)> {
        let is_name = request.starts_with(|c: char| c.is_alphabetic() || "_:".contains(c))
            && request.rsplit_once(':').is_none_or(|(_, line)| line.parse::<u32>().is_err());
        if is_name { kernel_lines(&self.resolved(request)) } else { Vec::new() }
    }

    /// For each address that a debugger found for the request, what is there if it was not meant.
    pub fn misplaced(&self, request: &str, addresses: &[u64]) -> Vec<Option<&'static str>> {
        self.enter(|context| {
            // An address means itself.
            let is_address = request.starts_with('*');
            let requested = if is_address { Vec::new() } else { self.resolved(request) };
            let fault = |address: &u64| {
                let (_, loaded) = context.process.module_at(*address).filter(|_| !is_address)?;
                let at_line = if requested.is_empty() { self.resolved_at(*address) } else { None };
                let function = self.function_at(*address)?;
                let is_here = |location: &&Location| {
                    location.is_loaded && location.break_address().and_then(|at| self.function_at(at)) == Some(function)
                };
                // Kernels and functions are ordered before what stands in for them.
                match at_line.as_ref().unwrap_or(&requested).iter().filter(is_here).map(|location| location.role).min()
                {
                    Some(Role::Stub) => Some("a kernel's stub"),
                    Some(Role::HostCopy) => Some("a kernel's host copy"),
                    None if !loaded.is_device && requested.iter().any(|location| location.is_device) => {
                        Some("host code near a kernel")
                    }
                    _ => None,
                }
            };
            addresses.iter().map(fault).collect()
        })
    }
}
