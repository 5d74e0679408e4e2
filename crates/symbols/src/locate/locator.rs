//! The code that requests are resolved against.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offsight_image::{Bytes, DebugSearch, Elf, Image};
use offsight_offload::{Skipped, architecture, archive_members, is_device_file, kernels_of, parts, place};
use offsight_target::LoadedModule;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Role;
use super::code::{Binary, Code, CodeOrigin};
use super::roles::Kernels;
use offsight_workspace::{Error, Options, debug_search, skipped_warning};

/// Finds functions, kernels and lines in host binaries and in the device images inside them.
///
/// A device image is unpacked for a request and then dropped, so memory follows the largest one and not their sum.
///
/// ```no_run
/// # use offsight_symbols::Locator;
/// let locator = Locator::open("app".as_ref(), &Default::default())?;
/// for location in locator.locate("kernels.cu:14")?.locations {
///     println!("{} {} {}", location.role.as_str(), location.arch, location.name);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Locator {
    pub(super) binaries: Vec<Binary>,
    /// The files that may hold device images.
    files: Vec<(PathBuf, Bytes)>,
    search: Arc<DebugSearch>,
    skipped: Vec<Skipped>,
    pub(super) role: Option<Role>,
    pub(super) arch: Option<String>,
    /// A request that matches nothing gets a miss, with near matches.
    pub(super) explains_miss: bool,
}

/// What a pass over all device code gave.
pub(super) struct Survey<T> {
    pub found: Vec<T>,
    pub kernels: Kernels,
    pub warnings: Vec<Error>,
}

impl<T> Default for Survey<T> {
    fn default() -> Self {
        Survey { found: Vec::new(), kernels: Kernels::default(), warnings: Vec::new() }
    }
}

impl<T> Survey<T> {
    fn of(code: &Code<'_>, find: impl Fn(&Code<'_>) -> Vec<T>) -> Self {
        Survey { found: find(code), kernels: Kernels::of(code), warnings: Vec::new() }
    }

    fn lacking(skipped: &Skipped) -> Self {
        Survey { warnings: vec![skipped_warning(skipped)], ..Survey::default() }
    }

    fn join(mut self, other: Self) -> Self {
        self.found.extend(other.found);
        self.kernels.absorb(other.kernels);
        self.warnings.extend(other.warnings);
        self
    }
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    let remedy = "give an executable, a library, an object or a device image";
    Error::new(format!("cannot open `{}`: {why}", path.display()), remedy)
}

impl Locator {
    /// Opens an executable, a shared or static library, an object, or a bare device image or container.
    pub fn open(path: &Path, options: &Options) -> Result<Locator, Error> {
        let mut locator = Locator::of_modules(&[], debug_search(options)?);
        let data = Bytes::map(path).map_err(|error| unusable(path, error))?;
        match archive_members(path, &data) {
            None => locator.add_file(path.into(), data).map_err(|why| unusable(path, why))?,
            Some(members) => {
                for member in members {
                    let added = member.and_then(|(name, data)| {
                        locator.add_file(name.clone(), data).map_err(|why| Skipped { name, why })
                    });
                    locator.skipped.extend(added.err());
                }
            }
        }
        Ok(locator)
    }

    fn add_file(&mut self, path: PathBuf, data: Bytes) -> Result<(), String> {
        if !is_device_file(&data) {
            let placed = place(&data);
            let is_placed = placed.is_some();
            let elf = Elf::parse(placed.unwrap_or_else(|| data.clone())).map_err(|error| error.to_string())?;
            if elf.kind == object::elf::ET_CORE {
                return Err("it is a core".into());
            } else if !elf.whole {
                return Err("it is truncated: its section headers are missing".into());
            }
            let image = Arc::new(Image::new(path.clone(), elf, self.search.clone()));
            self.binaries.push(Binary { image, bias: 0, is_device: false, is_loaded: false, is_placed });
        }
        self.files.push((path, data));
        Ok(())
    }

