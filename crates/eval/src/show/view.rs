//! Shows an object as its model says: a container by its elements, a string by its text.

use offsight_resolver::{Class, Code, Diagnostic, Outcome, Plan, View};

use super::{MAX_ENTRIES, Printer, text};
use crate::corruption::{CYCLE, corrupt, plausible};
use crate::grid::element_count;
use crate::refusal;

/// Blames the container if its elements would lie where the program has no memory.
fn beyond_memory(cause: Box<Diagnostic>, count: u128) -> Box<Diagnostic> {
    if crate::memory::is_unmapped(&cause) {
        corrupt(&format!("its {count} elements are not all in the program's memory"))
    } else {
        cause
    }
}

impl Printer<'_> {
    /// Whether a model has shown the object. A format letter asks for its numbers, without the text around them.
    pub(super) fn as_modelled(&mut self, class: Class, address: u64) -> Outcome<bool> {
        let (appearance, length) = (self.runner.appearance(class, address)?, self.out.len());
        if !appearance.pieces.is_empty() && (self.shows_text() || appearance.view.is_none()) {
            match self.pieces(appearance, address) {
                Err(cause) if cause.code != Code::Corrupt && appearance.view.is_some() => self.out.truncate(length),
                outcome => return outcome.map(|()| true),
            }
        }
        appearance.view.as_ref().map_or(Ok(false), |view| self.view(view, address).map(|()| true))
    }

    pub(super) fn view(&mut self, view: &View, address: u64) -> Outcome<()> {
        let object = u128::from(address);
        match view {
            View::As(plan) => self.deeper(|printer| printer.result(plan, &[object])),
            View::Choice { index, options } => {
                let index = self.runner.run(index, [object])?;
                let Some(option) = usize::try_from(index).ok().and_then(|index| options.get(index)) else {
                    self.out += "{}";
                    return Ok(());
                };
                self.out += &format!("{{[{index}] = ");
                self.depth += 1;
                self.part(|printer| printer.result(option, &[object]));
                self.depth -= 1;
                self.out.push('}');
                Ok(())
            }
            View::Text { data, length } => {
                let character =
                    data.ty.pointee(self.runner.db).and_then(|ty| ty.arithmetic()).filter(|ty| ty.size() <= 4);
                let character =
                    character.ok_or_else(|| refusal(Code::BadModel, "a model's text is not made of characters"))?;
                let (data, length) =
                    (self.runner.run(data, [object])? as u64, plausible(self.runner.run(length, [object])?)?);
                let element = |index: u64| data.wrapping_add(index * u64::from(character.size()));
                if let Some(last) = length.checked_sub(1)
                    && let Err(cause) = self.runner.load_raw(element(last), character.scalar, None)
                    && cause.code != Code::NotInSnapshot
                {
                    return Err(beyond_memory(cause, length.into()));
                }
                if self.shows_text() {
                    self.out += &text::counted(&self.runner, character, data, length)?;
                } else {
                    self.sequence(length, |printer, index| printer.object(character.into(), element(index), None));
                }
                Ok(())
            }
            View::Grid { shape, element } => {
                let extents = self.runner.extents(shape, object)?;
                let count = element_count(&extents);
                if plausible(count)? > 0 {
                    self.check_last(element, object, &extents).map_err(|cause| beyond_memory(cause, count))?;
                }
                self.grid(element, &extents, &mut vec![object])
            }
            View::Walk { count, first, next, item, key } => {
                let count = plausible(self.runner.run(count, [object])?)?;
                let cursors =
                    self.cursors(object, count, first, next).map_err(|cause| beyond_memory(cause, count.into()))?;
                self.out.push('{');
                let mut shown = 0;
                for cursor in cursors {
                    if self.is_full() {
                        break;
                    }
                    self.out += if shown > 0 { ", " } else { "" };
                    if let Some(key) = key {
                        self.out.push('[');
                        self.part(|printer| printer.result(key, &[object, cursor]));
                        self.out += "] = ";
                    }
                    self.part(|printer| printer.result(item, &[object, cursor]));
                    shown += 1;
                }
                if shown < count {
                    self.out += &format!("{}... {} more", if shown > 0 { ", " } else { "" }, count - shown);
                }
                self.out.push('}');
                Ok(())
            }
        }
    }

    pub(super) fn result(&mut self, plan: &Plan, inputs: &[u128]) -> Outcome<()> {
        let bits = self.runner.run(plan, inputs.iter().copied())?;
        self.value(plan.ty, bits)
    }

    /// Fails if the last element shows that the view as a whole cannot work.
    fn check_last(&mut self, element: &Plan, object: u128, extents: &[u128]) -> Outcome<()> {
        let last = self.runner.run(element, std::iter::once(object).chain(extents.iter().map(|extent| extent - 1)));
        match last.and_then(|bits| if element.ty.is_scalar() { Ok(()) } else { self.check_present(bits as u64, 1) }) {
            Err(cause) if !matches!(cause.code, Code::NotInSnapshot | Code::OptimisedOut | Code::Undefined) => {
                Err(cause)
            }
            // With both ends gone, the object is shown by its members, or refused if none is left.
            Err(cause) if cause.code != Code::NotInSnapshot && self.check_present(object as u64, 1).is_err() => {
                Err(cause)
            }
            _ => Ok(()),
        }
    }

    /// `inputs` are the object and the indices that are fixed so far.
    fn grid(&mut self, element: &Plan, extents: &[u128], inputs: &mut Vec<u128>) -> Outcome<()> {
        let Some((extent, inner)) = extents.split_first() else { return self.result(element, inputs) };
        self.sequence(*extent as u64, |printer, index| {
            inputs.push(index.into());
            let outcome = printer.grid(element, inner, inputs);
            inputs.pop();
            outcome
        });
        Ok(())
    }

    /// The cursors of the elements that will be shown.
    fn cursors(&mut self, object: u128, count: u64, first: &Plan, next: &Plan) -> Outcome<Vec<u128>> {
        let mut cursors = Vec::new();
        for _ in 0..count.min(MAX_ENTRIES) {
            let cursor = match cursors.last() {
                Some(last) => self.runner.run(next, [object, *last])?,
                None => self.runner.run(first, [object])?,
            };
            if cursors.contains(&cursor) {
                return Err(corrupt(CYCLE));
            }
            cursors.push(cursor);
        }
        Ok(cursors)
    }
}
