//! Types and names as text.

use std::cell::Cell;

use offsight_grammar::{Expr, ExprKind, IntegerSuffix, Literal, Name, Span, TypeId};
use offsight_image::{base_name, demangle_type};

use crate::class::Origin;
use crate::default_arguments::without_default_arguments;
use crate::names::{self, Parent, UNNAMED_NAMESPACE, is_version_namespace};
use crate::templates::{self, Argument};
use crate::types::Alias;
use crate::{Class, Db, Entry, Kind, Scalar, Type, enumeration};

/// Template arguments below this depth are spelled as the compiler wrote them.
const MAX_ARGUMENT_DEPTH: u32 = 8;
const FUEL: u32 = 256;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Keeps typedefs; drops default arguments and version namespaces.
    Readable,
    /// The same without typedefs, which may be private or local.
    Source,
    /// As the compiler spells it in the names of templates.
    Exact,
}

#[derive(Clone, Copy)]
struct Speller<'a> {
    db: &'a dyn Db,
    style: Style,
    depth: u32,
    /// How many more names may be spelled part by part. Arguments can share parts, so depth alone is no bound.
    fuel: &'a Cell<u32>,
}

impl Type {
    /// For people.
    pub fn spell(self, db: &dyn Db) -> String {
        match (self.kind, self.alias) {
            (Kind::Arithmetic(arithmetic), None) if self == self.unqualified() => arithmetic.text().to_string(),
            _ => Speller { db, style: Style::Readable, depth: 0, fuel: &Cell::new(FUEL) }.syntax(self).to_string(),
        }
    }

    /// For generated C++, and to say what a typedef stands for.
    pub fn spell_for_source(self, db: &dyn Db) -> String {
        Speller { db, style: Style::Source, depth: 0, fuel: &Cell::new(FUEL) }.syntax(self).to_string()
    }

    /// The name under which a debugger finds the type: the compiler's own spelling, without typedefs.
    pub fn name_in_debug_info(self, db: &dyn Db) -> String {
        Speller { db, style: Style::Exact, depth: 0, fuel: &Cell::new(FUEL) }.syntax(self).to_string()
    }

    /// A declaration of `name` with this type, such as `int (*name)[3]`.
    pub fn declare(self, db: &dyn Db, name: &str) -> String {
        declaration(self.spell(db), name)
    }
}

/// Puts a name into a type's text, where its declarator goes.
pub(crate) fn declaration(ty: String, name: &str) -> String {
    let mut angles = 0;
    let at = ty.find(|c| {
        angles += i32::from(c == '<') - i32::from(c == '>');
        angles == 0 && matches!(c, ')' | '[')
    });
    let (head, tail) =
        ty.split_at(at.filter(|_| ty.ends_with([')', ']']) || ty.ends_with(") const")).unwrap_or(ty.len()));
    format!("{head}{}{name}{tail}", if head.ends_with(['*', '&']) { "" } else { " " })
}

impl Argument {
    pub(crate) fn spell(&self, db: &dyn Db) -> String {
        Speller { db, style: Style::Source, depth: 0, fuel: &Cell::new(FUEL) }.argument(self)
    }
}

impl Entry {
    /// The qualified name of a variable, function or type.
    pub fn spell(self, db: &dyn Db) -> String {
        Speller { db, style: Style::Source, depth: 0, fuel: &Cell::new(FUEL) }.entry(self)
    }
}

impl Parent {
    /// The qualifier for a name in this scope, with its `::`.
    pub(crate) fn qualifier(self, db: &dyn Db) -> String {
        Speller { db, style: Style::Source, depth: 0, fuel: &Cell::new(FUEL) }.qualifier(self)
    }
}

pub(crate) fn without_versions(text: &str) -> String {
    let parts: Vec<&str> = text
        .split("::")
        .filter(|part| !is_version_namespace(part) || !part.chars().all(|c| c.is_alphanumeric() || c == '_'))
        .collect();
    parts.join("::").replace(&format!("{UNNAMED_NAMESPACE}::"), "")
}

