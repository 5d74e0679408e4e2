//! Where a variable's value is kept.

mod thread_local;

use std::sync::Arc;

use gimli::constants::*;
use offsight_image::{Constant, Die, Location, Op, Symbol, SymbolKind};
use offsight_machine::LaneState;

use crate::linkage::{self, Binding, Definition, Use};
use crate::names::{self, Parent};
use crate::{Db, Diagnostic, Entry, Kind, Module, Node, Realm, Role, Scope, Span, Step, Type, lookup, type_of};

#[derive(Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub(crate) qualified_name: String,
    pub ty: Type,
    /// The module that the storage's addresses belong to.
    pub module: Module,
    pub storage: Storage,
}

#[derive(Debug, PartialEq)]
pub enum Storage {
    Located(Location),
    /// The variable has these bytes throughout, and no address.
    Constant(Vec<u8>),
    /// The compiler kept nothing of it.
    Gone,
    /// It is declared, and no module defines it.
    Undefined,
    /// It cannot be told which module's copy is meant.
    Unknown(Box<Diagnostic>),
    /// It is one of two copies of this size. It has a value while they agree, and no address.
    Either {
        copies: [Arc<Variable>; 2],
        size: u64,
        doubt: Box<Diagnostic>,
    },
}

/// The name of the type of a symbol without debug info.
pub(crate) const UNDESCRIBED: &str = "<data without debug info>";

impl Variable {
    fn follow(&mut self, user: Module, binding: &Binding) {
        (self.module, self.storage) = match binding {
            Binding::To(copy) if copy.kind != SymbolKind::Function => (copy.module, at_symbol(copy.address, copy.kind)),
            Binding::Outside(address) => (user, at_symbol(*address, SymbolKind::Data)),
            Binding::Unknown(why) => (user, Storage::Unknown(why.clone())),
            Binding::Either(both, doubt) => {
                let copies = both.map(|Definition { module, address, kind, .. }| {
                    let (name, qualified_name) = (self.name.clone(), self.qualified_name.clone());
                    Arc::new(Variable { name, qualified_name, ty: self.ty, module, storage: at_symbol(address, kind) })
                });
                (user, Storage::Either { copies, size: both[0].size, doubt: doubt.clone() })
            }
            Binding::To(_) | Binding::Nothing => return,
        };
    }

    pub(crate) fn has_static_address(&self) -> bool {
        matches!(&self.storage, Storage::Located(_)) && !self.is_automatic()
    }

    /// Whether it lives in a frame.
    pub fn is_automatic(&self) -> bool {
        match &self.storage {
            Storage::Located(Location::Everywhere(ops)) if is_shared_memory(ops) => false,
            Storage::Located(Location::Everywhere(ops)) => !ops.iter().all(|op| {
                matches!(op, Op::Address(_) | Op::Constant(..) | Op::ThreadLocal | Op::StackValue | Op::PlusConstant(_))
            }),
            Storage::Located(Location::List(_)) | Storage::Gone => true,
            Storage::Constant(_) | Storage::Undefined | Storage::Unknown(_) | Storage::Either { .. } => false,
        }
    }

    /// The value of a scalar that never changes.
    pub(crate) fn constant(&self, db: &dyn Db) -> Option<u128> {
        let Storage::Constant(bytes) = &self.storage else { return None };
        let bits = self.ty.representation(db).filter(|_| self.ty.is_scalar())?;
        Some(bits.wrap(Constant::Bytes(bytes.clone()).bits()))
    }
}

/// Whether a location is that of a CUDA `__shared__` variable.
fn is_shared_memory(ops: &[Op]) -> bool {
    ops.iter().any(|op| matches!(op, Op::RegisterOffset(number, ..) if *number == LaneState::SharedWindow.number()))
}

fn stated(db: &dyn Db, module: Module, die: &Die<'_>, ty: Type) -> Option<Storage> {
    // The linker moves a variable that it drops to address 0.
    let is_dropped = |location: &Location| matches!(location, Location::Everywhere(ops) if matches!(ops[..], [] | [Op::Address(0 | u64::MAX)]));
    if let Some(location) = die.inherited(|die| die.location(DW_AT_location)).filter(|location| !is_dropped(location)) {
        return match location.at(0).map(|ops| &ops[..]) {
            Some(&[Op::Constant(offset, _), Op::ThreadLocal]) if die.id().unit.is_split() => {
                split_thread_local(db, module, offset as u64)
            }
            _ => Some(Storage::Located(location)),
        };
    }
    // clang records the initial value of a static member that can change.
    if die.is_declaration() && !ty.cv.is_const {
        return None;
    }
    let size = usize::try_from(ty.size(db)?).ok().filter(|size| *size <= 1 << 24)?;
    let mut bytes = match die.inherited(|die| die.constant(DW_AT_const_value))? {
        Constant::Bytes(bytes) => bytes,
        number => number.bits().to_le_bytes().to_vec(),
    };
    bytes.resize(size, 0);
    Some(Storage::Constant(bytes))
}