    pub(crate) fn of_modules(modules: &[LoadedModule], search: DebugSearch) -> Locator {
        let binary = |module: &LoadedModule| Binary {
            image: module.image.clone(),
            bias: module.bias,
            is_device: module.is_device || is_openmp_device(&module.image),
            is_loaded: true,
            is_placed: false,
        };
        let binaries: Vec<Binary> = modules.iter().map(binary).collect();
        let hosts = binaries.iter().filter(|binary| !binary.is_device);
        let files = hosts.map(|host| (host.image.path().into(), host.image.elf().bytes.clone())).collect();
        Locator {
            binaries,
            files,
            search: Arc::new(search),
            skipped: Vec::new(),
            role: None,
            arch: None,
            explains_miss: true,
        }
    }

    /// Leaves out the locations that have another role, or another architecture.
    #[must_use]
    pub fn only(self, role: Option<Role>, arch: Option<&str>) -> Locator {
        Locator { role, arch: arch.map(String::from), ..self }
    }

    pub(super) fn proceed(&self) -> Result<(), Error> {
        match self.search.monitor.is_cancelled() {
            true => Err(Error::new("the search was cancelled", "ask again")),
            false => Ok(()),
        }
    }

    /// Visits all device code, in parallel and in the order of the files.
    pub(super) fn survey<T: Send>(&self, find: impl Fn(&Code<'_>) -> Vec<T> + Sync) -> Result<Survey<T>, Error> {
        let parts: Vec<_> = self.files.iter().flat_map(|(path, data)| parts(path, data)).collect();
        let mut survey = self.skipped.iter().map(Survey::lacking).fold(Survey::default(), Survey::join);
        for binary in self.binaries.iter().filter(|binary| binary.is_device) {
            let kernels = kernels_of(&binary.image.elf().bytes);
            let code = Code { source: CodeOrigin::Binary(binary), arch: &arch_of(binary), kernels: &kernels };
            survey = survey.join(Survey::of(&code, &find));
        }
        if parts.is_empty() {
            return Ok(survey);
        }
        let (task, done) =
            (self.search.monitor.start("reading device code", Some(parts.len() as u64)), AtomicU64::new(0));
        let embedded = parts.par_iter().filter(|_| self.proceed().is_ok()).map(|part| {
            let images = part.as_ref().map_or_else(|why| vec![Err(why.clone())], |part| part.unpack(&self.search));
            task.report(done.fetch_add(1, Ordering::Relaxed));
            let surveys = images.into_iter().map(|image| match &image {
                Ok(it) => {
                    Survey::of(&Code { source: CodeOrigin::Embedded(it), arch: &it.arch, kernels: &it.kernels }, &find)
                }
                Err(skipped) => Survey::lacking(skipped),
            });
            surveys.fold(Survey::default(), Survey::join)
        });
        let survey = survey.join(embedded.reduce(Survey::default, Survey::join));
        self.proceed().map(|()| survey)
    }

    /// Visits the host's binaries.
    pub(super) fn in_hosts<T>(&self, mut find: impl FnMut(&Code<'_>) -> Vec<T>) -> Result<Vec<T>, Error> {
        let (mut found, kernels) = (Vec::new(), FxHashSet::default());
        for binary in self.binaries.iter().filter(|binary| !binary.is_device) {
            found.extend(find(&Code { source: CodeOrigin::Binary(binary), arch: &arch_of(binary), kernels: &kernels }));
            self.proceed()?;
        }
        Ok(found)
    }

    /// Whether there may be device code. This reads only section tables.
    pub(crate) fn has_devices(&self) -> bool {
        self.binaries.iter().any(|binary| binary.is_device)
            || self.files.iter().any(|(path, data)| !parts(path, data).is_empty())
    }
}

fn arch_of(binary: &Binary) -> String {
    architecture(&binary.image.elf().bytes).unwrap_or_else(|| "unknown".into())
}

/// OpenMP's runtime loads a CPU's device image as a library, from a temporary copy.
fn is_openmp_device(image: &Image) -> bool {
    image.file_name().starts_with("tmpfile_") && !kernels_of(&image.elf().bytes).is_empty()
}
