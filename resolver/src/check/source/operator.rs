//! What else an operator could mean: the built-in one, or another that C++20 rewrites it to.
//!
//! The resolver takes the first reading that fits. The compiler weighs them all at once, so the choice is held against each.

use offsight_grammar::{BinaryOp, NoScope, Span, TypeId, parse_type};
use offsight_source::{Declaration, DeclarationKind as Kind, Key, Outline, Parameter, Traits};

use super::rival::peeled;
use crate::check::Checker;
use crate::check::find::LookupKind;
use crate::check::operand::Operand;
use crate::check::operator::Reading;
use crate::check::overload::{Call, Callee, Overload, Viable};
use crate::check::standard::Rank;
use crate::types::Alias;
use crate::{Kind as TypeKind, function};

/// Past this many names, an alias may stand for anything.
const MAX_ALIASES: usize = 256;

/// The function that a reading of an operator calls.
fn function_for(op: BinaryOp, reading: Reading) -> Option<String> {
    match (reading, op) {
        (Reading::AsWritten, _) => Some(format!("operator{}", op.text())),
        (Reading::Rewritten, BinaryOp::Eq | BinaryOp::Spaceship) => None,
        (_, BinaryOp::Eq | BinaryOp::Ne) => Some("operator==".into()),
        _ => (op.is_comparison() || op == BinaryOp::Spaceship).then(|| "operator<=>".into()),
    }
}

/// Whether the words hold a type's name, or that of an alias which leads to it.
fn may_name<'a>(outline: &'a Outline, mut words: Vec<&'a str>, name: &str) -> bool {
    let is_own = |own: &Declaration| outline.place(own.name).is_some_and(|(file, _)| !file.is_installed);
    let (written, mut next) = (words.len(), 0);
    while let Some(&word) = words.get(next) {
        if word == name || words.len() > written + MAX_ALIASES {
            return true;
        }
        for alias in outline.named(Key::of(word)).iter().filter(|own| own.kind == Kind::Alias) {
            let mut others = outline.words(alias.extent());
            // A library has hundreds of aliases of one name, so only the project's are followed further.
            others.retain(|other| *other == name || is_own(alias) && !words.contains(other));
            words.extend(others);
        }
        next += 1;
    }
    false
}

/// Whether an operator may be a candidate for operands of which none is a class, and one is this enum.
fn may_take_enum(outline: &Outline, operator: &Declaration, name: &str) -> bool {
    let Some(signature) = outline.signature(operator) else { return true };
    let header = outline.template_of(operator).and_then(|scope| outline.template_parameters(scope)).unwrap_or_default();
    let takes_anything = |parameter: &Parameter| match parse_type(&parameter.ty, &mut NoScope).as_ref().map(peeled) {
        Ok((TypeId::Named { name, .. }, ..)) => header.iter().any(|own| own.name.as_deref() == name.identifier()),
        Ok((TypeId::Pointer(_), ..)) => false,
        _ => true,
    };
    may_name(outline, outline.words(operator.declarator), name.rsplit(':').next().unwrap_or(name).trim())
        || signature.is_template && signature.parameters.iter().all(takes_anything)
}

