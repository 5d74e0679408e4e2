//! Finds which element of a modelled container is at an address.

use offsight_resolver::{Kind, Plan, Step, View, view};

use super::search::{Object, Path, Search};
use crate::Value;
use crate::corruption::CycleFinder;
use crate::grid::indices_at;
use crate::reach::may_lead_on;

/// A grid of more elements is first taken to have fixed strides.
const MAX_UNSTRIDED: u128 = 64;

/// The indices of the last element that starts at or before `offset`, counted from the element at index 0.
fn solve(offset: i128, strides: &[i128], extents: &[u128]) -> Option<Vec<u128>> {
    let mut axes: Vec<usize> = (0..strides.len()).filter(|axis| strides[*axis] != 0).collect();
    axes.sort_by_key(|axis| std::cmp::Reverse(strides[*axis].unsigned_abs()));
    let mut rest = offset;
    for axis in axes.iter().filter(|axis| strides[**axis] < 0) {
        rest = rest.checked_sub(strides[*axis].checked_mul(i128::try_from(extents[*axis] - 1).ok()?)?)?;
    }
    let (mut rest, mut indices) = (u128::try_from(rest).ok()?, vec![0; strides.len()]);
    for axis in axes {
        let (stride, last) = (strides[axis].unsigned_abs(), extents[axis] - 1);
        let steps = (rest / stride).min(last);
        rest -= steps * stride;
        indices[axis] = if strides[axis] < 0 { last - steps } else { steps };
    }
    Some(indices)
}

