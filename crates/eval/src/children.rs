//! The parts of a value, a page at a time, for a debugger's tree of variables.

use std::ops::Range;

use offsight_resolver::{Bits, Class, Code, Kind, Outcome, Plan, Scalar, Type, View};

use crate::corruption::{CYCLE, CycleFinder, corrupt, plausible};
use crate::grid::{element_count, indices_at};
use crate::run::Runner;
use crate::{Evaluator, Value, escape, refusal};

/// The most children in one page.
const MAX_PAGE: u64 = 10_000;
/// How far a linked container is followed to reach a page.
const MAX_STEPS: u64 = 1 << 24;
/// How many wrappers, such as `optional` and `reference_wrapper`, are looked through.
const MAX_WRAPPERS: u32 = 16;

/// How many children a value has, and the names and values of those that were asked for.
pub type Page = (u64, Vec<(String, Outcome<Value>)>);

struct Pager<'a> {
    at: &'a Evaluator<'a>,
    parent: &'a Value,
    wanted: Range<u64>,
    wrappers: u32,
}

impl Evaluator<'_> {
    /// A container's elements, a class's bases and members, or what a pointer points to.
    pub fn children(&self, value: &Value, wanted: Range<u64>) -> Outcome<Page> {
        let wanted = wanted.start..wanted.end.min(wanted.start.saturating_add(MAX_PAGE));
        Pager { at: self, parent: value, wanted, wrappers: 0 }.page()
    }

    /// The class whose members are a value's children, if that is derived from the value's own.
    pub fn derived_class(&self, value: &Value) -> Option<Class> {
        let class = value.ty.class().filter(|class| class.has_vtable(self.db) && !value.is_base)?;
        let complete = Runner::new(self, value.scratch.clone()).complete_object(value.bits as u64, class).ok()?;
        complete.class.filter(|derived| !derived.same(self.db, class))
    }
}