impl Speller<'_> {
    fn deeper(self) -> Self {
        Speller {
            depth: self.depth + 1,
            style: if self.style == Style::Readable { Style::Source } else { self.style },
            ..self
        }
    }

    fn syntax(self, ty: Type) -> TypeId {
        let db = self.db;
        let name = |text: String| Name::simple(text, Span::default());
        let named = |text: String| TypeId::Named { name: name(text), elaborated: false };
        let inner = |inner: crate::types::Inner| Box::new(self.syntax(inner.get(db)));
        let bare = match (ty.alias.filter(|_| self.style == Style::Readable), ty.kind) {
            (Some(Alias::SizeT), _) => named("size_t".into()),
            (Some(Alias::Modelled(text) | Alias::EitherOrder(text) | Alias::UnrecordedEnum(text, _)), _) => {
                named(text.get(db).clone())
            }
            // A typedef in a template is longer, and says less, than what it stands for.
            (Some(Alias::Described(entry)), _) if is_plain_alias(db, entry) => named(self.entry(entry)),
            (_, Kind::Void) => TypeId::Void,
            (_, Kind::Nullptr) => named("std::nullptr_t".into()),
            (_, Kind::Arithmetic(arithmetic)) => TypeId::Arithmetic(arithmetic.name),
            (_, Kind::BigEndian(inner)) => self.syntax(inner.get(db)),
            (_, Kind::Enum(entry)) => named(self.entry(entry)),
            (_, Kind::Class(class)) => named(self.class(class)),
            (_, Kind::Pointer(to)) => TypeId::Pointer(inner(to)),
            (_, Kind::Reference(to)) => TypeId::Reference(inner(to)),
            (_, Kind::RvalueReference(to)) => TypeId::RvalueReference(inner(to)),
            (_, Kind::MemberPointer(class, to)) => TypeId::MemberPointer(name(self.class(class)), inner(to)),
            (_, Kind::Array(element, bound)) => {
                let number =
                    |value| Literal::Integer { value, decimal: true, unsigned: false, suffix: IntegerSuffix::None };
                let bound = bound.map(|bound| Box::new(Expr::new(ExprKind::Literal(number(bound)), Span::default())));
                return TypeId::Array(Box::new(self.syntax(element.get(db).qualified(ty.cv))), bound);
            }
            (_, Kind::Vector(element, _)) => {
                named(format!("{} __attribute__((vector_size({})))", inner(element), ty.size(db).unwrap_or_default()))
            }
            (_, Kind::Function(signature)) => TypeId::Function {
                result: Box::new(self.syntax(signature.result(db))),
                params: signature.params(db).iter().map(|param| self.syntax(*param)).collect(),
                variadic: signature.variadic(db),
                cv: signature.cv(db),
            },
            (_, Kind::Opaque(opaque)) => named(opaque.name(db).clone()),
        };
        bare.qualified(ty.cv)
    }

    fn class(self, class: Class) -> String {
        match class.origin(self.db) {
            Origin::Described(entry) if self.style != Style::Exact && self.depth == 0 => {
                class_text(self.db, *entry).clone()
            }
            Origin::Described(entry) => self.entry(*entry),
            Origin::Modelled { namespace, name, args, .. } => {
                format!(
                    "{}{name}{}",
                    self.qualifier(Parent::Namespace(*namespace)),
                    self.arguments(args.iter(), !args.is_empty())
                )
            }
        }
    }

    fn arguments<'a>(self, args: impl Iterator<Item = &'a Argument>, is_template: bool) -> String {
        let texts: Vec<String> = args.map(|arg| self.deeper().argument(arg)).collect();
        if is_template { format!("<{}>", texts.join(", ")) } else { String::new() }
    }

    fn argument(self, argument: &Argument) -> String {
        let (value, ty) = match argument {
            Argument::Type(ty) => return self.syntax(*ty).to_string(),
            Argument::Other(text) => return without_versions(text),
            Argument::Value(value, ty) => (*value, *ty),
        };
        let number = match ty.representation(self.db) {
            Some(Scalar::Bool) => return (value != 0).to_string(),
            Some(Scalar::U64) if value > i64::MAX as u128 => format!("{value}u"),
            Some(bits) if bits.is_signed() => (value as i128).to_string(),
            _ => value.to_string(),
        };
        let Kind::Enum(entry) = ty.kind else { return number };
        match enumeration(self.db, entry).enumerators.iter().find(|(_, known)| *known == value) {
            Some((name, _)) => format!("{}::{name}", self.entry(entry)),
            None => format!("({}){number}", self.entry(entry)),
        }
    }

    fn qualifier(self, scope: Parent) -> String {
        let text = match scope {
            _ if self.depth > 4 * MAX_ARGUMENT_DEPTH => "…".into(),
            Parent::Namespace(namespace) if self.style == Style::Exact => namespace.path(self.db).join("::"),
            Parent::Namespace(namespace) => namespace.written(self.db),
            Parent::Class(class) => self.deeper().class(class),
            Parent::Block(_) => String::new(),
        };
        if text.is_empty() { text } else { text + "::" }
    }

    fn entry(self, entry: Entry) -> String {
        let db = self.db;
        let Some(name) = names::own_name(db, entry) else { return unnamed(db, entry) };
        let qualifier = self.qualifier(names::parent(db, entry));
        if self.style == Style::Exact {
            return qualifier + name;
        }
        if let Some(mangled) = name.strip_prefix("_ZTS") {
            return demangle_type(mangled).map_or_else(|| name.clone(), |text| without_versions(&text));
        }
        let bound = (name.ends_with('>')
            && self.depth < MAX_ARGUMENT_DEPTH
            && self.fuel.replace(self.fuel.get().saturating_sub(1)) > 0)
            .then(|| templates::complete_parameters(db, entry))
            .flatten();
        match bound.filter(|bound| {
            !bound.is_empty()
                && !bound.iter().any(|bound| matches!(&bound.argument, Argument::Other(text) if text.starts_with('<')))
        }) {
            Some(bound) => {
                let shown = bound.iter().rposition(|bound| !bound.is_default).unwrap_or(0) + 1;
                let text = format!(
                    "{qualifier}{}{}",
                    base_name(name),
                    self.arguments(bound[..shown].iter().map(|bound| &bound.argument), true)
                );
                text.strip_suffix("<char>")
                    .and_then(|text| text.strip_prefix("std::basic_"))
                    .map_or_else(|| text.clone(), |short| format!("std::{short}"))
            }
            None => {
                let text = qualifier + &without_versions(name);
                without_default_arguments(&text, MAX_ARGUMENT_DEPTH).unwrap_or(text)
            }
        }
    }
}

