//! Tells kernels, stubs and host copies from other functions, given the kernels of all device images.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use offsight_offload::has_lines;
use rustc_hash::FxHashMap;

use super::code::{Code, CodeOrigin, Found};
use super::naming::{is_library, launched_by, may_be_body, name_of, openmp_region, parameters_of, without_suffix};
use super::{Location, Role};

/// A device image, after its code was dropped.
pub struct Home {
    pub module: PathBuf,
    pub arch: String,
    pub has_lines: bool,
}

#[derive(Default)]
pub struct Kernels {
    /// By symbol.
    homes: FxHashMap<String, Vec<Arc<Home>>>,
    /// The SYCL kernels that run each `operator()`.
    bodies: FxHashMap<String, Vec<String>>,
    by_name: OnceLock<FxHashMap<String, Vec<String>>>,
}

impl Kernels {
    pub fn of(code: &Code<'_>) -> Kernels {
        let mut kernels = Kernels::default();
        let is_sycl = code.kernels.iter().any(|kernel| kernel.starts_with("_ZTS"));
        if let Some(outline) = is_sycl.then(|| code.outline()).flatten() {
            for (index, kernel) in outline.routines.iter().enumerate().filter(|(_, routine)| routine.is_kernel) {
                let symbol = |index: usize| &*outline.routines[index].symbol;
                let is_wrapper = |it| symbol(it).is_empty() || symbol(it).starts_with("_ZTS") || is_library(symbol(it));
                for body in outline.past_wrappers(index, is_wrapper).into_iter().filter(|it| may_be_body(symbol(*it))) {
                    kernels.add_body(symbol(body), &kernel.symbol);
                }
            }
        }
        let has_lines = match code.source {
            CodeOrigin::Binary(binary) => binary.image.debug_file().is_some(),
            CodeOrigin::Embedded(device) => {
                device.elf().is_some_and(|elf| has_lines(elf))
                    || device.outline().is_some_and(|it| !it.files.is_empty())
            }
        };
        let home = Arc::new(Home { module: code.module().into(), arch: code.arch.into(), has_lines });
        kernels.homes = code.kernels.iter().map(|kernel| (kernel.clone(), vec![home.clone()])).collect();
        kernels
    }

    pub fn absorb(&mut self, other: Kernels) {
        for (kernel, homes) in other.homes {
            self.homes.entry(kernel).or_default().extend(homes);
        }
        for (body, kernels) in other.bodies {
            kernels.iter().for_each(|kernel| self.add_body(&body, kernel));
        }
    }

    pub fn add_body(&mut self, body: &str, kernel: &str) {
        let kernels = self.bodies.entry(body.into()).or_default();
        if !kernels.iter().any(|known| known == kernel) {
            kernels.push(kernel.into());
        }
    }

    pub fn homes(&self, kernel: &str) -> &[Arc<Home>] {
        self.homes.get(kernel).map_or(&[], Vec::as_slice)
    }

    pub fn all_homes(&self) -> impl Iterator<Item = &Arc<Home>> {
        self.homes.values().flatten()
    }

    pub fn bodies_of(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        let wanted = self.bodies.iter().filter(move |(_, kernels)| kernels.iter().any(|kernel| is_wanted(kernel)));
        wanted.map(|(body, _)| &**body)
    }

