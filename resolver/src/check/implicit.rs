//! Implicit conversion sequences: reference binding, conversions that classes define, and their order.

use std::cmp::Ordering;

use gimli::DW_TAG_subprogram;
use offsight_grammar::Cv;

use super::Checker;
use super::list::listed_type;
use super::operand::Operand;
use super::overload::{Call, Callee, Form};
use super::standard::Rank;
use crate::Scalar;
use crate::diagnostic::ill_formed;
use crate::models::CONVERSION;
use crate::scalar;
use crate::{BaseOffset, Db, Entry, Kind, Node, Outcome, Type, function, members};

/// How many terms it counts for to try a braced list as a parameter. Overloads multiply that at each level of braces.
const TRIAL_TERMS: usize = 128;

#[derive(Clone)]
pub(super) struct Conversion {
    pub rank: Rank,
    /// May be a reference.
    pub to: Type,
    /// The result, where finding the conversion meant building it.
    pub built: Option<Operand>,
    /// What building it left to the compiler. It counts only if the conversion is used.
    pub doubt: Option<Box<crate::Diagnostic>>,
    /// For one by a conversion function: that function's result, and the rank of converting it further.
    pub second: Option<(Type, Rank)>,
    pub object: Option<AsObject>,
}

/// What is special in binding the object of a member function.
#[derive(Clone, Copy)]
pub(super) struct AsObject {
    /// How it compares with the first parameter of an operator that is no member. Among members, a base counts as exact.
    pub as_argument: (Rank, Type),
    /// The function is qualified with `&` or `&&`.
    pub has_reference: bool,
}

/// A class's conversion functions to one type. They differ in the objects that they take.
pub(super) struct Converter {
    overloads: Vec<Callee>,
    ty: Type,
    is_explicit: bool,
    /// How many qualifiers the best of them adds to the object. That counts before the conversion of the result.
    added_qualifiers: u8,
}

/// Those that the debug info has in the class itself.
fn conversion_functions(db: &dyn Db, class: crate::Class) -> impl Iterator<Item = Entry> {
    let converts = |name: &str| {
        name.starts_with("operator ") && !name.starts_with("operator new") && !name.starts_with("operator delete")
    };
    let named = members::merged_members(db, class).iter().filter(move |(name, _)| converts(name));
    named.flat_map(|(_, entries)| entries).copied().filter(move |entry| entry.tag(db) == DW_TAG_subprogram)
}

impl Conversion {
    pub fn new(rank: Rank, to: Type) -> Conversion {
        Conversion { rank, to, built: None, doubt: None, second: None, object: None }
    }

    /// The argument is handed on as it is.
    pub fn identity(argument: &Operand) -> Conversion {
        Conversion { built: Some(argument.clone()), ..Conversion::new(Rank::Exact, Type::VOID) }
    }
}

