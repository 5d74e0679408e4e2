//! Where an entry was declared, and what makes two entries the same entity.

use gimli::constants::*;
pub(crate) use offsight_grammar::UNNAMED_NAMESPACE;
use offsight_grammar::normalise_name;
use offsight_image::{Die, NamespacePath, base_name};

use crate::class::Origin;
use crate::dwarf_types::{is_class_tag, through_signature};
use crate::linkage::differ_in_layout;
use crate::lookup::Home;
use crate::templates::{differ_despite_names, has_parameters, variable_instance_name};
use crate::types::{MAX_TYPE_DEPTH, Text};
use crate::{Class, Db, Entry, Module, Realm};

/// A namespace is its path, whichever unit opens it.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Namespace {
    /// Outermost first; empty for the global namespace.
    pub path: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parent {
    Namespace(Namespace),
    Class(Class),
    /// A function or one of its blocks.
    Block(Entry),
}

/// Under `_GLIBCXX_DEBUG`, `std::vector` wraps the usual vector, which moves to this namespace inside `std`.
pub(crate) const UNCHECKED_CONTAINERS: &str = "__cxx1998";

/// Where the wrappers are.
pub(crate) const CHECKED_CONTAINERS: &str = "__debug";

/// Whether libraries use this name for an inline namespace that only holds their version.
pub(crate) fn is_version_namespace(name: &str) -> bool {
    let numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()));
    let prefixes = ["_V", "_V_", "__", "__cxx", "__n", "__ndk", "THRUST_", "CUB_", "lts_20", "debian"];
    name != UNCHECKED_CONTAINERS && prefixes.into_iter().any(numbered)
}

impl Namespace {
    pub(crate) fn global(db: &dyn Db) -> Namespace {
        Namespace::new(db, Vec::new())
    }

    pub(crate) fn from_path(db: &dyn Db, path: NamespacePath<'_>) -> Namespace {
        let mut names: Vec<String> = path.map(|(name, _)| name.unwrap_or(UNNAMED_NAMESPACE).to_string()).collect();
        names.reverse();
        Namespace::new(db, names)
    }

    pub(crate) fn from_text(db: &dyn Db, text: &str) -> Namespace {
        Namespace::new(db, text.split("::").filter(|part| !part.is_empty()).map(String::from).collect::<Vec<_>>())
    }

    /// The namespace that a `DW_TAG_namespace` opens.
    pub(crate) fn opened_by(db: &dyn Db, die: &Die<'_>) -> Namespace {
        let chain =
            std::iter::successors(Some(die.clone()), Die::parent).take_while(|die| die.tag() == DW_TAG_namespace);
        let mut names: Vec<String> = chain
            .take(MAX_TYPE_DEPTH as usize)
            .map(|die| die.name().unwrap_or(UNNAMED_NAMESPACE).to_string())
            .collect();
        names.reverse();
        Namespace::new(db, names)
    }

    pub(crate) fn child(self, db: &dyn Db, name: &str) -> Namespace {
        Namespace::new(db, [&self.path(db)[..], &[name.to_string()]].concat())
    }

    pub(crate) fn parent(self, db: &dyn Db) -> Option<Namespace> {
        self.path(db).split_last().map(|(_, outer)| Namespace::new(db, outer.to_vec()))
    }

    /// The path as people write it.
    pub(crate) fn written(self, db: &dyn Db) -> String {
        let path = match &self.path(db)[..] {
            // Up to 2022, DPC++ declares SYCL in the inline namespace `cl`.
            [outer, inner, ..] if outer == "cl" && inner == "sycl" => &self.path(db)[1..],
            whole => whole,
        };
        let shown =
            path.iter().map(String::as_str).filter(|name| !is_version_namespace(name) && *name != UNNAMED_NAMESPACE);
        shown.collect::<Vec<_>>().join("::")
    }

    /// Whether a name at `path` is a member of this namespace, through inline and unnamed ones too.
    pub(crate) fn holds(self, db: &dyn Db, path: NamespacePath<'_>) -> bool {
        let mut wanted = self.path(db).iter().rev().peekable();
        for (name, is_inline) in path {
            if wanted.next_if(|wanted| *wanted == name.unwrap_or(UNNAMED_NAMESPACE)).is_none()
                && !is_inline
                && name.is_some_and(|name| !is_version_namespace(name))
            {
                return false;
            }
        }
        wanted.next().is_none()
    }
}

