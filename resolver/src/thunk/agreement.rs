//! Compares what a thunk's debug info says with the program's: layouts, constants and the lines of declarations.

use std::sync::Arc;

use gimli::constants::*;
use offsight_image::{Die, Image, UnitId, base_name};
use offsight_source::{Declaration, DeclarationKind, Key, Outline, ScopeKind, Traits};
use rustc_hash::FxHashSet;

use super::transfer::Transfer;
use crate::class::described_layout;
use crate::dwarf_types::{described_type, is_class_tag, through_signature};
use crate::{Base, Class, Database, Db, Entry, Field, Kind, Layout, Module, Role, Thunk, Type, enumeration, function};

/// Pointers lead to ever more types. Those nearest to the expression are compared first.
const MAX_TYPES: usize = 20_000;
const MAX_BASES: usize = 256;

/// The types that a compiled thunk works with, as its own debug info describes them.
///
/// They are in a database of their own, so that nothing stays behind unless the result needs it.
pub struct ThunkTypes {
    db: Database,
    module: Module,
    /// Each of the program's modules, with its twin here.
    twins: Vec<(Module, Module)>,
    result: Type,
    inputs: Vec<Type>,
}

/// A difference between the program and the same source as it compiles now.
#[derive(Debug, PartialEq)]
pub enum Conflict {
    Layout(String),
    /// A constant has another value, or a declaration has moved.
    Source(String),
}

impl ThunkTypes {
    /// Reads them from the function `carrier`, which takes the result and then a pointer to each input.
    pub fn read(program: &dyn Db, image: Arc<Image>, home: Module, carrier: &str) -> Option<ThunkTypes> {
        let mut db = Database::scratch(program);
        let twin = |own: &Module| (*own, db.add_module(own.image(program).clone(), own.role(program)));
        let twins: Vec<(Module, Module)> = program.program().modules(program).iter().map(twin).collect();
        db.set_modules(twins.iter().map(|(_, twin)| *twin).collect());
        let module =
            db.add_module(image.clone(), if home.role(program) == Role::Device { Role::Device } else { Role::Host });
        let code = image.debug_info().ok()?.scopes_at(image.symbol_named(carrier)?.address).into_iter().next()?;
        let (result, inputs) = function::function(&db, Entry::of(&db, module, &code)).params.split_first()?;
        let inputs = inputs.iter().map(|input| input.pointee(&db)).collect::<Option<_>>()?;
        let result = match result.without_reference(&db) {
            marker if marker.class().is_some_and(|class| class.name(&db) == "__offsight_void") => Type::VOID,
            result => result,
        };
        Some(ThunkTypes { db, module, twins, result, inputs })
    }

    /// Checks the inputs' types, and whatever else both the thunk and the program describe.
    pub fn check(
        &self,
        program: &dyn Db,
        (home, unit): (Module, UnitId),
        outline: &Outline,
        is_gpu: bool,
        thunk: &Thunk,
    ) -> Result<(), Conflict> {
        let transfer = Transfer { from: program, to: &self.db, modules: &self.twins };
        let pairs = thunk
            .inputs
            .iter()
            .zip(&self.inputs)
            .filter_map(|(input, compiled)| Some((transfer.ty(input.ty)?, *compiled)));
        let mut comparison = Comparison { db: &self.db, pending: pairs.collect(), moved: None, is_gpu };
        if let Some((_, twin)) = self.twins.iter().find(|(own, _)| *own == home) {
            comparison.add_namesakes(self.module, *twin, unit, outline)?;
        }
        comparison.run()
    }

    /// The name of the result's type, if no other type of the unit can have it.
    pub fn result_name(&self) -> Option<String> {
        crate::thunk::source_name(&self.db, self.result).filter(|name| !name.contains("__offsight"))
    }