/// In split DWARF, g++ gives a thread-local's address in the file where its offset in the block belongs.
fn split_thread_local(db: &dyn Db, module: Module, stated: u64) -> Option<Storage> {
    let block = module.image(db).elf().thread_locals()?;
    let mut readings = [Some(stated), stated.checked_sub(block.address)]
        .into_iter()
        .flatten()
        .filter(|offset| *offset < block.memory_size);
    readings.next().filter(|_| readings.next().is_none()).map(|offset| at_symbol(offset, SymbolKind::ThreadLocal))
}

fn at_symbol(address: u64, kind: SymbolKind) -> Storage {
    let ops = match kind {
        SymbolKind::ThreadLocal => {
            vec![Op::Constant(address.into(), offsight_image::BaseType::Generic), Op::ThreadLocal]
        }
        _ => vec![Op::Address(address)],
    };
    Storage::Located(Location::Everywhere(ops.into()))
}

/// Yields the address, in the stopped thread, of what is at `offset` in a module's block of thread-locals.
pub fn thread_local_address(module: Module, name: &str, offset: u64) -> Node {
    let storage = at_symbol(offset, SymbolKind::ThreadLocal);
    let variable = Variable { name: name.into(), qualified_name: name.into(), ty: Type::VOID, module, storage };
    Arc::new(Step::Variable(Arc::new(variable), Span::default()))
}

