//! Carries a type from one database to another that has the same images.

use crate::class::Origin;
use crate::types::{Inner, MAX_TYPE_DEPTH, Signature};
use crate::{Class, Db, Entry, Kind, Module, Type};

pub(super) struct Transfer<'a> {
    pub from: &'a dyn Db,
    pub to: &'a dyn Db,
    /// Each module of `from` that a type may be in, with its twin in `to`.
    pub modules: &'a [(Module, Module)],
}

impl Transfer<'_> {
    fn entry(&self, entry: Entry) -> Option<Entry> {
        let (_, module) = self.modules.iter().find(|(own, _)| *own == entry.module(self.from))?;
        Some(Entry::of(self.to, *module, &entry.die(self.from)))
    }

    fn class(&self, class: Class) -> Option<Class> {
        Some(Class::new(self.to, Origin::Described(self.entry(class.entry(self.from)?)?)))
    }

    /// `None` if it is made of something that is in none of the modules.
    pub fn ty(&self, ty: Type) -> Option<Type> {
        self.nested(ty, 0)
    }

    fn nested(&self, ty: Type, depth: u32) -> Option<Type> {
        (depth < MAX_TYPE_DEPTH).then_some(())?;
        let (from, to, part) = (self.from, self.to, |ty: Type| self.nested(ty, depth + 1));
        let inner = |inner: Inner| Some(Inner::new(to, part(inner.get(from))?));
        let kind = match ty.kind {
            Kind::Void | Kind::Nullptr | Kind::Arithmetic(_) => ty.kind,
            Kind::Enum(entry) => Kind::Enum(self.entry(entry)?),
            Kind::Class(class) => Kind::Class(self.class(class)?),
            Kind::Pointer(own) => Kind::Pointer(inner(own)?),
            Kind::BigEndian(own) => Kind::BigEndian(inner(own)?),
            Kind::Reference(own) => Kind::Reference(inner(own)?),
            Kind::RvalueReference(own) => Kind::RvalueReference(inner(own)?),
            Kind::Array(own, bound) => Kind::Array(inner(own)?, bound),
            Kind::Vector(own, count) => Kind::Vector(inner(own)?, count),
            Kind::MemberPointer(class, own) => Kind::MemberPointer(self.class(class)?, inner(own)?),
            Kind::Function(own) => {
                let params = own.params(from).iter().map(|param| part(*param)).collect::<Option<Vec<_>>>()?;
                Kind::Function(Signature::new(to, part(own.result(from))?, params, own.variadic(from), own.cv(from)))
            }
            Kind::Opaque(own) => Type::opaque(to, own.name(from), own.size(from)).kind,
        };
        Some(Type { kind, cv: ty.cv, alias: None })
    }
}
