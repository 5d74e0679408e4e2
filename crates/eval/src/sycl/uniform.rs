//! Whether a local has the same value in all of a group's work-items, so that any one's copy will do.

use gimli::constants::*;
use offsight_image::Die;
use offsight_resolver::{self as resolver, Entry, Type, variable};

use super::arguments::{is_sycls, member};
use super::body::Body;
use super::source::{CHANGES, Declared, PLAIN_WORDS, ends_operand, is_word};
use crate::run::Runner;

/// How many locals may be followed from one.
const MAX_LOCALS: usize = 64;
const CLASSES: [&str; 7] = ["nd_item", "group", "nd_range", "range", "id", "accessor", "local_accessor"];
/// Those member functions of these classes whose result is the same throughout a group.
const QUERIES: [&str; 14] = [
    "get",
    "size",
    "get_range",
    "get_offset",
    "get_nd_range",
    "get_global_range",
    "get_local_range",
    "get_local_linear_range",
    "get_max_local_range",
    "get_group",
    "get_group_id",
    "get_group_linear_id",
    "get_group_range",
    "get_group_linear_range",
];

impl Runner<'_> {
    /// It must be set once, before the stop's line, from constants, captures and what the group shares.
    pub(super) fn is_uniform(&self, die: &Die<'_>) -> bool {
        let is_set = die.declared_at().zip(self.frame.line()).is_some_and(|(own, stop)| own.line < stop.line);
        is_set && self.is_uniform_within(die, &mut MAX_LOCALS.clone()) == Some(true)
    }

    fn type_of_local(&self, die: &Die<'_>) -> Option<Type> {
        Some(variable(self.db, Entry::of(self.db, self.frame.module()?, die)).ty)
    }

    fn is_uniform_within(&self, die: &Die<'_>, budget: &mut usize) -> Option<bool> {
        *budget = budget.checked_sub(1)?;
        let (ty, declared) = (self.type_of_local(die)?, Declared::of(self.process, die)?);
        let is_value = ty.is_scalar() || is_sycls(self.db, ty, &["id", "range", "nd_range"]);
        if die.tag() != DW_TAG_variable || !is_value || !self.stays(ty, die)? {
            return Some(false);
        }
        let tokens = declared.initialiser()?;
        let token = |at: usize| tokens.get(at).copied().unwrap_or_default();
        for (at, own) in tokens.iter().copied().enumerate() {
            let (previous, next) = (token(at.wrapping_sub(1)), token(at + 1));
            let follows_query = previous == ")" && QUERIES.contains(&token(at.wrapping_sub(3)));
            let follows_call = follows_query || previous == ")" && QUERIES.contains(&token(at.wrapping_sub(4)));
            let is_uniform = match own {
                // Memory can change between one work-item and the next.
                "*" | "&" => ends_operand(previous) || follows_call || !is_word(next) && next != "(" && next != "*",
                "[" => follows_query,
                "->" => false,
                _ if !is_word(own) => !CHANGES.contains(&own) && !own.starts_with('#'),
                _ if previous == "." => next != "(" || QUERIES.contains(&own),
                _ if PLAIN_WORDS.contains(&own) => true,
                _ if next == "(" || next == "::" || previous == "::" => false,
                _ => {
                    let is_queried = next == "." && token(at + 3) == "(";
                    let calls_later = || {
                        (at..tokens.len())
                            .step_by(2)
                            .take_while(|at| token(at + 1) == ".")
                            .any(|at| token(at + 3) == "(")
                    };
                    (is_queried || !calls_later()) && self.is_uniform_name(own, is_queried, &declared, budget)?
                }
            };
            if !is_uniform {
                return Some(false);
            }
        }
        Some(true)
    }

    /// `is_queried` says that only a member function's result is used.
    fn is_uniform_name(&self, name: &str, is_queried: bool, user: &Declared, budget: &mut usize) -> Option<bool> {
        let (db, function) = (self.db, self.frame.blocks().into_iter().next()?);
        let is_librarys = |ty: Type| is_sycls(db, ty.without_reference(db), &CLASSES);
        let locals = self.frame.scope(db).locals(db);
        match locals.iter().filter(|local| local.name == name).collect::<Vec<_>>()[..] {
            [] => {}
            [local] => {
                let (die, ty) = (local.entry.die(db), variable(db, local.entry).ty);
                if is_queried && is_sycls(db, ty.without_reference(db), &["nd_item", "group"]) {
                    return Some(true);
                }
                return Some((!is_queried || is_librarys(ty)) && self.is_uniform_within(&die, budget)?);
            }
            _ => return Some(false),
        }
        if let Some(body) = Body::of(db, self.process, self.frame)
            && let Some((_, ty)) = member(db, body.class.into(), &[name])
        {
            // An array stands for its address, which is each work-item's own.
            let is_value = ty.elements(db).is_none() && ty.referent(db).is_none();
            return Some(
                is_value && (!is_queried || is_librarys(ty)) && body.mutable_members(db, self.process).is_empty(),
            );
        }
        let is_argument =
            function.children_with(|tag| tag == DW_TAG_template_value_parameter).any(|it| it.name() == Some(name));
        let is_constant =
            || resolver::plan(db, self.frame.scope(db), name, &[]).is_ok_and(|it| it.root.constant().is_some());
        Some(!is_queried && (is_argument || user.defines_number(name) || is_constant()))
    }
}
