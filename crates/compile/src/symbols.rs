//! Decides which of an object's symbols mean the program's own functions and data.
//!
//! A thunk is compiled from the program's source, so it has a fresh copy of each static. Using that would be wrong.

use std::cell::OnceCell;

use gimli::constants::*;
use offsight_image::{Die, Elf, Image, Location, Op, Symbol, SymbolKind, UnitId, demangle, is_runtime_library};
use offsight_resolver::{
    self as resolver, Code, Definition, Diagnostic, Module, Node, Outcome, Span, Use, thread_local_address,
};
use offsight_target::LoadedModule;

use crate::StopPoint;
use crate::cuda::Device;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linkage {
    Local,
    /// Inline, or a template's: any unit may define it.
    Inline,
    /// The same, with hidden visibility: each module has its own.
    HiddenInline,
    Strong,
}

impl Linkage {
    fn is_inline(self) -> bool {
        matches!(self, Linkage::Inline | Linkage::HiddenInline)
    }
}

#[derive(Clone)]
pub(crate) enum Binding {
    Address(u64),
    /// Yields the address in the stopped thread.
    ThreadLocal(Node),
}

/// A definition in the program.
#[derive(Clone, Copy)]
struct Found<'a> {
    module: Module,
    loaded: &'a LoadedModule,
    address: u64,
    size: u64,
    kind: SymbolKind,
}

impl<'a> Found<'a> {
    fn of(module: Module, loaded: &'a LoadedModule, symbol: Symbol<'_>) -> Found<'a> {
        Found { module, loaded, address: symbol.address, size: symbol.size, kind: symbol.kind }
    }
}

/// A variable of the unit's debug info that is in no frame.
struct UnitVariable<'a> {
    /// `None` if it is `const`.
    name: Option<&'a str>,
    symbol: Option<&'a str>,
    /// If it has a plain one.
    address: Option<u64>,
}

/// The program, as one of its units sees it.
pub(crate) struct Program<'a> {
    stop: &'a StopPoint<'a>,
    home: (Module, &'a LoadedModule),
    unit: UnitId,
    limits_exports: OnceCell<bool>,
    variables: OnceCell<Vec<UnitVariable<'a>>>,
}

pub(crate) fn refuse<T>(code: Code, symbol: &str, why: &str) -> Outcome<T> {
    Err(Diagnostic::new(code, format!("the compiled code uses `{}`, {why}", demangle(symbol)), Span::default()))
}

/// A variable's name as debug info has it.
fn short_name(symbol: &str) -> String {
    let readable = demangle(symbol);
    // An ABI tag follows the name.
    offsight_grammar::unqualified(&readable).split('[').next().unwrap_or_default().to_string()
}

/// Whether the object's variable is of an empty class, as tags and function objects are. No constructor can change it.
pub(crate) fn is_stateless(object: &[u8], symbol: &str) -> bool {
    let Ok(elf) = Elf::parse(object.to_vec().into()) else { return false };
    let (image, short) = (Image::new("object".into(), elf, Default::default()), short_name(symbol));
    let Ok(info) = image.debug_info() else { return false };
    let is_empty = |variable: Die<'_>| {
        let chain =
            std::iter::successors(variable.inherited(|die| die.reference(DW_AT_type)), |ty| ty.reference(DW_AT_type));
        let is_alias = |ty: &Die<'_>| matches!(ty.tag(), DW_TAG_const_type | DW_TAG_typedef);
        chain.take(16).find(|ty| !is_alias(ty)).is_some_and(|ty| {
            let mut parts = ty.children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_inheritance));
            matches!(ty.tag(), DW_TAG_class_type | DW_TAG_structure_type)
                && !ty.is_declaration()
                && parts.all(|part| part.is_declaration())
        })
    };
    let dies = info.find(&short).filter_map(|indexed| info.die(indexed.id));
    let mut variables = dies.filter(|die| die.tag() == DW_TAG_variable).peekable();
    variables.peek().is_some() && variables.all(is_empty)
}