    /// The result's type in the program's database. Only a class or an enum makes that keep the thunk's debug info.
    pub fn result_in(&self, program: &Database) -> Option<Type> {
        if let Some(plain) = (Transfer { from: &self.db, to: program, modules: &[] }).ty(self.result) {
            return Some(plain);
        }
        let kept = program.add_module(self.module.image(&self.db).clone(), self.module.role(&self.db));
        Transfer { from: &self.db, to: program, modules: &[(self.module, kept)] }.ty(self.result)
    }
}

/// The standard library keeps its layouts from version to version, but not its lines.
fn is_standard(name: &str) -> bool {
    name.starts_with("std::") || name.starts_with("__")
}

/// clang puts a local class at the top of the unit if it emits no code for the function.
fn is_local(outline: &Outline, name: &str, die: &Die<'_>) -> bool {
    outline.named(Key::of(name)).iter().any(|own| {
        outline.scope(own.scope).kind == ScopeKind::Block && crate::site::is_declared_in(outline, own.extent(), die)
    })
}

fn constant(die: &Die<'_>) -> Option<u64> {
    let value = die.constant(DW_AT_const_value)?;
    // The compilers widen small negative numbers differently, but each does so the same way every time.
    Some(value.bits() as u64)
}

struct Comparison<'a> {
    db: &'a dyn Db,
    /// The program's type, and the thunk's.
    pending: Vec<(Type, Type)>,
    /// Reported only if no layout differs, which would say more.
    moved: Option<String>,
    /// The program's side is a GPU's, which another compiler may have written, with another release of CUDA.
    is_gpu: bool,
}

