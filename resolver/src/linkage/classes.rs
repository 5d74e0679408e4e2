//! Classes and enums of one name that are not one type. Modules are linked apart, so each may have its own `Config`.

use gimli::constants::*;
use offsight_image::{Die, base_name, demangle_name};

use super::{Binding, Use, bind};
use crate::class::described_layout;
use crate::dwarf_types::{is_class_tag, through_signature};
use crate::names::{self, Parent};
use crate::{Db, Entry, Module, Realm, lookup};

/// How many pairs of types one comparison looks at.
const MAX_COMPARED: usize = 256;

/// The type behind typedefs and qualifiers.
fn plain_type<'a>(die: &Die<'a>) -> Option<Die<'a>> {
    let is_transparent = |tag| {
        matches!(
            tag,
            DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type | DW_TAG_atomic_type
        )
    };
    let mut chain = std::iter::successors(die.reference(DW_AT_type), |ty| ty.reference(DW_AT_type)).take(32);
    chain.find(|ty| !is_transparent(ty.tag())).map(through_signature)
}

/// Versions of a library describe the same class in different words, and no program defines one twice.
fn is_standard(die: &Die<'_>) -> bool {
    let outermost = std::iter::successors(die.parent(), Die::parent).take(64).filter(|it| it.tag() == DW_TAG_namespace);
    outermost.last().and_then(|namespace| namespace.name()).is_some_and(|name| name == "std" || name.starts_with("__"))
}

/// The parts that each compiler describes alike.
fn parts<'a>(class: &Die<'a>) -> Vec<Die<'a>> {
    let all = class.children_with(|tag| matches!(tag, DW_TAG_member | DW_TAG_inheritance | DW_TAG_enumerator));
    all.filter(|part| !part.is_declaration() && !part.is_artificial() && !part.flag(DW_AT_external)).collect()
}

fn differ_in_part(a: &Die<'_>, b: &Die<'_>) -> bool {
    // The forms of a bit-field's offset differ, and so do those of a negative enumerator.
    let offset = |part: &Die<'_>| part.unsigned(DW_AT_data_member_location).filter(|_| !part.has(DW_AT_bit_size));
    let value = |part: &Die<'_>| part.constant(DW_AT_const_value).map(|value| value.bits() as u8);
    (a.name(), a.unsigned(DW_AT_bit_size), value(a)) != (b.name(), b.unsigned(DW_AT_bit_size), value(b))
        || offset(a).zip(offset(b)).is_some_and(|(a, b)| a != b)
}

/// Whether two definitions show that they are of different types. What either only declares shows nothing.
#[salsa::tracked(returns(copy))]
pub(crate) fn differ_in_layout(db: &dyn Db, a: Entry, b: Entry) -> bool {
    let (mut pairs, mut next) = (vec![(through_signature(a.die(db)), through_signature(b.die(db)))], 0);
    while let Some((a, b)) = pairs.get(next).cloned() {
        next += 1;
        let mut inner = Vec::new();
        let is_composite = |die: &Die<'_>| is_class_tag(die.tag()) || die.tag() == DW_TAG_enumeration_type;
        let sizes = a.unsigned(DW_AT_byte_size).zip(b.unsigned(DW_AT_byte_size));
        if a.is_declaration() || b.is_declaration() {
            continue;
        } else if a.tag() == DW_TAG_base_type && b.tag() == DW_TAG_base_type {
            let kind = |die: &Die<'_>| (die.encoding() == Some(DW_ATE_float), die.encoding() == Some(DW_ATE_signed));
            // Compilers disagree on the encodings of character types.
            let is_character = |die: &Die<'_>| die.name().is_some_and(|name| name.contains("char"));
            if sizes.is_some_and(|(a, b)| a != b) || kind(&a) != kind(&b) && !is_character(&a) {
                return true;
            }
        } else if is_composite(&a) && is_composite(&b) {
            let arguments = |die: &Die<'_>| die.children_with(|tag| tag == DW_TAG_template_type_parameter).count();
            if arguments(&a) == arguments(&b) {
                let is_argument = |tag| tag == DW_TAG_template_type_parameter;
                inner.extend(a.children_with(is_argument).zip(b.children_with(is_argument)));
            }
            if !is_standard(&a) {
                let (own, theirs) = (parts(&a), parts(&b));
                if sizes.is_some_and(|(a, b)| a != b)
                    || own.len() != theirs.len()
                    || own.iter().zip(&theirs).any(|(a, b)| differ_in_part(a, b))
                {
                    return true;
                }
                inner.extend(own.into_iter().zip(theirs));
            }
        } else if a.tag() == b.tag() {
            inner.push((a, b));
        } else if is_composite(&a) != is_composite(&b) || [&a, &b].iter().any(|it| it.tag() == DW_TAG_pointer_type) {
            return true;
        }
        for (a, b) in inner {
            let Some((a, b)) = plain_type(&a).zip(plain_type(&b)) else { continue };
            if pairs.len() < MAX_COMPARED && !pairs.iter().any(|(seen, _)| seen.id() == a.id()) {
                pairs.push((a, b));
            }
        }
    }
    false
}