/// The variable that a symbol without debug info names.
pub(crate) fn symbol_variable(db: &dyn Db, scope: Scope, symbol: &str, ty: Type) -> Option<Variable> {
    let variable =
        |module, storage| Variable { name: symbol.into(), qualified_name: symbol.into(), ty, module, storage };
    let user = scope.user(db);
    let doubt = match user.map(|user| linkage::bind(db, user, symbol, Use::Address)) {
        Some(Binding::To(found)) if found.kind == SymbolKind::Function => return None,
        Some(Binding::To(found)) => return Some(variable(found.module, at_symbol(found.address, found.kind))),
        Some(Binding::Outside(_)) => return None,
        Some(Binding::Unknown(why) | Binding::Either(_, why)) => Some(why.clone()),
        Some(Binding::Nothing) | None => None,
    };
    let mut copies: Vec<(Module, Symbol<'_>)> = Vec::new();
    for &module in scope.realm(db).modules(db) {
        let image = module.image(db);
        // The runtime's own names are for its own frames.
        let is_inside = scope.module(db) == Some(module) && module.role(db) == Role::Runtime;
        let found = match module.role(db) {
            Role::Runtime if !is_inside => image.exported_symbol(symbol),
            _ => image.symbol_named(symbol).filter(|found| is_inside || !image.is_runtimes_static(found)),
        };
        copies.extend(found.filter(|found| found.kind != SymbolKind::Function).map(|found| (module, found)));
    }
    let &(module, found) = copies.first()?;
    let has_namesake = || module.image(db).symbols().iter().any(|it| it.name == symbol && it.address != found.address);
    let storage = match doubt {
        Some(doubt) => Storage::Unknown(doubt),
        None if user.is_some() && (copies.len() > 1 || has_namesake()) => {
            Storage::Unknown(linkage::several_copies(db, symbol, copies.iter().map(|(module, _)| *module)))
        }
        None => at_symbol(found.address, found.kind),
    };
    Some(variable(module, storage))
}

/// The entries that may define the variable that `entry` declares.
fn definitions(db: &dyn Db, entry: Entry, name: &str) -> Vec<Entry> {
    let mut all = lookup::definitions(db, entry.realm(db), name);
    let scope = match names::parent(db, entry) {
        // A block's `extern` declaration.
        Parent::Block(block) => Parent::Namespace(Parent::Block(block).namespace(db)),
        scope => scope,
    };
    if let Parent::Namespace(namespace) = scope {
        all.extend(lookup::in_realm(db, entry.realm(db), namespace, offsight_image::base_name(name), false));
    }
    let declaration = entry.die(db).declaration().id();
    all.retain(|other| {
        let die = other.die(db);
        let is_own = other.module(db) == entry.module(db) && die.declaration().id() == declaration;
        let same_scope = || match (scope, names::parent(db, *other)) {
            (Parent::Class(a), Parent::Class(b)) => a.same(db, b),
            (a, b) => a == b && die.is_external() && entry.die(db).is_external(),
        };
        die.tag() == DW_TAG_variable && (is_own || die.name() == Some(name) && same_scope())
    });
    all.sort_by_key(|other| other.module(db) != entry.module(db));
    all
}

/// The variable as the module that declares it sees it.
#[salsa::tracked]
pub fn variable(db: &dyn Db, entry: Entry) -> Arc<Variable> {
    Arc::new(locate(db, entry, entry.module(db)))
}

#[salsa::tracked]
fn foreign_variable(db: &dyn Db, entry: Entry, user: Module) -> Arc<Variable> {
    Arc::new(locate(db, entry, user))
}

/// The variable that the entry's name means in the module `user`.
pub(crate) fn variable_for(db: &dyn Db, entry: Entry, user: Module) -> &Arc<Variable> {
    if user == entry.module(db) { variable(db, entry) } else { foreign_variable(db, entry, user) }
}

fn locate(db: &dyn Db, entry: Entry, user: Module) -> Variable {
    let (die, module) = (entry.die(db), entry.module(db));
    let name = die.name().unwrap_or_default();
    let qualified_name = match names::parent(db, entry) {
        Parent::Block(_) => name.to_string(),
        // cuda-gdb's `threadIdx` and its kin are in no scope.
        _ if die.is_artificial() && module.image(db).gpu().is_some() => name.to_string(),
        // gdb does not find a member of an unnamed namespace after `::`.
        scope if !scope.namespace(db).path(db).is_empty() => scope.qualifier(db) + name,
        scope => Some(scope.qualifier(db)).filter(|qualifier| !qualifier.is_empty()).unwrap_or("::".into()) + name,
    };
    let mut found = Variable {
        name: name.to_string(),
        qualified_name,
        ty: type_of(db, module, &die),
        module,
        storage: Storage::Gone,
    };
    let own = stated(db, module, &die, found.ty);
    let is_local = !die.is_declaration() && matches!(names::parent(db, entry), Parent::Block(_));
    let is_located = matches!(own, Some(Storage::Located(_)));
    found.storage = own.unwrap_or(if die.is_declaration() { Storage::Undefined } else { Storage::Gone });
    let mut definition = entry;
    if !is_located && !is_local {
        definition = define(db, entry, &mut found).unwrap_or(entry);
    } else if is_local && found.storage == Storage::Gone && die.tag() == DW_TAG_variable {
        define_static_local(db, entry, &mut found);
    }
    // Any other declaration is found by the linkers.
    let is_own = || !die.is_external() || matches!(names::parent(db, entry), Parent::Class(_));
    if (found.storage == Storage::Gone || found.storage == Storage::Undefined && is_own())
        && let Some(offset) = thread_local::offset_by_symbol(db, definition, &found)
    {
        found.storage = at_symbol(offset, SymbolKind::ThreadLocal);
    }
    if is_local {
        bind_static_local(db, &mut found);
        crate::outer::correct_in_region(db, entry, &mut found);
        return found;
    }
    let symbol = linkage::symbol_of(db, entry).or_else(|| linkage::symbol_of(db, definition));
    match symbol.filter(|_| entry.realm(db) == Realm::Host) {
        Some(symbol) if !matches!(found.storage, Storage::Constant(_)) => bind(db, entry, user, symbol, &mut found),
        // A member's symbol is never its plain name.
        _ if die.linkage_name().is_none() && matches!(names::parent(db, entry), Parent::Class(_)) => {}
        _ if die.is_external() && found.storage == Storage::Undefined => {
            let symbol = die.linkage_name().unwrap_or(name);
            let own = module.image(db).symbol_named(symbol).filter(|own| own.global || symbol.starts_with("_Z"));
            if let Some(own) = own.filter(|own| own.kind != SymbolKind::Function) {
                found.storage = at_symbol(own.address, own.kind);
            }
        }
        _ => {}
    }
    if matches!(found.storage, Storage::Constant(_)) && entry.realm(db) == Realm::Host && die.is_external() {
        refuse_rival_constants(db, entry, user, &mut found);
    }
    found
}

/// Takes the place of a declared variable from a definition, and gives that. Its own module's comes first.
fn define(db: &dyn Db, entry: Entry, found: &mut Variable) -> Option<Entry> {
    let is_constant_scalar = found.constant(db).is_some();
    if is_constant_scalar && !entry.die(db).is_declaration() {
        return None;
    }
    for other in definitions(db, entry, &found.name) {
        let is_foreign = other.module(db) != entry.module(db);
        let ty = type_of(db, other.module(db), &other.die(db));
        let ty = if matches!(found.ty.kind, Kind::Array(_, None)) { ty } else { found.ty };
        match stated(db, other.module(db), &other.die(db), ty) {
            // The optimiser has removed the module's own. Only the linker could give it another.
            Some(_) if is_foreign && found.storage == Storage::Gone => break,
            Some(storage @ Storage::Located(_)) => {
                (found.ty, found.module, found.storage) = (ty, other.module(db), storage);
                return Some(other);
            }
            Some(_) if is_foreign && found.storage != Storage::Undefined => {}
            Some(storage) => found.storage = storage,
            None => {}
        }
    }
    None
}

/// A constant without a symbol has whichever value each module's source gave it.
fn refuse_rival_constants(db: &dyn Db, entry: Entry, user: Module, found: &mut Variable) {
    let value = |other: Entry| stated(db, other.module(db), &other.die(db), found.ty);
    if user == entry.module(db) && value(entry).is_some() {
        return;
    }
    let mut all = definitions(db, entry, &found.name);
    if let Parent::Class(class) = names::parent(db, entry) {
        for holder in class.entry(db).map_or(&[][..], |class| lookup::descriptions(db, class)) {
            let members = holder.die(db).children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_variable));
            all.extend(members.filter(|die| die.name() == Some(&found.name)).map(|die| holder.sibling(db, &die)));
        }
    }
    all.retain(|other| matches!(value(*other), Some(Storage::Constant(_))));
    if let Some(own) = all.iter().find(|other| other.module(db) == user).and_then(|own| value(*own)) {
        found.storage = own;
    } else if all.iter().any(|other| value(*other).as_ref() != Some(&found.storage)) {
        let mut modules: Vec<Module> = all.iter().map(|other| other.module(db)).collect();
        modules.dedup();
        found.storage = Storage::Unknown(linkage::several_copies(db, &found.name, modules));
    }
}

