//! The variables of an optimised kernel: those that debug info has lost and the launch still shows, and those that it
//! describes wrongly.

use gimli::constants::*;
use offsight_image::{Die, Location};
use offsight_resolver::{Code, Diagnostic, Outcome, Storage, Type, Variable, variable};

use super::arguments::{Arguments, is_sycls, member};
use super::body::Body;
use super::launch::{Launch, UNVECTORISED};
use super::source::Declared;
use super::work_item::GLOBAL_ID;
use super::{UNOPTIMISED, unknown};
use crate::refusal;
use crate::run::Runner;
use crate::scratch::Object;

const NEEDS_SOURCE: &str = "a member that is not `mutable` has its value if the source of its class can be read";

fn word(value: u64) -> Object {
    Object::of(value.to_le_bytes().to_vec())
}

fn lose(object: &mut Object, bytes: std::ops::Range<u64>, cause: Box<Diagnostic>) {
    object.mark_missing(bytes.start.saturating_mul(8)..bytes.end.saturating_mul(8), cause.into());
}

fn about(variable: &Variable, mut cause: Box<Diagnostic>) -> Box<Diagnostic> {
    cause.message = format!("`{}` cannot be read: {}", variable.name, cause.message);
    cause
}

impl<'a> Runner<'a> {
    /// The content of a local of an optimised kernel. `None` if its debug info is to be followed.
    pub(crate) fn kernels_variable(&mut self, variable: &Variable) -> Option<Outcome<Object>> {
        let launch = Launch::of(self.process, &self.frame.call)?;
        let (die, name) = (self.local(variable)?, variable.name.as_str());
        let is_scalar = launch.as_ref().is_ok_and(|launch| launch.is_scalar(&self.frame.call));
        let has_location = match &variable.storage {
            Storage::Located(location) => self.frame.call.file_address().and_then(|at| location.at(at)).is_some(),
            _ => !variable.is_automatic(),
        };
        let recovered = match launch {
            Err(cause) => Some(Err(cause)).filter(|_| name == "this" || GLOBAL_ID.contains(&name)),
            Ok(launch) if name == "this" => self.function_object(launch),
            Ok(launch) if name.starts_with("_arg_") => return self.argument(launch, &die).map(Ok),
            Ok(launch) => match GLOBAL_ID.iter().position(|id| *id == name) {
                Some(dimension) => Some(launch.global_id(dimension).map(word)),
                None if is_scalar && has_location && variable.ty.is_scalar() => None,
                None => self.index(launch, variable, &die),
            },
        };
        match recovered {
            Some(Ok(object)) => Some(Ok(object)),
            _ if has_location && (is_scalar || self.is_shared_by_lanes(variable, &die)) => None,
            Some(Err(cause)) => Some(Err(about(variable, cause))),
            None if has_location => {
                let why = "the code may run several work-items at once, and debug info does not follow each one's copy";
                Some(Err(about(variable, refusal(Code::OptimisedOut, why).help(UNVECTORISED))))
            }
            None => None,
        }
    }

