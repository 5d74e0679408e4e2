//! What a lambda or a local class sees of the functions around it, whose frames may be long gone.

mod blocks;
mod code;
mod constant;
mod flow;
mod mangled;
mod region;

pub(crate) use blocks::{Enclosing, enclosing_from};
pub use code::shows_optimisation;
pub(crate) use code::{Unoptimised, caught_variables, instructions_of, read_only};
pub(crate) use constant::{is_folded_capture, value_in_every_call};
use gimli::constants::*;
pub(crate) use mangled::host_closure_named;
use offsight_image::Die;
pub(crate) use region::{correct_in_region, function_with_region, lengths_before, original_type};

/// Real blocks nest far less deeply.
const MAX_BLOCK_DEPTH: usize = 64;

/// The function or inlined call that holds a local or a block.
fn function_of<'a>(die: &Die<'a>) -> Option<Die<'a>> {
    let mut outwards = std::iter::successors(Some(die.clone()), Die::parent).take(MAX_BLOCK_DEPTH);
    outwards.find(|outer| matches!(outer.tag(), DW_TAG_subprogram | DW_TAG_inlined_subroutine))
}

/// The variables, parameters and inlined calls of a block and of those inside it.
fn own_entries<'a>(block: &Die<'a>) -> Vec<Die<'a>> {
    let (mut pending, mut all) = (vec![block.clone()], Vec::new());
    while let Some(block) = pending.pop() {
        pending.extend(block.children_with(|tag| tag == DW_TAG_lexical_block));
        all.extend(
            block.children_with(|tag| {
                matches!(tag, DW_TAG_variable | DW_TAG_formal_parameter | DW_TAG_inlined_subroutine)
            }),
        );
    }
    all
}