impl Checker<'_> {
    /// With `by_user`, a constructor or a conversion function may take part.
    pub(super) fn implicit(&mut self, from: &Operand, to: Type, by_user: bool) -> Option<Conversion> {
        let (conversion, doubt) = self.apart(|checker| checker.find_conversion(from, to, by_user));
        conversion.map(|conversion| Conversion { doubt, ..conversion })
    }

    pub(super) fn find_conversion(&mut self, from: &Operand, to: Type, by_user: bool) -> Option<Conversion> {
        let db = self.db;
        let target = to.without_reference(db);
        let takes_temporaries = !matches!(to.kind, Kind::Reference(_)) || target.cv == Cv::CONST;
        if let Some(items) = from.items() {
            self.spend(TRIAL_TERMS, from.span).ok()?;
            let built = self
                .list_initialise(target.unqualified(), items.to_vec(), false, from.span)
                .ok()
                .filter(|_| takes_temporaries)?;
            let rank = match listed_type(db, target) {
                Some(element) if items.iter().all(|item| item.ty.same_unqualified(db, element)) => Rank::Exact,
                None if target.class().is_some() => Rank::User,
                _ => Rank::Conversion(0),
            };
            return Some(Conversion { built: Some(built), ..Conversion::new(rank, to) });
        }
        if to.referent(db).is_some() {
            let steps =
                if from.ty.same_unqualified(db, target) { Some(0) } else { self.base_distance(from.ty, target) };
            if let Some(steps) = steps {
                let binds = match to.kind {
                    Kind::Reference(_) => takes_temporaries || from.is_lvalue() && from.bits().is_none(),
                    _ => !from.is_lvalue(),
                };
                let rank = if steps == 0 { Rank::Exact } else { Rank::Conversion(steps) };
                return (binds && target.cv.contains(from.ty.cv)).then(|| Conversion::new(rank, to));
            }
        }
        if let Some(rank) = self.standard_rank(from, target).filter(|_| takes_temporaries) {
            return Some(Conversion::new(rank, to));
        }
        if !by_user {
            return None;
        }
        if let Some(converter) = self.lvalue_converter(from, to) {
            self.doubt_conversion_templates(from.ty, from.span);
            // What the function gives is an lvalue, which no rvalue reference takes.
            let built =
                self.call_conversion(from, &converter).ok().filter(|_| matches!(to.kind, Kind::Reference(_)))?;
            let (built, second) = (Operand { ty: target, ..built }, Some((converter.ty, Rank::Exact)));
            return Some(Conversion { built: Some(built), second, ..Conversion::new(Rank::User, to) });
        }
        let by_function =
            from.ty.class().and_then(|_| self.by_conversion_function(from, target.unqualified(), false).ok()?);
        if let Some(class) = target.class().filter(|_| by_function.is_some()) {
            self.doubt_constructor_templates(class, from.span);
            self.doubt_converting_constructors(class, from);
        }
        let best = by_function
            .as_ref()
            .and_then(|_| self.ranked_converters(from, target.unqualified(), false).into_iter().next());
        let second = best.map(|((_, rank), converter)| (converter.ty, rank));
        let built = by_function.or_else(|| {
            self.by_constructor(target.class()?, vec![from.clone()], Form::Converting, from.span).ok()?
        })?;
        (takes_temporaries || built.is_lvalue()).then_some(Conversion {
            built: Some(built),
            second,
            ..Conversion::new(Rank::User, to)
        })
    }

    /// The conversion function whose result a reference to a scalar is related to, and so binds with no temporary or not at all.
    fn lvalue_converter(&mut self, from: &Operand, to: Type) -> Option<Converter> {
        let db = self.db;
        let target = to.referent(db).filter(|target| target.is_scalar() && from.ty.class().is_some())?;
        let gives_it = |own: &Converter| {
            let given = own.ty.referent(db).filter(|_| matches!(own.ty.kind, Kind::Reference(_)));
            !own.is_explicit
                && given.is_some_and(|given| given.same_unqualified(db, target) && target.cv.contains(given.cv))
        };
        self.converters(from).into_iter().find(gives_it)
    }

    /// A constructor that takes the object competes with the object's conversion function.
    fn doubt_converting_constructors(&mut self, class: crate::Class, from: &Operand) {
        if self.frame.is_some() || !super::modelled::sections_of(self.db, class).is_empty() {
            return;
        }
        let (call, callees) = self.constructor_call(class, vec![from.clone()], Form::Converting, from.span);
        if !self.viable(&call, &callees).is_ok_and(|viable| viable.is_empty()) {
            let [source, target] = [from.ty, class.into()].map(|ty| self.spell(ty));
            self.doubt(
                format!("both a constructor of `{target}` and a conversion function of `{source}` fit"),
                from.span,
            );
        }
    }

    /// Carries a conversion out. A scalar that a reference binds to stays a value, until a call needs its address.
    pub(super) fn apply(&mut self, from: Operand, conversion: Conversion) -> Outcome<Operand> {
        let target = conversion.to.without_reference(self.db);
        self.keep_doubt(conversion.doubt);
        match (conversion.built, conversion.to.referent(self.db)) {
            (Some(built), _) => Ok(built),
            (None, Some(_)) if from.ty.same_unqualified(self.db, target) => {
                Ok(Operand { ty: from.ty.qualified(target.cv), ..from })
            }
            (None, Some(_)) => {
                self.standard_convert(from, target).map(|bound| Operand { ty: bound.ty.qualified(target.cv), ..bound })
            }
            (None, None) if let Some(class) = target.class() => {
                self.sliced(from, class).and_then(|object| self.copy(object))
            }
            (None, None) => self.standard_convert(from, target),
        }
    }

    pub(super) fn convert(&mut self, from: Operand, to: Type) -> Outcome<Operand> {
        // Trying a list first, and again for its error, would double the work at each level of braces.
        if let Some(items) = from.items().filter(|_| to.referent(self.db).is_none()) {
            return self.list_initialise(to.unqualified(), items.to_vec(), false, from.span);
        }
        match self.implicit(&from, to, true) {
            Some(conversion) => self.apply(from, conversion),
            None => match from.items() {
                Some(items) => self.list_initialise(to, items.to_vec(), false, from.span),
                None => {
                    ill_formed(format!("`{}` does not convert to `{}`", self.spell(from.ty), self.spell(to)), from.span)
                }
            },
        }
    }

    /// The operand as a truth value, for which an explicit conversion will do.
    pub(super) fn condition(&mut self, operand: Operand) -> Outcome<Node> {
        let converted = match operand.ty.kind {
            Kind::Class(class) => match self.by_conversion_function(&operand, Type::BOOL, true)? {
                None if class.is_templated(self.db) => {
                    return Err(self.no_operator("operator bool", std::slice::from_ref(&operand), operand.span));
                }
                converted => converted,
            },
            Kind::Nullptr => Some(Operand::constant(Type::BOOL, 0, operand.span)),
            _ => None,
        };
        converted.map_or_else(|| self.convert(operand, Type::BOOL), Ok).map(|truth| truth.step)
    }

    /// The conversion functions of a class, and those of its bases that it does not hide.
    fn converters(&mut self, from: &Operand) -> Vec<Converter> {
        let db = self.db;
        let (mut all, parts) = (Vec::<Converter>::new(), from.ty.class().map_or(&[][..], |class| class.subobjects(db)));
        for (class, path) in parts {
            let mut own = Vec::new();
            let modelled = self.modelled_members(*class, CONVERSION);
            for function in &modelled {
                own.extend(
                    self.modelled_conversion_type(function, from.span)
                        .map(|ty| (Callee::Modelled(function.clone()), ty, function.item.is_explicit)),
                );
            }
            // A derived class's function hides, even if the object is too `const` for it. A base that is there twice may
            // be hidden only once.
            let shared = path.iter().rfind(|base| matches!(base.offset, BaseOffset::Virtual(_)));
            let is_hidden = |ty: Type| {
                parts.iter().any(|(by, way)| {
                    let is_derived = way.len() < path.len() && path.starts_with(way)
                        || shared.is_some_and(|shared| by.derives_from(db, shared.class));
                    is_derived
                        && conversion_functions(db, *by).any(|own| function::function(db, own).result.same(db, ty))
                })
            };
            if modelled.is_empty() && self.frame.is_none() {
                for entry in conversion_functions(db, *class) {
                    let function = function::function(db, entry);
                    if function.object.is_some_and(|cv| cv.contains(from.ty.cv)) && !is_hidden(function.result) {
                        own.push((Callee::Described(entry), function.result, function.is_explicit));
                    }
                }
            }
            let inherited_from = all.len();
            for (callee, ty, is_explicit) in own {
                let gives_same =
                    |known: &Converter| known.ty.without_reference(db).same_unqualified(db, ty.without_reference(db));
                let cv = callee.described().map_or(Some(Cv::CONST), |entry| function::function(db, entry).object);
                let added = cv.unwrap_or_default().without(from.ty.cv);
                let added_qualifiers = u8::from(added.is_const) + u8::from(added.is_volatile);
                // A model stands for all that its class inherits.
                let is_modelled = |known: &Converter| known.overloads[0].described().is_none() || !modelled.is_empty();
                if all.iter().any(|known| gives_same(known) && is_modelled(known)) {
                    continue;
                }
                match all[inherited_from..]
                    .iter_mut()
                    .find(|known| gives_same(known) && known.is_explicit == is_explicit)
                {
                    Some(known) => {
                        known.added_qualifiers = known.added_qualifiers.min(added_qualifiers);
                        known.overloads.push(callee)
                    }
                    None => all.push(Converter { overloads: vec![callee], ty, is_explicit, added_qualifiers }),
                }
            }
        }
        all
    }

    pub(super) fn has_converters(&mut self, from: &Operand) -> bool {
        !self.converters(from).is_empty()
    }

    pub(super) fn has_conversion_function(&mut self, from: &Operand, to: Type) -> bool {
        self.converters(from)
            .iter()
            .any(|converter| converter.ty.without_reference(self.db).same_unqualified(self.db, to))
    }

    fn call_conversion(&mut self, from: &Operand, converter: &Converter) -> Outcome<Operand> {
        let ty = converter.ty;
        let name = format!("operator {}", ty.spell_for_source(self.db));
        let call = Call {
            name: &name,
            explicit: None,
            object: Some(from.clone()),
            args: Vec::new(),
            form: Form::Conversion(ty),
            span: from.span,
        };
        let written: Vec<Callee> =
            converter.overloads.iter().filter_map(|callee| self.written_conversion(callee.described()?)).collect();
        let result = self.resolve(&call, &[converter.overloads.clone(), written].concat())?;
        if ty.referent(self.db).is_some() { Ok(result) } else { self.convert(result, ty) }
    }

    /// The conversion functions that lead to a type, best first.
    fn ranked_converters(&mut self, from: &Operand, to: Type, explicit: bool) -> Vec<((u8, Rank), Converter)> {
        let mut ranked = Vec::new();
        for converter in self.converters(from) {
            let rank = self.standard_rank(&self.result(converter.ty, crate::plan::constant(1), from.span), to);
            let rank = rank.filter(|rank| !converter.is_explicit || explicit && *rank == Rank::Exact);
            ranked.extend(rank.map(|rank| ((converter.added_qualifiers, rank), converter)));
        }
        ranked.sort_by_key(|(rank, ..)| *rank);
        ranked
    }

    /// Converts a class object by its best conversion function.
    pub(super) fn by_conversion_function(
        &mut self,
        from: &Operand,
        to: Type,
        explicit: bool,
    ) -> Outcome<Option<Operand>> {
        let ranked = self.ranked_converters(from, to, explicit);
        let is_unbeaten = ranked.first().is_some_and(|((added, rank), best)| {
            *rank == Rank::Exact
                && best.ty.same_unqualified(self.db, to)
                && *added <= 1
                && best.overloads[0].described().is_some()
                && self.beats_conversion_templates(from.ty, *added > 0)
        });
        if !is_unbeaten {
            self.doubt_conversion_templates(from.ty, from.span);
        }
        match &ranked[..] {
            [] => Ok(None),
            [(best, ..), (second, ..), ..] if best == second => ill_formed(
                format!("`{}` converts to `{}` in more than one way", self.spell(from.ty), self.spell(to)),
                from.span,
            ),
            [(_, converter), ..] => {
                self.call_conversion(from, converter).and_then(|own| self.standard_convert(own, to)).map(Some)
            }
        }
    }

    /// The scalar that a class operand of a built-in operator converts to, if there is exactly one.
    pub(super) fn scalar_conversion(&mut self, operand: &Operand) -> Option<Converter> {
        let db = self.db;
        let is_usable = |own: &Converter| !own.is_explicit && own.ty.without_reference(db).decayed(db).is_scalar();
        let mut options = self.converters(operand).into_iter().filter(is_usable);
        options.next().filter(|_| options.next().is_none())
    }

    pub(super) fn as_scalar(&mut self, operand: Operand) -> Outcome<Operand> {
        match operand.ty.class().and_then(|_| self.scalar_conversion(&operand)) {
            Some(converter) => {
                self.doubt_conversion_templates(operand.ty, operand.span);
                self.call_conversion(&operand, &converter)
            }
            None => Ok(operand),
        }
    }

    /// `Less` if `a` is the better conversion of `argument`.
    pub(super) fn compare_conversions(&self, argument: &Operand, a: &Conversion, b: &Conversion) -> Ordering {
        let db = self.db;
        let seconds = a.second.zip(b.second).filter(|((by, _), (other, _))| by.same(db, *other));
        if let Some(((_, a), (_, b))) = seconds
            && a != b
        {
            return a.cmp(&b);
        }
        let seen_by = |own: &Conversion, other: &Conversion| match own.object {
            Some(object) if other.object.is_none() && other.built.is_none() => object.as_argument,
            _ => (own.rank, own.to),
        };
        let ((a_rank, a_to), (b_rank, b_to)) = (seen_by(a, b), seen_by(b, a));
        let (a_value, b_value) = (a_to.without_reference(db), b_to.without_reference(db));
        let class_of = |to: Type| to.pointee(db).unwrap_or(to).class();
        let by_rank = match (a_rank, b_rank, class_of(a_value).zip(class_of(b_value))) {
            // Of two bases, one is nearer only if it derives from the other.
            (Rank::Conversion(1..), Rank::Conversion(1..), Some((x, y))) => {
                y.derives_from(db, x).cmp(&x.derives_from(db, y))
            }
            _ => a_rank.cmp(&b_rank),
        };
        let takes_no_list = |to: Type| argument.items().is_some() && listed_type(db, to).is_none();
        let by_rank = takes_no_list(a_value).cmp(&takes_no_list(b_value)).then(by_rank);
        if by_rank.is_ne() || a_rank == Rank::User && seconds.is_none() && !a_value.same_unqualified(db, b_value) {
            return by_rank;
        }
        let fewer_qualifiers = |(x, y): (Type, Type)| x.cv.contains(y.cv).cmp(&y.cv.contains(x.cv));
        let pointees = a_value.pointee(db).zip(b_value.pointee(db)).filter(|(x, y)| x.same_unqualified(db, *y));
        let referents = a_to.referent(db).zip(b_to.referent(db));
        // An rvalue reference that is viable binds an rvalue, if only one that a conversion has made.
        let is_move = |ty: Type| matches!(ty.kind, Kind::RvalueReference(_));
        let binds_both = referents.is_some() && [a, b].iter().all(|own| own.object.is_none_or(|own| own.has_reference));
        let by_binding = if binds_both { is_move(b_to).cmp(&is_move(a_to)) } else { Ordering::Equal };
        // A method that a using-declaration brings takes its object as the derived class's own do.
        let are_alike = |(x, y): &(Type, Type)| {
            x.same_unqualified(db, *y) || a_rank == Rank::Exact && x.class().and(y.class()).is_some()
        };
        // A null pointer constant becomes any pointer in one step.
        let [by_pointee, by_referent] =
            [pointees.filter(|_| !argument.is_null_constant()), referents.filter(are_alike)]
                .map(|pair| pair.map_or(Ordering::Equal, fewer_qualifiers));
        by_pointee.then(by_binding).then(by_referent)
    }

    /// Whether braces forbid the conversion because it may lose information.
    pub(super) fn narrows(&mut self, from: &Operand, to: Scalar) -> bool {
        let source = match from.ty.kind {
            Kind::Arithmetic(source) => source.scalar,
            Kind::Enum(_) => self.representation(from.ty),
            _ => return to == Scalar::Bool && from.ty.class().is_none(),
        };
        let holds_all = match (source.is_float(), to.is_float()) {
            (true, true) => to as u8 >= source as u8,
            (true, false) => return true,
            (false, true) => false,
            _ if source == Scalar::Bool => true,
            _ => {
                to != Scalar::Bool
                    && if source.is_signed() == to.is_signed() {
                        to.size() >= source.size()
                    } else {
                        to.is_signed() && to.size() > source.size()
                    }
            }
        };
        let fits = |bits: u128| match scalar::convert(source, to, bits) {
            Ok(converted) if source.is_float() => {
                scalar::to_f64(to, converted).is_finite() || !scalar::to_f64(source, bits).is_finite()
            }
            Ok(converted) if to.is_float() => scalar::convert(to, source, converted) == Ok(bits),
            converted => converted == Ok(bits),
        };
        // Debug info seldom says that a `const` local is a constant expression, so those get the benefit of the doubt.
        !holds_all && !from.known().map_or(from.ty.cv.is_const && from.declared.is_some(), fits)
    }
}