impl Search<'_> {
    /// Where a plan's result lies, unless it is computed.
    fn place_of(&mut self, plan: &Plan, inputs: &[u128]) -> Option<u64> {
        if !plan.ty.is_scalar() {
            return Some(self.runner.run(plan, inputs.iter().copied()).ok()? as u64);
        }
        let mut step = &*plan.root;
        while let Step::Retyped(inner, _) = step {
            step = inner;
        }
        let Step::Load { address, bits: None, .. } = step else { return None };
        self.runner.slots = inputs.to_vec();
        self.runner.slots.resize(inputs.len().max(plan.slots as usize), 0);
        Some(self.runner.step(address).ok()? as u64)
    }

    /// The plan's result if it holds the address. Otherwise it is queued, if `leads_on`.
    fn offer(
        &mut self,
        (container, leads_on): (&Object, bool),
        plan: &Plan,
        inputs: &[u128],
        path: impl FnOnce(&mut Self) -> Path,
    ) -> Option<Object> {
        let objects = self.runner.scratch.count();
        let address = self.place_of(plan, inputs);
        let holds = address.is_some_and(|address| self.holds(plan.ty, address));
        let is_kept = address.is_some_and(|address| self.runner.scratch.object_at(address).is_some());
        if !is_kept {
            self.runner.scratch.release(objects, []);
        }
        let address = address.filter(|_| holds || leads_on && may_lead_on(self.runner.db, plan.ty))?;
        let element = container.part(plan.ty, address, path(self));
        if !holds {
            self.queue(element);
            return None;
        }
        Some(element)
    }

    /// With `leads_on`, the elements that may lead to the address are queued.
    pub(super) fn element_holding(&mut self, object: &Object, shown: &View, leads_on: bool) -> Option<Object> {
        let (this, container, db) = (u128::from(object.address), (object, leads_on), self.runner.db);
        match shown {
            View::As(plan) if matches!(plan.ty.kind, Kind::Pointer(_)) => {
                let address = self.runner.run(plan, [this]).ok().filter(|_| leads_on)? as u64;
                self.queue_pointee(object.part(plan.ty, address, object.path.clone()));
                None
            }
            // A tuple is shown as a model's own type, with a member that refers to each element.
            View::As(plan)
                if let Some(parts) = plan.ty.class().filter(|it| it.entry(db).is_none() && view(db, *it).is_none()) =>
            {
                let start = self.runner.run(plan, [this]).ok()? as u64;
                parts.layout(db)?.fields.iter().enumerate().find_map(|(index, field)| {
                    let View::As(element) = view(db, field.ty.class()?).as_ref()? else { return None };
                    let path = Path::Named(format!("std::get<{index}>({})", object.path.text()));
                    self.offer(container, element, &[start.wrapping_add(field.offset).into()], |_| path)
                })
            }
            View::As(plan) => self.offer(container, plan, &[this], |_| object.path.clone()),
            View::Choice { index, options } => {
                let index = usize::try_from(self.runner.run(index, [this]).ok()?).ok()?;
                let path = Path::Named(format!("std::get<{index}>({})", object.path.text()));
                self.offer(container, options.get(index)?, &[this], |_| path)
            }
            View::Text { data, length } => {
                let (start, length) = (self.runner.run(data, [this]).ok()?, self.runner.run(length, [this]).ok()?);
                let character = data.ty.pointee(db)?;
                let (start, size) = (start as u64, character.size(db)?);
                let index = self.address.checked_sub(start)?.checked_div(size).filter(|at| u128::from(*at) < length)?;
                Some(object.part(character, start + index * size, object.path.indexed(&format!("[{index}]"))))
            }
            View::Grid { shape, element } => {
                let extents = self.runner.extents(shape, this).ok()?;
                self.in_grid(container, element, &extents)
            }
            View::Walk { count, first, next, item, key } => {
                let (count, share) = (self.runner.run(count, [this]).ok()?, self.share());
                let (mut cursor, mut cycle) = (self.runner.run(first, [this]).ok()?, CycleFinder::default());
                for index in 0..count.min(share.into()) {
                    (self.spend() && !cycle.has_seen(&[cursor])).then_some(())?;
                    let path = |search: &mut Self| {
                        let key = key.as_ref().and_then(|key| search.shown(key, &[this, cursor]));
                        object.path.indexed(&format!("[{}]", key.unwrap_or_else(|| index.to_string())))
                    };
                    if let Some(found) = self.offer(container, item, &[this, cursor], path) {
                        return Some(found);
                    }
                    cursor = self.runner.run(next, [this, cursor]).ok()?;
                }
                self.is_partial |= count > share.into();
                None
            }
        }
    }

    fn shown(&mut self, plan: &Plan, inputs: &[u128]) -> Option<String> {
        let bits = self.runner.run(plan, inputs.iter().copied()).ok()?;
        let evaluator = crate::Evaluator::new(self.runner.db, self.runner.process, self.runner.frame);
        evaluator.show(&Value::new(plan.ty, bits, self.runner.scratch.clone()), None).ok()
    }

    fn in_grid(&mut self, container: (&Object, bool), element: &Plan, extents: &[u128]) -> Option<Object> {
        let (object, leads_on) = container;
        let count = extents.iter().try_fold(1, |count: u128, extent| count.checked_mul(*extent))?;
        let is_optional = object.ty.class().is_some_and(|class| class.name(self.runner.db) == "optional");
        let offer = |search: &mut Self, indices: &[u128]| {
            let path = |_: &mut Self| match indices {
                [] => object.path.behind(),
                _ if is_optional => object.path.behind(),
                _ => object.path.indexed(&indices.iter().map(|index| format!("[{index}]")).collect::<String>()),
            };
            search.offer(container, element, &[&[object.address.into()], indices].concat(), path)
        };
        if count > MAX_UNSTRIDED {
            // Elements that are computed, such as those of a `vector<bool>`, have no address.
            let first = self.grid_address(object, element, &vec![0; extents.len()])?;
            if let Some(strides) = self.strides(object, element, extents, first, count) {
                let indices = solve(i128::from(self.address) - first, &strides, extents);
                let found = indices.and_then(|indices| offer(self, &indices));
                if found.is_some() || !(leads_on && may_lead_on(self.runner.db, element.ty)) {
                    return found;
                }
            }
        }
        let share = self.share().into();
        for position in 0..count.min(share) {
            self.spend().then_some(())?;
            if let Some(found) = offer(self, &indices_at(position, extents)) {
                return Some(found);
            }
        }
        self.is_partial |= count > share;
        None
    }

    fn grid_address(&mut self, object: &Object, element: &Plan, indices: &[u128]) -> Option<i128> {
        self.place_of(element, &[&[object.address.into()], indices].concat()).map(i128::from)
    }

    /// The bytes between neighbours on each axis, if some elements far apart agree with them.
    fn strides(
        &mut self,
        of: &Object,
        element: &Plan,
        extents: &[u128],
        first: i128,
        count: u128,
    ) -> Option<Vec<i128>> {
        let mut strides = Vec::new();
        for (axis, extent) in extents.iter().enumerate() {
            let mut unit = vec![0; extents.len()];
            unit[axis] = u128::from(*extent > 1);
            strides.push(self.grid_address(of, element, &unit)? - first);
        }
        for position in [count / 7, count / 3, count / 2, count - 1] {
            let indices = indices_at(position, extents);
            let mut steps = indices.iter().zip(&strides).map(|(index, stride)| stride.checked_mul(*index as i128));
            let expected = steps.try_fold(first, |sum, step| sum.checked_add(step?))?;
            (self.grid_address(of, element, &indices)? == expected).then_some(())?;
        }
        Some(strides)
    }
}

#[cfg(test)]
mod tests {
    use super::solve;

    #[test]
    fn an_offset_gives_its_indices_in_any_order_of_axes() {
        assert_eq!(solve(2 * 160 + 3 * 4 + 1, &[160, 4], &[8, 32]), Some(vec![2, 3]));
        assert_eq!(solve(2 * 4 + 3 * 32, &[4, 32], &[8, 32]), Some(vec![2, 3]));
        assert_eq!(solve(-2 * 128 + 3 * 4, &[-128, 4], &[8, 32]), Some(vec![2, 3]));
        assert_eq!(solve(-1, &[160, 4], &[8, 32]), None);
    }
}
