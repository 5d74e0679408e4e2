//! The default template arguments of the standard's containers, for debug info that does not mark them, as clang 14's.

use super::modelled::{arguments_of, enclosing_path};
use crate::templates::{Argument, same_arguments};
use crate::{Class, Db};

/// How many arguments a template requires, and the templates whose instances the others default to.
fn parameters(name: &str) -> Option<(usize, &'static [&'static str])> {
    Some(match name {
        "vector" | "deque" | "list" | "forward_list" => (1, &["allocator"]),
        "basic_string" => (1, &["char_traits", "allocator"]),
        "basic_string_view" => (1, &["char_traits"]),
        "unique_ptr" => (1, &["default_delete"]),
        "set" | "multiset" => (1, &["less", "allocator"]),
        "map" | "multimap" => (2, &["less", "allocator"]),
        "unordered_set" | "unordered_multiset" => (1, &["hash", "equal_to", "allocator"]),
        "unordered_map" | "unordered_multimap" => (2, &["hash", "equal_to", "allocator"]),
        "stack" | "queue" => (1, &["deque"]),
        "priority_queue" => (1, &["vector", "less"]),
        _ => return None,
    })
}

/// Whether the class of `std` is its template's instance for these arguments, with the rest left to their defaults.
pub(super) fn has_standard_defaults(db: &dyn Db, class: Class, given: &[Argument]) -> bool {
    let Some((required, defaults)) = parameters(class.name(db)) else { return false };
    let all = arguments_of(db, class);
    if given.len() < required || given.len() > all.len() || all.len() != required + defaults.len() {
        return false;
    }
    let is_default = |(argument, template): (&Argument, &&str)| {
        let is_instance = |own: &Class| own.name(db) == *template && enclosing_path(db, *own) == "std";
        let Some(own) = argument.ty().and_then(|ty| ty.class()).filter(is_instance) else { return false };
        match *template {
            // A container takes only the allocator of its own elements.
            "allocator" => true,
            "deque" | "vector" => has_standard_defaults(db, own, &given[..1]),
            _ => same_arguments(db, arguments_of(db, own), &given[..1]),
        }
    };
    same_arguments(db, &all[..given.len()], given)
        && all[given.len()..].iter().zip(&defaults[given.len() - required..]).all(is_default)
}