    fn named(&self, name: &str) -> &[String] {
        let by_name = self.by_name.get_or_init(|| {
            let mut by_name = FxHashMap::<String, Vec<String>>::default();
            self.homes.keys().for_each(|symbol| by_name.entry(name_of(symbol)).or_default().push(symbol.clone()));
            by_name
        });
        by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The kernel that has this symbol. With internal linkage, host and device mangle one kernel differently.
    fn spelled(&self, symbol: &str) -> Option<&str> {
        self.homes.get_key_value(symbol).map(|(symbol, _)| &**symbol).or_else(|| {
            let name = (!self.homes.is_empty()).then(|| name_of(symbol))?;
            let same = |kernel: &&String| !kernel.starts_with("_ZTS") && parameters_of(kernel) == parameters_of(symbol);
            self.named(&name).iter().find(same).map(String::as_str)
        })
    }

    /// nvcc's host code has a wrapper in place of each lambda, so a stub's template arguments are not its kernel's.
    /// If the template has several kernels, only its name is known.
    fn taking_lambda(&self, name: &str) -> Option<String> {
        (name.contains("__nv_dl_wrapper_t") || name.contains("__nv_hdl_wrapper_t")).then_some(())?;
        let (template, _) = name.split_once('<')?;
        let is_instance = |kernel: &&String| name_of(kernel).split_once('<').is_some_and(|(it, _)| it == template);
        let mut kernels = self.homes.keys().filter(|kernel| kernel.contains("Ul")).filter(is_instance);
        let first = kernels.next()?;
        Some(if kernels.next().is_none() { first.clone() } else { template.into() })
    }

    /// The SYCL kernels whose body this is. An unnamed kernel or a functor's has the name of its body's class.
    fn running(&self, location: &Location) -> Vec<&str> {
        let by_class = || location.name.strip_suffix("::operator()").map(|class| self.named(class));
        let kernels = self.bodies.get(without_suffix(&location.symbol)).map(Vec::as_slice).or_else(by_class);
        kernels.unwrap_or_default().iter().map(String::as_str).collect()
    }

    /// The kernel whose body declares this lambda or local class.
    fn enclosing(&self, symbol: &str) -> Option<&str> {
        let inner = symbol.strip_prefix("_ZZ")?.trim_start_matches('Z');
        let encloses = |body: &str| {
            let outer = body.strip_prefix("_Z").unwrap_or(body).trim_start_matches('Z');
            inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('E'))
        };
        self.bodies.iter().find(|(body, _)| encloses(body)).and_then(|(_, kernels)| kernels.first()).map(|it| &**it)
    }

    pub fn label_host(&self, location: &mut Location) {
        let symbol = without_suffix(&location.symbol);
        let only = |name: &str| if let [kernel] = self.named(name) { Some(&**kernel) } else { None };
        let (role, kernel) = if let Some(kernel) = launched_by(symbol) {
            (Role::Stub, self.spelled(&kernel).or_else(|| only(&name_of(&kernel))).map(String::from).unwrap_or(kernel))
        } else if let Some(region) = openmp_region(&location.symbol) {
            // Without a device image, the fallback is the only code.
            let true = self.homes.contains_key(region) else { return };
            (Role::HostCopy, region.into())
        } else if let Some(kernel) = self.spelled(symbol) {
            (Role::Stub, kernel.into())
        } else if let Some(kernel) = self.taking_lambda(&location.name) {
            (Role::Stub, kernel)
        } else if let Some(kernel) = self.running(location).first().copied().or_else(|| self.enclosing(symbol)) {
            (Role::HostCopy, kernel.into())
        } else {
            // g++ gives no symbol to nvcc's stub of a template once it has inlined it.
            let is_nameless = location.inlined_into.is_some() && location.symbol == location.name;
            let Some(kernel) = is_nameless.then(|| only(&location.name)).flatten() else { return };
            (Role::Stub, kernel.into())
        };
        (location.role, location.kernel) = (role, Some(kernel));
    }

    /// The entry points in the same image that a device function is the body of.
    pub fn entered_by(&self, found: &Found) -> Vec<String> {
        let location = &found.location;
        let is_here = |kernel: &&str| self.homes(kernel).iter().any(|home| home.module == location.module);
        let is_host = |kernel: &&str| found.host_kernel.as_deref().is_none_or(|host| host == *kernel);
        let container = location.inlined_into.as_deref().filter(|_| location.name.contains("omp_outlined"));
        let candidates = match openmp_region(container.unwrap_or(&location.symbol)) {
            Some(region) => vec![region],
            None if without_suffix(&location.symbol) != location.symbol && location.symbol.starts_with("_ZTS") => {
                vec![without_suffix(&location.symbol)]
            }
            None => self.running(location),
        };
        candidates.into_iter().filter(is_here).filter(is_host).map(String::from).collect()
    }
}

/// The same place, as part of a kernel.
pub fn as_kernel(location: &Location, kernel: &str) -> Location {
    Location {
        role: Role::Kernel,
        name: name_of(kernel),
        parameters: parameters_of(kernel),
        symbol: kernel.into(),
        kernel: None,
        inlined_into: None,
        ..location.clone()
    }
}
