//! Decides which of an object's symbols mean the program's own functions and data.
//!
//! A thunk is compiled from the program's source, so it has a fresh copy of each static. Using that would be wrong.

use std::cell::OnceCell;

use gimli::constants::*;
use offsight_eval::LoadedModule;
use offsight_image::{Die, Elf, Image, Location, Op, Symbol, SymbolKind, UnitId, demangle};
use offsight_resolver::{Code, Diagnostic, Module, Node, Outcome, Span, thread_local_address};

use crate::Stop;
use crate::cuda::Device;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Linkage {
    Local,
    /// Inline, or a template's: any unit may define it.
    Weak,
    Strong,
}

#[derive(Clone)]
pub(crate) enum Binding {
    Address(u64),
    /// Yields the address in the stopped thread.
    ThreadLocal(Node),
}

/// The program, as one of its units sees it.
pub(crate) struct Program<'a> {
    stop: &'a Stop<'a>,
    home: (Module, &'a LoadedModule),
    unit: UnitId,
    /// The unit's variables: the name unless it is `const`, and the address if it has a plain one.
    variables: OnceCell<Vec<(Option<&'a str>, Option<u64>)>>,
}

pub(crate) fn refuse<T>(code: Code, symbol: &str, why: &str) -> Outcome<T> {
    Err(Diagnostic::new(code, format!("the compiled code uses `{}`, {why}", demangle(symbol)), Span::default()))
}

/// A variable's name as debug info has it.
fn short_name(symbol: &str) -> String {
    let readable = demangle(symbol);
    let (mut depth, mut start) = (0_usize, 0);
    for (at, byte) in readable.bytes().enumerate() {
        match byte {
            b'<' | b'(' | b'[' => depth += 1,
            b'>' | b')' | b']' => depth = depth.saturating_sub(1),
            b':' if depth == 0 => start = at + 1,
            _ => {}
        }
    }
    readable[start..].split(['[', '<']).next().unwrap_or_default().to_string()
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
    pub fn new(stop: &'a Stop<'a>, home: Module, unit: UnitId) -> Option<Program<'a>> {
        let home = stop.loaded().find(|(module, _)| *module == home)?;
        Some(Program { stop, home, unit, variables: OnceCell::new() })
    }

    /// As the linkers bound it for the unit: hidden in its own module, or else the first that is exported.
    fn find(&self, name: &str) -> Option<(Module, &'a LoadedModule, Symbol<'a>)> {
        let (module, home) = self.home;
        let own = home.image.symbol_named(name).map(|symbol| (module, home, symbol));
        if home.is_device || own.is_some() && home.image.exported_symbol(name).is_none() {
            return own;
        }
        let mut hosts = self.stop.loaded().filter(|(_, loaded)| !loaded.is_device);
        hosts.find_map(|(module, loaded)| Some((module, loaded, loaded.image.exported_symbol(name)?))).or(own)
    }

    fn bind(&self, (module, loaded, symbol): (Module, &LoadedModule, Symbol<'_>)) -> Outcome<Option<Binding>> {
        Ok(match symbol.kind {
            SymbolKind::ThreadLocal => {
                Some(Binding::ThreadLocal(thread_local_address(module, symbol.name, symbol.address)))
            }
            _ if loaded.image.is_indirect(&symbol) => {
                self.stop.process.function_address(self.stop.frame, symbol.name)?.map(Binding::Address)
            }
            _ => Some(Binding::Address(symbol.address.wrapping_add(loaded.bias))),
        })
    }

    pub fn unit(&self) -> (Module, UnitId) {
        (self.home.0, self.unit)
    }

    /// The unit's cubin, if this is a GPU's dump.
    pub fn gpu(&self) -> Option<Device<'a>> {
        Some(Device { gpu: self.stop.process.target().gpu()?, image: &self.home.1.image })
    }

    pub fn is_device(&self) -> bool {
        self.home.1.is_device
    }

    /// What the object uses and does not define.
    pub fn import(&self, name: &str) -> Outcome<Option<Binding>> {
        let found = self.find(name);
        match found {
            // A kernel's functions have another calling convention, and the host's copies other layouts.
            _ if self.is_device() && name.starts_with("_Z") => Ok(None),
            Some(found) if !self.is_device() => self.bind(found),
            _ => Ok(self.stop.process.function_address(self.stop.frame, name)?.map(Binding::Address)),
        }
    }

    /// The program's code for a function that the object defines too. It holds even if the source has changed.
    pub fn function(&self, name: &str, linkage: Linkage) -> Outcome<Option<Binding>> {
        // The object's copy of the standard library checks its bounds.
        let is_standard =
            ["_ZNSt", "_ZNKSt", "_ZSt", "_ZNRSt", "_ZNOSt", "_ZNKRSt"].iter().any(|prefix| name.starts_with(prefix));
        if self.is_device() || linkage == Linkage::Local || is_standard && linkage == Linkage::Weak {
            return Ok(None);
        }
        // An optimiser may change how a function that it has made local takes its arguments.
        self.find(name)
            .filter(|(.., symbol)| symbol.global && symbol.kind == SymbolKind::Function)
            .map_or(Ok(None), |found| self.bind(found))
    }

    fn variables(&self) -> &[(Option<&'a str>, Option<u64>)] {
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
                Some((die.name().filter(|_| !is_const), address))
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
        let own = namesakes
            .iter()
            .find(|symbol| self.variables().iter().any(|(_, address)| *address == Some(symbol.address)));
        let short = short_name(name);
        match own {
            None if is_writable && self.variables().iter().any(|(name, _)| *name == Some(&short)) => {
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
            Linkage::Local => self.local(name, is_writable)?.map(|symbol| (module, home, symbol)),
            _ => self.find(name),
        };
        let is_renamed = || {
            home.image
                .symbols()
                .iter()
                .any(|symbol| symbol.name.strip_prefix(name).is_some_and(|rest| rest.starts_with('.')))
        };
        match found {
            Some((.., symbol)) if symbol.size != size && symbol.size != 0 => refuse(
                Code::UnknownLayout,
                name,
                &format!("which has {} bytes in the program and {size} in the source", symbol.size),
            ),
            Some(found) => self.bind(found),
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