#[salsa::tracked]
fn class_text(db: &dyn Db, entry: Entry) -> String {
    Speller { db, style: Style::Source, depth: 1, fuel: &Cell::new(FUEL) }.entry(entry)
}

#[salsa::tracked(returns(copy))]
fn is_plain_alias(db: &dyn Db, entry: Entry) -> bool {
    let name = entry.die(db).name().unwrap_or_default();
    !name.ends_with('>')
        && !name.starts_with("__")
        && !matches!(names::parent(db, entry), Parent::Class(class) if class.is_templated(db))
}

fn unnamed(db: &dyn Db, entry: Entry) -> String {
    let die = entry.die(db);
    if let Some(name) = die.linkage_name().and_then(demangle_type) {
        return name;
    }
    let is_lambda = die.children().any(|child| child.name().is_some_and(|name| name.starts_with("operator()")));
    let kind = match die.tag() {
        _ if is_lambda => "lambda",
        gimli::DW_TAG_enumeration_type => "unnamed enum",
        gimli::DW_TAG_union_type => "unnamed union",
        _ => "unnamed struct",
    };
    match die.declared_at() {
        Some(at) => format!("({kind} at {}:{})", at.file.file_name().unwrap_or_default().display(), at.line),
        None => format!("({kind})"),
    }
}
