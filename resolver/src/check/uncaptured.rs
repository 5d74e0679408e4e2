//! Names that a lambda takes from the function around it without a capture.

use gimli::constants::*;
use offsight_grammar::Span;

use super::Checker;
use super::find::{Found, Implied, LookupKind, names_scope};
use super::operand::{Category, Detail, Operand};
use crate::storage::constant_value;
use crate::{Code, Diagnostic, Entry, Outcome, Step, Storage, Variable, outer, scope, variable};

const CHOOSE_ITS_FRAME: &str = "choose that function's frame, if it is still on the stack";

pub(super) fn not_captured(name: &str, span: Span) -> Box<Diagnostic> {
    let message = format!("`{name}` is a local of the enclosing function, and was not captured");
    Diagnostic::new(Code::NotInScope, message, span).help(CHOOSE_ITS_FRAME)
}

impl Checker<'_> {
    /// Refuses a name that a block inside `holder` declares, if it is not known whether the lambda is in that block.
    pub(super) fn refuse_doubtful(&self, holder: Entry, name: &str, wanted: LookupKind, span: Span) -> Outcome<()> {
        let mut blocks = self.scope.doubtful_blocks(self.db).iter().filter(|(outer, _)| *outer == holder);
        let Some(entry) =
            blocks.find_map(|(_, block)| self.find_in_block(*block, name, wanted).entries.first().copied())
        else {
            return Ok(());
        };
        let line = scope::visible_from(&entry.die(self.db));
        let message = format!(
            "`{name}` may be the enclosing function's local of line {line}: the debug info does not show where its block ends"
        );
        Err(Diagnostic::new(Code::NotInScope, message, span).help(CHOOSE_ITS_FRAME))
    }

    /// Such a local is in another frame, so only one that is the same in every call has a value.
    pub(super) fn without_frame(&self, found: Found, name: &str, span: Span) -> Outcome<Found> {
        let db = self.db;
        let is_out_of_reach = |entry: &&Entry| {
            // Of the host's declarations, a kernel shares only what has no layout.
            let is_foreign = entry.realm(db) != self.realm();
            match entry.tag(db) {
                DW_TAG_variable | DW_TAG_formal_parameter => {
                    (is_foreign || variable(db, **entry).is_automatic()) && constant_value(db, **entry).is_none()
                }
                DW_TAG_namespace => false,
                tag => is_foreign && names_scope(tag) && self.type_named_by(**entry).class().is_some(),
            }
        };
        let Some(&local) = found.entries.iter().chain(&found.inside).find(is_out_of_reach) else { return Ok(found) };
        let ty = (local.tag(db) == DW_TAG_variable).then(|| variable(db, local).ty);
        let Some(ty) = ty.filter(|ty| ty.cv.is_const && found.inside.is_none()) else {
            return Err(not_captured(name, span));
        };
        let is_folded = |block: &Entry| scope::block(db, *block).folded_captures.iter().any(|folded| folded == name);
        match outer::value_in_every_call(db, local, self.scope.blocks(db).iter().any(is_folded)) {
            Some(bits) => Ok(Found { implied: Some(Implied::Constant(local, bits)), ..Found::default() }),
            None => Err(not_captured(name, span).help(match ty.is_scalar() {
                true => {
                    "a constant needs no capture, but the binary does not show that this has one value in every call"
                }
                false => "a constant needs no capture, but only a scalar's value can be known without its frame",
            })),
        }
    }

    pub(super) fn constant_local(&mut self, local: Entry, bits: u128, span: Span) -> Operand {
        let own = variable(self.db, local);
        let bytes = bits.to_le_bytes().into_iter().take(own.ty.size(self.db).unwrap_or(0) as usize).collect();
        let (name, qualified_name) = (own.name.clone(), own.qualified_name.clone());
        let constant = Variable { name, qualified_name, storage: Storage::Constant(bytes), ..**own };
        let step = Step::Variable(constant.into(), span).into();
        self.object_at(own.ty, step, Category::Lvalue, span).with(Detail::Known(bits))
    }
}
