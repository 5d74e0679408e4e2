//! Names the culprit without the source, by tracing the faulting instruction's registers back to variables.

use offsight_compile::{Purpose, Reach};
use offsight_image::{Location, Op};
use offsight_machine::{Access, Base, Computation, Operand};
use offsight_resolver::{BaseOffset, Kind, Local, Storage, Type, Via, variable};
use offsight_workspace::Context;

use super::code::{Run, content};
use super::memory::{Failed, is_unmapped};
use super::statement::Symptom;
use super::{Culprit, explanation};

const MAX_NESTING: usize = 16;
/// Each operand of a sum is traced, so only a budget bounds the work.
const MAX_STEPS: usize = 512;

/// An expression of the program's.
#[derive(Clone)]
struct Named {
    text: String,
    ty: Type,
}

/// A register's content: a value, plus a constant, plus perhaps a multiple of another value.
#[derive(Clone)]
struct Traced {
    value: Named,
    offset: i64,
    /// The inner `None` is an index that has no name.
    index: Option<Option<Named>>,
    /// The value was multiplied, so it can only be an index.
    is_scaled: bool,
}

struct Tracer<'a> {
    context: &'a Context<'a>,
    run: Run,
    locals: Vec<Local>,
    steps: usize,
}

impl Traced {
    fn of(value: Named) -> Traced {
        Traced { value, offset: 0, index: None, is_scaled: false }
    }

    fn is_pointer(&self) -> bool {
        !self.is_scaled
            && matches!(self.value.ty.kind, Kind::Pointer(_) | Kind::Reference(_) | Kind::RvalueReference(_))
    }

    fn plus(self, other: Option<Traced>) -> Traced {
        let index = other.filter(|other| self.index.is_none() && other.index.is_none() && other.offset == 0);
        Traced { index: Some(index.map(|index| index.value)), ..self }
    }
}

