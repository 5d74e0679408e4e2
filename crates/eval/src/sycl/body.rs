//! Whether a frame runs the kernel's own function object, or one that is a part of it.

use gimli::constants::*;
use offsight_image::base_name;
use offsight_resolver::{Class, Db, Entry, Type, variable};

use super::arguments::{function_object, inner_objects};
use super::source::Declared;
use crate::{Process, StackFrame};

const MAX_WRAPPERS: usize = 8;
/// Bounds a walk over a class, which damaged debug info can make cyclic.
const MAX_PARTS: usize = 1 << 12;

/// A call of `operator()` on a part of the function object that the kernel was launched with.
pub(super) struct Body {
    pub class: Class,
    pub offset: u64,
    /// The object whose `operator()` called this one. `None` if the kernel's entry did.
    pub wrapper: Option<Box<Body>>,
    /// It is one of the SYCL library's own wrappers.
    is_librarys: bool,
}

/// An object and all the objects in it, with their offsets. Of an array's elements, only the first is listed.
fn parts(db: &dyn Db, class: Class) -> Option<Vec<(u64, Type)>> {
    let (mut found, mut next) = (vec![(0_u64, Type::from(class))], 0);
    while let Some(&(outer, ty)) = found.get(next) {
        found.extend(ty.elements(db).map(|(element, _)| (outer, element)));
        found.extend(inner_objects(db, ty).into_iter().map(|(_, inner, ty)| (outer.wrapping_add(inner), ty)));
        next += 1;
        if found.len() > MAX_PARTS {
            return None;
        }
    }
    Some(found)
}

/// The offset of the one object of this class that `outer` holds.
fn only_part(db: &dyn Db, outer: Class, class: Class) -> Option<u64> {
    let (all, is_wanted) = (parts(db, outer)?, |ty: &Type| ty.class().is_some_and(|own| own.same(db, class)));
    let arrays =
        all.iter().filter_map(|(offset, ty)| Some(*offset..offset.saturating_add(ty.elements(db).and(ty.size(db))?)));
    let [(offset, _)] = all[1..].iter().filter(|(_, ty)| is_wanted(ty)).collect::<Vec<_>>()[..] else { return None };
    Some(*offset).filter(|offset| !{ arrays }.any(|array| array.contains(offset)))
}

impl Body {
    pub fn of(db: &dyn Db, process: &Process, frame: &StackFrame) -> Option<Body> {
        Body::within(db, process, frame, MAX_WRAPPERS)
    }

    fn within(db: &dyn Db, process: &Process, frame: &StackFrame, wrappers: usize) -> Option<Body> {
        let function = frame.blocks().into_iter().next().filter(|it| it.name().map(base_name) == Some("operator()"))?;
        let this = frame.scope(db).locals(db).into_iter().find(|local| local.name == "this")?;
        let class = variable(db, this.entry).ty.pointee(db).filter(|object| object.cv.is_const)?.class()?;
        let scope = function.linkage_name().unwrap_or_default().trim_start_matches(['_', 'Z', 'N', 'K']);
        let is_librarys = scope.starts_with("4sycl");
        let caller = process.frames(db, frame.thread()?).nth(frame.number() + 1)?;
        let calling = caller.blocks().into_iter().next()?;
        if calling.flag(DW_AT_main_subprogram) {
            let object = function_object(db, Entry::of(db, caller.module()?, &calling))?;
            return object.same(db, class).then_some(Body { class, offset: 0, wrapper: None, is_librarys });
        }
        let wrapper = Body::within(db, process, &caller, wrappers.checked_sub(1)?)?;
        // The program's own wrapper could call any object of a named class.
        let is_lambda = class.entry(db)?.die(db).name().is_none_or(|name| name.starts_with("_ZTS"));
        let inner = only_part(db, wrapper.class, class).filter(|_| is_lambda || wrapper.is_librarys)?;
        Some(Body { class, offset: wrapper.offset.checked_add(inner)?, wrapper: Some(wrapper.into()), is_librarys })
    }

    /// The names and the bytes of the members that may be `mutable`. Only the source can show that one is not.
    pub fn mutable_members(&self, db: &dyn Db, process: &Process) -> Vec<(String, std::ops::Range<u64>)> {
        let (all, mut found) = (parts(db, self.class).unwrap_or_default(), Vec::new());
        let extent = |offset: u64, ty: Type| offset..offset.saturating_add(ty.size(db).unwrap_or(0));
        for (outer, ty) in &all {
            let Some(layout) = ty.class().and_then(|class| class.layout(db)) else { continue };
            let is_librarys = ["sycl::", "std::"].iter().any(|scope| ty.unqualified().spell(db).starts_with(scope));
            let Some(definition) = layout.definition.filter(|_| !is_librarys) else { continue };
            for die in definition.die(db).children_with(|tag| tag == DW_TAG_member) {
                let Some(field) = layout.fields.iter().find(|field| field.name.as_deref() == die.name()) else {
                    continue;
                };
                // A capture is declared where the lambda uses it.
                let is_capture = definition.die(db).name().is_some_and(|name| name.starts_with("_ZTS"));
                if !is_capture && Declared::of(process, &die).is_none_or(|declared| declared.is_mutable()) {
                    let own = extent(outer.wrapping_add(field.offset), field.ty);
                    let arrays =
                        all.iter().filter(|(_, ty)| ty.elements(db).is_some()).map(|(at, ty)| extent(*at, *ty));
                    let whole = { arrays }.find(|array| array.contains(&own.start));
                    found.push((field.name.clone().unwrap_or_default(), whole.unwrap_or(own)));
                }
            }
        }
        found
    }
}
