//! Implicit conversion sequences: reference binding, conversions that classes define, and their order.

use std::cmp::Ordering;

use gimli::DW_TAG_subprogram;
use offsight_grammar::Cv;

use super::Checker;
use super::list::listed_type;
use super::operand::{Category, Operand};
use super::overload::{Call, Callee, Form};
use super::standard::Rank;
use crate::Scalar;
use crate::diagnostic::ill_formed;
use crate::models::CONVERSION;
use crate::scalar;
use crate::{Kind, Node, Outcome, Type, function, members};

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
}

/// A class's conversion functions to one type. They differ in the objects that they take.
pub(super) struct Converter {
    overloads: Vec<Callee>,
    ty: Type,
    is_explicit: bool,
    /// How many qualifiers the best of them adds to the object. That counts before the conversion of the result.
    added_qualifiers: u8,
}

impl Conversion {
    pub fn new(rank: Rank, to: Type) -> Conversion {
        Conversion { rank, to, built: None, doubt: None, second: None }
    }

    /// The argument is handed on as it is.
    pub fn identity(argument: &Operand) -> Conversion {
        Conversion { rank: Rank::Exact, to: Type::VOID, built: Some(argument.clone()), doubt: None, second: None }
    }
}

impl Checker<'_> {
    /// With `by_user`, a constructor or a conversion function may take part.
    pub(super) fn implicit(&mut self, from: &Operand, to: Type, by_user: bool) -> Option<Conversion> {
        let (conversion, doubt) = self.apart(|checker| checker.find_conversion(from, to, by_user));
        conversion.map(|conversion| Conversion { doubt, ..conversion })
    }

    fn find_conversion(&mut self, from: &Operand, to: Type, by_user: bool) -> Option<Conversion> {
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
            return Some(Conversion { rank, to, built: Some(built), doubt: None, second: None });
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
        let by_function =
            from.ty.class().and_then(|_| self.by_conversion_function(from, target.unqualified(), false).ok()?);
        if let Some(class) = target.class().filter(|_| by_function.is_some()) {
            self.doubt_constructor_templates(class, from.span);
        }
        let best = by_function
            .as_ref()
            .and_then(|_| self.ranked_converters(from, target.unqualified(), false).into_iter().next());
        let second = best.map(|((_, rank), converter)| (converter.ty, rank));
        let built = by_function.or_else(|| {
            self.by_constructor(target.class()?, vec![from.clone()], Form::Converting, from.span).ok()?
        })?;
        (takes_temporaries || built.is_lvalue()).then_some(Conversion {
            rank: Rank::User,
            to,
            built: Some(built),
            doubt: None,
            second,
        })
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
        let (mut all, mut declared_types) = (Vec::<Converter>::new(), Vec::<(crate::Class, Type)>::new());
        for (class, _) in from.ty.class().map_or(&[][..], |class| class.subobjects(db)) {
            let mut own = Vec::new();
            let modelled = self.modelled_members(*class, CONVERSION);
            for function in &modelled {
                own.extend(
                    self.modelled_conversion_type(function, from.span)
                        .map(|ty| (Callee::Modelled(function.clone()), ty, function.item.is_explicit)),
                );
            }
            let declared = (modelled.is_empty() && self.frame.is_none()).then(|| members::merged_members(db, *class));
            for (_, entries) in declared.into_iter().flatten().filter(|(name, _)| {
                name.starts_with("operator ")
                    && !name.starts_with("operator new")
                    && !name.starts_with("operator delete")
            }) {
                let functions = entries
                    .iter()
                    .filter(|entry| entry.tag(db) == DW_TAG_subprogram)
                    .map(|entry| (*entry, function::function(db, *entry)));
                declared_types.extend(functions.clone().map(|(_, function)| (*class, function.result)));
                // A derived class's function hides, even if the object is too `const` for it.
                let is_hidden = |ty: Type| {
                    declared_types
                        .iter()
                        .any(|(by, own)| by != class && own.same(db, ty) && by.derives_from(db, *class))
                };
                let callable = functions.filter(|(_, function)| {
                    function.object.is_some_and(|cv| cv.contains(from.ty.cv)) && !is_hidden(function.result)
                });
                own.extend(
                    callable.map(|(entry, function)| (Callee::Described(entry), function.result, function.is_explicit)),
                );
            }
            let inherited_from = all.len();
            for (callee, ty, is_explicit) in own {
                let gives_same =
                    |known: &Converter| known.ty.without_reference(db).same_unqualified(db, ty.without_reference(db));
                let cv = callee.described().map_or(Some(Cv::CONST), |entry| function::function(db, entry).object);
                let added = cv.unwrap_or_default().without(from.ty.cv);
                let added_qualifiers = u8::from(added.is_const) + u8::from(added.is_volatile);
                match all.iter().position(gives_same) {
                    None => all.push(Converter { overloads: vec![callee], ty, is_explicit, added_qualifiers }),
                    Some(at) if at >= inherited_from && modelled.is_empty() && all[at].is_explicit == is_explicit => {
                        all[at].added_qualifiers = all[at].added_qualifiers.min(added_qualifiers);
                        all[at].overloads.push(callee)
                    }
                    Some(_) => {}
                }
            }
        }
        all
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
        self.doubt_conversion_templates(from.ty, from.span);
        match &self.ranked_converters(from, to, explicit)[..] {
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
        if let Some(((by, a), (other, b))) = a.second.zip(b.second)
            && by.same(db, other)
            && a != b
        {
            return a.cmp(&b);
        }
        let is_move = |ty: Type| matches!(ty.kind, Kind::RvalueReference(_));
        let referents = a.to.referent(db).zip(b.to.referent(db));
        let by_binding = if referents.is_some() && argument.category != Category::Lvalue {
            is_move(b.to).cmp(&is_move(a.to))
        } else {
            Ordering::Equal
        };
        let are_objects = |x: Type, y: Type| {
            (a.rank, b.rank) == (Rank::Exact, Rank::Exact) && referents.is_some() && x.class().and(y.class()).is_some()
        };
        let by_qualifiers = match referents.or_else(|| a.to.pointee(db).zip(b.to.pointee(db))) {
            // A method that a using-declaration brings takes its object as the derived class's own do.
            Some((x, y)) if x.same_unqualified(db, y) || are_objects(x, y) => {
                y.cv.contains(x.cv).cmp(&x.cv.contains(y.cv)).reverse()
            }
            _ => Ordering::Equal,
        };
        let are_related =
            a.rank != Rank::User || a.to.without_reference(db).same_unqualified(db, b.to.without_reference(db));
        let takes_no_list =
            |to: Type| argument.items().is_some() && listed_type(db, to.without_reference(db)).is_none();
        (takes_no_list(a.to), a.rank).cmp(&(takes_no_list(b.to), b.rank)).then(if are_related {
            by_binding.then(by_qualifiers)
        } else {
            Ordering::Equal
        })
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