impl<'a> Program<'a> {
    pub fn new(stop: &'a StopPoint<'a>, home: Module, unit: UnitId) -> Option<Program<'a>> {
        let home = stop.loaded().find(|(module, _)| *module == home)?;
        Some(Program { stop, home, unit, limits_exports: OnceCell::new(), variables: OnceCell::new() })
    }

    /// As the linkers bound it for the unit's module, or would have.
    fn find(&self, name: &str) -> Outcome<Option<Found<'a>>> {
        // Code may also compare a function's address, so the executable's stand-in for it is kept. That has no size.
        match self.bound(name, Use::Address) {
            Ok(Some(found)) if found.kind != SymbolKind::Function || found.size == 0 => Ok(Some(found)),
            Err(why) => self.bound(name, Use::Call)?.filter(|it| it.kind == SymbolKind::Function).map(Some).ok_or(why),
            _ => self.bound(name, Use::Call),
        }
    }

    /// Whether the unit is in a library that does not export all it could, as with `-fvisibility=hidden` or a version
    /// script. A new instance of a template would then most likely stay inside it too.
    fn limits_exports(&self) -> bool {
        *self.limits_exports.get_or_init(|| {
            let image = &self.home.1.image;
            let root = image.debug_info().ok().and_then(|info| info.root(self.unit));
            let is_linked = |tag| tag == DW_TAG_variable || tag == DW_TAG_subprogram;
            let dies = root.into_iter().flat_map(|root| root.descendants_with(is_linked));
            let mut defined =
                dies.filter(|die| die.is_external() && (die.has(DW_AT_location) || die.has(DW_AT_low_pc)));
            let is_private = |symbol: &str| !image.dynamic().mentions(symbol) && !symbol.contains("_GLOBAL__N_");
            self.stop.modules.first() != Some(&self.home.0)
                && defined.any(|die| die.linkage_name().or(die.name()).is_some_and(is_private))
        })
    }

    /// The program's copy of what the object defines too.
    fn find_defined(&self, name: &str, linkage: Linkage) -> Outcome<Option<Found<'a>>> {
        let image = &self.home.1.image;
        let stays_inside = linkage == Linkage::HiddenInline || image.dynamic().is_symbolic();
        if stays_inside && !image.dynamic().mentions(name) && image.symbol_named(name).is_none() {
            return Ok(None);
        }
        self.find(name)
    }

    fn bound(&self, name: &str, purpose: Use) -> Outcome<Option<Found<'a>>> {
        let (module, home) = self.home;
        if home.is_device {
            return Ok(home.image.symbol_named(name).map(|symbol| Found::of(module, home, symbol)));
        }
        match self.stop.process.loader().bind(module, name, purpose) {
            resolver::Binding::To(Definition { module, address, size, kind, .. }) => {
                let Some((_, loaded)) = self.stop.loaded().find(|(known, _)| *known == module) else { return Ok(None) };
                Ok(Some(Found { module, loaded, address, size, kind }))
            }
            resolver::Binding::Outside(address) => {
                Ok(Some(Found { module, loaded: home, address, size: 0, kind: SymbolKind::Data }))
            }
            resolver::Binding::Nothing => Ok(None),
            resolver::Binding::Unknown(why) | resolver::Binding::Either(_, why) => Err(why),
        }
    }

    /// What the unit's module is not linked to, if just one other module exports it.
    fn elsewhere(&self, name: &str) -> Outcome<Option<Found<'a>>> {
        let hosts = self.stop.loaded().filter(|(_, loaded)| !loaded.is_device);
        let mut all = hosts.filter_map(|(module, loaded)| {
            Some(Found::of(module, loaded, loaded.image.dynamic().export(name, None)?.symbol))
        });
        match (all.next(), all.next()) {
            (Some(_), Some(_)) => {
                refuse(Code::Ambiguous, name, "which several modules define, none of them linked to this one")
            }
            (only, _) => Ok(only),
        }
    }

    fn bind(&self, name: &str, found: Found<'_>) -> Outcome<Option<Binding>> {
        Ok(Some(match found.kind {
            SymbolKind::ThreadLocal => Binding::ThreadLocal(thread_local_address(found.module, name, found.address)),
            SymbolKind::Function => {
                Binding::Address(self.stop.process.loaded_address(self.stop.frame, found.loaded, found.address)?)
            }
            SymbolKind::Data => Binding::Address(found.address.wrapping_add(found.loaded.bias)),
        }))
    }

    /// The unit's binary, if this is a GPU's dump.
    pub fn gpu(&self) -> Option<Device<'a>> {
        Some(Device { gpu: self.stop.process.target().gpu()?, image: &self.home.1.image })
    }

    pub fn is_device(&self) -> bool {
        self.home.1.is_device
    }

    /// What the object uses and does not define.
    pub fn import(&self, name: &str) -> Outcome<Option<Binding>> {
        if self.is_device() {
            // A kernel's functions have another calling convention, and the host's copies other layouts.
            if name.starts_with("_Z") {
                return Ok(None);
            }
            return Ok(self.stop.process.function_address(self.stop.frame, name)?.map(Binding::Address));
        }
        let found = match self.find(name) {
            Ok(None) => self.elsewhere(name)?,
            // What a missing library may define can only be the runtime's own function, or a stand-in for it.
            Err(why) => match self.elsewhere(name)? {
                Some(found) if !is_runtime_library(&found.loaded.image.file_name()) => return Err(why),
                found => found,
            },
            Ok(found) => found,
        };
        found.map_or(Ok(None), |found| self.bind(name, found))
    }

    /// The program's code for a function that the object defines too. It holds even if the source has changed.
    pub fn function(&self, name: &str, linkage: Linkage) -> Outcome<Option<Binding>> {
        // The object's copy of the standard library checks its bounds.
        let is_standard =
            ["_ZNSt", "_ZNKSt", "_ZSt", "_ZNRSt", "_ZNOSt", "_ZNKRSt"].iter().any(|prefix| name.starts_with(prefix));
        if self.is_device() || linkage == Linkage::Local || is_standard && linkage.is_inline() {
            return Ok(None);
        }
        let linkage = if linkage.is_inline() && self.limits_exports() { Linkage::HiddenInline } else { linkage };
        let found = match self.find_defined(name, linkage) {
            // Any copy of an inline function is as good as the object's.
            Ok(Some(Found { kind: SymbolKind::Data, .. })) | Err(_) if linkage.is_inline() => None,
            found => found?,
        };
        // An optimiser may change how a function that it has made local takes its arguments.
        let is_global = |found: &Found<'_>| {
            found.module != self.home.0 || found.loaded.image.symbol_named(name).is_none_or(|symbol| symbol.global)
        };
        found
            .filter(|found| found.kind == SymbolKind::Data || is_global(found))
            .map_or(Ok(None), |it| self.bind(name, it))
    }

    fn variables(&self) -> &[UnitVariable<'a>] {
        self.variables.get_or_init(|| {
            let root = self.home.1.image.debug_info().ok().and_then(|info| info.root(self.unit));
            let dies = root.into_iter().flat_map(|root| root.descendants_with(|tag| tag == DW_TAG_variable));
            let described = dies.filter(|die| !die.is_declaration()).filter_map(|die| {
                let address = match die.location(DW_AT_location) {
                    Some(Location::Everywhere(ops)) => match ops[..] {
                        [Op::Address(address)] => Some(address),
                        [Op::Constant(offset, _), Op::ThreadLocal] => Some(offset as u64),
                        [Op::FrameOffset(_), ..] => return None,
                        _ => None,
                    },
                    _ => None,
                };
                let is_const =
                    die.inherited(|die| die.reference(DW_AT_type)).is_some_and(|ty| ty.tag() == DW_TAG_const_type);
                Some(UnitVariable { name: die.name().filter(|_| !is_const), symbol: die.linkage_name(), address })
            });
            described.collect()
        })
    }

    /// Other units may have statics of the same name.
    fn local(&self, name: &str, is_writable: bool) -> Outcome<Option<Symbol<'a>>> {
        let namesakes: Vec<Symbol<'a>> = self
            .home
            .1
            .image
            .symbols()
            .iter()
            .filter(|symbol| symbol.name == name && !symbol.global)
            .copied()
            .collect();
        if name.starts_with("_ZGV") || name == "__tls_guard" {
            let guarded = name.strip_prefix("_ZGV").map(|rest| self.local(&format!("_Z{rest}"), true)).transpose()?;
            return match namesakes[..] {
                _ if matches!(guarded, Some(None)) => Ok(None),
                [only] => Ok(Some(only)),
                [] if guarded.is_none() => Ok(None),
                _ => refuse(Code::Ambiguous, name, "and the program's symbols do not say which is this unit's"),
            };
        }
        let own =
            namesakes.iter().find(|symbol| self.variables().iter().any(|own| own.address == Some(symbol.address)));
        let short = short_name(name);
        // A namesake in another scope shows by its symbol. An optimiser only adds to a symbol's end.
        let may_be_it = |own: &UnitVariable<'_>| {
            let at_its_address = || {
                self.home
                    .1
                    .image
                    .symbols()
                    .iter()
                    .find(|other| Some(other.address) == own.address && other.kind == SymbolKind::Data)
            };
            own.name == Some(&short)
                && own.symbol.or_else(|| Some(at_its_address()?.name)).is_none_or(|symbol| symbol.starts_with(name))
        };
        match own {
            None if is_writable && self.variables().iter().any(may_be_it) => {
                refuse(Code::OptimisedOut, name, "which the optimiser has removed or changed")
            }
            _ => Ok(own.copied()),
        }
    }

    /// The program's copy of a variable that the object defines. `None` if the object's own is as good: the program
    /// has none, so nothing can have changed it.
    pub fn data(
        &self,
        name: &str,
        size: u64,
        linkage: Linkage,
        is_writable: bool,
        is_initialised_by_code: bool,
    ) -> Outcome<Option<Binding>> {
        if let Some(device) = self.gpu() {
            return Ok(device.data(name, size, is_writable)?.map(Binding::Address));
        }
        let (module, home) = self.home;
        let found = match linkage {
            _ if name.starts_with("DW.ref.") || name.contains("__offsight") || self.is_device() && !is_writable => {
                return Ok(None);
            }
            Linkage::Local => self.local(name, is_writable)?.map(|symbol| Found::of(module, home, symbol)),
            _ => match self.find_defined(name, linkage) {
                // The library that may define it is missing, and every copy of such a constant is alike.
                Err(_) if linkage.is_inline() && !is_writable => None,
                found => found?,
            },
        };
        let is_renamed = || {
            home.image
                .symbols()
                .iter()
                .any(|symbol| symbol.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
        };
        match found {
            Some(symbol) if symbol.size != size && symbol.size != 0 => refuse(
                Code::UnknownLayout,
                name,
                &format!("which has {} bytes in the program and {size} in the source", symbol.size),
            ),
            Some(found) => self.bind(name, found),
            None if !is_writable => Ok(None),
            None if linkage == Linkage::Strong || self.is_device() || is_renamed() => {
                refuse(Code::OptimisedOut, name, "which the program has no symbol for")
            }
            // A function initialises its own statics.
            None if is_initialised_by_code && !name.starts_with("_ZZ") => refuse(
                Code::NeverInstantiated,
                name,
                "which is initialised when a program starts, and which this program does not have",
            ),
            None => Ok(None),
        }
    }
}