impl Tracer<'_> {
    /// The scalar at an offset in an object. `text` ends with the operator that selects a member.
    fn member(&self, text: &str, ty: Type, offset: u64, nesting: usize) -> Option<Named> {
        let db = self.context.db;
        let layout = ty.class()?.layout(db).filter(|layout| !layout.is_union && nesting < MAX_NESTING)?;
        let inside = |start: u64, ty: Type| offset.checked_sub(start).filter(|own| Some(*own) < ty.size(db));
        let mut fields = layout.fields.iter().filter(|field| field.bits.is_none() && !field.is_vtable_pointer);
        let own = fields.find_map(|field| {
            let (name, offset) = (field.name.as_deref()?, inside(field.offset, field.ty)?);
            // g++ puts `__` before the name of a capture.
            let text = if text == "__closure->" { name.strip_prefix("__")?.into() } else { format!("{text}{name}") };
            self.part(Named { text, ty: field.ty }, offset, nesting + 1)
        });
        own.or_else(|| {
            layout.bases.iter().find_map(|base| {
                let BaseOffset::Fixed(start) = base.offset else { return None };
                self.member(text, base.class.into(), inside(start, base.class.into())?, nesting + 1)
            })
        })
    }

    fn part(&self, whole: Named, offset: u64, nesting: usize) -> Option<Named> {
        let db = self.context.db;
        if let Some((ty, _)) = whole.ty.elements(db).filter(|_| nesting < MAX_NESTING) {
            let stride = ty.size(db)?;
            let text = format!("{}[{}]", whole.text, offset.checked_div(stride)?);
            return self.part(Named { text, ty }, offset % stride, nesting + 1);
        } else if whole.ty.class().is_some() {
            return self.member(&format!("{}.", whole.text), whole.ty, offset, nesting);
        }
        Some(whole).filter(|_| offset == 0)
    }

    fn variable_at(&self, address: u64) -> Option<Named> {
        let (db, evaluator) = (self.context.db, self.context.evaluator());
        let local = self.locals.iter().rev().find_map(|local| {
            let (ty, start) = (variable(db, local.entry).ty, evaluator.address_of_variable(local.entry)?);
            let offset = address.checked_sub(start).filter(|offset| Some(*offset) < ty.size(db))?;
            self.part(Named { text: local.name.clone(), ty }, offset, 0)
        });
        local.or_else(|| {
            self.context.process.symbol_at(address)?;
            let part = evaluator.ownership(address, None, None).ok().filter(|found| !found.is_indirect)?.part?;
            (part.offset == 0).then_some(Named { text: part.path, ty: part.ty })
        })
    }

    /// What the instruction at `at` loads.
    fn loaded(&mut self, access: &Access, at: usize) -> Option<Named> {
        let (db, machine, last) = (self.context.db, self.context.process.machine, self.run.0.len() - 1);
        if access.base == Base::Code {
            return self.variable_at(access.offset.cast_unsigned());
        }
        let is_unchanged =
            access.slot().is_some_and(|(base, _)| self.run.last_change(self.context, base, last) < Some(at));
        let slot = machine.frame_slot(access, self.context.frame.registers()).filter(|_| is_unchanged);
        if let Some(local) = slot.and_then(|slot| self.variable_at(slot)) {
            return Some(local);
        }
        let Traced { value: Named { text, ty }, offset, index, .. } = self.address(access, at)?;
        let offset = u64::try_from(offset).ok().filter(|_| index.is_none())?;
        match (ty.referent(db), ty.pointee(db)) {
            (Some(ty), _) => self.part(Named { text, ty }, offset, 0),
            (_, Some(ty)) if ty.class().is_some() => self.member(&format!("{text}->"), ty, offset, 0),
            (_, ty) => self.part(Named { text, ty: ty?.array(db, None) }, offset, 0),
        }
    }

    fn address(&mut self, access: &Access, at: usize) -> Option<Traced> {
        let base = if let Base::Register(base) = access.base { self.register(base, at) } else { None };
        let index = access.index.map(|(index, scale)| {
            self.register(index, at).map(|index| Traced { is_scaled: index.is_scaled || scale > 1, ..index })
        });
        let traced = match index {
            _ if access.is_thread_local => None,
            None => base,
            Some(index) if access.base == Base::None => index,
            Some(index) => sum(base, index),
        }?;
        Some(Traced { offset: traced.offset.wrapping_add(access.offset), ..traced })
    }

    fn operand(&mut self, operand: Operand, at: usize) -> Option<Traced> {
        match operand {
            Operand::Register(register) => self.register(register, at),
            Operand::Memory(access) => self.loaded(&access, at).map(Traced::of),
            Operand::Constant(_) => None,
        }
    }

    /// The one variable that debug info puts in the register before the instruction at `at`.
    fn held_in(&self, register: u32, at: usize) -> Option<Named> {
        let (db, address) = (self.context.db, self.run.0[at].instruction.address);
        let address = address.wrapping_sub(self.context.process.module_at(address)?.1.bias);
        let mut holders = self.locals.iter().filter(|local| match &variable(db, local.entry).storage {
            Storage::Located(Location::Everywhere(ops)) => ops[..] == [Op::Register(register)],
            Storage::Located(list) => list.at(address).is_some_and(|ops| ops[..] == [Op::Register(register)]),
            _ => false,
        });
        let local = holders.next().filter(|_| holders.next().is_none())?;
        self.part(Named { text: local.name.clone(), ty: variable(db, local.entry).ty }, 0, 0)
    }

    fn register(&mut self, register: u32, before: usize) -> Option<Traced> {
        self.steps = self.steps.checked_sub(1)?;
        if let Some(named) = self.held_in(register, before) {
            return Some(Traced::of(named));
        }
        match self.run.source(self.context, register, before)? {
            (Computation::Copy(operand), at) => self.operand(operand, at),
            (Computation::Address(access), at) => self.address(&access, at),
            (Computation::Multiple(operand), at) => Some(Traced { is_scaled: true, ..self.operand(operand, at)? }),
            (Computation::Sum(a, Operand::Constant(offset)), at) => {
                self.operand(a, at).map(|a| Traced { offset: a.offset.wrapping_add(offset.cast_signed()), ..a })
            }
            (Computation::Sum(a, b), at) => sum(self.operand(a, at), self.operand(b, at)),
        }
    }

    /// Its value now, as a word and as text. For a reference, that is the address.
    fn read(&self, named: &Named) -> Option<(u64, String)> {
        let is_reference = named.ty.referent(self.context.db).is_some();
        let is_compilers = named.text.split(['.', '>']).any(|name| name.starts_with("__") || name.starts_with("_M_"));
        let text = if is_reference { format!("&{}", named.text) } else { named.text.clone() };
        let plan = self.context.plan(&text, &[], Purpose::Scan, Reach::Binary).ok()?.plan;
        let probe = (plan.via < Via::Call && !is_compilers).then(|| self.context.evaluator().probe(&plan, &[]))?;
        let shown = self.context.evaluator().show(probe.value.as_ref()?, None).ok()?;
        Some((probe.word?, if is_reference { format!("@{:#x}", probe.word?) } else { shown }))
    }

    fn blame_access(&mut self, failed: Failed) -> Option<(Culprit, bool)> {
        let (context, last) = (self.context, self.run.0.len() - 1);
        let start = |access: &Access| access.address(context.frame.registers(), context.process.machine.thread_pointer);
        let is_at = |access: &&Access| {
            start(access).is_some_and(|start| failed.address.wrapping_sub(start) < access.size as u64)
        };
        let access = *self.run.0[last].effect.accesses.iter().find(is_at)?;
        let traced = self.address(&access, last).filter(Traced::is_pointer)?;
        let (pointer, value) = self.read(&traced.value)?;
        // The variable may have changed since it was loaded.
        let distance = start(&access)?.wrapping_sub(pointer.wrapping_add_signed(traced.offset));
        let index = traced.index.clone().flatten().and_then(|index| Some((self.read(&index)?, index)));
        let stride = traced.value.ty.pointee(context.db).and_then(|ty| ty.size(context.db));
        let is_indexed =
            index.as_ref().zip(stride).is_some_and(|(((index, _), _), stride)| index.wrapping_mul(stride) == distance);
        if distance != 0 && !is_indexed && (traced.index.is_none() || pointer != 0) {
            return None;
        } else if let Some(verdict) = failed.verdict(context, pointer) {
            let is_reference = traced.value.ty.referent(context.db).is_some();
            let verdict = if is_reference { format!("is a reference whose address {verdict}") } else { verdict };
            return Some((culprit(traced.value.text, value, verdict), pointer == 0));
        }
        let ((_, value), index) =
            index.filter(|_| distance.cast_signed().unsigned_abs() >= 64 && is_unmapped(context, failed.address))?;
        let verdict = format!("is {value}, which leads from `{}` to no memory", traced.value.text);
        Some((culprit(index.text, value, verdict), false))
    }

    /// The variable that an operand of the last instruction is, if it has this value.
    fn blame_operand(&mut self, operand: Operand, wanted: u64, verdict: String) -> Option<Culprit> {
        let traced = self.operand(operand, self.run.0.len() - 1)?;
        let (word, value) = self.read(&traced.value)?;
        let is_plain = traced.offset == 0 && traced.index.is_none() && !traced.is_scaled;
        (is_plain && word == wanted).then(|| culprit(traced.value.text, value, verdict))
    }
}

