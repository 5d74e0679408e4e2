//! Lexical scopes: the blocks around a stop, and what they declare.

use gimli::constants::*;
use offsight_image::{Die, UnitId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dwarf_types::is_class_tag;
use crate::lookup::{self, Home};
use crate::members::{self, Declarations};
use crate::names::{self, Namespace, Parent};
use crate::outer::{self, Enclosing};
use crate::{Class, Db, Entry, Module, Realm, Unseen, type_of, unseen};

/// Everything that decides what a name means. The pc is not part of it.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Scope {
    #[returns(copy)]
    pub realm: Realm,
    /// The module whose code is at the stop.
    #[returns(copy)]
    pub(crate) module: Option<Module>,
    #[returns(copy)]
    pub(crate) home: Option<Home>,
    /// The function, then its blocks inwards.
    pub(crate) blocks: Vec<Entry>,
    /// The line of the last local that is declared by the stop.
    #[returns(copy)]
    pub(crate) declared_by: u32,
    /// Why the blocks are left out, if there are some that are not known.
    #[returns(copy)]
    pub unseen: Option<Unseen>,
    /// No model may answer for a function, whatever the program's setting.
    #[returns(copy)]
    pub(crate) avoids_models: bool,
}

/// A parameter or local variable that is in scope.
#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    pub entry: Entry,
    pub is_parameter: bool,
}

/// A block's own entries, and those that only its abstract origin has: the ones that were optimised away, and statics.
fn contents<'a>(block: &Die<'a>) -> Vec<Die<'a>> {
    let mut all = Vec::new();
    let mut covered = FxHashSet::default();
    for holder in std::iter::successors(Some(block.clone()), |die| die.reference(DW_AT_abstract_origin)).take(4) {
        for child in holder.children_with(|tag| {
            !matches!(tag, DW_TAG_inlined_subroutine | DW_TAG_call_site | DW_TAG_GNU_call_site | DW_TAG_label)
        }) {
            covered.extend(child.reference(DW_AT_abstract_origin).map(|origin| origin.id()));
            match child.tag() {
                _ if covered.contains(&child.id()) => {}
                DW_TAG_lexical_block => {}
                DW_TAG_GNU_formal_parameter_pack => all.extend(child.children()),
                _ => all.push(child),
            }
        }
    }
    all
}

/// The type of an anonymous union's variable.
fn union_of<'a>(variable: &Die<'a>) -> Option<Die<'a>> {
    variable.name().is_none().then(|| variable.reference(DW_AT_type))?.filter(|ty| ty.tag() == DW_TAG_union_type)
}

/// Compilers make a variable without a line of a local anonymous union, and of each member. Only the type has the line.
fn line_of_union(variable: &Die<'_>) -> Option<u32> {
    (variable.tag() == DW_TAG_variable && !variable.has(DW_AT_decl_line)).then_some(())?;
    let line = |union: &Die<'_>| union.unsigned(DW_AT_decl_line).map(|line| line as u32);
    let Some(name) = variable.name() else { return line(&union_of(variable)?) };
    variable.is_artificial().then_some(())?;
    let has_name =
        |union: &Die<'_>| union.descendants_with(|tag| tag == DW_TAG_member).any(|member| member.name() == Some(name));
    let beside = variable.parent()?.children_with(|tag| tag == DW_TAG_variable);
    if let Some(union) = beside.filter_map(|other| union_of(&other)).find(has_name) {
        return line(&union);
    }
    let has_member = |union: &Die<'_>| union.flag(DW_AT_export_symbols) && has_name(union);
    let mut around = std::iter::successors(variable.parent(), |block| {
        block.parent().filter(|_| block.tag() == DW_TAG_lexical_block)
    });
    let unions = around.find_map(|block| {
        let own: Vec<Die<'_>> = block.children_with(|tag| tag == DW_TAG_union_type).filter(has_member).collect();
        Some(own).filter(|own| !own.is_empty())
    })?;
    let [only] = &unions[..] else { return None };
    line(only)
}

