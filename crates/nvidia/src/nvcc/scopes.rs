//! Finds or makes the entries that demangled names stand for: namespaces, classes and other types.
#![allow(non_upper_case_globals)]

use gimli::constants::*;
use offsight_image::base_name;
use rustc_hash::FxHashMap;

use super::classes::Evidence;
use super::{is_class, text};
use crate::dwarf::{Id, Tree, Value};

const MAX_DEPTH: usize = 48;
const BASE_TYPES: [(&str, u64, DwAte); 21] = [
    ("bool", 1, DW_ATE_boolean),
    ("char", 1, DW_ATE_signed_char),
    ("signed char", 1, DW_ATE_signed_char),
    ("unsigned char", 1, DW_ATE_unsigned_char),
    ("char8_t", 1, DW_ATE_UTF),
    ("char16_t", 2, DW_ATE_UTF),
    ("char32_t", 4, DW_ATE_UTF),
    ("wchar_t", 4, DW_ATE_signed),
    ("short", 2, DW_ATE_signed),
    ("unsigned short", 2, DW_ATE_unsigned),
    ("int", 4, DW_ATE_signed),
    ("unsigned int", 4, DW_ATE_unsigned),
    ("long", 8, DW_ATE_signed),
    ("unsigned long", 8, DW_ATE_unsigned),
    ("long long", 8, DW_ATE_signed),
    ("unsigned long long", 8, DW_ATE_unsigned),
    ("__int128", 16, DW_ATE_signed),
    ("unsigned __int128", 16, DW_ATE_unsigned),
    ("_Float16", 2, DW_ATE_float),
    ("float", 4, DW_ATE_float),
    ("double", 8, DW_ATE_float),
];
const WRAPPERS: [(&str, DwTag); 5] = [
    ("&&", DW_TAG_rvalue_reference_type),
    ("&", DW_TAG_reference_type),
    ("*", DW_TAG_pointer_type),
    (" const", DW_TAG_const_type),
    (" volatile", DW_TAG_volatile_type),
];

/// Who spelled a type.
#[derive(Clone, Copy, PartialEq)]
enum Speller {
    /// Names are qualified, and none is a typedef.
    Demangler,
    Nvcc,
}

pub(super) struct Scopes<'e> {
    pub unit: Id,
    evidence: &'e Evidence,
    by_name: FxHashMap<String, Id>,
    /// Types by the [`text::key`] of nvcc's name, or `None` where that is a typedef's or is shared.
    by_key: FxHashMap<String, Option<Id>>,
}

/// An integer's bits, and the name of its type.
fn literal(text: &str) -> Option<(Value<'static>, &str)> {
    let (cast, number) = text.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')).unzip();
    let number = number.unwrap_or(text);
    let digits = number.trim_end_matches(['u', 'l', 'U', 'L']);
    let ty = match number[digits.len()..].to_lowercase().as_str() {
        _ if matches!(text, "true" | "false") => return Some((Value::Unsigned((text == "true").into()), "bool")),
        "" => "int",
        "u" => "unsigned int",
        "l" => "long",
        "ul" => "unsigned long",
        "ll" => "long long",
        "ull" => "unsigned long long",
        _ => return None,
    };
    let value = digits.parse().map(Value::Unsigned).or_else(|_| digits.parse().map(Value::Signed));
    Some((value.ok()?, cast.unwrap_or(ty)))
}