/// With LTO, a static local's location is in a copy of its function that may have no code.
fn define_static_local(db: &dyn Db, entry: Entry, found: &mut Variable) {
    let declaration = entry.die(db).declaration();
    if declaration.id().unit == entry.id(db).unit && declaration.id() != entry.id(db) {
        return;
    }
    let Some(info) = entry.module(db).debug_info(db) else { return };
    let is_lto = info
        .root(declaration.id().unit)
        .is_some_and(|root| root.ranges().is_empty() && root.tag() == DW_TAG_compile_unit);
    if is_lto {
        define(db, entry, found);
        if found.is_automatic() {
            found.storage = Storage::Gone;
        }
    }
}

/// The `static` of an inline function has a symbol, which its entry does not name. A library may use another's.
fn bind_static_local(db: &dyn Db, found: &mut Variable) {
    let Storage::Located(Location::Everywhere(ops)) = &found.storage else { return };
    let (address, is_thread_local) = match ops[..] {
        [Op::Address(address)] => (address, false),
        [Op::Constant(offset, _), Op::ThreadLocal] => (offset as u64, true),
        _ => return,
    };
    if found.module.realm(db) != Realm::Host || linkage::executable(db) == Some(found.module) {
        return;
    }
    let mut exports = found.module.image(db).dynamic().exports().map(|export| export.symbol);
    let is_own = |it: &Symbol<'_>| it.address == address && (it.kind == SymbolKind::ThreadLocal) == is_thread_local;
    if let Some(symbol) = exports.find(|it| is_own(it) && it.name.starts_with("_ZZ")) {
        found.follow(found.module, linkage::bind(db, found.module, symbol.name, Use::Address));
    }
}

