//! What one expression needs: its missing functions one by one where a debugger can combine them, or else one wrapper.

use offsight_grammar::Span;

use super::{Parameter, Remedy, Returns, Suggestion, Wrapper, is_plain_text};
use crate::check::is_nameable;
use crate::thunk::is_unqualified;
use crate::{Code, Db, Input, Kind, Outcome, Plan, Query, Scope, lower, plan};
use offsight_grammar::{Lexical, cpp_tokens};

/// What to add to the program so that a plain debugger evaluates the expression. Empty if the binary lacks nothing.
pub fn suggest(db: &dyn Db, scope: Scope, text: &str, inputs: &[Input]) -> Outcome<Vec<Suggestion>> {
    let text = text.trim();
    let (parts, returns, is_resolved): (Vec<(Suggestion, Span)>, _, _) = match plan(db, scope, text, inputs) {
        Ok(plan) => {
            let parts = plan.missing.iter().map(|missing| (missing.suggestion.clone(), missing.span));
            (parts.collect(), plan.ty.into(), true)
        }
        Err(refusal) if refusal.suggestions.is_empty() => return Err(refusal),
        Err(refusal) => {
            (refusal.suggestions.iter().map(|part| (part.clone(), refusal.span)).collect(), Returns::Unknown, false)
        }
    };
    let suffices = |(part, span): &(Suggestion, Span)| {
        let is_as_written = matches!(part.remedy, Remedy::Instantiate { call: None, .. } | Remedy::Overload(_));
        let is_all = parts.len() == 1 && span.range() == (0..text.len());
        part.has_plain_operands && (is_all || is_resolved && is_as_written && part.wrapper.returns == Returns::Scalar)
    };
    // No debugger passes a braced list, even to a function that the binary has.
    let has_list = parts.is_empty() && cpp_tokens(text.as_bytes()).any(|token| token.kind == Lexical::Symbol(b'{'));
    // A debugger's own syntax cannot go into the source.
    if parts.iter().all(suffices) && !has_list || text.contains(['$', '@']) || text.contains("//") {
        return Ok(parts.into_iter().map(|(part, _)| part).collect());
    }
    Ok(vec![Suggestion {
        remedy: Remedy::Wrap,
        wrapper: wrapper(db, scope, text, returns),
        in_kernel: parts.iter().any(|(part, _)| part.in_kernel) || has_list && scope.realm(db) != crate::Realm::Host,
        has_plain_operands: true,
        is_guess: parts.iter().any(|(part, _)| part.is_guess),
    }])
}

/// The expression as it was written, in a function that is given each name that only the stop can see.
fn wrapper(db: &dyn Db, scope: Scope, text: &str, returns: Returns) -> Wrapper {
    let (params, prelude, body) = Default::default();
    let mut wrapper = Wrapper { verb: "watch".into(), params, prelude, body, returns, is_nameable: true };
    let global = Scope::global(db, scope.realm(db));
    let is_method = |name: &str| {
        let refusal = plan(db, scope, &format!("this->{name}"), &[]).err();
        plan(db, scope, "this", &[]).is_ok() && refusal.is_some_and(|refusal| refusal.code == Code::IllFormed)
    };
    let (mut declared, mut copied) = (Vec::new(), 0);
    for (start, word) in free_names(text) {
        let (name, written) = match plan(db, scope, word, &[]) {
            _ if word == "this" => ("this", SELF.to_string()),
            Err(_) if is_method(word) => ("this", format!("{SELF}->{word}")),
            _ => (word, word.to_string()),
        };
        wrapper.body += &text[copied..start];
        wrapper.body += &written;
        copied = start + word.len();
        let Some(here) = plan(db, scope, name, &[]).ok().filter(|_| !declared.contains(&name)) else { continue };
        declared.push(name);
        if !plan(db, global, name, &[]).is_ok_and(|there| there.root == here.root && there.ty.same(db, here.ty)) {
            declare(db, scope, &mut wrapper, name, &here, text);
        }
    }
    wrapper.body += &text[copied..];
    wrapper
}

const SELF: &str = "offsight_this";

fn declare(db: &dyn Db, scope: Scope, wrapper: &mut Wrapper, name: &str, plan: &Plan, text: &str) {
    let spelled = plan.ty.spell_for_source(db);
    wrapper.is_nameable &= is_nameable(db, plan.ty) && is_plain_text(&spelled);
    let is_number = matches!(plan.ty.kind, Kind::Arithmetic(_) | Kind::Enum(_));
    if plan.query == Query::Type {
        wrapper.prelude += &format!("using {name} = {spelled}; ");
    } else if let Some(Ok(value)) = plan.root.constant().filter(|_| is_number).map(|_| lower(db, scope, plan)) {
        wrapper.prelude += &format!("constexpr auto {name} = ({spelled}){value}; ");
    } else {
        let ty = match plan.ty.kind {
            // gdb cannot pass an array by reference.
            Kind::Array(..) if !text.contains("sizeof") => plan.ty.decayed(db),
            _ if plan.ty.is_scalar() && (name == "this" || !text.contains('&')) => plan.ty,
            _ => plan.ty.reference(db, false),
        };
        let own = if name == "this" { SELF } else { name };
        wrapper.params.push(Parameter {
            ty: ty.spell_for_source(db),
            name: own.into(),
            argument: name.into(),
            is_offsights_own: false,
        });
    }
}

/// The words that are neither a member's name nor qualified, with their offsets.
fn free_names(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = cpp_tokens(text.as_bytes()).filter(|token| token.kind == Lexical::Word);
    words.filter(|word| is_unqualified(text, word.range.start)).map(|word| (word.range.start, &text[word.range]))
}
