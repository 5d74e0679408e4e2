//! Binds a symbol for a module as the dynamic linker did, or would have.
//!
//! Several modules may define one name. Which copy a module gets depends on how it was linked, how it was loaded, and
//! what was loaded before it. Its GOT is the best witness, since that holds the linker's own answer. A name that has no
//! slot there is either one that the static linker bound inside the module, or one that the module never uses. For the
//! latter, the module's scopes are searched as they were when it was loaded.

mod absent;
mod closing;
mod got;
mod link_maps;
mod search;
mod symbolic;

use std::sync::{Arc, OnceLock};

use gimli::constants::*;
use offsight_image::{Dynamic, Export, Image, Location, Op, Symbol, SymbolKind, demangle};
use offsight_resolver::{Binding, Code, Definition, Loader, Module, Use};

use crate::facts::Facts;
use crate::{LoadedModule, Target, refusal};

const EXECUTABLE: usize = 0;

/// The dynamic linker's state at a stop. Modules go by their index, and all is read on first use.
pub(crate) struct Linker {
    target: Arc<dyn Target>,
    modules: Arc<[Module]>,
    pub facts: Facts,
    layout: OnceLock<Option<link_maps::Layout>>,
    of_modules: OnceLock<Box<[ModuleState]>>,
}

#[derive(Default)]
struct ModuleState {
    scopes: OnceLock<Option<link_maps::Scopes>>,
    references: OnceLock<symbolic::References>,
}

/// What a reference is bound to.
#[derive(Clone)]
enum Bound<'a> {
    Export(usize, Export<'a>),
    /// A symbol that only its own module can refer to, or the executable's PLT entry for a function.
    Other(usize, Symbol<'a>),
    /// An address in a module whose file is not at hand.
    Outside(u64),
    Nothing,
    /// It cannot be told, for this reason.
    Unknown(String),
    /// It is one of these two, and for this reason it cannot be told which.
    Either([(usize, Export<'a>); 2], String),
}

impl Bound<'_> {
    fn module(&self) -> Option<usize> {
        match self {
            Bound::Export(index, _) | Bound::Other(index, _) => Some(*index),
            _ => None,
        }
    }
}

/// Whether debug info describes a `static` of this name at this address.
fn is_static(image: &Image, symbol: &Symbol<'_>) -> bool {
    let Ok(info) = image.debug_info() else { return false };
    let mut dies = info.find(symbol.name).filter_map(|indexed| info.die(indexed.id)).filter(|die| !die.is_external());
    dies.any(|die| match die.location(DW_AT_location) {
        Some(Location::Everywhere(ops)) => match ops[..] {
            [Op::Constant(offset, _), Op::ThreadLocal] => offset as u64 == symbol.address,
            // An optimiser may keep less than the whole value there.
            _ => ops.iter().any(|op| matches!(op, Op::Address(address) if *address == symbol.address)),
        },
        _ => die.ranges().iter().any(|range| range.start == symbol.address),
    })
}

impl Linker {
    pub fn new(target: Arc<dyn Target>, modules: Arc<[Module]>) -> Linker {
        Linker { target, modules, facts: Facts::default(), layout: OnceLock::new(), of_modules: OnceLock::new() }
    }

    fn loaded(&self, index: usize) -> &LoadedModule {
        &self.target.modules()[index]
    }

    fn dynamic(&self, index: usize) -> &Dynamic {
        self.loaded(index).image.dynamic()
    }

    fn name(&self, index: usize) -> String {
        self.loaded(index).image.file_name().into_owned()
    }

    fn state(&self, index: usize) -> &ModuleState {
        &self.of_modules.get_or_init(|| self.modules.iter().map(|_| ModuleState::default()).collect())[index]
    }

    /// The host's modules whose files are at hand, in the order in which they were loaded.
    fn hosts(&self) -> impl Iterator<Item = usize> {
        (0..self.modules.len()).filter(|index| !self.loaded(*index).is_device && self.loaded(*index).image.elf().whole)
    }

    /// A symbol with external linkage that the module defines and does not export.
    fn private<'a>(&'a self, index: usize, name: &str) -> Bound<'a> {
        let image = &self.loaded(index).image;
        match image.symbol_named(name) {
            None => return Bound::Nothing,
            Some(symbol) if symbol.global => return Bound::Other(index, symbol),
            Some(_) => {}
        }
        // The static linker makes a hidden symbol local. It then looks like some unit's `static`.
        let is_hidden = |symbol: &&Symbol<'_>| {
            symbol.name == name
                && (name.starts_with("_Z") || !image.is_runtimes_static(symbol) && !is_static(image, symbol))
        };
        let mut found = image.symbols().iter().filter(is_hidden);
        let Some(first) = found.next() else { return Bound::Nothing };
        if found.any(|other| other.address != first.address) {
            return Bound::Unknown(format!("`{}` has several local symbols of that name", self.name(index)));
        }
        Bound::Other(index, *first)
    }

    fn resolve<'a>(&'a self, from: usize, name: &'a str, purpose: Use) -> Bound<'a> {
        if !self.loaded(from).image.elf().whole {
            return Bound::Unknown(format!("the file of `{}` is not used", self.name(from)));
        }
        let dynamic = self.dynamic(from);
        if purpose == Use::Original {
            return self.original(name);
        }
        if let Bound::Other(index, wrapper) = self.private(from, &format!("__wrap_{name}")) {
            // `--wrap` leaves the calls alone that are in the function's own file.
            return match self.private(from, name) {
                Bound::Nothing => Bound::Other(index, wrapper),
                _ => Bound::Unknown(format!("it has a `__wrap_{name}`, which `--wrap` gives the calls of other files")),
            };
        }
        if !dynamic.mentions(name) {
            return match self.private(from, name) {
                Bound::Nothing => self.search(from, name, purpose),
                own => own,
            };
        }
        let own = dynamic.export(name, None);
        if from == EXECUTABLE {
            if let Some(own) = own {
                return Bound::Export(from, own);
            }
            if let Some(entry) = self.canonical(name, purpose) {
                return entry;
            }
        }
        let by_linker = || self.in_got(from, name, purpose).unwrap_or_else(|| self.search(from, name, purpose));
        match own {
            None => by_linker(),
            Some(own) => self.unless_bound_inside(from, own, by_linker),
        }
    }

    /// All modules share the address that the executable gives a function, if it gives one.
    fn canonical<'a>(&self, name: &'a str, purpose: Use) -> Option<Bound<'a>> {
        let address = self.dynamic(EXECUTABLE).canonical_address(name).filter(|_| purpose == Use::Address)?;
        let entry = Symbol { name, address, size: 0, kind: SymbolKind::Function, global: true, exported: true };
        Some(Bound::Other(EXECUTABLE, entry))
    }
}

