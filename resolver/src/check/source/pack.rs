//! Parameter packs: their elements, their expansions, and folds.
//!
//! clang gives each element of a function's pack the pack's name. g++ groups them under an entry that has no name,
//! and from version 13 names them `rest#0`, `rest#1` and so on.

use gimli::constants::*;
use offsight_grammar::{BinaryOp, Expr, Name, Span};
use offsight_source::{Declaration, Extent, Outline};

use crate::check::entity::Entity;
use crate::check::find::{Found, Implied, LookupKind};
use crate::check::operand::Operand;
use crate::check::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::{Entry, Outcome, Type, scope};

/// The state of one expansion: which element is being checked, and how many there are once a pack was met.
#[derive(Clone, Copy)]
pub(in crate::check) struct Expanding {
    index: usize,
    length: Option<usize>,
}

fn pack_of(elements: impl IntoIterator<Item = Found>) -> Found {
    Found { implied: Some(Implied::Pack(elements.into_iter().collect())), ..Found::default() }
}

fn is_element(own: &str, pack: &str) -> bool {
    own.strip_prefix(pack).is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
}

impl Checker<'_> {
    /// The parameters that the debug info itself names as a pack's elements.
    fn named_elements(&self, name: &str) -> Vec<Entry> {
        let db = self.db;
        let parameters =
            self.scope.blocks(db).first().into_iter().flat_map(|function| &scope::block(db, *function).variables);
        parameters
            .filter(|own| {
                own.tag(db) == DW_TAG_formal_parameter && own.die(db).name().is_some_and(|own| is_element(own, name))
            })
            .copied()
            .collect()
    }

    /// A pack that the debug info shows by itself.
    pub(in crate::check) fn recorded_pack(&self, name: &str) -> Option<Found> {
        let db = self.db;
        let function = *self.scope.blocks(db).first()?;
        let block = scope::block(db, function);
        if let Some(pack) = block
            .names
            .get(name)
            .into_iter()
            .flatten()
            .find(|entry| entry.tag(db) == DW_TAG_GNU_template_parameter_pack)
        {
            let arguments = pack
                .die(db)
                .children()
                .map(|element| crate::templates::argument_of(db, pack.module(db), &element))
                .collect();
            return super::found_for_binding(&crate::check::inline::Binding::Arguments(arguments));
        }
        // Reading every parameter's name would slow each plain local down.
        let has_several =
            block.names.get(name).is_some_and(|all| all.len() > 1) || block.names.contains_key(&format!("{name}#0"));
        let elements = if has_several { self.named_elements(name) } else { Vec::new() };
        let is_pack = elements.len() > 1 || elements.first().is_some_and(|only| only.die(self.db).name() != Some(name));
        is_pack.then(|| pack_of(elements.into_iter().map(|entry| Found { entries: vec![entry], ..Found::default() })))
    }

    pub(super) fn find_pack(
        &self,
        outline: &Outline,
        name: &str,
        declaration: &Declaration,
        is_captured: bool,
        span: Span,
    ) -> Outcome<Found> {
        let db = self.db;
        let doubt = || self.doubt_declaration(name, declaration, span);
        let (function, scope) = (*self.scope.blocks(db).first().ok_or_else(doubt)?, outline.scope(declaration.scope));
        let before = outline.one_line(Extent { start: scope.extent.start, end: declaration.name });
        let is_init_capture = scope.kind == offsight_source::ScopeKind::Lambda && !before.contains(']');
        if is_captured || is_init_capture {
            let (closure, class) = self.scope.object(db).ok_or_else(doubt)?;
            let fields = class.layout(db).into_iter().flat_map(|layout| &layout.fields);
            let own = fields.filter(|field| {
                field.name.as_deref().is_some_and(|own| is_element(own, name) || is_element(own, &format!("__{name}")))
            });
            let elements: Vec<Found> = own
                .map(|field| Found { field: Some(field.clone()), inside: Some(closure), ..Found::default() })
                .collect();
            // It may be empty, or not captured.
            return if elements.is_empty() { Err(doubt()) } else { Ok(pack_of(elements)) };
        }
        let mut elements = self.named_elements(name);
        if elements.is_empty()
            && let Some(first) = self.scope.unnamed_packs(db).into_iter().next()
        {
            // With two packs, the names would be needed to tell which is which.
            if before.matches("...").count() > 1 {
                return Err(doubt());
            }
            elements = first;
        } else if elements.is_empty() && !self.is_recorded_as_empty(function) {
            return Err(doubt());
        }
        Ok(pack_of(elements.into_iter().map(|entry| Found { entries: vec![entry], ..Found::default() })))
    }

    /// Whether the function or its class has a template parameter pack without elements.
    fn is_recorded_as_empty(&self, function: Entry) -> bool {
        let declaration = function.die(self.db).declaration();
        let holders = function.die(self.db).with_origins().chain(declaration.parent()).collect::<Vec<_>>();
        let mut packs =
            holders.iter().flat_map(|holder| holder.children_with(|tag| tag == DW_TAG_GNU_template_parameter_pack));
        packs.any(|pack| pack.children().next().is_none())
    }

    /// The element of a pack that the expansion has come to.
    pub(in crate::check) fn pack_entity(&mut self, elements: &[Found], name: &Name, span: Span) -> Outcome<Entity> {
        let Some(expanding) = &mut self.witness.expanding else {
            return ill_formed(
                format!("`{name}` is a parameter pack: expand it, as in `({name} + ...)` or `sizeof...({name})`"),
                span,
            );
        };
        let (index, length) = (expanding.index, *expanding.length.get_or_insert(elements.len()));
        match elements.get(index).filter(|_| length == elements.len()) {
            Some(element) => self.interpret(element.clone(), name, LookupKind::Anything),
            None => ill_formed("the packs of one expansion differ in length", span),
        }
    }

    /// `pattern...` in the user's text.
    pub(in crate::check) fn expand_pattern(&mut self, pattern: &Expr) -> Outcome<Vec<Term>> {
        let (mut terms, mut length) = (Vec::new(), None);
        while length.is_none_or(|length| terms.len() < length) {
            let outer = self.witness.expanding.replace(Expanding { index: terms.len(), length });
            let term = self.term(pattern);
            length = std::mem::replace(&mut self.witness.expanding, outer).and_then(|own| own.length);
            match length {
                Some(0) => break,
                Some(_) => terms.push(term?),
                None => return term.and_then(|_| ill_formed("`...` needs a parameter pack before it", pattern.span)),
            }
        }
        Ok(terms)
    }

    pub(in crate::check) fn pack_size(&mut self, name: &Name, span: Span) -> Outcome<Operand> {
        let found = self.find_name(name, LookupKind::Anything, None)?;
        match found.implied {
            Some(Implied::Pack(elements)) => Ok(Operand::constant(Type::SIZE, elements.len() as u128, span)),
            _ => self
                .interpret(found, name, LookupKind::Anything)
                .and_then(|_| ill_formed(format!("`{name}` is not a parameter pack"), span)),
        }
    }

    /// The elements of one side of a fold, or `None` if that side has no pack.
    fn fold_operands(&mut self, side: &Expr) -> Outcome<Option<Vec<Operand>>> {
        let outer = self.witness.expanding.replace(Expanding { index: 0, length: None });
        let (plain, _) = self.apart(|checker| checker.term(side));
        if std::mem::replace(&mut self.witness.expanding, outer).is_some_and(|own| own.length.is_none()) {
            return plain.map(|_| None);
        }
        self.expand_pattern(side)?.into_iter().map(|term| self.as_value(term, side)).collect::<Outcome<_>>().map(Some)
    }

    pub(in crate::check) fn fold(
        &mut self,
        left: Option<&Expr>,
        op: BinaryOp,
        right: Option<&Expr>,
        span: Span,
    ) -> Outcome<Operand> {
        let [on_left, on_right] = [left, right].map(|side| side.map(|side| self.fold_operands(side)).transpose());
        let (mut operands, from_right) = match (on_left?.flatten(), on_right?.flatten()) {
            (Some(pack), None) => (pack, true),
            (None, Some(pack)) => (pack, false),
            _ => return ill_formed("a fold needs a parameter pack on one side of `...`", span),
        };
        if from_right {
            operands.reverse();
        }
        let first = if from_right { right } else { left }.map(|initial| self.value(initial)).transpose()?;
        let mut operands = first.into_iter().chain(operands);
        let Some(mut result) = operands.next() else {
            return match op {
                BinaryOp::And | BinaryOp::Or => Ok(Operand::constant(Type::BOOL, (op == BinaryOp::And).into(), span)),
                BinaryOp::Comma => Ok(Operand::constant(Type::VOID, 0, span)),
                _ => ill_formed(format!("the pack is empty, so a fold over `{}` needs a first value", op.text()), span),
            };
        };
        for next in operands {
            result =
                if from_right { self.binary(op, next, result, span)? } else { self.binary(op, result, next, span)? };
        }
        Ok(result)
    }
}
