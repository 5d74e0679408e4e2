//! Template arguments, and finding the instance that has given ones.

use gimli::constants::*;
use offsight_grammar::{Expr, ExprKind, Literal, NoScope, UnaryOp, parse_expression};
use offsight_image::{Die, Op, base_name, demangle};

use crate::check::integer_type;
use crate::class::described_layout;
use crate::dwarf_types::{described_type, is_class_tag};
use crate::names::Parent;
use crate::{Db, Entry, Module, Type, names, type_of};

/// Damaged debug info can make template arguments hold each other.
const MAX_COMPARED: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Type(Type),
    Value(u128, Type),
    /// A template, an address, or whatever else is known only by its spelling.
    Other(String),
}

impl Argument {
    pub(crate) fn ty(&self) -> Option<Type> {
        if let Argument::Type(ty) = self { Some(*ty) } else { None }
    }

    pub(crate) fn same(&self, db: &dyn Db, other: &Argument) -> bool {
        match (self, other) {
            (Argument::Type(a), Argument::Type(b)) => a.same(db, *b),
            (Argument::Value(a, _), Argument::Value(b, _)) => a == b,
            (a, b) => a == b,
        }
    }
}

pub(crate) fn same_arguments(db: &dyn Db, a: &[Argument], b: &[Argument]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.same(db, b))
}

/// A template parameter's entry, with its argument. A pack gives one for each element.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bound {
    pub name: Option<String>,
    pub argument: Argument,
    pub is_default: bool,
    pub in_pack: bool,
}

pub(crate) fn is_parameter_tag(tag: DwTag) -> bool {
    matches!(
        tag,
        DW_TAG_template_type_parameter
            | DW_TAG_template_value_parameter
            | DW_TAG_GNU_template_template_param
            | DW_TAG_GNU_template_parameter_pack
    )
}

pub(crate) fn argument_of(db: &dyn Db, module: Module, die: &Die<'_>) -> Argument {
    let ty = type_of(db, module, die);
    match (die.tag(), die.constant(DW_AT_const_value), ty.representation(db)) {
        (DW_TAG_template_type_parameter, ..) => Argument::Type(ty),
        (DW_TAG_template_value_parameter, Some(value), Some(bits)) => {
            Argument::Value(bits.wrap(value.bits()), ty.unqualified())
        }
        _ => Argument::Other(
            die.string(DW_AT_GNU_template_name).map_or_else(|| format!("<{:?}>", die.id()), String::from),
        ),
    }
}

pub(crate) fn has_parameters(die: &Die<'_>) -> bool {
    die.children_with(is_parameter_tag).next().is_some()
}

/// An instance of a variable template has its arguments only in its mangled name. This gives its name with them.
pub(crate) fn variable_instance_name(db: &dyn Db, entry: Entry) -> Option<String> {
    let die = Some(entry.die(db)).filter(|die| die.tag() == DW_TAG_variable)?;
    // g++ gives a `constexpr` variable no mangled name, but the symbol at its address has one.
    let by_address = || match die.location(DW_AT_location)?.at(0)?[..] {
        [Op::Address(address)] => Some(entry.module(db).image(db).symbol_at(address)?.name),
        _ => None,
    };
    let symbol = die.linkage_name().or_else(|| die.flag(DW_AT_const_expr).then(by_address)?);
    let demangled =
        Some(demangle(symbol.filter(|symbol| symbol.ends_with('E'))?)).filter(|text| text.ends_with('>'))?;
    Some(demangled[demangled.find(&format!("{}<", die.name()?))?..].to_string())
}

/// Whether the entry is an instance of a template.
pub(crate) fn is_instance(db: &dyn Db, entry: Entry) -> bool {
    let has_arguments = |name: &str| base_name(name) != name;
    match entry.tag(db) {
        _ if entry.is_plain_local(db) => false,
        DW_TAG_variable => {
            names::own_name(db, entry).as_deref().is_some_and(has_arguments) || has_parameters(&entry.die(db))
        }
        _ => entry.die(db).name().is_some_and(has_arguments),
    }
}