    pub(super) fn local(&self, wanted: &Variable) -> Option<Die<'a>> {
        let locals = self.frame.scope(self.db).locals(self.db);
        let same = || locals.iter().filter(|local| local.name == wanted.name);
        let own = same().find(|local| std::ptr::eq(&**variable(self.db, local.entry), wanted));
        own.or_else(|| same().rfind(|local| **variable(self.db, local.entry) == *wanted))
            .map(|it| it.entry.die(self.db))
    }

    /// Whether a local never changes. `None` if only the source could tell.
    pub(super) fn stays(&self, ty: Type, die: &Die<'_>) -> Option<bool> {
        if ty.cv.is_const {
            return Some(true);
        }
        let line = self.frame.line().map_or(0, |at| at.line);
        Some(Declared::of(self.process, die)?.is_constant(die, !ty.is_scalar(), line))
    }

    /// The vectoriser drops the locations of values that differ between lanes. An earlier location then runs on, and an
    /// object on the stack has one copy for each lane.
    fn is_shared_by_lanes(&self, variable: &Variable, die: &Die<'_>) -> bool {
        let is_value = variable.ty.is_scalar() && !die.is_artificial();
        match variable.storage {
            Storage::Located(Location::Everywhere(_)) if variable.is_automatic() => false,
            Storage::Located(Location::Everywhere(_)) => true,
            Storage::Constant(_) => self.stays(variable.ty, die) == Some(true),
            _ => is_value && self.stays(variable.ty, die) == Some(true),
        }
    }

    fn argument(&self, launch: &Launch, die: &Die<'_>) -> Option<Object> {
        let parameters = &Arguments::of(self.db, self.process, launch).ok()?.parameters;
        parameters.iter().find(|parameter| parameter.entry.die(self.db).id() == die.id())?.bytes.clone().map(Object::of)
    }

    /// A pointer to the frame's function object.
    fn function_object(&mut self, launch: &Launch) -> Option<Outcome<Object>> {
        let body = Body::of(self.db, self.process, self.frame)?;
        let mut assemble = || {
            let mut object = Arguments::of(self.db, self.process, launch)?.assemble(self.db, self.process, launch)?;
            for (name, bytes) in body.mutable_members(self.db, self.process) {
                let message = format!(
                    "`{name}` is optimised out: it may have changed since it was passed, as a `mutable` member can"
                );
                let [start, end] = [bytes.start, bytes.end].map(|at| at.saturating_add(body.offset));
                lose(
                    &mut object,
                    start..end,
                    refusal(Code::OptimisedOut, message).help(UNOPTIMISED).help(NEEDS_SOURCE),
                );
            }
            object.variable = Some("*this".into());
            Ok(word(self.scratch.add(object)?.wrapping_add(body.offset)))
        };
        Some(assemble())
    }

    /// The range that the program asked for. The library may launch a larger one, and skip the work-items beyond.
    fn programs_range(&mut self, launch: &Launch, body: &Body) -> Option<Outcome<[u64; 3]>> {
        let Some(wrapper) = &body.wrapper else { return Some(Ok(launch.size)) };
        let (db, ty) = (self.db, Type::from(wrapper.class));
        if wrapper.wrapper.is_some() || !is_sycls(db, ty, &["RoundedRangeKernel", "RoundedRangeKernelWithKH"]) {
            return None;
        }
        let mut range = [1; 3];
        let bytes = Arguments::of(db, self.process, launch).ok()?.parameters.first()?.bytes.as_ref()?;
        member(db, ty, &["UserRange"]).filter(|(offset, _)| *offset == 0 && bytes.len() == 8 * launch.dimensions)?;
        for (extent, word) in range.iter_mut().zip(bytes.as_chunks().0.iter().rev()) {
            *extent = u64::from_le_bytes(*word);
        }
        if (0..launch.dimensions).any(|at| range[at] > launch.size[at]) {
            return Some(Err(unknown("each work-item runs several of the range's indices in turn").help(UNOPTIMISED)));
        }
        Some(Ok(range))
    }

    /// The kernel's first parameter, if that is an `id`, an `item` or a number.
    fn index(&mut self, launch: &Launch, variable: &Variable, die: &Die<'_>) -> Option<Outcome<Object>> {
        let (db, ty) = (self.db, variable.ty.without_reference(self.db));
        let parameters =
            die.origin().unwrap_or(die.clone()).parent()?.children_with(|tag| tag == DW_TAG_formal_parameter);
        { parameters }
            .find(|it| !it.is_artificial())
            .filter(|first| die.tag() == first.tag() && first.name() == die.name())?;
        let is_item = is_sycls(db, ty, &["item"]);
        let is_number =
            ty.arithmetic().is_some() && ty.representation(db).is_some_and(|it| !it.is_float() && it.size() > 1);
        let (ids, count) = match member(db, ty, if is_item { &["MImpl", "MIndex"] } else { &[] })? {
            (offset, id) if is_sycls(db, id, &["id"]) => (offset, id.size(db)? as usize / 8),
            _ if is_number && ty.size(db)? <= 8 => (0, 1),
            _ => return None,
        };
        let body = Body::of(db, self.process, self.frame).filter(|_| count == launch.dimensions)?;
        let range = match self.programs_range(launch, &body)? {
            Ok(range) => range,
            Err(cause) => return Some(Err(cause)),
        };
        // An item has no member that changes it.
        match self.stays(ty, die).or(is_item.then_some(true)) {
            Some(true) => {}
            Some(false) => return Some(Err(changed("the kernel may have changed it", UNOPTIMISED))),
            None => {
                let help = "declare it `const`, or let offsight read the kernel's source, or build with `-O0`";
                return Some(Err(changed("only the source can show that the kernel does not change it", help)));
            }
        }

        let mut object = Object::zeroed(ty.size(db)?).ok()?;
        let others = [("MExtent", range), ("MOffset", launch.offset)];
        let others = others.map(|(name, values)| Some((member(db, ty, &["MImpl", name])?.0, values)));
        for (dimension, offset) in (0..count).rev().zip((0_u64..).step_by(8)) {
            let at = ids.saturating_add(offset);
            match launch.global_id(dimension) {
                Ok(id) => object.set_bits(at.saturating_mul(8), &id.to_le_bytes(), 0, 64),
                Err(cause) => lose(&mut object, at..at.saturating_add(8), about(variable, cause)),
            }
            for (start, values) in others.iter().flatten() {
                object.set_bits(
                    start.saturating_add(offset).saturating_mul(8),
                    &values[dimension].to_le_bytes(),
                    0,
                    64,
                );
            }
        }
        if variable.ty.referent(db).is_none() {
            return Some(Ok(object));
        }
        object.variable = Some(variable.name.clone());
        Some(self.scratch.add(object).map(word))
    }
}

fn changed(why: &str, help: &str) -> Box<Diagnostic> {
    refusal(Code::OptimisedOut, format!("it is optimised out, and {why}")).help(help)
}