impl Pager<'_> {
    fn runner(&self) -> Runner<'_> {
        Runner::new(self.at, self.parent.scratch.clone())
    }

    fn list(&self, total: u64, mut child: impl FnMut(u64) -> (String, Outcome<Value>)) -> Outcome<Page> {
        let indices = self.wanted.start..self.wanted.end.min(total);
        Ok((total, indices.map(|index| self.at.process.proceed().map(|()| child(index))).collect::<Outcome<_>>()?))
    }

    fn object(&self, ty: Type, address: u64, bits: Option<Bits>) -> Outcome<Value> {
        let (db, runner) = (self.at.db, self.runner());
        if let Some((ty, value)) = runner.load_big_endian(ty, address, bits)? {
            return Ok(Value::new(ty, value, runner.scratch));
        }
        let content = match ty.kind {
            Kind::Reference(inner) | Kind::RvalueReference(inner) => {
                return self.object(inner.get(db), runner.word(address)?, None);
            }
            _ if ty.is_scalar() => runner.load_raw(address, ty.representation(db).unwrap_or(Scalar::U64), bits)?,
            _ => address.into(),
        };
        Ok(Value::new(ty, content, runner.scratch))
    }

    fn result(&self, plan: &Plan, inputs: &[u128]) -> Outcome<Value> {
        let mut runner = self.runner();
        let bits = runner.run(plan, inputs.iter().copied())?;
        Ok(Value::new(plan.ty, bits, runner.scratch))
    }

    fn page(&self) -> Outcome<Page> {
        let (db, ty, address) = (self.at.db, self.parent.ty, self.parent.bits as u64);
        if let Some(class) = ty.class() {
            return self.class(class, address);
        }
        if let Some((element, count)) = ty.elements(db) {
            return self.array(element, count.unwrap_or(0), address);
        }
        let is_object = |pointee: &Type| !matches!(pointee.kind, Kind::Void | Kind::Function(_));
        match ty.pointee(db).filter(is_object).filter(|_| address != 0) {
            Some(pointee) => self.list(1, |_| ("*".into(), self.object(pointee, address, None))),
            None => Ok(Page::default()),
        }
    }

    fn array(&self, element: Type, count: u64, address: u64) -> Outcome<Page> {
        let Some(stride) = element.size(self.at.db) else { return Ok(Page::default()) };
        let at = |index: u64| address.wrapping_add(index.wrapping_mul(stride));
        self.list(count, |index| (format!("[{index}]"), self.object(element, at(index), None)))
    }

    fn class(&self, mut class: Class, mut address: u64) -> Outcome<Page> {
        let db = self.at.db;
        if class.has_vtable(db)
            && !self.parent.is_base
            && let Ok(complete) = self.runner().complete_object(address, class)
            && let Some(derived) = complete.class
        {
            (class, address) = (derived, complete.address);
        }
        if let Some(view) = self.runner().view(class, address) {
            return self.view(view, address.into());
        }
        let incomplete = || {
            refusal(Code::IncompleteType, format!("the debug info does not define `{}`", Type::from(class).spell(db)))
        };
        let layout = class.layout(db).ok_or_else(incomplete)?;
        if layout.definition.is_none() {
            self.runner().made_by_model(address, class.into())?;
        }
        let is_shown = |field: &&offsight_resolver::Field| {
            !field.is_vtable_pointer && (field.name.is_some() || field.bits.is_none())
        };
        let fields: Vec<_> = layout.fields.iter().filter(is_shown).collect();
        self.list((layout.bases.len() + fields.len()) as u64, |index| match layout.bases.get(index as usize) {
            Some(base) => {
                let ty = Type::from(base.class);
                let part = self.runner().base_address(address, base).and_then(|at| self.object(ty, at, None));
                (format!("<{}>", escape(&ty.spell(db))), part.map(Value::into_base))
            }
            None => {
                let field = fields[index as usize - layout.bases.len()];
                let name = field.name.as_deref().map_or_else(|| "<anonymous>".into(), escape);
                let address = address.wrapping_add(field.offset);
                let stand_in = name.starts_with('[').then(|| self.stand_in(field.ty, address)).flatten();
                (name, stand_in.unwrap_or_else(|| self.object(field.ty, address, field.bits)))
            }
        })
    }

    /// What an object stands for, if a model made its class up only to show that, as for a tuple's element.
    fn stand_in(&self, ty: Type, address: u64) -> Option<Outcome<Value>> {
        let class = ty.class().filter(|class| class.layout(self.at.db).is_some_and(|it| it.definition.is_none()))?;
        let View::As(plan) = self.runner().view(class, address)? else { return None };
        Some(self.result(plan, &[address.into()]))
    }

    fn view(&self, view: &View, object: u128) -> Outcome<Page> {
        let number = |plan: &Plan| self.runner().run(plan, [object]);
        match view {
            View::As(_) if self.wrappers >= MAX_WRAPPERS => Ok(Page::default()),
            View::As(plan) => {
                let (inner, wanted) = (self.result(plan, &[object])?, self.wanted.clone());
                Pager { at: self.at, parent: &inner, wanted, wrappers: self.wrappers + 1 }.page()
            }
            View::Choice { index, options } => {
                let index = number(index)?;
                match usize::try_from(index).ok().and_then(|index| options.get(index)) {
                    Some(option) => self.list(1, |_| (format!("[{index}]"), self.result(option, &[object]))),
                    None => Ok(Page::default()),
                }
            }
            View::Text { data, length } => match data.ty.pointee(self.at.db) {
                Some(character) => self.array(character, plausible(number(length)?)?, number(data)? as u64),
                None => Ok(Page::default()),
            },
            View::Grid { shape, element } => {
                let extents = self.runner().extents(shape, object)?;
                self.list(plausible(element_count(&extents))?, |position| {
                    let indices = indices_at(position.into(), &extents);
                    let name: String = indices.iter().map(|index| format!("[{index}]")).collect();
                    let inputs = [&[object], &indices[..]].concat();
                    (if name.is_empty() { "*".into() } else { name }, self.result(element, &inputs))
                })
            }
            View::Walk { count, first, next, item, key } => {
                let count = plausible(number(count)?)?;
                let cursors = self.cursors(object, count, first, next)?;
                self.list(count, |index| {
                    let inputs = [object, cursors[(index - self.wanted.start) as usize]];
                    let key = key.as_ref().and_then(|key| self.at.show(&self.result(key, &inputs).ok()?, None).ok());
                    (format!("[{}]", key.unwrap_or_else(|| index.to_string())), self.result(item, &inputs))
                })
            }
        }
    }

    /// The cursors of the wanted elements.
    fn cursors(&self, object: u128, count: u64, first: &Plan, next: &Plan) -> Outcome<Vec<u128>> {
        let end = self.wanted.end.min(count);
        if end <= self.wanted.start {
            return Ok(Vec::new());
        } else if end > MAX_STEPS {
            return Err(refusal(Code::Limit, "only the first 16 million elements of a linked container can be listed"));
        }
        let (mut cursors, mut cursor) = (Vec::new(), self.runner().run(first, [object])?);
        let mut cycle = CycleFinder::default();
        for index in 0..end {
            if index > 0 {
                self.at.process.proceed()?;
                cursor = self.runner().run(next, [object, cursor])?;
            }
            if cycle.has_seen(&[cursor]) {
                return Err(corrupt(CYCLE));
            }
            cursors.extend((index >= self.wanted.start).then_some(cursor));
        }
        Ok(cursors)
    }
}
