//! Resolves a name.

use rustc_hash::FxHashSet;

use super::code::Found;
use super::pattern::Pattern;
use super::{Locator, Resolution, Role};
use offsight_workspace::Error;

impl Locator {
    pub(super) fn locate_name(&self, text: &str) -> Result<Resolution, Error> {
        let (pattern, only_kernels) = (Pattern::new(text), self.role == Some(Role::Kernel));
        let mut survey = self.survey(|code| match self.arch.as_ref().is_none_or(|arch| arch == code.arch) {
            true => code.by_name(&pattern, only_kernels),
            false => Vec::new(),
        })?;
        for index in 0..survey.found.len() {
            if survey.found[index].location.role == Role::Function {
                survey.found[index].location.kernel = survey.kernels.entered_by(&survey.found[index]).pop();
            }
        }
        let mut locations: Vec<_> = survey.found.into_iter().map(|found| found.location).collect();
        if !only_kernels {
            let kernels = locations.iter().filter(|location| location.role == Role::Kernel);
            let kernels: FxHashSet<&str> = kernels.map(|location| &*location.symbol).collect();
            let bodies: FxHashSet<&str> = survey.kernels.bodies_of(|kernel| kernels.contains(kernel)).collect();
            let hosts = self.in_hosts(|code| {
                let mut found = code.by_name(&pattern, false);
                if !bodies.is_empty() {
                    found.extend(code.entries(code.functions(|symbol| bodies.contains(symbol))));
                }
                found
            })?;
            locations.extend(hosts.into_iter().map(|Found { mut location, .. }| {
                survey.kernels.label_host(&mut location);
                location
            }));
        }
        let mut resolution = self.resolution(locations, survey.warnings);
        if resolution.locations.is_empty() && resolution.miss.is_none() && self.explains_miss {
            resolution.near = self.near_names(&pattern.base)?;
            let what = if only_kernels { "kernel" } else { "function or kernel" };
            let place = self.arch.as_ref().map(|arch| format!(" for {arch}")).unwrap_or_default();
            let remedy = "check the spelling, or list names with a glob such as `*blur*`; a template that is never \
                          used has no code";
            resolution.miss = Some(Error::new(format!("no {what}{place} is named `{text}`"), remedy));
        }
        Ok(resolution)
    }
}
