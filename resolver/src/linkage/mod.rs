//! Which module's copy a name with external linkage means.
//!
//! That depends on the module that uses the name, and on how the program was loaded. A [`Loader`] knows the latter, and
//! answers in terms of modules and their files' addresses.

mod classes;

use gimli::constants::*;
use offsight_grammar::Span;
use offsight_image::{Symbol, SymbolKind, demangle};

pub(crate) use self::classes::{definition_of, differ_in_layout, rival_definitions, suits_class};
use crate::names::{self, Parent, UNNAMED_NAMESPACE};
use crate::{Code, Db, Diagnostic, Entry, Module, Realm, Role, Scope};

/// The dynamic linker of a stopped program.
pub trait Loader: Send + Sync {
    /// What a reference to a symbol in the code of `user` leads to, or would if there was one.
    fn bind(&self, user: Module, symbol: &str, purpose: Use) -> Binding;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    /// A variable, or a function's address. These are bound when the module is loaded.
    Address,
    Call,
    /// The library's variable that the executable has a copy of.
    Original,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Definition {
    pub module: Module,
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
    /// Other modules are meant to define the same, as with an inline variable or a template's.
    pub is_weak: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    To(Definition),
    /// It is in a module whose file is not at hand, at this address in terms of the user's file.
    Outside(u64),
    /// No module that the user can see defines it.
    Nothing,
    Unknown(Box<Diagnostic>),
    /// One of two variables of the same size, with the refusal for a use that tells them apart.
    Either([Definition; 2], Box<Diagnostic>),
}

#[salsa::tracked]
fn binding(db: &dyn Db, user: Module, symbol: String, purpose: Use) -> Binding {
    db.program().loader(db).as_ref().map_or(Binding::Nothing, |loader| loader.bind(user, &symbol, purpose))
}

pub(crate) fn bind<'a>(db: &'a dyn Db, user: Module, symbol: &str, purpose: Use) -> &'a Binding {
    binding(db, user, symbol.to_string(), purpose)
}

pub(crate) fn executable(db: &dyn Db) -> Option<Module> {
    Realm::Host.modules(db).first().copied().filter(|module| module.role(db) != Role::Device)
}

impl Scope {
    /// The module whose references an expression here stands for. Outside the program's own code it is the executable.
    pub(crate) fn user(self, db: &dyn Db) -> Option<Module> {
        if self.realm(db) != Realm::Host {
            return None;
        }
        self.module(db).filter(|module| module.role(db) == Role::Host).or_else(|| executable(db))
    }

    /// The module for which the name that an entry declares is bound.
    pub(crate) fn user_of(self, db: &dyn Db, entry: Entry) -> Module {
        let own = entry.module(db);
        if self.module(db) == Some(own) || entry.realm(db) != Realm::Host { own } else { self.user(db).unwrap_or(own) }
    }
}

/// The symbol by which other units refer to a variable or a function, if they can.
pub(crate) fn symbol_of(db: &dyn Db, entry: Entry) -> Option<&str> {
    let die = entry.die(db);
    if !die.is_external() {
        return None;
    }
    let plain = || match names::parent(db, entry) {
        Parent::Class(_) => None,
        Parent::Block(_) if !die.is_declaration() => None,
        _ => die.name().filter(|name| !name.contains(UNNAMED_NAMESPACE)),
    };
    // clang calls a member external even in an unnamed namespace.
    die.linkage_name().or_else(plain).filter(|symbol| !symbol.contains("_GLOBAL__N_"))
}

/// Whether another module's definition could take the place of this module's.
pub(crate) fn is_preemptible(db: &dyn Db, module: Module, symbol: &str) -> bool {
    module.realm(db) == Realm::Host
        && executable(db) != Some(module)
        && module.image(db).dynamic().export(symbol, None).is_some()
}

/// The copies of a symbol that the modules which define it use. A debugger may name one that the linker would not find.
pub(crate) fn copies(db: &dyn Db, entry: Entry, symbol: &str, purpose: Use) -> Vec<Definition> {
    let mut found: Vec<Definition> = Vec::new();
    for &module in Realm::Host.modules(db) {
        let image = module.image(db);
        let is_private = || {
            let is_described = || !image.awaits_server() && module.debug_info(db).is_some();
            (module.role(db) != Role::Runtime && is_described() || module == entry.module(db))
                && image.symbol_named(symbol).is_some()
        };
        if (image.dynamic().export(symbol, None).is_some() || is_private())
            && let Binding::To(copy) = bind(db, module, symbol, purpose)
            && (copy.kind == SymbolKind::Function) == (entry.tag(db) == DW_TAG_subprogram)
            && suits_class(db, entry, copy.module)
            && !found.contains(copy)
        {
            found.push(*copy);
        }
    }
    found
}

/// The refusal for a name that several modules define, none of which the stop's module can see.
pub(crate) fn several_copies(db: &dyn Db, name: &str, modules: impl IntoIterator<Item = Module>) -> Box<Diagnostic> {
    let files: Vec<String> = modules.into_iter().take(4).map(|it| format!("`{}`", it.image(db).file_name())).collect();
    let message = format!(
        "`{}` is ambiguous: {} each have their own, and this frame's module is linked to none of them",
        demangle(name),
        files.join(" and ")
    );
    Diagnostic::new(Code::Ambiguous, message, Span::default())
        .help("evaluate it in a frame of the module that you mean, or through a pointer to it")
}

/// Whether two modules have variables of one name that are not one object. Then one's copy of an inline function may
/// not do for the other.
#[salsa::tracked(returns(copy))]
pub(crate) fn have_namesake_variables(db: &dyn Db, a: Module, b: Module) -> bool {
    const NOT_THE_PROGRAMS: [&str; 9] = ["__", "_D", "_G", "_ZT", "_ZSt", "_ZNSt", "_ZZNSt", "_ZZNKSt", "DW."];
    let (own, theirs) = (a.image(db), b.image(db));
    let is_variable = |symbol: &&Symbol<'_>| {
        let is_in = |segment: &offsight_image::Segment| {
            segment.writable && symbol.address.wrapping_sub(segment.address) < segment.memory_size
        };
        (symbol.kind == SymbolKind::ThreadLocal || symbol.kind == SymbolKind::Data && own.elf().loads().any(is_in))
            && !NOT_THE_PROGRAMS.iter().any(|start| symbol.name.starts_with(start))
            && !symbol.name.starts_with("completed.")
    };
    let mut shared = own.symbols().iter().filter(is_variable).filter(|it| theirs.symbol_named(it.name).is_some());
    shared.any(|symbol| {
        let copy = bind(db, a, symbol.name, Use::Address);
        !matches!(copy, Binding::To(_)) || copy != bind(db, b, symbol.name, Use::Address)
    })
}
