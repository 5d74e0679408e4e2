//! Which of the places that a debugger finds for a breakpoint are the ones that were meant.

use std::path::PathBuf;

use super::Bridge;
use offsight_analysis::{Location, Role};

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
        let found = if is_name { self.resolved(request) } else { Vec::new() };
        // A functor's kernel has the line of its class, and only the copy of its body tells where that is.
        let body = |kernel: &Location| {
            let is_copy = |it: &&Location| it.role == Role::HostCopy && it.kernel.as_ref() == Some(&kernel.symbol);
            let body = found.iter().find(is_copy).unwrap_or(kernel);
            body.file.clone().zip(body.line)
        };
        let mut lines: Vec<_> = found.iter().filter(|it| it.role == Role::Kernel).filter_map(body).collect();
        lines.sort();
        lines.dedup();
        lines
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
