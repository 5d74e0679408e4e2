//! What a frame's function declares.

use gimli::constants::{DW_AT_decl_line, DW_TAG_lexical_block, DW_TAG_variable};
use offsight_image::Die;
use offsight_resolver::{Listed, is_compilers_own};

use crate::Frame;

/// Where a frame's function and its variables stand in the source. No value is read for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declarations {
    /// The line of the function's definition.
    pub function_line: Option<u32>,
    /// The variables that are in scope, in the order of [`Frame::locals`].
    pub in_scope: Vec<Declaration>,
    /// Those of the function's other blocks, and those that are declared after the stop.
    pub elsewhere: Vec<Declaration>,
}

/// A parameter or a local variable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Declaration {
    /// As the source has it.
    pub name: String,
    /// From 1. `this` and a lambda's captures have none.
    pub line: Option<u32>,
}

fn line(die: &Die<'_>) -> Option<u32> {
    die.inherited(|die| die.unsigned(DW_AT_decl_line))?.try_into().ok().filter(|line| *line > 0)
}

fn declaration(die: &Die<'_>) -> Option<Declaration> {
    Some(Declaration { name: die.name()?.to_string(), line: line(die).filter(|_| !die.is_artificial()) })
}

impl Frame {
    /// Lets an editor tell which variable a name in the source means.
    pub fn declarations(&self) -> Declarations {
        let Some(function) = self.inner.blocks().into_iter().next() else { return Declarations::default() };
        let db = &*self.stop.db();
        let declared = |listed: Listed| match listed {
            Listed::Variable(local) => declaration(&local.entry.die(db)),
            Listed::Capture(name) => Some(Declaration { name, line: None }),
        };
        let listing = self.inner.scope(db).listing(db);
        let in_scope: Vec<_> = listing.into_iter().filter_map(declared).collect();
        let mut elsewhere = Vec::new();
        // What was optimised away is only in the abstract origin.
        let mut blocks: Vec<_> = function.with_origins().collect();
        while let Some(block) = blocks.pop() {
            for child in block.children_with(|tag| tag == DW_TAG_lexical_block || tag == DW_TAG_variable) {
                if child.tag() == DW_TAG_lexical_block {
                    blocks.push(child);
                } else if !is_compilers_own(&child) {
                    elsewhere.extend(declaration(&child).filter(|other| !in_scope.contains(other)));
                }
            }
        }
        elsewhere.sort_by(|a, b| (a.line, &a.name).cmp(&(b.line, &b.name)));
        elsewhere.dedup();
        Declarations { function_line: line(&function), in_scope, elsewhere }
    }
}