/// An enumerator has its enum's.
#[salsa::tracked(returns(copy))]
pub(crate) fn declared_line(db: &dyn Db, entry: Entry) -> Option<u32> {
    let die = entry.die(db);
    let holder = if die.tag() == DW_TAG_enumerator { die.parent()? } else { die };
    holder.inherited(|die| die.unsigned(DW_AT_decl_line)).map(|line| line as u32)
}

/// The declared type of a name for which the compiler has made up a reference: a structured binding of a tuple's
/// element, or a variable that clang hands to an OpenMP region.
#[salsa::tracked(returns(copy))]
pub(crate) fn type_behind_reference(db: &dyn Db, entry: Entry) -> Option<crate::Type> {
    if entry.tag(db) == DW_TAG_formal_parameter {
        return outer::original_type(db, entry);
    }
    let reference = entry.die(db).inherited(|die| die.reference(DW_AT_type))?;
    let element = reference.reference(DW_AT_type).filter(|it| it.tag() == DW_TAG_typedef)?;
    let is_element = element.parent()?.name().is_some_and(|name| offsight_image::base_name(name) == "tuple_element");
    is_element.then(|| crate::type_of(db, entry.module(db), &reference))
}

/// Whether it is a variable of clang's. Only g++ writes columns.
#[salsa::tracked(returns(copy))]
pub(crate) fn is_clangs_variable(db: &dyn Db, entry: Entry) -> bool {
    entry.tag(db) == DW_TAG_variable && !entry.die(db).has(DW_AT_decl_column)
}