pub(crate) fn parent_of(db: &dyn Db, module: Module, die: &Die<'_>) -> Parent {
    // An enumerator belongs to the scope of its enum.
    let outer = die.declaration().parent().and_then(|outer| match outer.tag() {
        DW_TAG_enumeration_type => outer.declaration().parent(),
        _ => Some(outer),
    });
    match outer.map(|outer| (outer.tag(), outer)) {
        Some((DW_TAG_namespace, outer)) => Parent::Namespace(Namespace::opened_by(db, &outer)),
        Some((tag, outer)) if is_class_tag(tag) => {
            Parent::Class(Class::new(db, Origin::Described(Entry::of(db, module, &through_signature(outer)))))
        }
        Some((DW_TAG_subprogram | DW_TAG_lexical_block | DW_TAG_inlined_subroutine, outer)) => {
            Parent::Block(Entry::of(db, module, &outer))
        }
        _ => Parent::Namespace(Namespace::global(db)),
    }
}

#[salsa::tracked(returns(copy))]
pub(crate) fn parent(db: &dyn Db, entry: Entry) -> Parent {
    parent_of(db, entry.module(db), &entry.die(db))
}

impl Parent {
    pub(crate) fn outer(self, db: &dyn Db) -> Option<Parent> {
        match self {
            Parent::Namespace(namespace) => namespace.parent(db).map(Parent::Namespace),
            Parent::Class(class) => Some(class.parent(db)),
            Parent::Block(block) => Some(parent(db, block)),
        }
    }

    /// This scope, then each that encloses it.
    pub(crate) fn outwards(self, db: &dyn Db) -> impl Iterator<Item = Parent> {
        std::iter::successors(Some(self), move |inner| inner.outer(db)).take(MAX_TYPE_DEPTH as usize)
    }

    pub(crate) fn namespace(self, db: &dyn Db) -> Namespace {
        let found = self
            .outwards(db)
            .find_map(|scope| if let Parent::Namespace(namespace) = scope { Some(namespace) } else { None });
        found.unwrap_or_else(|| Namespace::global(db))
    }
}

/// The unit that alone can name a function or a variable at namespace scope, if it has internal linkage.
pub(crate) fn private_unit(db: &dyn Db, entry: Entry) -> Option<Home> {
    let die = entry.die(db);
    let is_private = matches!(die.tag(), DW_TAG_subprogram | DW_TAG_variable)
        && !die.is_external()
        && matches!(parent(db, entry), Parent::Namespace(_));
    is_private.then(|| Home { module: entry.module(db), unit: die.declaration().id().unit })
}

/// The entry's unqualified name, with its template arguments spelled the same for every compiler.
#[salsa::tracked]
pub(crate) fn own_name(db: &dyn Db, entry: Entry) -> Option<String> {
    let name = entry.die(db).name()?;
    Some(normalise_name(variable_instance_name(db, entry).as_deref().unwrap_or(name)))
}

pub(crate) fn is_same_type(db: &dyn Db, a: Entry, b: Entry) -> bool {
    if a == b || identity(db, a) != identity(db, b) {
        return a == b;
    }
    if a.module(db) == b.module(db) {
        return a.id(db).unit != b.id(db).unit || !differ_despite_names(db, a, b);
    }
    a.realm(db) != Realm::Host || b.realm(db) != Realm::Host || !differ_in_layout(db, a, b)
}

/// Text that is equal for two entries exactly when they declare the same type or variable.
#[salsa::tracked(returns(copy))]
pub(crate) fn identity(db: &dyn Db, entry: Entry) -> Text {
    let mut parts = Vec::new();
    let unit = || format!("{:?}{:?}", entry.module(db), entry.die(db).declaration().id().unit);
    let own = |entry: Entry| {
        let die = entry.die(db);
        match own_name(db, entry) {
            // Without its arguments, a template's name does not tell its instances apart.
            Some(name) if name == base_name(name) && has_parameters(&die) => {
                format!("{name}@{entry:?}")
            }
            // An instance for one unit's type is that unit's too.
            Some(name) if die.name().is_some_and(|name| name.contains(UNNAMED_NAMESPACE)) => name.clone() + &unit(),
            Some(name) => name.clone(),
            None => {
                let members: Vec<&str> = die
                    .children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_enumerator))
                    .filter_map(|child| child.name())
                    .collect();
                format!("{{{:?} {members:?}}}", die.inherited(|die| die.unsigned(DW_AT_decl_line)))
            }
        }
    };
    parts.push(own(entry));
    for scope in parent(db, entry).outwards(db) {
        match scope {
            Parent::Class(class) => parts.extend(class.entry(db).map(own)),
            Parent::Block(_) => {
                parts.push(format!("{:?}", entry.sibling(db, &entry.die(db).declaration())));
                break;
            }
            Parent::Namespace(namespace) => {
                parts.extend(namespace.path(db).iter().rev().map(|name| match name.as_str() {
                    UNNAMED_NAMESPACE => unit(),
                    _ => name.clone(),
                }));
                break;
            }
        }
    }
    parts.reverse();
    Text::new(db, parts.join("::"))
}