/// The template parameter entries of a class or function.
#[salsa::tracked]
pub(crate) fn bound_parameters(db: &dyn Db, entry: Entry) -> Vec<Bound> {
    let module = entry.module(db);
    let die = entry.die(db);
    let holder = die.with_origins().find(has_parameters);
    let mut all = Vec::new();
    for parameter in holder.iter().flat_map(|holder| holder.children_with(is_parameter_tag)) {
        let in_pack = parameter.tag() == DW_TAG_GNU_template_parameter_pack;
        let elements: Vec<Die<'_>> = if in_pack { parameter.children().collect() } else { vec![parameter.clone()] };
        all.extend(elements.iter().map(|element| Bound {
            name: parameter.name().map(String::from),
            argument: argument_of(db, module, element),
            is_default: element.flag(DW_AT_default_value),
            in_pack,
        }));
    }
    all
}

/// The arguments as the entry's name spells them; `None` if the name does not parse.
#[salsa::tracked]
pub(crate) fn spelled_arguments(db: &dyn Db, entry: Entry) -> Option<Vec<Expr>> {
    match parse_expression(names::own_name(db, entry).as_ref()?, &mut NoScope).ok()?.kind {
        ExprKind::Name(mut name) => Some(name.segments.pop()?.args.unwrap_or_default()),
        _ => None,
    }
}

/// The parameter entries, if there is one for each argument. g++ omits those that have no name.
pub(crate) fn complete_parameters(db: &dyn Db, entry: Entry) -> Option<&[Bound]> {
    let defined = match is_class_tag(entry.tag(db)) && bound_parameters(db, entry).is_empty() {
        true => described_layout(db, described_type(db, entry).class()?).as_ref()?.definition?,
        false => entry,
    };
    let bound = bound_parameters(db, defined);
    spelled_arguments(db, entry)
        .as_ref()
        .is_none_or(|spelled| spelled.is_empty() || spelled.len() == bound.len())
        .then_some(bound)
}

/// The number that a name from debug info spells, such as `4`, `true` or `(Mode)1024`.
pub(crate) fn spelled_value(expr: &Expr) -> Option<u128> {
    match &expr.kind {
        ExprKind::Literal(Literal::Integer { value, .. }) => Some((*value).into()),
        ExprKind::Literal(Literal::Bool(value)) => Some((*value).into()),
        ExprKind::Literal(Literal::Char(_, units)) => units.first().map(|unit| (*unit).into()),
        ExprKind::Unary(UnaryOp::Minus, inner) => spelled_value(inner).map(u128::wrapping_neg),
        ExprKind::Cast(_, _, inner) | ExprKind::Paren(inner) => spelled_value(inner),
        _ => None,
    }
}

/// Whether `entry` is its template's instance for these arguments, with any further ones defaulted.
pub(crate) fn is_instance_for(db: &dyn Db, entry: Entry, args: &[Argument]) -> bool {
    let spelled = spelled_arguments(db, entry).as_deref().filter(|spelled| !spelled.is_empty());
    let numbers_differ = |(text, arg): (&Expr, &Argument)| match arg {
        Argument::Value(value, _) => spelled_value(text).is_some_and(|spelled| spelled as u8 != *value as u8),
        _ => false,
    };
    if spelled.is_some_and(|spelled| spelled.len() < args.len() || spelled.iter().zip(args).any(numbers_differ)) {
        return false;
    }
    if let Some(bound) = complete_parameters(db, entry) {
        let Some((given, rest)) = bound.split_at_checked(args.len()) else { return false };
        return rest.iter().all(|bound| bound.is_default)
            && given.iter().zip(args).all(|(bound, arg)| bound.argument.same(db, arg));
    }
    let matches = |(text, arg): (&Expr, &Argument)| match arg {
        Argument::Type(ty) => text.to_string() == ty.name_in_debug_info(db),
        Argument::Value(value, _) => {
            spelled_value(text) == Some(*value) || crate::spell::without_versions(&text.to_string()) == arg.spell(db)
        }
        Argument::Other(name) => text.to_string() == *name,
    };
    spelled.is_some_and(|spelled| spelled.len() == args.len() && spelled.iter().zip(args).all(matches))
}