impl Comparison<'_> {
    fn add_namesakes(
        &mut self,
        thunk: Module,
        program: Module,
        home: UnitId,
        outline: &Outline,
    ) -> Result<(), Conflict> {
        let db = self.db;
        let Some((own, info)) = thunk.debug_info(db).zip(program.debug_info(db)) else { return Ok(()) };
        for (path, die) in own.units().iter().flat_map(|unit| own.declared_in(*unit)) {
            // A compiler's own libraries are large, and count only where an input leads to them.
            if path
                .last()
                .and_then(|(name, _)| name)
                .is_some_and(|top| ["std", "sycl", "cuda", "thrust", "cub"].contains(&top) || top.starts_with("__"))
            {
                continue;
            }
            let has_data = || {
                die.children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_variable | DW_TAG_enumerator))
                    .next()
                    .is_some()
            };
            let is_type = is_class_tag(die.tag()) || die.tag() == DW_TAG_enumeration_type;
            let is_constant = die.tag() == DW_TAG_variable && die.has(DW_AT_const_value);
            // nvcc may not say which namespace a class is in, and then only a variable leads to it.
            let is_variable = self.is_gpu && die.tag() == DW_TAG_variable && die.has(DW_AT_location);
            let Some(name) = die.name().filter(|_| is_constant || is_variable || is_type && has_data()) else {
                continue;
            };
            // g++ gives the instances of a variable template one name, and no arguments.
            let is_template = |own: &Declaration| own.kind == DeclarationKind::Variable && own.has(Traits::TEMPLATE);
            if is_type && is_local(outline, name, &die)
                || is_constant && outline.named(Key::of(name)).iter().any(is_template)
            {
                continue;
            }
            let candidates = info.find_in(home, base_name(name)).filter(|indexed| {
                indexed.may_be(name)
                    && indexed.namespace.is_some_and(|other| other.map(|(name, _)| name).eq(path.map(|(name, _)| name)))
            });
            let mut namesakes = candidates.filter_map(|indexed| info.die(indexed.id).map(through_signature));
            let Some(other) = namesakes.find(|other| other.tag() == die.tag() && other.name() == Some(name)) else {
                continue;
            };
            let (entry, theirs) = (Entry::of(db, thunk, &die), Entry::of(db, program, &other));
            if is_type {
                self.pending.push((described_type(db, theirs), described_type(db, entry)));
            } else if is_variable {
                self.pending.push((crate::type_of(db, program, &other), crate::type_of(db, thunk, &die)));
            } else if !crate::templates::is_instance(db, entry) && namesakes.next().is_none() {
                self.constants(theirs, &other, &die)?;
            }
        }
        Ok(())
    }

    fn constants(&self, entry: Entry, program: &Die<'_>, thunk: &Die<'_>) -> Result<(), Conflict> {
        let size = crate::type_of(self.db, entry.module(self.db), program).size(self.db).unwrap_or(8).clamp(1, 8);
        let cut = |die| constant(die).map(|bits| bits << (64 - 8 * size) >> (64 - 8 * size));
        match cut(program).zip(cut(thunk)) {
            Some((was, is)) if was != is && !is_standard(&entry.spell(self.db)) => {
                Err(Conflict::Source(format!("`{}` has another value than in the program", entry.spell(self.db))))
            }
            _ => Ok(()),
        }
    }

    fn run(&mut self) -> Result<(), Conflict> {
        let mut seen = FxHashSet::default();
        let mut next = 0;
        while let Some(&(program, thunk)) = self.pending.get(next).filter(|_| seen.len() < MAX_TYPES) {
            next += 1;
            if seen.insert((program.kind, thunk.kind)) {
                self.types(program, thunk)?;
            }
        }
        self.moved.take().map_or(Ok(()), |moved| Err(Conflict::Source(moved)))
    }

    fn types(&mut self, program: Type, thunk: Type) -> Result<(), Conflict> {
        let db = self.db;
        let inner = |ty: Type| ty.pointee(db).or(ty.referent(db));
        match (program.kind, thunk.kind) {
            (Kind::Class(a), Kind::Class(b)) => return self.classes(a, b),
            (Kind::Enum(a), Kind::Enum(b)) if a.die(db).is_declaration() || b.die(db).is_declaration() => return Ok(()),
            (Kind::Enum(a), Kind::Enum(b)) => {
                let now = &enumeration(db, b).enumerators;
                let is_changed =
                    |(name, was): &&(String, u128)| now.iter().any(|(other, is)| other == name && is != was);
                if let Some((name, _)) = enumeration(db, a).enumerators.iter().take(1024).find(is_changed) {
                    return Err(Conflict::Source(format!("`{name}` has another value than in the program")));
                }
            }
            (Kind::Opaque(_) | Kind::Void, _)
            | (_, Kind::Opaque(_) | Kind::Void)
            | (Kind::Function(_), Kind::Function(_)) => return Ok(()),
            _ => {}
        }
        let is_alike = match (inner(program).zip(inner(thunk)), program.elements(db).zip(thunk.elements(db))) {
            (Some(targets), _) => {
                self.pending.push(targets);
                true
            }
            (_, Some(((a, was), (b, is)))) => {
                self.pending.push((a, b));
                was == is || was.is_none() || is.is_none()
            }
            _ => program.representation(db).is_some_and(|bits| Some(bits) == thunk.representation(db)),
        };
        let name = |ty: Type| ty.spell_for_source(db);
        match is_alike {
            true => Ok(()),
            false => Err(Conflict::Layout(format!(
                "the program has `{}` where the source has `{}`",
                name(program),
                name(thunk)
            ))),
        }
    }

    fn classes(&mut self, program: Class, thunk: Class) -> Result<(), Conflict> {
        let db = self.db;
        // Looking for the definition of a class that the thunk never needed would find the program's.
        if thunk.entry(db).is_none_or(|entry| entry.die(db).is_declaration()) {
            return Ok(());
        }
        let (Some(was), Some(is)) = (described_layout(db, program), described_layout(db, thunk)) else { return Ok(()) };
        // libstdc++ itself is built with the old string ABI, so its `runtime_error` has another member than a program's.
        if was.size == is.size && was.definition.is_some_and(|entry| entry.module(db).role(db) == Role::Runtime) {
            return Ok(());
        }
        if let Some(difference) = difference(db, was, is) {
            return Err(Conflict::Layout(format!("in `{}`, {difference}", Type::from(program).spell(db))));
        }
        self.pending.extend(data(was).zip(data(is)).map(|(a, b)| (a.ty, b.ty)));
        self.pending.extend(bases(db, was, is).zip(bases(db, is, was)).map(|(a, b)| (a.class.into(), b.class.into())));
        let Some((was, is)) = was.definition.zip(is.definition) else { return Ok(()) };
        let members =
            |entry: Entry| entry.die(db).children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_variable)).take(256);
        let now: Vec<Die<'_>> = members(is).collect();
        for member in members(was) {
            let Some(name) = member.name() else { continue };
            let mut namesakes = now.iter().filter(|other| other.name() == Some(name));
            let Some(other) = namesakes.next().filter(|_| namesakes.next().is_none()) else { continue };
            if member.has(DW_AT_const_value) {
                self.constants(was.sibling(db, &member), &member, other)?;
            }
            // g++ may give a static member the line of its definition, if it emits that.
            if member.tag() == DW_TAG_member
                && let Some((then, now)) = member.unsigned(DW_AT_decl_line).zip(other.unsigned(DW_AT_decl_line))
                && then != now
                && then != 0
                && !self.is_gpu
                && self.moved.is_none()
                && let Some(class) = Some(Type::from(program).spell(db)).filter(|class| !is_standard(class))
            {
                self.moved = Some(format!("`{class}::{name}` was declared at line {then}, and is now at line {now}"));
            }
        }
        Ok(())
    }
}