impl Checker<'_> {
    /// Whether the unit is known to be older than C++20, which brought rewritten operators.
    pub(in crate::check) fn rewrites_no_operator(&self) -> bool {
        self.outline().is_some_and(|outline| {
            let standard = outline.definition("__cplusplus", u32::MAX).and_then(|text| text.split(' ').nth(1));
            standard.is_none_or(|standard| standard <= "201703L")
        })
    }

    /// Whether the unit has such an operator at all.
    pub(in crate::check) fn may_declare(&self, operator: &str) -> bool {
        self.own_outline().is_some_and(|outline| !outline.named(Key::of(operator)).is_empty())
    }

    /// Whether each class among the operands may convert to what a built-in operator takes.
    fn may_be_built_in(&mut self, outline: &Outline, call: &Call<'_>) -> bool {
        matches!((call.name, call.args.len()), ("operator,", _) | ("operator&", 1))
            || call.args.iter().all(|arg| arg.ty.class().is_none() || self.may_have_conversion(outline, arg))
    }

    /// Whether the source declares the choice where the operator is looked up.
    fn is_in_sight(&mut self, outline: &Outline, chosen: &Viable, callees: &[Callee]) -> bool {
        if let Overload::Described(entry) = chosen.target
            && (function::owner(self.db, entry).is_some() || function::function(self.db, entry).is_implicit)
        {
            return true;
        }
        callees.iter().filter_map(Callee::written).filter(|own| !own.is_late).any(|own| {
            outline
                .signature(&own.declaration)
                .is_some_and(|signature| self.is_chosen(outline, chosen, &own, &signature))
        })
    }

    /// Holds the choice against the candidates of another reading. Says whether any of those may be viable.
    fn contest(
        &mut self,
        outline: &Outline,
        (call, chosen, reading): (&Call<'_>, &Viable, Reading),
        name: &str,
        other: Reading,
    ) -> bool {
        let (named, is_model) = (outline.named(Key::of(name)), matches!(chosen.target, Overload::Modelled(..)));
        if named.is_empty() || is_model && named.iter().all(|own| self.is_installed(outline, own)) {
            return false;
        }
        let (is_swapped, mut args) =
            ((reading == Reading::Reversed) != (other == Reading::Reversed), call.args.clone());
        if is_swapped {
            args.reverse();
        }
        let Ok(callees) = self.operator_candidates(name, &args, call.span) else {
            self.doubt(format!("several bases have an `{name}` that this may call"), call.span);
            return true;
        };
        let has_stand_in = args.iter().any(|arg| arg.ty.alias.is_some_and(Alias::is_stand_in));
        let (theirs, mut is_contested) = (Call { name, explicit: None, object: None, args, ..*call }, false);
        for written in callees.iter().filter_map(Callee::written) {
            let declaration = &written.declaration;
            if let Overload::Modelled(model, _) = &chosen.target
                && (self.is_installed(outline, declaration) || self.is_stood_for_by(outline, &written, model))
            {
                continue;
            }
            let Some(signature) = outline.signature(declaration).filter(|_| !has_stand_in) else {
                self.doubt_declaration(name, declaration, call.span);
                continue;
            };
            let Some(mut conversions) = self.best_case(outline, &theirs, &written, &signature) else { continue };
            is_contested = true;
            if is_swapped {
                conversions.reverse();
            }
            let is_builtin = matches!(chosen.target, Overload::Builtin);
            let wins_a_tie = match (chosen.is_template && !is_builtin, signature.is_template) {
                (false, true) => true,
                (true, false) => false,
                // The compilers differ on whether a rewritten operator takes the place of an enum's built-in one.
                _ if is_builtin => !call.args.iter().all(|arg| matches!(arg.ty.kind, TypeKind::Enum(_))),
                (false, false) => reading < other,
                // Of two templates the more specialised wins, whichever is rewritten.
                (true, true) => {
                    self.is_installed(outline, declaration)
                        || reading < other && self.is_chosen(outline, chosen, &written, &signature)
                }
            };
            if !self.beats(call, chosen, &conversions, wins_a_tie) {
                self.doubt_declaration(name, declaration, call.span);
            }
        }
        is_contested
    }

    /// Doubts a choice if the source has an operator of this name that passes the test and may take its operands.
    fn doubt_companion(&mut self, outline: &Outline, call: &Call<'_>, name: &str, test: impl Fn(&Declaration) -> bool) {
        if !outline.named(Key::of(name)).iter().any(|own| !self.is_installed(outline, own) && test(own)) {
            return;
        }
        let call = Call { name, explicit: None, object: None, args: call.args.clone(), ..*call };
        let callees = self.operator_candidates(name, &call.args, call.span).unwrap_or_default();
        for written in callees.iter().filter_map(Callee::written).filter(|own| test(&own.declaration)) {
            let signature = outline.signature(&written.declaration);
            if signature.is_none_or(|signature| self.best_case(outline, &call, &written, &signature).is_some()) {
                self.doubt_declaration(name, &written.declaration, call.span);
            }
        }
    }

    /// Doubts a choice that the built-in operator or another reading could beat. The rivals in its own reading are
    /// [`Checker::settle`]'s. `op` is `None` for a unary operator.
    pub(in crate::check) fn settle_operator(
        &mut self,
        (op, reading): (Option<BinaryOp>, Reading),
        call: &Call<'_>,
        chosen: &Viable,
        callees: &[Callee],
    ) {
        let Some(outline) = self.outline() else { return };
        let of_classes = call.args.iter().zip(&chosen.conversions).filter(|(arg, _)| arg.ty.class().is_some());
        let (class_ranks, mut is_contested) = (of_classes.map(|(_, own)| own.rank).collect::<Vec<_>>(), false);
        if let Some(op) = op.filter(|op| op.is_comparison() || *op == BinaryOp::Spaceship)
            && !self.rewrites_no_operator()
        {
            for other in [Reading::AsWritten, Reading::Rewritten, Reading::Reversed] {
                if let Some(name) = function_for(op, other).filter(|_| other != reading) {
                    is_contested |= self.contest(outline, (call, chosen, reading), &name, other);
                }
            }
            if matches!(op, BinaryOp::Eq | BinaryOp::Ne) {
                // Newer compilers do not reverse an `==` that has a matching `!=`.
                if reading == Reading::Reversed {
                    self.doubt_companion(outline, call, "operator!=", |_| true);
                }
                // A defaulted `<=>` declares an `==` that no text spells.
                if class_ranks.iter().any(|rank| *rank != Rank::Exact) {
                    let is_defaulted = |own: &Declaration| {
                        outline.slice(own.value).strip_prefix('=').is_some_and(|rest| rest.trim() == "default")
                    };
                    self.doubt_companion(outline, call, "operator<=>", is_defaulted);
                }
            }
        }
        if matches!(chosen.target, Overload::Modelled(..) | Overload::Builtin) {
            return;
        }
        // The built-in candidate is left out for a class with several conversions, or with some that are not recorded.
        let converts_all = !class_ranks.is_empty() && class_ranks.iter().all(|rank| *rank >= Rank::User);
        let may_be_built_in = self.may_be_built_in(outline, call);
        // One that is declared elsewhere or later answers only where nothing else could.
        if converts_all && may_be_built_in
            || (is_contested || may_be_built_in) && !self.is_in_sight(outline, chosen, callees)
        {
            self.doubt(format!("only the compiler can tell which `{}` this is", call.name), call.span);
        }
    }

    /// An enum without debug info may have operators of its own.
    pub(in crate::check) fn doubt_operators_of_stand_ins(&mut self, symbol: &str, operands: &[&Operand], span: Span) {
        for operand in operands {
            let Some(Alias::UnrecordedEnum(name, scope)) = operand.ty.alias else { continue };
            let Some(outline) = self.outline() else { return };
            let op = BinaryOp::spelled(symbol).filter(|_| operands.len() == 2 && !self.rewrites_no_operator());
            let rewritten = op.and_then(|op| function_for(op, Reading::Reversed));
            for operator in [format!("operator{symbol}")].into_iter().chain(rewritten) {
                let (key, visible) =
                    (Key::of(&operator), self.find_unqualified(&operator, LookupKind::Anything, true, span));
                let visible = visible.map(|found| found.written).unwrap_or_default();
                let anywhere = offsight_source::Wanted::new(key, u32::MAX, false);
                let associated = outline.find_associated(outline.namespace_around(scope), anywhere);
                let friends =
                    outline.declared_in(outline.scope(scope).parent, key).iter().filter(|own| own.has(Traits::FRIEND));
                let mut all = visible.iter().map(|own| &own.declaration).chain(associated).chain(friends);
                if let Some(declaration) = all.find(|own| may_take_enum(outline, own, name.get(self.db))) {
                    self.doubt_declaration(&operator, declaration, span);
                }
            }
        }
    }
}