impl Loader for Linker {
    fn bind(&self, from: Module, name: &str, purpose: Use) -> Binding {
        let Some(from) = self.modules.iter().position(|module| *module == from) else { return Binding::Nothing };
        let defined = |index: usize, symbol: Symbol<'_>, is_weak| {
            let Symbol { address, size, kind, .. } = symbol;
            Definition { module: self.modules[index], address, size, kind, is_weak }
        };
        let exported =
            |(index, export): (usize, Export<'_>)| defined(index, export.symbol, export.is_weak || export.is_unique);
        let doubt = |why: String| {
            let message = format!("cannot tell which `{}` `{}` uses: {why}", demangle(name), self.name(from));
            refusal(Code::Ambiguous, message).help("evaluate it in a frame of a module that uses the one that you mean")
        };
        match self.resolve(from, name, purpose) {
            Bound::Export(index, export) => Binding::To(exported((index, export))),
            Bound::Other(index, symbol) => Binding::To(defined(index, symbol, false)),
            Bound::Outside(address) => Binding::Outside(address.wrapping_sub(self.loaded(from).bias)),
            Bound::Nothing => Binding::Nothing,
            Bound::Unknown(why) => Binding::Unknown(doubt(why)),
            Bound::Either(both, why) => {
                let mut doubt = doubt(why);
                if both.iter().all(|(_, export)| export.symbol.kind != SymbolKind::ThreadLocal) {
                    let [first, second] = both.map(|(index, export)| {
                        let address = export.symbol.address.wrapping_add(self.loaded(index).bias);
                        format!("{address:#x} in `{}`", self.name(index))
                    });
                    doubt = doubt.help(format!("or cast its address, which is {first} and {second}"));
                }
                match both.map(exported) {
                    [a, b] if a.kind != SymbolKind::Function && (a.kind, a.size) == (b.kind, b.size) => {
                        Binding::Either([a, b], doubt)
                    }
                    _ => Binding::Unknown(doubt),
                }
            }
        }
    }
}