/// Gives a variable with external linkage the place that the linkers gave it for `user`.
fn bind(db: &dyn Db, entry: Entry, user: Module, symbol: &str, found: &mut Variable) {
    let (home, described) = (entry.module(db), found.module);
    let is_located = matches!(found.storage, Storage::Located(_));
    if user == described && is_located && !linkage::is_preemptible(db, user, symbol) {
        return;
    }
    let suits = |copy: &Definition| {
        copy.kind != SymbolKind::Function && (user == home || linkage::suits_class(db, entry, copy.module))
    };
    let (user, binding) = match linkage::bind(db, user, symbol, Use::Address) {
        Binding::To(copy) if !suits(copy) => (home, linkage::bind(db, home, symbol, Use::Address)),
        binding => (user, binding),
    };
    let binding = match binding {
        Binding::Unknown(_) if !is_located && linkage::copies(db, entry, symbol, Use::Address).is_empty() => return,
        Binding::Nothing if user == home && found.storage == Storage::Gone => return,
        // A debugger may name what the linker would not find, as long as there is only one.
        Binding::Nothing => match linkage::copies(db, entry, symbol, Use::Address)[..] {
            [] => return,
            [only] => Binding::To(only),
            ref all => Binding::Unknown(linkage::several_copies(db, symbol, all.iter().map(|copy| copy.module))),
        },
        binding => binding.clone(),
    };
    found.follow(user, &binding);
    // Which of them gives the type is in doubt too, if the module does not declare it.
    if let (Binding::Either(_, doubt), true) = (&binding, user != home) {
        found.storage = Storage::Unknown(doubt.clone());
    }
    let is_original =
        |module| matches!(linkage::bind(db, user, symbol, Use::Original), Binding::To(it) if it.module == module);
    let is_described = match &binding {
        Binding::To(copy) => copy.module == described || copy.is_weak || is_original(described),
        _ => false,
    };
    if is_described || !is_located {
        return;
    }
    // The definition that gave the type is not the one that is used.
    let declared = type_of(db, home, &entry.die(db));
    let is_member = matches!(names::parent(db, entry), Parent::Class(_));
    found.ty = match (declared.kind, &binding) {
        _ if user != home && !is_member && !entry.die(db).is_declaration() => Type::opaque(db, UNDESCRIBED, None),
        (Kind::Array(element, None), Binding::To(copy)) => {
            let element = element.get(db);
            element.array(db, element.size(db).and_then(|size| copy.size.checked_div(size)).filter(|count| *count > 0))
        }
        _ => declared,
    };
}

/// The value of a constant, even when it has an address too.
#[salsa::tracked(returns(copy))]
pub(crate) fn constant_value(db: &dyn Db, entry: Entry) -> Option<u128> {
    let die = entry.die(db);
    let ty = type_of(db, entry.module(db), &die);
    let value = die.inherited(|die| die.constant(DW_AT_const_value)).filter(|_| ty.is_scalar() && ty.cv.is_const);
    Some(ty.representation(db)?.wrap(value?.bits()))
}

/// For a variable-length array, a variable that holds its length, and whether that holds the last index instead.
pub(crate) fn length_of(db: &dyn Db, entry: Entry) -> Option<(Arc<Variable>, bool)> {
    let (die, module) = (entry.die(db), entry.module(db));
    let held_by = |holder: &Die<'_>| stated(db, module, holder, Type::SIZE).unwrap_or(Storage::Gone);
    let ty = die.inherited(|die| die.reference(DW_AT_type));
    let mut chain = std::iter::successors(ty, |ty| ty.reference(DW_AT_type)).take(16);
    let (storage, attribute) = match &crate::outer::lengths_before(&die)[..] {
        [only] => (held_by(only), DW_AT_count),
        _ => {
            let range = chain.find(|ty| ty.tag() == DW_TAG_array_type)?.children().next()?;
            let attribute = [DW_AT_count, DW_AT_upper_bound].into_iter().find(|attribute| range.has(*attribute))?;
            let computed = || {
                let ops = range.location(attribute)?.at(0)?.iter().cloned().chain([Op::StackValue]).collect();
                Some(Storage::Located(Location::Everywhere(ops)))
            };
            (range.reference(attribute).as_ref().map(held_by).or_else(computed)?, attribute)
        }
    };
    let name = format!("the length of {}", entry.die(db).name()?);
    let holder = Variable { qualified_name: name.clone(), name, ty: Type::SIZE, module: entry.module(db), storage };
    Some((Arc::new(holder), attribute == DW_AT_upper_bound))
}
