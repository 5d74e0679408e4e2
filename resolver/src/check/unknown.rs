//! A name that lookup does not find: what is not quite in scope, and else the reason for the miss.

mod unseen;

use gimli::constants::*;
use offsight_grammar::{Name, Span};
use offsight_image::Location;

use super::entity::Entity;
use super::find::LookupKind;
use super::operand::Operand;
use super::{Checker, Term};
use crate::diagnostic::nearest;
use crate::names::Namespace;
use crate::{Code, Diagnostic, Outcome, Step, Storage, Type, scope, variable};

impl Checker<'_> {
    /// Tries what is not quite in scope, and else explains the miss.
    pub(super) fn last_resort(&mut self, name: &Name, wanted: LookupKind, span: Span) -> Outcome<Entity> {
        let db = self.db;
        if self.foreign_context().is_some() {
            return Err(Diagnostic::new(Code::UnknownName, format!("no `{name}` is declared there"), span));
        }
        let is_plain = name.segments.len() == 1 && name.last().args.is_none() && self.frame.is_none();
        if let Some(identifier) = is_plain.then_some(name.last().identifier.as_str()) {
            let later = self
                .scope
                .blocks(db)
                .iter()
                .rev()
                .find_map(|block| scope::block(db, *block).names.get(identifier)?.first().copied());
            let later = later.filter(|_| !name.global);
            if let Some(entry) =
                later.filter(|entry| wanted == LookupKind::Anything && entry.tag(db) == DW_TAG_variable)
            {
                // Optimised code runs lines out of order, and then its location list says when the value holds.
                if let Storage::Located(Location::List(_)) | Storage::Constant(_) = variable(db, entry).storage {
                    return Ok(Entity::Term(Term::Value(self.variable(entry, span))));
                }
                let line = scope::visible_from(&entry.die(db));
                return Err(Diagnostic::new(
                    Code::NotInScope,
                    format!("`{identifier}` is declared at line {line}, after this stop"),
                    span,
                ));
            }
            self.refuse_other_blocks(name, span)?;
            let found = self.find_in_namespace(Namespace::global(db), identifier, wanted);
            if !found.is_empty() {
                return self.interpret(found, name, wanted);
            }
            if let Some(symbol) = crate::storage::symbol_variable(
                db,
                self.scope,
                identifier,
                Type::opaque(db, crate::storage::UNDESCRIBED, None),
            ) {
                return Ok(Entity::Term(Term::Value(Operand::lvalue(
                    symbol.ty,
                    Step::Variable(symbol.into(), span).into(),
                    span,
                ))));
            }
        }
        Err(self.unknown(name, span))
    }

    /// Whether the stop is in a unit that only stands in for a GPU's debug info.
    fn lacks_device_debug_info(&self) -> bool {
        let is_stand_in = |module: &crate::Module, unit| {
            module.debug_info(self.db).and_then(|info| info.root(unit)).is_some_and(|root| root.flag(DW_AT_artificial))
        };
        let has_only_stand_ins = |module: &crate::Module| {
            module.debug_info(self.db).is_none_or(|info| info.units().iter().all(|unit| is_stand_in(module, *unit)))
        };
        self.is_on_gpu()
            && match self.scope.home(self.db) {
                Some(home) => is_stand_in(&home.module, home.unit),
                None => self.realm().modules(self.db).iter().all(has_only_stand_ins),
            }
    }

    pub(super) fn unknown(&mut self, name: &Name, span: Span) -> Box<Diagnostic> {
        let last = name.last();
        let (place, candidates) = match self.qualifier(name, None) {
            Ok(Some(Entity::Term(Term::Type(ty)))) => return self.no_member(ty, last, false),
            Ok(Some(Entity::Namespace(namespace))) => (
                format!(
                    "in namespace `{}`",
                    Some(namespace.written(self.db)).filter(|path| !path.is_empty()).unwrap_or("::".into())
                ),
                self.names_in_namespace(namespace),
            ),
            _ => ("in this scope".to_string(), self.visible_names()),
        };
        if ["typeid", "noexcept", "new", "delete", "throw"].contains(&last.identifier.as_str()) {
            return Diagnostic::new(Code::Unsupported, format!("`{}` is not supported", last.identifier), span);
        }
        if self.lacks_device_debug_info() {
            let message =
                format!("`{name}` cannot be looked up, because this code was built without variables and types");
            return Diagnostic::new(Code::NoDebugInfo, message, span)
                .help("build with `nvcc -G` or `clang++ -g`; `-lineinfo`, Triton and PyTorch give lines at most")
                .help("`threadIdx`, registers such as `$R2`, and globals through a cast such as `*(int *)&name` work");
        }
        let (identifier, has_source) = (&last.identifier, self.witness.site.is_some());
        let span = if name.is_qualified() { self.locate(last.span) } else { span };
        let near = nearest(identifier, &candidates);
        if near.is_some() || has_source {
            return Diagnostic::new(Code::UnknownName, format!("no `{identifier}` is declared {place}"), span)
                .did_you_mean(near);
        }
        Diagnostic::new(Code::UnknownName, format!("the debug info has no `{identifier}` {place}"), span)
            .help("it leaves out macros, what the program never uses, and some variables that were optimised out")
    }

    /// Who writes the name of a loop's counter does not mean the C library's `step` or `index`.
    pub(super) fn refuse_other_blocks(&self, name: &Name, span: Span) -> Outcome<()> {
        let is_bare = !name.is_qualified() && !name.global && self.frame.is_none() && self.foreign_context().is_none();
        let identifier = &name.last().identifier;
        let Some(line) = is_bare.then(|| self.line_in_other_block(identifier)).flatten() else { return Ok(()) };
        let message = format!("`{identifier}` is declared at line {line}, in a block that this instruction is not in");
        let refusal = Diagnostic::new(Code::NotInScope, message, span);
        Err(match self.witness.site {
            Some(_) => refusal,
            None => refusal
                .help("an optimiser can move a line's code out of its own block; to keep it there, build with `-O0`"),
        })
    }

    /// Where any block of the stopped function declares a variable.
    fn line_in_other_block(&self, identifier: &str) -> Option<u64> {
        let function = self.scope.blocks(self.db).first()?.die(self.db);
        let mut blocks: Vec<_> = function.with_origins().collect();
        while let Some(block) = blocks.pop() {
            let mut variables = block.children_with(|tag| tag == DW_TAG_variable);
            if let Some(variable) = variables.find(|variable| variable.name() == Some(identifier)) {
                return variable.with_origins().find_map(|die| die.unsigned(DW_AT_decl_line));
            }
            blocks.extend(block.children_with(|tag| tag == DW_TAG_lexical_block));
        }
        None
    }
}
