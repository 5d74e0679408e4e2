//! What an object's vtable tells: its dynamic type, its virtual bases, and `dynamic_cast`.

use gimli::constants::*;
use offsight_image::demangle_type;
use offsight_resolver::{Base, BaseOffset, Class, Code, Outcome, Scope, Type, class_named, class_named_near};

use crate::refusal;
use crate::run::Runner;

const MAX_NAME: usize = 1 << 14;
const MAX_SUBOBJECTS: usize = 4096;
const MAX_SLOTS: u64 = 256;

/// The most derived object that some subobject belongs to.
pub(crate) struct Complete {
    pub address: u64,
    pub name: String,
    /// `None` if the debug info does not describe it.
    pub class: Option<Class>,
}

#[derive(Clone, Copy)]
struct Subobject {
    class: Class,
    address: u64,
    /// Whether every step of the path to it is public.
    is_public: bool,
}

impl Runner<'_> {
    pub fn base_address(&self, object: u64, base: &Base) -> Outcome<u64> {
        Ok(object.wrapping_add(match base.offset {
            BaseOffset::Fixed(offset) => offset,
            BaseOffset::Virtual(slot) => self.word(self.word(object)?.wrapping_sub(slot))?,
        }))
    }

    fn name_in_type_info(&self, vtable: u64) -> Outcome<Option<String>> {
        let type_info = self.word(vtable.wrapping_sub(8))?;
        let (mut characters, mut name) = (self.characters(self.word(type_info.wrapping_add(8))?, 1), String::new());
        while name.len() < MAX_NAME {
            match characters.take()? {
                // GCC marks the names of local types with a star.
                0 => return Ok(demangle_type(name.trim_start_matches('*'))),
                byte => name.push(char::from(byte as u8)),
            }
        }
        Ok(None)
    }

    /// `class` must have a vtable.
    pub(crate) fn complete_object(&self, object: u64, class: Class) -> Outcome<Complete> {
        let vtable = self.word(object)?;
        let by_symbol = || demangle_type(self.process.symbol_at(vtable.wrapping_sub(1))?.0.name.strip_prefix("_ZTV")?);
        let by_type_info = self.name_in_type_info(vtable);
        let Some(name) = by_type_info.as_ref().ok().cloned().flatten().or_else(by_symbol) else {
            return Err(by_type_info.err().filter(|error| error.code == Code::NotInSnapshot).unwrap_or_else(|| {
                refusal(Code::Corrupt, format!("the object at {object:#x} has no valid vtable"))
                    .help("it may be destroyed, or not constructed yet")
            }));
        };
        let address = object.wrapping_add(self.word(vtable.wrapping_sub(16))?);
        // Modules may have different classes of one name. The vtable is in the module that defines this one.
        let realm = class.realm(self.db);
        let scope = match self.process.module_at(vtable.wrapping_sub(1)) {
            Some((module, _)) if module.realm(self.db) == realm => Scope::in_module(self.db, module),
            _ => Scope::global(self.db, realm),
        };
        let class = class_named(self.db, scope, &name).or_else(|| self.private_class(vtable, &name));
        Ok(Complete { address, name, class: class.filter(|class| class.layout(self.db).is_some()) })
    }

    /// Each unit has an unnamed namespace of its own. A class's virtual functions show whose it is in.
    pub fn private_class(&self, vtable: u64, name: &str) -> Option<Class> {
        let code_at = |slot: u64| {
            let address = self.word(vtable.wrapping_add(8 * slot)).ok()?;
            let (module, loaded) = self.process.module_at(address)?;
            Some((module, address.wrapping_sub(loaded.bias)))
        };
        // The next table starts with an offset, which is in no module.
        (0..MAX_SLOTS).map_while(code_at).find_map(|(module, code)| class_named_near(self.db, module, code, name))
    }

    /// The object and its bases. A virtual base comes once for each path to it.
    fn subobjects(&self, class: Class, address: u64) -> Outcome<Vec<Subobject>> {
        let (mut all, mut next) = (vec![Subobject { class, address, is_public: true }], 0);
        while let Some(&derived) = all.get(next) {
            let incomplete = || {
                let name = Type::from(derived.class).spell(self.db);
                refusal(Code::IncompleteType, format!("the debug info does not list the bases of `{name}`"))
            };
            let layout = derived.class.layout(self.db).ok_or_else(incomplete)?;
            let definition = layout.definition.ok_or_else(incomplete)?.die(self.db);
            for (base, entry) in layout.bases.iter().zip(definition.children_with(|tag| tag == DW_TAG_inheritance)) {
                let is_public = entry
                    .unsigned(DW_AT_accessibility)
                    .map_or(definition.tag() != DW_TAG_class_type, |access| access == u64::from(DW_ACCESS_public.0));
                all.push(Subobject {
                    class: base.class,
                    address: self.base_address(derived.address, base)?,
                    is_public: is_public && derived.is_public,
                });
            }
            if all.len() > MAX_SUBOBJECTS {
                return Err(refusal(Code::Limit, "the class has too many bases"));
            }
            next += 1;
        }
        Ok(all)
    }

    pub fn dynamic_cast(&self, object: u64, from: Class, to: Option<Class>) -> Outcome<u64> {
        if object == 0 {
            return Ok(0);
        }
        let complete = self.complete_object(object, from)?;
        let Some(to) = to else { return Ok(complete.address) };
        let class = complete.class.ok_or_else(|| {
            refusal(
                Code::IncompleteType,
                format!("the object is a `{}`, which the debug info does not describe", complete.name),
            )
        })?;
        let all = self.subobjects(class, complete.address)?;
        let is_source = |part: &Subobject| part.address == object && part.class.same(self.db, from);
        if !all.iter().any(is_source) {
            let message = format!(
                "the object is a `{}`, which has no `{}` at this address",
                complete.name,
                Type::from(from).spell(self.db)
            );
            return Err(refusal(Code::Corrupt, message));
        }
        let targets: Vec<&Subobject> = all.iter().filter(|part| part.class.same(self.db, to)).collect();
        let only = |parts: &[&Subobject]| {
            parts.first().map(|first| first.address).filter(|first| parts.iter().all(|part| part.address == *first))
        };
        let mut derived = Vec::new();
        for target in &targets {
            if self.subobjects(target.class, target.address)?.iter().any(|part| part.is_public && is_source(part)) {
                derived.push(*target);
            }
        }
        let may_cross =
            all.iter().any(|part| part.is_public && is_source(part)) && targets.iter().any(|part| part.is_public);
        Ok(only(&derived).or_else(|| only(&targets).filter(|_| may_cross)).unwrap_or(0))
    }
}
