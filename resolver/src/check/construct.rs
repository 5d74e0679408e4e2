//! Making values: functional casts, constructors and braces.

use std::sync::Arc;

use gimli::DW_TAG_subprogram;
use offsight_grammar::{CastKind, Expr, ExprKind, Name, Span, TypeId};

use super::entity::Entity;
use super::find::LookupKind;
use super::list::listed_type;
use super::operand::Operand;
use super::overload::{Call, Callee, Form};
use super::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::models::CONSTRUCTOR;
use crate::stack::deeper;
use crate::{
    BaseOffset, Bits, Class, Code, Diagnostic, Entry, Kind, Outcome, Step, Store, Stored, Type, function, members, plan,
};

/// The size of the largest temporary.
const MAX_TEMPORARY: u64 = 1 << 24;
/// How many terms it counts for to initialise from braces, and to fill an aggregate.
const LIST_TERMS: usize = 16;
const AGGREGATE_TERMS: usize = 64;

type Items = std::iter::Peekable<std::vec::IntoIter<Operand>>;

impl Checker<'_> {
    pub(super) fn construct_written(
        &mut self,
        written: &TypeId,
        args: &[Expr],
        braces: bool,
        span: Span,
    ) -> Outcome<Operand> {
        if let TypeId::Named { name, .. } = written
            && let Entity::Functions(guides) = self.entity(name, LookupKind::Anything)?
            && guides.modelled_class_in.is_some()
        {
            let call = Call {
                name: &name.last().identifier,
                explicit: None,
                object: None,
                args: self.arguments(args)?,
                form: Form::Function,
                span,
            };
            return self.resolve(&call, &super::call::callees(guides));
        }
        let ty = self.type_id(written, span)?;
        if args.iter().any(|arg| matches!(arg.kind, ExprKind::Designated(..))) {
            return self.designated(ty, args, span);
        }
        let args = self.arguments(args)?;
        self.construct(ty, args, braces, span)
    }

    pub(super) fn construct(&mut self, ty: Type, mut args: Vec<Operand>, braces: bool, span: Span) -> Outcome<Operand> {
        match (ty.class(), args.len()) {
            _ if braces => self.list_initialise(ty, args, true, span),
            (Some(class), _) => self.construct_class(class, args, Form::Constructor(class), span),
            (None, 0) => self.list_initialise(ty, args, true, span),
            (None, 1) => self.cast(CastKind::CStyle, args.remove(0), ty, span),
            _ => ill_formed(format!("`{}` is made from one value, not {}", self.spell(ty), args.len()), span),
        }
    }

    pub(super) fn list_initialise(
        &mut self,
        ty: Type,
        mut items: Vec<Operand>,
        direct: bool,
        span: Span,
    ) -> Outcome<Operand> {
        self.spend(LIST_TERMS, span)?;
        if let Some(class) = ty.class().filter(|_| !items.is_empty()) {
            self.doubt_list_constructor_templates(class, span);
        }
        deeper(|| match (ty.kind, items.len()) {
            (Kind::Class(_), _)
                if let Some(element) = listed_type(self.db, ty)
                    && !matches!(&items[..], [only] if only.ty.same_unqualified(self.db, ty)) =>
            {
                self.initializer_list(ty, element, items, span)
            }
            (Kind::Class(class), 1..) if let Some(made) = self.by_list_constructor(class, &items, span)? => Ok(made),
            (Kind::Class(class), _) => self.construct_class(class, items, Form::Constructor(class), span),
            (Kind::Array(element, None), count) if count > 0 => {
                self.aggregate(element.get(self.db).array(self.db, Some(count as u64)), items, span)
            }
            (Kind::Array(..) | Kind::Vector(..), _) => self.aggregate(ty, items, span),
            (Kind::MemberPointer(..), 0) => Ok(Operand::constant(ty, self.null_member(ty), span)),
            (_, 0) if ty.is_scalar() || ty.kind == Kind::Void => Ok(Operand::constant(ty, 0, span)),
            (Kind::Enum(_), 1)
                if direct && items[0].ty.is_integral() && !self.narrows(&items[0], self.representation(ty)) =>
            {
                self.standard_convert(items.remove(0), ty)
            }
            (_, 1) if direct && items[0].ty.class().is_some() => self.cast(CastKind::Static, items.remove(0), ty, span),
            (_, 1) => self.without_narrowing(items.remove(0), ty),
            _ => ill_formed(format!("`{}` cannot be made from {} values", self.spell(ty), items.len()), span),
        })
    }

    pub(super) fn without_narrowing(&mut self, item: Operand, ty: Type) -> Outcome<Operand> {
        match ty.arithmetic() {
            Some(to) if self.frame.is_none() && self.narrows(&item, to.scalar) => ill_formed(
                format!("braces do not allow narrowing `{}` to `{}`", self.spell(item.ty), to.text()),
                item.span,
            ),
            _ => self.convert(item, ty),
        }
    }

    fn declared_constructors(&self, class: Class, merged: bool) -> Vec<Entry> {
        let declared =
            if merged { members::merged_members(self.db, class) } else { members::own_members(self.db, class) };
        let all = declared.get(class.name(self.db)).into_iter().flatten().copied();
        all.filter(|entry| entry.tag(self.db) == DW_TAG_subprogram && !function::function(self.db, *entry).is_implicit)
            .collect()
    }

    /// `None` if no constructor takes the arguments.
    pub(super) fn by_constructor(
        &mut self,
        class: Class,
        args: Vec<Operand>,
        form: Form,
        span: Span,
    ) -> Outcome<Option<Operand>> {
        let (call, callees) = self.constructor_call(class, args, form, span);
        let viable = self.viable(&call, &callees)?;
        let Some(best) = self.best(&call, viable)? else {
            self.settle(&call, None, &callees);
            return Ok(None);
        };
        self.invoke(&call, best, &callees).map(Some)
    }

    pub(super) fn constructor_call(
        &self,
        class: Class,
        args: Vec<Operand>,
        form: Form,
        span: Span,
    ) -> (Call<'static>, Vec<Callee>) {
        let mut callees: Vec<Callee> =
            self.modelled_members(class, CONSTRUCTOR).into_iter().map(Callee::Modelled).collect();
        if self.frame.is_none() {
            if callees.is_empty() {
                callees.extend(self.written_specials(class, CONSTRUCTOR).into_iter().map(Callee::Written));
            }
            callees.extend(self.declared_constructors(class, true).into_iter().map(Callee::Described));
        }
        (Call { name: CONSTRUCTOR, explicit: None, object: None, args, form, span }, callees)
    }

    fn construct_class(&mut self, class: Class, mut args: Vec<Operand>, form: Form, span: Span) -> Outcome<Operand> {
        let ty = Type::from(class);
        if matches!(&args[..], [only] if self.base_distance(only.ty, ty).is_some()) {
            self.doubt_constructor_templates(class, span);
            // One that takes a class on the way to this base is better than copying.
            let is_nearer = |entry: Entry| {
                let first = function::function(self.db, entry).params.first().map(|own| own.without_reference(self.db));
                first.is_some_and(|own| {
                    self.base_distance(args[0].ty, own).is_some()
                        && self.base_distance(own, ty).is_some_and(|steps| steps > 0)
                })
            };
            if self.frame.is_none()
                && !args[0].ty.same_unqualified(self.db, ty)
                && self.declared_constructors(class, true).into_iter().any(is_nearer)
                && let Some(made) = self.by_constructor(class, args.clone(), form, span)?
            {
                return Ok(made);
            }
            return self.sliced(args.remove(0), class).and_then(|object| self.copy(object));
        }
        if let Some(made) = self.by_constructor(class, args.clone(), form, span)? {
            if let [only] = &args[..]
                && self.frame.is_none()
                && super::modelled::sections_of(self.db, class).is_empty()
            {
                self.doubt_conversion_templates(only.ty, span);
                // Compilers also weigh the argument's conversion function, beyond the standard.
                if self.has_conversion_function(only, ty) {
                    let [from, to] = [only.ty, ty].map(|ty| self.spell(ty));
                    self.doubt(format!("both a constructor of `{to}` and a conversion function of `{from}` fit"), span);
                }
            }
            return Ok(made);
        }
        if let [only] = &args[..]
            && let Some(converted) = self.by_conversion_function(only, ty, true)?
        {
            return Ok(converted);
        }
        if self.is_aggregate(ty) {
            return self.aggregate(ty, args, span);
        }
        let (call, callees) = self.constructor_call(class, args, form, span);
        Err(if class.layout(self.db).is_none() { self.incomplete(ty, span) } else { self.no_overload(&call, &callees) })
    }

    fn is_aggregate(&self, ty: Type) -> bool {
        match ty.class() {
            Some(class) => {
                let is_described = class.layout(self.db).is_some_and(|layout| layout.definition.is_some());
                is_described
                    && !class.has_vtable(self.db)
                    && self.declared_constructors(class, false).is_empty()
                    && self.modelled_members(class, CONSTRUCTOR).is_empty()
                    && self.unrecorded_special(class, CONSTRUCTOR).is_none()
            }
            None => ty.elements(self.db).is_some(),
        }
    }

    fn object(&self, ty: Type, stores: Vec<Store>, span: Span) -> Outcome<Operand> {
        match ty.size(self.db).ok_or_else(|| self.incomplete(ty, span))? {
            size if size > MAX_TEMPORARY => Err(Diagnostic::new(
                Code::Limit,
                format!("a temporary may have {MAX_TEMPORARY} bytes, and this has {size}"),
                span,
            )),
            size => Ok(Operand::prvalue(ty, Arc::new(Step::Object { size, stores }), span)),
        }
    }

    pub(super) fn aggregate(&mut self, ty: Type, items: Vec<Operand>, span: Span) -> Outcome<Operand> {
        self.object(ty, Vec::new(), span)?;
        let (mut items, mut stores) = (items.into_iter().peekable(), Vec::new());
        self.fill(ty, 0, &mut items, &mut stores, span)?;
        match items.next() {
            Some(extra) => ill_formed(format!("too many values for `{}`", self.spell(ty)), extra.span),
            None => self.object(ty, stores, span),
        }
    }

    /// Takes as many items as the aggregate has parts.
    fn fill(&mut self, ty: Type, offset: u64, items: &mut Items, stores: &mut Vec<Store>, span: Span) -> Outcome<()> {
        let db = self.db;
        self.spend(AGGREGATE_TERMS, span)
            .map_err(|_| Diagnostic::new(Code::Limit, "the type has too many parts to initialise", span))?;
        if let Some((element, bound)) = ty.elements(db) {
            let stride = element.size(db).unwrap_or(0);
            for index in 0..bound.unwrap_or(0) {
                if items.peek().is_none() && element.is_scalar() && !matches!(element.kind, Kind::MemberPointer(..)) {
                    break;
                }
                self.part(element, offset.wrapping_add(index.wrapping_mul(stride)), None, items, stores, span)?;
            }
            return Ok(());
        }
        let Some(layout) = ty.class().and_then(|class| class.layout(db)) else { return Err(self.incomplete(ty, span)) };
        let bases = layout.bases.iter().filter_map(|base| {
            if let BaseOffset::Fixed(at) = base.offset { Some((Type::from(base.class), at, None, None)) } else { None }
        });
        let fields = layout
            .fields
            .iter()
            .take(if layout.is_union { 1 } else { usize::MAX })
            .map(|field| (field.ty, field.offset, field.bits, field.name.as_deref()));
        for (part, at, bits, name) in bases.chain(fields) {
            if let Some(name) = name.filter(|_| items.peek().is_none() && self.frame.is_none()) {
                let error = Diagnostic::new(
                    Code::Unsupported,
                    format!("`{name}` may have a default initialiser, which debug info does not record"),
                    span,
                );
                return Err(error.help("give a value for every member"));
            }
            self.part(part, offset.wrapping_add(at), bits, items, stores, span)?;
        }
        Ok(())
    }

    fn part(
        &mut self,
        ty: Type,
        offset: u64,
        bits: Option<Bits>,
        items: &mut Items,
        stores: &mut Vec<Store>,
        span: Span,
    ) -> Outcome<()> {
        let db = self.db;
        let is_whole = |item: &Operand, checker: &mut Self| {
            item.items().is_some()
                || ty.elements(db).is_some() && item.ty.elements(db).is_some()
                || ty.class().is_some() && checker.implicit(item, ty, true).is_some()
        };
        // Without braces of its own, an inner aggregate takes its values from the outer list.
        if self.is_aggregate(ty) && !items.peek().is_some_and(|item| is_whole(item, self)) {
            return deeper(|| self.fill(ty, offset, items, stores, span));
        }
        let item = items.next().unwrap_or_else(|| Operand::list(Vec::new(), span));
        stores.push(self.store(ty, offset, bits, item)?);
        Ok(())
    }

    fn store(&mut self, ty: Type, offset: u64, bits: Option<Bits>, item: Operand) -> Outcome<Store> {
        let (db, span) = (self.db, item.span);
        let value = match (item.items(), ty.elements(db).zip(item.ty.elements(db))) {
            (Some(items), _) => self.list_initialise(ty.without_reference(db), items.to_vec(), false, span)?,
            // A string fills the start of an array of characters.
            (None, Some(((to, room), (from, length))))
                if to.same_unqualified(db, from)
                    && length <= room
                    && (self.frame.is_some() || matches!(*item.step, Step::Data(_))) =>
            {
                item
            }
            _ => self.without_narrowing(item, ty)?,
        };
        let value = if ty.referent(db).is_some() { self.materialise(value)? } else { value };
        let what = match ty.representation(db) {
            Some(scalar) => Stored::Scalar(scalar, bits),
            None => Stored::Copy(value.ty.size(db).ok_or_else(|| self.incomplete(value.ty, span))?),
        };
        Ok(Store { offset, what, value: value.step })
    }

    /// `T{.a = …}`. A model may name its own fields and nested members, and leaves the rest zero.
    fn designated(&mut self, ty: Type, args: &[Expr], span: Span) -> Outcome<Operand> {
        if self.frame.is_none() {
            return self.designated_in_order(ty, args, span);
        }
        let mut stores = Vec::new();
        for arg in args {
            let ExprKind::Designated(path, value) = &arg.kind else {
                return ill_formed("designate every value, or none", span);
            };
            let mut place = Operand::lvalue(ty, plan::constant(0), span);
            for name in path {
                let name = Name::simple(name, span);
                let found = self.find_name(&name, LookupKind::Anything, Some(place.ty))?;
                let entity = self.interpret(found, &name, LookupKind::Anything)?;
                place = self.member_operand(place, entity, &name, span)?;
            }
            let Some(offset) = place.step.constant().filter(|_| place.is_lvalue()) else {
                return ill_formed(format!("`{}` is not stored in the object itself", path.join(".")), span);
            };
            let value = self.value(value)?;
            stores.push(self.store(place.ty, offset as u64, place.bits(), value)?);
        }
        self.object(ty, stores, span)
    }

    fn designated_in_order(&mut self, ty: Type, args: &[Expr], span: Span) -> Outcome<Operand> {
        let fields = ty
            .class()
            .filter(|_| self.is_aggregate(ty))
            .and_then(|class| class.layout(self.db))
            .filter(|layout| layout.bases.is_empty())
            .map_or(&[][..], |layout| &layout.fields);
        let mut items = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            match (&arg.kind, fields.get(index).and_then(|field| field.name.as_ref())) {
                (ExprKind::Designated(path, value), Some(name)) if path[..] == [name.clone()] => {
                    match self.term(value)? {
                        Term::Value(value) => items.push(value),
                        Term::Type(_) => return ill_formed("a member takes a value, not a type", value.span),
                    }
                }
                _ => {
                    return Err(Diagnostic::new(
                        Code::Unsupported,
                        format!(
                            "name every member of `{}`, in order: debug info does not record defaults",
                            self.spell(ty)
                        ),
                        arg.span,
                    ));
                }
            }
        }
        self.aggregate(ty, items, span)
    }
}