impl<'e> Scopes<'e> {
    pub fn new(tree: &Tree<'_>, unit: Id, all: &[Id], evidence: &'e Evidence) -> Scopes<'e> {
        let mut scopes = Scopes { unit, evidence, by_name: FxHashMap::default(), by_key: FxHashMap::default() };
        for (id, name) in all.iter().filter_map(|id| Some((*id, tree.name(*id)?))) {
            let (qualified, is_typedef) = match tree.tag(id) {
                DW_TAG_enumeration_type => (text::name_in(name).or_else(|| Some(name.into())), false),
                DW_TAG_typedef => (None, true),
                tag if is_class(tag) => (evidence.names.get(&id).cloned(), false),
                _ => continue,
            };
            let own = (!is_typedef).then_some(id);
            scopes.by_key.entry(text::key(name)).and_modify(|only| *only = None).or_insert(own);
            if let Some(qualified) = qualified {
                scopes.by_name.entry(qualified).or_insert(id);
            }
        }
        scopes
    }

    /// The class with this qualified name, if the unit has its layout.
    pub fn defined(&self, tree: &Tree<'_>, name: &str) -> Option<Id> {
        self.by_name.get(name).copied().filter(|class| tree.get(*class, DW_AT_byte_size).is_some())
    }

    /// `holder` is the function that the class is local to.
    pub fn place_class(&mut self, tree: &mut Tree<'_>, id: Id, holder: Option<Id>) {
        let scope = match self.evidence.names.get(&id).map(|name| text::split_scope(name)) {
            Some((scope, own)) => {
                self.rename(tree, id, own);
                scope.map(|scope| (scope, own.starts_with('{')))
            }
            None => {
                let own = tree.name(id).unwrap_or_default().to_string();
                self.add_parameters(tree, id, &own, Speller::Nvcc, 0);
                self.evidence.scopes.get(&id).map(|scope| (scope.as_str(), false))
            }
        };
        // nvcc may describe a closure inside the first class that holds one.
        let is_in_class = tree.parent(id).is_some_and(|parent| is_class(tree.tag(parent)));
        let is_astray = |(scope, is_closure): &(&str, bool)| {
            *is_closure && is_in_class && self.by_name.get(*scope).copied() != tree.parent(id)
        };
        if let Some((scope, is_closure)) = scope.filter(|own| tree.parent(id) == Some(self.unit) || is_astray(own)) {
            let parent = holder.unwrap_or_else(|| self.holder(tree, scope, is_closure, 0));
            tree.move_into(id, parent);
        }
    }

    /// Gives a class or a function the demangler's name for it, and template parameters to match.
    pub fn rename(&mut self, tree: &mut Tree<'_>, id: Id, own: &str) {
        self.rename_at(tree, id, own, 0);
    }

    fn rename_at(&mut self, tree: &mut Tree<'_>, id: Id, own: &str, depth: usize) {
        if own.starts_with('{') {
            tree.take(id, DW_AT_name);
        } else {
            tree.set(id, DW_AT_name, Value::text(own.replace(text::UNNAMED, text::UNNAMED_IN_DWARF)));
            self.add_parameters(tree, id, own, Speller::Demangler, depth);
        }
    }

    /// A lambda's scope is taken to be a function, since `main` is written without parentheses.
    fn holder(&mut self, tree: &mut Tree<'_>, name: &str, of_closure: bool, depth: usize) -> Id {
        let function = text::parameters(name).filter(|_| text::innermost_type(name).ends_with(')'));
        match (self.by_name.get(name), function) {
            (None, Some((function, _))) => {
                self.declare(tree, name, text::without_result(function), DW_TAG_subprogram, depth)
            }
            (None, None) if of_closure => self.declare(tree, name, name, DW_TAG_subprogram, depth),
            _ => self.scope(tree, Some(name), depth),
        }
    }

    /// The namespace or class with this qualified name.
    pub fn scope(&mut self, tree: &mut Tree<'_>, name: Option<&str>, depth: usize) -> Id {
        let Some(name) = name else { return self.unit };
        if let Some(known) = self.by_name.get(name) {
            return *known;
        }
        let own = text::split_scope(name).1;
        let tag = match own {
            _ if text::innermost_type(own).ends_with(')') && text::parameters(name).is_some() => {
                return self.holder(tree, name, false, depth);
            }
            text::UNNAMED => DW_TAG_namespace,
            _ if own.contains(['<', '{']) || self.evidence.types.contains(name) => DW_TAG_structure_type,
            _ => DW_TAG_namespace,
        };
        self.declare(tree, name, name, tag, depth)
    }

    fn declare(&mut self, tree: &mut Tree<'_>, key: &str, name: &str, tag: DwTag, depth: usize) -> Id {
        let (scope, own) = text::split_scope(name);
        let id = tree.add(self.unit, tag, (tag != DW_TAG_namespace).then_some((DW_AT_declaration, Value::Flag)));
        self.by_name.insert(key.into(), id);
        if depth < MAX_DEPTH {
            self.rename_at(tree, id, own, depth + 1);
            if let Some(scope) = scope {
                let is_closure = tag == DW_TAG_structure_type && own.starts_with("{lambda");
                let parent = self.holder(tree, scope, is_closure, depth + 1);
                tree.move_into(id, parent);
            }
        }
        id
    }

    /// They have no names, which are only in the source. An argument that may be a typedef is left as text.
    fn add_parameters(&mut self, tree: &mut Tree<'_>, id: Id, own: &str, speller: Speller, depth: usize) {
        for argument in text::template_arguments(own).filter(|_| base_name(own) != own).unwrap_or_default() {
            let (tag, value, ty) = match literal(argument) {
                Some((value, ty)) => (DW_TAG_template_value_parameter, Some((DW_AT_const_value, value)), ty),
                None => (DW_TAG_template_type_parameter, None, argument),
            };
            match self.type_named(tree, ty, speller, depth) {
                Some(ty) => tree.add(id, tag, value.into_iter().chain(ty.map(|ty| (DW_AT_type, Value::Entry(ty))))),
                None => {
                    tree.add(id, DW_TAG_GNU_template_template_param, [(DW_AT_GNU_template_name, Value::text(argument))])
                }
            };
        }
    }

    /// The inner `None` is `void`.
    fn type_named(&mut self, tree: &mut Tree<'_>, name: &str, speller: Speller, depth: usize) -> Option<Option<Id>> {
        let name = Some(name.trim()).filter(|_| depth < MAX_DEPTH)?;
        let wrapped = WRAPPERS.iter().find_map(|(end, tag)| Some((name.strip_suffix(end)?, *tag)));
        if let Some((inner, tag)) = wrapped.or_else(|| Some((name.strip_prefix("const ")?, DW_TAG_const_type))) {
            let inner = self.type_named(tree, inner, speller, depth + 1)?;
            return Some(Some(tree.add(self.unit, tag, inner.map(|inner| (DW_AT_type, Value::Entry(inner))))));
        }
        if let Some((_, size, encoding)) = BASE_TYPES.iter().find(|(known, ..)| *known == name) {
            let attributes = [(DW_AT_byte_size, *size), (DW_AT_encoding, encoding.0.into())];
            let attributes = attributes.map(|(at, number)| (at, Value::Unsigned(number)));
            let add = || {
                tree.add(self.unit, DW_TAG_base_type, attributes.into_iter().chain([(DW_AT_name, Value::text(name))]))
            };
            return Some(Some(*self.by_name.entry(name.into()).or_insert_with(add)));
        }
        let own = text::split_scope(name).1;
        match speller {
            _ if name == "void" => Some(None),
            Speller::Nvcc => self.by_key.get(&text::key(name)).copied().flatten().map(Some),
            // Arrays, functions, and pointers to either.
            Speller::Demangler if !own.starts_with('{') && base_name(own).contains([' ', '(', '*']) => None,
            Speller::Demangler if own.ends_with([')', ']']) => None,
            Speller::Demangler => Some(Some(self.scope(tree, Some(name), depth)))
                .filter(|id| id.is_some_and(|id| tree.tag(id) != DW_TAG_namespace)),
        }
    }
}
