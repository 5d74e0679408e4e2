//! Where a variable's value is kept.

use std::sync::Arc;

use gimli::constants::*;
use offsight_cubin::Register;
use offsight_image::{Constant, Die, Location, Op, SymbolKind};

use crate::names::{self, Parent};
use crate::{Db, Entry, Kind, Module, Node, Realm, Span, Step, Type, lookup, type_of};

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
}

impl Variable {
    /// Whether it lives in a frame.
    pub fn is_automatic(&self) -> bool {
        match &self.storage {
            Storage::Located(Location::Everywhere(ops)) if is_shared_memory(ops) => false,
            Storage::Located(Location::Everywhere(ops)) => !ops.iter().all(|op| {
                matches!(op, Op::Address(_) | Op::Constant(..) | Op::ThreadLocal | Op::StackValue | Op::PlusConstant(_))
            }),
            Storage::Located(Location::List(_)) | Storage::Gone => true,
            Storage::Constant(_) | Storage::Undefined => false,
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
    ops.iter().any(|op| matches!(op, Op::RegisterOffset(number, ..) if *number == Register::SharedWindow.number()))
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

pub(crate) fn symbol_variable(db: &dyn Db, realm: Realm, symbol: &str, ty: Type) -> Option<Variable> {
    realm.modules(db).iter().find_map(|module| {
        let found = module.image(db).symbol_named(symbol).filter(|found| found.kind != SymbolKind::Function)?;
        Some(Variable {
            name: symbol.to_string(),
            qualified_name: symbol.to_string(),
            ty,
            module: *module,
            storage: at_symbol(found.address, found.kind),
        })
    })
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
    all
}

#[salsa::tracked]
pub fn variable(db: &dyn Db, entry: Entry) -> Arc<Variable> {
    let (die, module) = (entry.die(db), entry.module(db));
    let name = die.name().unwrap_or_default();
    let qualified_name = match names::parent(db, entry) {
        Parent::Block(_) => name.to_string(),
        // cuda-gdb's `threadIdx` and its kin are in no scope.
        _ if die.is_artificial() && module.image(db).elf().machine == offsight_cubin::MACHINE => name.to_string(),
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
    if !is_located && !is_local {
        define(db, entry, &mut found);
    } else if is_local && found.storage == Storage::Gone && die.tag() == DW_TAG_variable {
        define_static_local(db, entry, &mut found);
    }
    if die.is_external() && matches!(found.storage, Storage::Located(_) | Storage::Undefined) {
        bind(db, die.linkage_name().unwrap_or(name), &mut found);
    }
    Arc::new(found)
}

fn define(db: &dyn Db, entry: Entry, found: &mut Variable) {
    let is_constant_scalar = found.constant(db).is_some();
    if is_constant_scalar && !entry.die(db).is_declaration() {
        return;
    }
    for other in definitions(db, entry, &found.name) {
        let ty = type_of(db, other.module(db), &other.die(db));
        let ty = if matches!(found.ty.kind, Kind::Array(_, None)) { ty } else { found.ty };
        match stated(db, other.module(db), &other.die(db), ty) {
            Some(storage @ Storage::Located(_)) => {
                (found.ty, found.module, found.storage) = (ty, other.module(db), storage);
                return;
            }
            Some(storage) => found.storage = storage,
            None => {}
        }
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

/// Binds a name as the dynamic linker does: a library's variable may have been copied into the executable.
fn bind(db: &dyn Db, symbol: &str, found: &mut Variable) {
    let realm = found.module.realm(db);
    let modules = realm.modules(db);
    let is_defined = found.storage != Storage::Undefined;
    if is_defined
        && (modules.first() == Some(&found.module) || found.module.image(db).exported_symbol(symbol).is_none())
    {
        return;
    }
    let exported = modules.iter().find_map(|module| Some((*module, module.image(db).exported_symbol(symbol)?)));
    let own = || {
        Some((
            found.module,
            found.module.image(db).symbol_named(symbol).filter(|own| own.global || symbol.starts_with("_Z"))?,
        ))
    };
    if let Some((module, bound)) = exported.or_else(own).filter(|(_, bound)| bound.kind != SymbolKind::Function) {
        (found.module, found.storage) = (module, at_symbol(bound.address, bound.kind));
    }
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
    let ty = entry.die(db).inherited(|die| die.reference(DW_AT_type));
    let mut chain = std::iter::successors(ty, |ty| ty.reference(DW_AT_type)).take(16);
    let range = chain.find(|ty| ty.tag() == DW_TAG_array_type)?.children().next()?;
    let attribute = [DW_AT_count, DW_AT_upper_bound].into_iter().find(|attribute| range.has(*attribute))?;
    let storage = match range.reference(attribute) {
        Some(holder) => stated(db, entry.module(db), &holder, Type::SIZE).unwrap_or(Storage::Gone),
        None => {
            let ops = range.location(attribute)?.at(0)?.iter().cloned().chain([Op::StackValue]).collect();
            Storage::Located(Location::Everywhere(ops))
        }
    };
    let name = format!("the length of {}", entry.die(db).name()?);
    let holder = Variable { qualified_name: name.clone(), name, ty: Type::SIZE, module: entry.module(db), storage };
    Some((Arc::new(holder), attribute == DW_AT_upper_bound))
}