fn data(layout: &Layout) -> impl Iterator<Item = &Field> {
    // Device debug info does not mark the pointer to the vtable, and each compiler has its own name for it.
    layout
        .fields
        .iter()
        .filter(|field| !field.name.as_ref().is_some_and(|name| name.trim_start_matches('_').starts_with("vptr")))
}

/// The bases to compare with another layout's. nvcc leaves out those that hold no data.
///
/// Equally many are all compared, since clang may only declare an empty base on one side.
fn bases<'a>(db: &'a dyn Db, layout: &'a Layout, other: &Layout) -> impl Iterator<Item = &'a Base> + use<'a> {
    let takes_all = layout.bases.len() == other.bases.len();
    layout.bases.iter().filter(move |base| {
        if takes_all {
            return true;
        }
        let mut pending = vec![base.class];
        for _ in 0..MAX_BASES {
            let Some(class) = pending.pop() else { return false };
            match described_layout(db, class).as_ref().filter(|layout| layout.fields.is_empty()) {
                Some(layout) => pending.extend(layout.bases.iter().map(|base| base.class)),
                None => break,
            }
        }
        true
    })
}

fn difference(db: &dyn Db, was: &Layout, is: &Layout) -> Option<String> {
    let name = |field: &Field| field.name.clone().unwrap_or("an unnamed member".into());
    let place = |field: &Field| (field.offset, field.bits);
    for field in data(was).filter(|field| field.name.is_some()) {
        // A coroutine's frame has a member for each local, and those may share a name.
        let namesakes = || data(is).filter(|other| other.name == field.name);
        match namesakes().find(|other| place(other) == place(field)).or_else(|| namesakes().next()) {
            None => return Some(format!("the program has a member `{}` that the source lacks", name(field))),
            Some(other) if place(other) != place(field) => {
                let (name, was, is) = (name(field), field.offset, other.offset);
                return Some(format!(
                    "`{name}` is at offset {was} in the program, and at {is} or of another width in the source"
                ));
            }
            Some(_) => {}
        }
    }
    let offsets =
        |layout: &Layout, other: &Layout| bases(db, layout, other).map(|base| base.offset).collect::<Vec<_>>();
    if was.size != is.size {
        Some(format!("the size is {} bytes in the program, and {} in the source", was.size, is.size))
    } else if !data(was).map(place).eq(data(is).map(place)) {
        Some("the source has other members than the program".into())
    } else {
        (offsets(was, is) != offsets(is, was)).then(|| "the source has other bases than the program".into())
    }
}