fn sum(a: Option<Traced>, b: Option<Traced>) -> Option<Traced> {
    match (a, b) {
        (Some(pointer), other) | (other, Some(pointer)) if pointer.is_pointer() => Some(pointer.plus(other)),
        // `lea` and `add` multiply an index by adding it to itself.
        (Some(a), Some(b)) if a.value.text == b.value.text => Some(Traced { is_scaled: true, ..a }),
        _ => None,
    }
}

fn culprit(expression: String, value: String, verdict: String) -> Culprit {
    Culprit { operand: explanation::Operand { expression, value, span: None }, verdict }
}

/// The culprit of a symptom in the frame's own code, and whether it is a null pointer.
pub(super) fn trace(context: &Context<'_>, symptom: &Symptom) -> Option<(Culprit, bool)> {
    if !matches!(symptom, Symptom::Access { .. } | Symptom::Division { .. } | Symptom::Jump(_)) {
        return None;
    }
    let (run, locals) = (Run::up_to(context, context.frame)?, context.frame.scope(context.db).locals(context.db));
    let effect = run.0.last()?.effect.clone();
    let mut tracer = Tracer { context, run, locals, steps: MAX_STEPS };
    match *symptom {
        Symptom::Access { address, is_write } => tracer.blame_access(Failed { address: address?, is_write }),
        Symptom::Division { divisor: 0, .. } => {
            let (operand, _) = effect.divisor?;
            content(context, context.frame.registers(), operand)?;
            Some((tracer.blame_operand(operand, 0, "is zero".into())?, false))
        }
        Symptom::Jump(address) => {
            let verdict =
                if address == 0 { "is null".into() } else { format!("is {address:#x}, where there is no code") };
            Some((tracer.blame_operand(effect.target?, address, verdict)?, address == 0))
        }
        _ => None,
    }
}