/// The type of the instance's argument at this position, if that is a value.
fn value_type(db: &dyn Db, entry: Entry, index: usize) -> Option<Type> {
    match complete_parameters(db, entry)?.get(index)?.argument {
        Argument::Value(_, ty) => Some(ty),
        _ => None,
    }
}

/// The type of a variable's argument, which g++ records only in the mangled name.
fn mangled_value_type(db: &dyn Db, entry: Entry, index: usize) -> Option<String> {
    let spelled = spelled_arguments(db, entry).as_ref().filter(|_| entry.tag(db) == DW_TAG_variable)?;
    let argument = &spelled.get(index)?.kind;
    match if let ExprKind::Unary(UnaryOp::Minus, number) = argument { &number.kind } else { argument } {
        &ExprKind::Literal(Literal::Integer { decimal, unsigned, suffix, .. }) => {
            Some(integer_type(0, decimal, unsigned, suffix)?.text().into())
        }
        ExprKind::Literal(Literal::Bool(_)) => Some("bool".into()),
        ExprKind::Cast(_, ty, _) => Some(ty.to_string()),
        _ => None,
    }
}

/// Whether the instance certainly has a value of this type at this position.
pub(crate) fn has_value_type(db: &dyn Db, instance: Entry, index: usize, ty: Type) -> bool {
    match value_type(db, instance, index) {
        Some(taken) => taken.same(db, ty),
        None => mangled_value_type(db, instance, index).is_some_and(|taken| taken == ty.name_in_debug_info(db)),
    }
}

/// Those of a template's instances that are for these arguments.
pub(crate) fn instances_for(db: &dyn Db, entries: &[Entry], args: &[Argument]) -> Vec<Entry> {
    let mut matching: Vec<Entry> = entries.iter().copied().filter(|entry| is_instance_for(db, *entry, args)).collect();
    for (index, arg) in args.iter().enumerate() {
        let Argument::Value(_, wanted) = arg else { continue };
        // Only an `auto` parameter takes one value in two types, and then the argument is not converted.
        let mut types = matching.iter().filter_map(|entry| value_type(db, *entry, index));
        if types.next().is_some_and(|first| types.any(|other| !other.same(db, first))) {
            matching.retain(|entry| value_type(db, *entry, index).is_some_and(|ty| ty.same(db, *wanted)));
        }
    }
    matching
}

/// Whether two instances differ in what their names do not show: the type of an `auto` parameter's value, or, with
/// clang, the function that a local type is in.
pub(crate) fn differ_despite_names(db: &dyn Db, a: Entry, b: Entry) -> bool {
    let mut pending = vec![(a, b)];
    for _ in 0..MAX_COMPARED {
        let Some((a, b)) = pending.pop() else { break };
        for (a, b) in bound_parameters(db, a).iter().zip(bound_parameters(db, b)) {
            match (&a.argument, &b.argument) {
                (Argument::Value(_, a), Argument::Value(_, b)) if a.representation(db) != b.representation(db) => {
                    return true;
                }
                (Argument::Type(a), Argument::Type(b)) => {
                    let entry = |ty: &Type| ty.pointee(db).unwrap_or(ty.without_reference(db)).class()?.entry(db);
                    let Some((a, b)) = entry(a).zip(entry(b)).filter(|(a, b)| a != b) else { continue };
                    let is_local = |entry| matches!(names::parent(db, entry), Parent::Block(_));
                    if (is_local(a) || is_local(b)) && names::identity(db, a) != names::identity(db, b) {
                        return true;
                    }
                    pending.push((a, b));
                }
                _ => {}
            }
        }
    }
    false
}