/// The line from which a local's name is in scope; 0 if it always is.
pub(crate) fn visible_from(die: &Die<'_>) -> u32 {
    if let Some(line) = line_of_union(die) {
        return line;
    }
    // g++, which alone writes columns, gives a `using` the line of its function's end.
    let is_misplaced = die.has(DW_AT_import) && die.has(DW_AT_decl_column);
    match die.tag() == DW_TAG_formal_parameter || die.is_artificial() || is_misplaced {
        true => 0,
        false => die.inherited(|die| die.unsigned(DW_AT_decl_line)).unwrap_or(0) as u32,
    }
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Block {
    pub names: Declarations,
    pub directives: Vec<(u32, Namespace)>,
    /// Anonymous unions, whose members are names of the block.
    pub unions: Vec<Entry>,
    pub variables: Vec<Entry>,
    /// The enclosing function's constants that g++ says a lambda uses.
    pub folded_captures: Vec<String>,
    /// The line from which each entry is in scope.
    pub lines: FxHashMap<Entry, u32>,
}

#[salsa::tracked]
pub(crate) fn block(db: &dyn Db, entry: Entry) -> Block {
    let (module, mut block) = (entry.module(db), Block::default());
    for child in contents(&entry.die(db)) {
        block.lines.insert(Entry::of(db, module, &child), visible_from(&child));
        match (child.tag(), child.name()) {
            (DW_TAG_imported_module, None) => block
                .directives
                .extend(lookup::imported_namespace(db, &child).map(|named| (visible_from(&child), named))),
            (DW_TAG_variable, None) => block.unions.push(Entry::of(db, module, &child)),
            (DW_TAG_variable, Some(name)) if outer::is_folded_capture(&child) => {
                block.folded_captures.push(name.into())
            }
            (DW_TAG_subprogram, _) if !child.is_declaration() => {}
            (tag, _) => {
                if matches!(tag, DW_TAG_variable | DW_TAG_formal_parameter) && !child.is_declaration() {
                    block.variables.push(Entry::of(db, module, &child));
                }
                members::declare(db, module, &child, &mut block.names);
            }
        }
    }
    block
}

impl Scope {
    /// The scope inside `blocks`, which are a function or an inlined call and then its nested blocks, at `line`.
    pub fn inside(db: &dyn Db, module: Module, blocks: &[Die<'_>], line: Option<u32>) -> Scope {
        let entries: Vec<Entry> = blocks.iter().map(|die| Entry::of(db, module, die)).collect();
        let lines = entries.iter().flat_map(|entry| block(db, *entry).lines.values()).copied();
        // The locals of an enclosing function count up to the line of the lambda or local class.
        let class = blocks
            .first()
            .and_then(|function| function.declaration().parent())
            .filter(|outer| is_class_tag(outer.tag()));
        let enclosing = class.filter(|class| {
            matches!(names::parent_of(db, module, class), Parent::Block(_)) || module.realm(db) != Realm::Host
        });
        let lines = lines.chain(enclosing.map(|class| visible_from(&class)));
        let declared_by = lines.filter(|declared| line.is_none_or(|line| *declared <= line)).max().unwrap_or(0);
        // With LTO the code is in a unit of its own, and only its origin is in the source's.
        let is_source_unit = |die: &Die<'_>| {
            module
                .debug_info(db)
                .and_then(|info| info.root(die.id().unit))
                .is_some_and(|root| root.tag() == DW_TAG_compile_unit)
        };
        let origins = blocks.first().into_iter().flat_map(Die::with_origins);
        let home = origins.filter(is_source_unit).last().map(|die| Home { module, unit: die.id().unit });
        let scope = Scope::new(db, module.realm(db), Some(module), home, entries, declared_by, None, false);
        // A GPU's binary without variables has only built-in names and symbols.
        let is_exempt = module.image(db).gpu().is_some();
        match home {
            Some(home) if !is_exempt && !unseen::has_variables(db, module, home.unit) => {
                scope.obscured(db, Unseen::NoVariables)
            }
            _ => scope,
        }
    }

    /// The same place without its function, which is not known well enough to settle a bare name.
    pub fn obscured(self, db: &dyn Db, why: Unseen) -> Scope {
        let module = self.module(db).filter(|_| why != Unseen::Guessed);
        let home = self.home(db).filter(|_| matches!(why, Unseen::NoVariables | Unseen::Damaged));
        Scope::new(db, self.realm(db), module, home, Vec::new(), 0, Some(why), false)
    }

    pub fn without_models(self, db: &dyn Db) -> Scope {
        let (blocks, line) = (self.blocks(db).clone(), self.declared_by(db));
        Scope::new(db, self.realm(db), self.module(db), self.home(db), blocks, line, self.unseen(db), true)
    }

    /// Outside any function.
    pub fn global(db: &dyn Db, realm: Realm) -> Scope {
        Scope::new(db, realm, None, None, Vec::new(), 0, None, false)
    }

    /// In a module's code, of which debug info says nothing.
    pub fn in_module(db: &dyn Db, module: Module) -> Scope {
        Scope::new(db, module.realm(db), Some(module), None, Vec::new(), 0, None, false)
    }

    pub(crate) fn of_entry(db: &dyn Db, entry: Entry) -> Scope {
        let home = Home { module: entry.module(db), unit: entry.id(db).unit };
        Scope::new(db, entry.realm(db), Some(home.module), Some(home), Vec::new(), 0, None, false)
    }

    /// Outermost first. Hidden ones are listed too.
    pub fn locals(self, db: &dyn Db) -> Vec<Local> {
        let variables = self.blocks(db).iter().flat_map(|entry| &block(db, *entry).variables);
        // g++ may move an inlined function's variable into a block that the abstract origin does not have.
        let origins: FxHashSet<_> =
            variables.clone().filter_map(|entry| Some(entry.die(db).reference(DW_AT_abstract_origin)?.id())).collect();
        let local = |entry: &Entry| {
            let die = Some(entry.die(db)).filter(|die| !origins.contains(&die.id()))?;
            let name = die.name().filter(|_| visible_from(&die) <= self.declared_by(db))?;
            Some(Local { name: name.to_string(), entry: *entry, is_parameter: die.tag() == DW_TAG_formal_parameter })
        };
        variables.filter_map(local).collect()
    }

    /// The scopes around the function, innermost first.
    pub(crate) fn enclosing(self, db: &dyn Db) -> &[Parent] {
        &enclosing(db, self).scopes
    }

    /// See [`Enclosing::doubtful`].
    pub(crate) fn doubtful_blocks(self, db: &dyn Db) -> &[(Entry, Entry)] {
        &enclosing(db, self).doubtful
    }

    /// The function's object parameter and its class. In a lambda, that is the closure.
    pub(crate) fn object(self, db: &dyn Db) -> Option<(Entry, Class)> {
        object_parameter(db, *self.blocks(db).first()?)
    }

    /// The unit whose source holds or includes the function. Nothing may be compiled without the function's locals.
    pub fn unit(self, db: &dyn Db) -> Option<(Module, UnitId)> {
        self.home(db).filter(|_| self.unseen(db).is_none()).map(|home| (home.module, home.unit))
    }

    /// The scope as gdb and lldb see it, where a block's later locals are visible too.
    pub fn with_later_locals(self, db: &dyn Db) -> Scope {
        Scope::new(
            db,
            self.realm(db),
            self.module(db),
            self.home(db),
            self.blocks(db).clone(),
            u32::MAX,
            self.unseen(db),
            self.avoids_models(db),
        )
    }
}

#[salsa::tracked]
fn enclosing(db: &dyn Db, scope: Scope) -> Enclosing {
    let function = scope.blocks(db).first().copied();
    let innermost = function.map(|function| {
        outer::function_with_region(db, function).map_or_else(|| names::parent(db, function), Parent::Block)
    });
    let global = Parent::Namespace(Namespace::global(db));
    let mut all: Vec<Parent> = innermost.unwrap_or(global).outwards(db).collect();
    // A type unit does not record the function that a local class is in, but its stub does.
    if let Some(function) = scope.blocks(db).first()
        && let Some(stub) = function.die(db).declaration().parent().filter(|class| class.has(DW_AT_signature))
        && let block @ Parent::Block(_) = names::parent_of(db, function.module(db), &stub)
    {
        all.splice(1.., block.outwards(db));
    }
    // DPC++ puts a kernel's closure in the global namespace, wherever it was written.
    if let [Parent::Class(closure), outer] = all[..]
        && outer == global
        && closure.is_closure(db)
        && scope.realm(db) != Realm::Host
    {
        let namespace = || kernel_namespace(db, closure).map(Parent::Namespace);
        let on_host = function.and_then(|kernel| host_closure(db, kernel, closure));
        let written_in = on_host.or_else(namespace).unwrap_or(global);
        let mut enclosing = outer::enclosing_from(db, function, written_in.outwards(db).collect());
        // The host's classes have other layouts. Its closures stay, since a capture hides a name.
        let is_kept =
            |outer: &Parent| !matches!(outer, Parent::Class(class) if Some(*outer) == on_host || !class.is_closure(db));
        enclosing.scopes.retain(is_kept);
        enclosing.scopes.insert(0, Parent::Class(closure));
        return enclosing;
    }
    outer::enclosing_from(db, function, all)
}

/// The host's copy of a kernel's closure.
fn host_closure(db: &dyn Db, kernel: Entry, closure: Class) -> Option<Parent> {
    let by_code = || {
        let (symbol, module) = (kernel.die(db).linkage_name()?, *Realm::Host.modules(db).first()?);
        let address = module.image(db).symbol_named(symbol)?.address;
        Some(names::parent_of(db, module, module.debug_info(db)?.scopes_at(address).first()?))
    };
    by_code().or_else(|| outer::host_closure_named(db, kernel, closure.name(db)).map(Parent::Class))
}

/// Where the host has no copy, the closure's mangled name still gives the namespace.
fn kernel_namespace(db: &dyn Db, closure: Class) -> Option<Namespace> {
    let text =
        offsight_image::demangle_type(closure.name(db).strip_prefix("_ZTS")?)?.replace(names::UNNAMED_NAMESPACE, "@");
    let function = text.split(['(', '<']).next()?.rsplit(' ').next()?;
    Some(Namespace::from_text(db, &function.rsplit_once("::")?.0.replace('@', names::UNNAMED_NAMESPACE)))
}

#[salsa::tracked(returns(copy))]
fn object_parameter(db: &dyn Db, function: Entry) -> Option<(Entry, Class)> {
    block(db, function).variables.iter().find_map(|entry| {
        let die = entry.die(db);
        // In an OpenMP region or a coroutine it is a variable.
        let is_object = matches!(die.name(), Some("this" | "__closure"));
        Some((*entry, is_object.then(|| type_of(db, entry.module(db), &die))?.pointee(db)?.class()?))
    })
}
