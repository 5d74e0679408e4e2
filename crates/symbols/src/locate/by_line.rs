//! Resolves a line.

use std::path::Path;

use offsight_image::names_file;
use offsight_offload::is_openmp_kernel;

use super::code::{Code, Found};
use super::near::{MAX_NEAR, distance};
use super::roles::{Kernels, as_kernel};
use super::{Location, Locator, Resolution, Role};
use offsight_workspace::Error;

const ADD_LINES: &str = "build the device code with -g, or with nvcc's -G or -lineinfo";

/// The locations of a line, with their roles settled.
pub(crate) struct Line {
    pub found: Vec<Found>,
    pub warnings: Vec<Error>,
    pub miss: Option<Error>,
}

fn line_of(found: &Found) -> u32 {
    found.location.line.unwrap_or(u32::MAX)
}

impl Locator {
    /// Every function and inlined copy that has code for a line of the file whose path ends with `file`.
    /// If none has, they are those of the next line with code.
    pub fn locate_line(&self, file: &Path, line: u32) -> Result<Resolution, Error> {
        if line == 0 {
            return Err(Error::new("there is no line 0", "count lines from 1"));
        }
        let Line { found, warnings, miss } = self.find_line(file, line)?;
        let next_line = found.iter().map(line_of).min().filter(|first| *first != line);
        let mut resolution = self.resolution(found.into_iter().map(|found| found.location).collect(), warnings);
        resolution.next_line = next_line;
        resolution.miss = resolution.miss.or(miss);
        if resolution.locations.is_empty() && resolution.miss.is_none() && self.explains_miss {
            self.explain_miss(&mut resolution, file, line)?;
        }
        Ok(resolution)
    }

    pub(crate) fn find_line(&self, file: &Path, line: u32) -> Result<Line, Error> {
        let mut survey = self.survey(|code| code.by_line(file, line))?;
        // The C and C++ runtime's debug info is often larger than the program's.
        let mut hosts = self.in_hosts(|code| if code.is_runtime() { Vec::new() } else { code.by_line(file, line) })?;
        if hosts.is_empty() && survey.found.is_empty() {
            hosts = self.in_hosts(|code| if code.is_runtime() { code.by_line(file, line) } else { Vec::new() })?;
        }
        for found in survey.found.iter().filter(|found| found.is_body) {
            survey.kernels.add_body(&found.location.symbol, found.host_kernel.as_deref().unwrap_or_default());
        }
        let (kernels, mut warnings) = (&survey.kernels, survey.warnings);
        hosts.iter_mut().for_each(|found| kernels.label_host(&mut found.location));
        let mut found: Vec<Found> = survey.found.into_iter().flat_map(|found| in_kernels(found, kernels)).collect();
        if found.is_empty() && passes_unseen_kernels(&hosts, line, kernels) {
            let (file, next) = (file.display(), hosts.iter().map(line_of).min().unwrap_or(line));
            let cause = format!(
                "{file}:{line} has no host code (line {next} is next), and may be in a kernel that has no line table"
            );
            return Ok(Line { found, warnings, miss: Some(Error::new(cause, ADD_LINES)) });
        }
        for stand_in in hosts.iter().filter(|found| found.location.role.stands_in()) {
            found.extend(kernels_without_lines(stand_in, line, kernels));
        }
        label_openmp_launches(&mut hosts, &found);
        found.extend(hosts);
        keep_first_line(&mut found);
        if let Some(kernel) = found.iter().find(|it| it.location.role == Role::Kernel && it.starts_at.is_none()) {
            let cause = format!("the kernel `{}` has no line table, so the line has no address", kernel.location.name);
            warnings.push(Error::new(cause, ADD_LINES));
        }
        Ok(Line { found, warnings, miss: None })
    }

    fn explain_miss(&self, resolution: &mut Resolution, file: &Path, line: u32) -> Result<(), Error> {
        let shown = file.display();
        if line > 1 && !self.find_line(file, 1)?.found.is_empty() {
            let cause = format!("there is no code at or after {shown}:{line}");
            resolution.miss =
                Some(Error::new(cause, "choose an earlier line; a template that is never used has no code"));
            return Ok(());
        }
        let sources = |code: &Code<'_>| {
            let units = code.debug_info().filter(|_| !code.is_runtime()).map(|info| info.source_files());
            units.or_else(|| code.outline().map(|outline| outline.files.clone())).unwrap_or_default()
        };
        let mut known = self.survey(sources)?.found;
        known.extend(self.in_hosts(sources)?);
        let remedy = match known.is_empty() {
            true => "nothing here has a line table; build with -g, or give the debug file's folder with --debug-dir",
            false => "check the path, of which the last components are enough, and that the file was built with -g",
        };
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let others = known.into_iter().filter(|path| !names_file(path, file));
        let mut near: Vec<_> = others.filter_map(|path| Some((distance(&name(file), &name(&path))?, path))).collect();
        near.sort();
        near.dedup();
        resolution.near = near.iter().take(MAX_NEAR).map(|(_, path)| format!("{}:{line}", path.display())).collect();
        resolution.miss = Some(Error::new(format!("no code is known from a file `{shown}`"), remedy));
        Ok(())
    }
}

