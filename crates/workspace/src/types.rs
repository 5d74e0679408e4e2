//! C++ types, to be looked into.

use offsight_resolver::{self as resolver, BaseOffset, Code, Kind, Layout, Scalar, enumeration};

use crate::{Context, Diagnostic, Frame, Number, Value};

/// A C++ type. It keeps its stop open, and clones are cheap.
#[derive(Clone)]
pub struct Type {
    inner: resolver::Type,
    frame: Frame,
}

/// A base, or a data member that is not static.
#[derive(Clone)]
#[non_exhaustive]
pub struct TypeMember {
    /// A base has none, and nor has an anonymous struct or union.
    pub name: Option<String>,
    /// As it is declared.
    pub ty: Type,
    /// From the start of the object. A virtual base has none.
    pub bit_offset: Option<u64>,
    /// Only a bit-field has one.
    pub bit_width: Option<u8>,
}

impl Value {
    /// Its static type.
    pub fn ty(&self) -> Type {
        Type { inner: self.inner.ty(), frame: self.frame().clone() }
    }
}

impl Frame {
    /// The type that the text names, or that of an expression, which is not evaluated.
    pub fn type_of(&self, text: &str) -> Result<Type, Box<Diagnostic>> {
        self.enter(|context| match context.bind_for_type(text) {
            Ok(bound) => Ok(Type { inner: bound.plan.ty, frame: self.clone() }),
            Err(refusal) => Err(context.refusal(refusal, text, 0)),
        })
    }
}

impl Type {
    fn with(&self, inner: resolver::Type) -> Type {
        Type { inner, frame: self.frame.clone() }
    }

    /// As C++ spells it, unescaped.
    pub fn name(&self) -> String {
        self.frame.enter(|context| self.inner.spell(context.db))
    }

    /// A class's name without its scope and template arguments, such as `vector`.
    pub fn class_name(&self) -> Option<String> {
        self.frame.enter(|context| Some(self.inner.class()?.name(context.db).to_string()))
    }

    /// `void`, `bool`, `integer`, `floating`, `enum`, `pointer`, `reference`, `array`, `class`, `union`, `function`,
    /// `member-pointer` or `other`.
    pub fn kind(&self) -> &'static str {
        self.frame.enter(|context| {
            let ty = self.inner.big_endian(context.db, None).map_or(self.inner, |(ty, ..)| ty);
            match ty.kind {
                Kind::Void => "void",
                Kind::Arithmetic(own) if own.scalar == Scalar::Bool => "bool",
                Kind::Arithmetic(own) if own.is_float() => "floating",
                Kind::Arithmetic(_) => "integer",
                Kind::Enum(_) => "enum",
                Kind::Pointer(_) | Kind::Nullptr => "pointer",
                Kind::Reference(_) | Kind::RvalueReference(_) => "reference",
                Kind::Array(..) | Kind::Vector(..) => "array",
                Kind::Class(class) if class.layout(context.db).is_some_and(|layout| layout.is_union) => "union",
                Kind::Class(_) => "class",
                Kind::Function(_) => "function",
                Kind::MemberPointer(..) => "member-pointer",
                Kind::BigEndian(_) | Kind::Opaque(_) => "other",
            }
        })
    }

    /// Whether the compiler takes both for one type. Types of different programs never are.
    pub fn is_same(&self, other: &Type) -> bool {
        self.frame.stop.shares_database_with(&other.frame.stop)
            && self.frame.enter(|context| self.inner.same(context.db, other.inner))
    }

    /// The type of an array's elements, or what a pointer or a reference leads to.
    pub fn target(&self) -> Option<Type> {
        let (ty, db) = (self.inner, &*self.frame.stop.db());
        let element = ty.elements(db).map(|(element, _)| element);
        Some(self.with(element.or(ty.pointee(db)).or(ty.referent(db))?))
    }

    /// The bound of an array.
    pub fn length(&self) -> Option<u64> {
        self.frame.enter(|context| self.inner.elements(context.db)?.1)
    }

    /// The bytes that an object takes, where a reference takes those of a pointer.
    pub fn size(&self) -> Option<u64> {
        self.frame.enter(|context| {
            let mut innermost = self.inner;
            while let Some((element, _)) = innermost.elements(context.db) {
                innermost = element;
            }
            let is_known = innermost.class().is_none() || context.layout_of(innermost).is_some();
            self.inner.size(context.db).filter(|_| is_known)
        })
    }

    /// An enum's names and values, in their order.
    pub fn enumerators(&self) -> Vec<(String, Number)> {
        let Kind::Enum(entry) = self.inner.kind else { return Vec::new() };
        self.frame.enter(|context| {
            let own = enumeration(context.db, entry);
            let number = |bits: u128| Number::of(own.underlying.scalar, own.underlying.scalar.wrap(bits));
            own.enumerators.iter().map(|(name, bits)| (name.clone(), number(*bits))).collect()
        })
    }

    /// A class's direct bases.
    pub fn bases(&self) -> Result<Vec<TypeMember>, Box<Diagnostic>> {
        let base = |base: &resolver::Base| {
            let bit_offset = if let BaseOffset::Fixed(offset) = base.offset { offset.checked_mul(8) } else { None };
            TypeMember { name: None, ty: self.with(base.class.into()), bit_offset, bit_width: None }
        };
        self.listed(|layout| layout.bases.iter().map(base).collect())
    }

    /// A class's own data members.
    pub fn members(&self) -> Result<Vec<TypeMember>, Box<Diagnostic>> {
        let member = |field: &resolver::Field| TypeMember {
            name: field.name.clone(),
            ty: self.with(field.ty),
            bit_offset: field.offset.checked_mul(8).map(|bits| bits + field.bits.map_or(0, |it| u64::from(it.shift))),
            bit_width: field.bits.map(|bits| bits.width),
        };
        let is_written =
            |field: &&resolver::Field| !field.is_vtable_pointer && (field.name.is_some() || field.bits.is_none());
        self.listed(|layout| layout.fields.iter().filter(is_written).map(member).collect())
    }

    fn listed(&self, list: impl FnOnce(&Layout) -> Vec<TypeMember>) -> Result<Vec<TypeMember>, Box<Diagnostic>> {
        self.frame.enter(|context| match context.layout_of(self.inner) {
            Some(layout) => Ok(list(layout)),
            None if self.inner.class().is_none() => Ok(Vec::new()),
            None => {
                let message = format!("the debug info does not give the layout of `{}`", self.inner.spell(context.db));
                let mut refusal = Diagnostic::new(Code::UnknownLayout.text(), message, 0..0);
                refusal
                    .help
                    .push("build with `-fstandalone-debug` (clang) or `-femit-class-debug-always` (GCC)".into());
                Err(refusal)
            }
        })
    }
}

impl<'a> Context<'a> {
    /// The compiler's layout of a class. A model's storage is not that, and nor is the host's copy of a kernel's class.
    fn layout_of(&self, ty: resolver::Type) -> Option<&'a Layout> {
        let layout = ty.class()?.layout(self.db)?;
        (layout.definition.is_some() && self.stop.0.opened.host_copy.is_none()).then_some(layout)
    }
}
