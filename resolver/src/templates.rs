//! Template arguments, and finding the instance that has given ones.

use gimli::constants::*;
use offsight_grammar::{Expr, ExprKind, Literal, NoScope, UnaryOp, parse_expression};
use offsight_image::Die;

use crate::class::described_layout;
use crate::dwarf_types::{described_type, is_class_tag};
use crate::scalar::Properties;
use crate::{Db, Entry, Module, Type, names, type_of};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Type(Type),
    Value(u128, Type),
    /// A template, an address, or whatever else is known only by its spelling.
    Other(String),
}

impl Argument {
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

/// Whether the entry is an instance of a template.
pub(crate) fn is_instance(db: &dyn Db, entry: Entry) -> bool {
    if !entry.may_be_instance(db) {
        return false;
    }
    let die = entry.die(db);
    let name = match die.tag() == DW_TAG_variable && (die.linkage_name().is_some() || die.flag(DW_AT_const_expr)) {
        true => names::own_name(db, entry).as_deref(),
        false => die.name(),
    };
    name.is_some_and(|name| offsight_image::base_name(name) != name)
        || die.tag() == DW_TAG_variable && die.children_with(is_parameter_tag).next().is_some()
}

/// The template parameter entries of a class or function.
#[salsa::tracked]
pub(crate) fn bound_parameters(db: &dyn Db, entry: Entry) -> Vec<Bound> {
    let module = entry.module(db);
    let die = entry.die(db);
    let holder = die.with_origins().find(|die| die.children_with(is_parameter_tag).next().is_some());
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
        Argument::Type(ty) => text.to_string() == ty.spell_exactly(db),
        Argument::Value(value, _) => {
            spelled_value(text) == Some(*value) || crate::spell::without_versions(&text.to_string()) == arg.spell(db)
        }
        Argument::Other(name) => text.to_string() == *name,
    };
    spelled.is_some_and(|spelled| spelled.len() == args.len() && spelled.iter().zip(args).all(matches))
}