/// The definitions that could complete a declaration, one of each layout. Those of its own module come before all.
#[salsa::tracked]
pub(crate) fn rival_definitions(db: &dyn Db, entry: Entry) -> Vec<Entry> {
    let mut all = lookup::descriptions(db, entry).clone();
    let Some(&first) = all.first() else { return all };
    if entry.realm(db) != Realm::Host || is_standard(&entry.die(db)) && first.module(db) == entry.module(db) {
        return vec![first];
    }
    all.retain(|other| !other.die(db).is_declaration());
    if first.module(db) == entry.module(db) {
        all.retain(|other| other.module(db) == entry.module(db));
    }
    // A module's units mostly have it from one header.
    let mark = |it: &Entry| (it.module(db), [DW_AT_decl_line, DW_AT_byte_size].map(|at| it.die(db).unsigned(at)));
    let mut seen = rustc_hash::FxHashSet::default();
    all.retain(|other| seen.insert(mark(other)));
    let differ = |all: &[Entry]| all.iter().any(|other| *other != all[0] && differ_in_layout(db, all[0], *other));
    if differ(&all) && first.module(db) != entry.module(db) {
        let providers = providers(db, entry);
        if all.iter().any(|other| providers.contains(&other.module(db))) {
            all.retain(|other| providers.contains(&other.module(db)));
        }
    }
    if !differ(&all) {
        all.truncate(1);
    }
    all
}

/// The modules from which the one that declares a class imports that class's members.
fn providers(db: &dyn Db, entry: Entry) -> Vec<Module> {
    let (user, name) = (entry.module(db), base_name(entry.die(db).name().unwrap_or_default()));
    let (mangled, qualifier) = (format!("{}{name}", name.len()), format!("{}::", entry.spell(db)));
    let imports = user.image(db).dynamic().imports().filter(|symbol| symbol.contains(&mangled));
    let provider = |symbol| match bind(db, user, symbol, Use::Call) {
        Binding::To(definition) => Some(definition.module),
        _ => None,
    };
    imports.filter(|symbol| demangle_name(symbol).starts_with(&qualifier)).filter_map(provider).collect()
}

/// The entry that defines a class or an enum, unless there is none, or several that differ.
pub(crate) fn definition_of(db: &dyn Db, entry: Entry) -> Option<Entry> {
    if !entry.die(db).is_declaration() {
        return Some(entry);
    }
    match rival_definitions(db, entry)[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// Whether a module's symbol can be that of the member which `entry` declares: it has no other class of that name.
pub(crate) fn suits_class(db: &dyn Db, entry: Entry, module: Module) -> bool {
    let Parent::Class(class) = names::parent(db, entry) else { return true };
    let Some(own) = described_layout(db, class).as_ref().and_then(|layout| layout.definition) else { return true };
    if module == own.module(db) || module.role(db) != crate::Role::Host {
        return true;
    }
    let Some((info, name)) = module.debug_info(db).zip(own.die(db).name()) else { return true };
    let namesakes = info.find(base_name(name)).filter_map(|indexed| info.die(indexed.id)).map(through_signature);
    let mut defined = namesakes.filter(|die| is_class_tag(die.tag()) && !die.is_declaration());
    let theirs = defined.find(|die| names::identity(db, Entry::of(db, module, die)) == names::identity(db, own));
    theirs.is_none_or(|theirs| !differ_in_layout(db, own, Entry::of(db, module, &theirs)))
}