/// A line of a kernel's body belongs to each entry point that runs it.
fn in_kernels(found: Found, kernels: &Kernels) -> Vec<Found> {
    let entries = if found.location.role == Role::Function { kernels.entered_by(&found) } else { Vec::new() };
    // Only a kernel that is known from a stand-in has no first line.
    let found = Found { starts_at: found.starts_at.or(found.location.line), ..found };
    if entries.is_empty() {
        return vec![found];
    }
    entries
        .iter()
        .map(|kernel| Found { location: as_kernel(&found.location, kernel), host_kernel: None, ..found })
        .collect()
}

/// The code that launches a target region has the lines on which the region first uses each captured variable.
fn label_openmp_launches(hosts: &mut [Found], devices: &[Found]) {
    let regions = devices.iter().filter(|found| is_openmp_kernel(&found.location.symbol));
    for Location { symbol: region, line, .. } in regions.map(|found| &found.location) {
        let Some((prefix, directive)) = region.rsplit_once("_l") else { continue };
        let directive: Option<u32> = directive.split('_').next().and_then(|line| line.parse().ok());
        for Found { location: host, .. } in hosts.iter_mut().filter(|_| *line > directive) {
            let is_parent = prefix.strip_suffix(&host.symbol).is_some_and(|rest| rest.ends_with('_'));
            if is_parent && host.role == Role::Function && host.line == *line {
                (host.role, host.kernel) = (Role::Stub, Some(region.clone()));
            }
        }
    }
}

/// The host's lines show which kernel a line is in, where the device's code cannot.
fn kernels_without_lines(stand_in: &Found, line: u32, kernels: &Kernels) -> Vec<Found> {
    let Some(kernel) = &stand_in.location.kernel else { return Vec::new() };
    // A stub has only its kernel's first and last lines.
    let is_spanned = stand_in.location.role == Role::Stub && stand_in.starts_at.is_some_and(|first| first <= line);
    let homes = kernels.homes(kernel).iter().filter(|home| !home.has_lines);
    let found = homes.map(|home| Location {
        arch: home.arch.clone(),
        module: home.module.clone(),
        is_device: true,
        is_loaded: false,
        address: None,
        line: if is_spanned { Some(line) } else { stand_in.location.line },
        statements: Vec::new(),
        ..as_kernel(&stand_in.location, kernel)
    });
    found
        .map(|location| Found {
            location,
            host_kernel: None,
            is_body: false,
            starts_at: None,
            image_address: None,
            has_scope: false,
        })
        .collect()
}

/// Each binary gave its own next line with code, and the nearest counts. A stand-in's never decides.
fn keep_first_line(found: &mut Vec<Found>) {
    let real = found.iter().filter(|found| !found.location.role.stands_in());
    let Some(first) = real.map(line_of).min().or_else(|| found.iter().map(line_of).min()) else { return };
    // One architecture may have no code for a line that another has, and its kernel still needs a place.
    let exact = found.iter().filter(|found| line_of(found) == first && found.location.is_device);
    let exact: rustc_hash::FxHashSet<String> = exact.map(|found| found.location.symbol.clone()).collect();
    found.retain(|found| line_of(found) == first || found.location.is_device && exact.contains(&found.location.symbol));
}

/// A stub has few of its kernel's lines or none, so a line in a kernel with no line table can slide out of it.
fn passes_unseen_kernels(hosts: &[Found], line: u32, kernels: &Kernels) -> bool {
    let first = hosts.iter().map(line_of).min();
    let is_later_function = |found: &Found| {
        let module = found.location.module.as_os_str().as_encoded_bytes();
        let mut unseen = kernels.all_homes().filter(|home| !home.has_lines);
        line_of(found) > line
            && found.starts_at.is_some_and(|start| start > line)
            && unseen.any(|home| home.module.as_os_str().as_encoded_bytes().starts_with(module))
    };
    first.is_some() && hosts.iter().filter(|found| Some(line_of(found)) == first).all(is_later_function)
}
