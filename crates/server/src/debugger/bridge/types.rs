//! Types, in terms that offsight and a debugger can each look up and check.

use offsight_resolver::{self as resolver, Kind, Query, Type, View, plan_variable};

use super::Bridge;

/// Debug info can make a pointer type cyclic.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum SharedType {
    Named(Named),
    Const(Box<SharedType>),
    Pointer(Box<SharedType>),
    Array(Box<SharedType>, u64),
}

/// A name can stand for two layouts, one on the host and one in a kernel, so the layout goes with it.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub name: String,
    /// `None` if the type is incomplete.
    pub size: Option<u64>,
    /// A class's own named fields with their offsets, other than bit-fields and the vtable pointer.
    pub fields: Vec<(String, u64)>,
}

impl Bridge<'_> {
    fn fields(&self, ty: Type) -> Vec<(String, u64)> {
        self.enter(|context| {
            let fields = ty.class().and_then(|class| class.layout(context.db)).into_iter().flat_map(|own| &own.fields);
            let plain = fields.filter(|field| field.bits.is_none() && !field.is_vtable_pointer);
            plain.filter_map(|field| Some((field.name.clone()?, field.offset))).collect()
        })
    }

    /// `None` for a type that debug info does not describe, or that has no name to find it by.
    pub(super) fn share_type(&self, ty: Type) -> Option<SharedType> {
        self.share_nested(ty, MAX_DEPTH)
    }

    fn share_nested(&self, ty: Type, depth: usize) -> Option<SharedType> {
        self.enter(|context| {
            let db = context.db;
            let inner = |ty| self.share_nested(ty, depth.checked_sub(1)?).map(Box::new);
            Some(match ty.kind {
                Kind::Array(..) => {
                    ty.elements(db).and_then(|(of, count)| Some(SharedType::Array(inner(of)?, count?)))?
                }
                _ if ty.cv.is_const => SharedType::Const(inner(ty.unqualified())?),
                Kind::Pointer(_) => SharedType::Pointer(inner(ty.pointee(db)?)?),
                Kind::Arithmetic(numeric) if numeric.misleads_debuggers() => return None,
                Kind::Class(class) if class.entry(db).is_none() => return None,
                Kind::Class(class) if class.layout(db).is_some_and(|layout| layout.definition.is_none()) => {
                    return None;
                }
                Kind::Void | Kind::Arithmetic(_) | Kind::Enum(_) | Kind::Class(_) => {
                    let name = ty.unqualified().name_in_debug_info(db);
                    SharedType::Named(Named { name, size: ty.size(db), fields: self.fields(ty) })
                }
                _ => return None,
            })
        })
    }

    pub(super) fn adopt_type(&self, shared: &SharedType) -> Option<Type> {
        self.enter(|context| {
            let db = context.db;
            Some(match shared {
                SharedType::Named(named) => self.find_type(named)?,
                SharedType::Pointer(to) => self.adopt_type(to)?.pointer(db),
                SharedType::Array(element, count) => self.adopt_type(element)?.array(db, Some(*count)),
                SharedType::Const(inner) => {
                    let mut ty = self.adopt_type(inner)?;
                    ty.cv.is_const = true;
                    ty
                }
            })
        })
    }

    /// Looks at the current place first, then on the host and each device, and then among the locals' types.
    fn find_type(&self, named: &Named) -> Option<Type> {
        self.enter(|context| {
            let (db, scope) = (context.db, context.frame.scope(context.db));
            let written = resolver::plan(db, scope, &named.name, &[]).ok().filter(|plan| plan.query == Query::Type);
            let realms = context.modules().iter().map(|module| module.realm(db));
            let elsewhere = realms
                .filter_map(|realm| resolver::class_named(db, resolver::Scope::global(db, realm), &named.name))
                .map(Type::from);
            let of_locals = std::iter::once_with(|| scope.locals(db))
                .flatten()
                .filter_map(|local| Some(plan_variable(db, local.entry).ok()?.ty.unqualified()))
                .filter(|ty| ty.name_in_debug_info(db) == named.name);
            let fits =
                |ty: &Type| named.size.is_none() || ty.size(db) == named.size && self.fields(*ty) == named.fields;
            written.map(|plan| plan.ty).into_iter().chain(elsewhere).chain(of_locals).find(fits)
        })
    }

    /// Whether a model supplies this member function or operator. `None` if the class is unknown.
    pub fn is_modelled(&self, class: &SharedType, function: &str) -> Option<bool> {
        self.enter(|context| Some(self.adopt_type(class)?.class()?.has_modelled(context.db, function)))
    }

    /// The type of an expression, which is not evaluated. So an accessor's row is an array of no known extents.
    pub fn type_of(&self, text: &str) -> Option<SharedType> {
        self.enter(|context| {
            let ty = context.bind_without_compiling(text).ok()?.plan.ty;
            self.share_type(ty).or_else(|| {
                let View::Grid { shape, element } = resolver::view(context.db, ty.class()?).as_ref()? else {
                    return None;
                };
                Some(shape.iter().fold(self.share_type(element.ty)?, |of, _| SharedType::Array(Box::new(of), 0)))
            })
        })
    }
}
