//! Constants, enumerators and aliases that the debug info lacks, read from their declarations.

use offsight_grammar::{Name, Span};
use offsight_source::{DeclarationKind as Kind, Key, Outline, Traits};

use super::template::bind_in_order;
use super::{Context, Written};
use crate::check::entity::Entity;
use crate::check::find::{Found, LookupKind};
use crate::check::inline::Binding;
use crate::check::operand::{Detail, Operand};
use crate::check::{Checker, Term};
use crate::diagnostic::ill_formed;
use crate::names::Namespace;
use crate::types::{Alias, Text};
use crate::{Entry, Numeric, Outcome, Step, Storage, Type};

/// The compiler has an enum with more enumerators than this.
const MAX_ENUMERATORS: usize = 1024;

impl Checker<'_> {
    /// What a name means where the source has more to say than the debug info. `None` leaves it to the debug info.
    pub(in crate::check) fn interpret_written(
        &mut self,
        found: &Found,
        name: &Name,
        span: Span,
    ) -> Outcome<Option<Entity>> {
        let (db, identifier) = (self.db, &name.last().identifier);
        let (Some(outline), Some(&last)) = (self.witness.site.and_then(|_| self.outline()), found.written.last())
        else {
            return Ok(None);
        };
        if let Some(unsure) = found.written.iter().find(|own| {
            matches!(own.declaration.kind, Kind::Unsure | Kind::Concept) || own.declaration.key == Key::DIRECTIVE
        }) {
            return Err(self.doubt_declaration(identifier, &unsure.declaration, span));
        }
        let is_variable = found.entries.iter().any(|entry| entry.tag(db) == gimli::DW_TAG_variable);
        if found.written.iter().any(|own| own.declaration.kind == Kind::Function) && !is_variable {
            let entries =
                found.entries.iter().copied().filter(|entry| entry.tag(db) == gimli::DW_TAG_subprogram).collect();
            return Ok(Some(Entity::Functions(Found { entries, ..found.clone() })));
        }
        // Declarations in two namespaces are ambiguous, unless they name one type.
        let is_elsewhere = |other: &&Written| other.declaration.scope != last.declaration.scope;
        let names_type = |own: &Written| matches!(own.declaration.kind, Kind::Alias | Kind::Class | Kind::Enum);
        let is_library = found.written.iter().all(|own| self.is_installed(outline, &own.declaration));
        if let Some(other) = found
            .written
            .iter()
            .find(is_elsewhere)
            .filter(|other| !(is_library && names_type(other) && names_type(&last)))
        {
            let places = [other, &last].map(|own| outline.describe(own.declaration.name));
            self.doubt(format!("`{identifier}` is declared both at {} and at {}", places[0], places[1]), span);
        }
        let is_described = !found.entries.is_empty() || !found.modelled.is_empty() || found.modelled_class_in.is_some();
        let own = found.written.iter().rfind(|own| !own.declaration.value.is_empty()).unwrap_or(&last);
        let term = match own.declaration.kind {
            Kind::Variable if own.declaration.has(Traits::TEMPLATE) && name.last().args.is_none() => {
                return ill_formed(format!("`{identifier}` is a template, and needs its arguments"), span);
            }
            // g++ gives an explicit specialisation the plain name, and no arguments.
            Kind::Variable
                if own.declaration.has(Traits::TEMPLATE)
                    && found.entries.iter().any(|entry| !crate::templates::is_instance(db, *entry)) =>
            {
                return Err(self.doubt_declaration(identifier, &own.declaration, span));
            }
            Kind::Variable if is_described => return self.with_written_value(found, own, name, span),
            Kind::Alias if !is_described || own.declaration.has(Traits::TEMPLATE) => {
                self.written_alias(outline, own, name, span)?
            }
            _ if is_described => return Ok(None),
            Kind::Variable => self.written_variable(outline, own, name, span)?,
            Kind::Enumerator => self.written_enumerator(outline, own, identifier, span)?.map(Term::Value),
            Kind::Using => {
                let (text, context) = (outline.one_line(own.declaration.value), self.context_of(own));
                let text = if own.declaration.key == Key::USING_ENUM { format!("{text}::{identifier}") } else { text };
                self.in_context(Context { position: own.declaration.start, ..context }, |checker| {
                    checker.written_term(&text, span)
                })
            }
            Kind::Class if own.declaration.has(Traits::TEMPLATE) => {
                self.doubt_declaration(identifier, &own.declaration, span);
                return Err(self.never_instantiated(name, span));
            }
            _ => None,
        };
        match term {
            Some(term) => Ok(Some(Entity::Term(term))),
            None if is_described => Ok(None),
            None => Err(self.doubt_declaration(identifier, &own.declaration, span)),
        }
    }

    /// Debug info may describe a constant and not give its value.
    fn with_written_value(
        &mut self,
        found: &Found,
        written: &Written,
        name: &Name,
        span: Span,
    ) -> Outcome<Option<Entity>> {
        let (db, declaration) = (self.db, &written.declaration);
        // clang describes some inline variables that it never emits. The compiler can make one as it would have been.
        let is_undefined = |entry: &Entry| crate::variable(db, *entry).storage == Storage::Undefined;
        let is_defined_here = !declaration.value.is_empty() && !declaration.has(Traits::EXTERN);
        if is_defined_here && !found.entries.is_empty() && found.entries.iter().all(is_undefined) && !self.is_on_gpu() {
            return match self.written_constant(written, span) {
                Some(constant) => Ok(Some(Entity::Term(Term::Value(constant)))),
                None => Err(self.doubt_declaration(&name.last().identifier, declaration, span)),
            };
        }
        if !declaration.has(Traits::CONST | Traits::CONSTEXPR) || name.last().args.is_some() {
            return Ok(None);
        }
        let entity = self.interpret(Found { written: Vec::new(), ..found.clone() }, name, LookupKind::Anything)?;
        let Entity::Term(Term::Value(described)) = &entity else { return Ok(Some(entity)) };
        let is_open = described.known().is_none()
            && described.ty.cv.is_const
            && described.declared.is_some_and(|ty| ty.is_scalar())
            && (described.ty.pointee(db).is_none() || declaration.has(Traits::CONSTEXPR));
        let bits =
            is_open.then(|| self.written_constant(written, span)).flatten().and_then(|constant| constant.known());
        Ok(Some(
            bits.map_or(entity.clone(), |bits| Entity::Term(Term::Value(described.clone().with(Detail::Known(bits))))),
        ))
    }

    /// The context of an alias template or a variable template, with these arguments.
    fn instance_context(&mut self, outline: &Outline, written: &Written, name: &Name) -> Outcome<Option<Context>> {
        let (context, is_template) = (self.context_of(written), written.declaration.has(Traits::TEMPLATE));
        let Some(args) = name.last().args.as_ref().filter(|_| is_template) else {
            return Ok((!is_template && name.last().args.is_none()).then_some(context));
        };
        let args = self.template_arguments(args)?;
        let parameters = outline
            .template_of(&written.declaration)
            .and_then(|scope| outline.template_parameters(scope))
            .unwrap_or_default();
        // A value would have to be converted to its parameter's type.
        let is_plain = parameters.iter().all(|own| own.is_type) && args.iter().all(|arg| arg.ty().is_some());
        let fits = parameters.len() == args.len()
            || parameters.last().is_some_and(|last| last.is_pack) && args.len() + 1 >= parameters.len();
        let is_constrained = outline.slice(written.declaration.extent()).contains("requires");
        Ok((is_plain && fits && !is_constrained)
            .then(|| Context { bindings: bind_in_order(&parameters, &args), ..context }))
    }

    fn written_alias(
        &mut self,
        outline: &Outline,
        written: &Written,
        name: &Name,
        span: Span,
    ) -> Outcome<Option<Term>> {
        let Some((text, context)) =
            outline.type_text(&written.declaration).zip(self.instance_context(outline, written, name)?)
        else {
            return Ok(None);
        };
        self.require_certain(&name.last().identifier, &written.declaration, span)?;
        Ok(self.in_context(context, |checker| checker.written_type(&text)).map(Term::Type))
    }

    /// Whether a specialisation may stand in for a member or an instance of a template.
    pub(super) fn may_be_specialised(&self, outline: &Outline, written: &Written) -> bool {
        let own = &written.declaration;
        let is_templated = own.has(Traits::TEMPLATE) || outline.is_templated(own.scope);
        is_templated
            && outline
                .named(own.key)
                .iter()
                .any(|other| other.kind == own.kind && other.has(Traits::SPECIALISATION) && !other.has(Traits::FRIEND))
    }

    fn written_variable(
        &mut self,
        outline: &Outline,
        written: &Written,
        name: &Name,
        span: Span,
    ) -> Outcome<Option<Term>> {
        let (declaration, identifier) = (&written.declaration, &name.last().identifier);
        let is_field = written.class.is_some() && !declaration.has(Traits::STATIC);
        let Some(context) = self.instance_context(outline, written, name)?.filter(|_| !is_field) else {
            return Ok(None);
        };
        self.require_certain(identifier, declaration, span)?;
        if let Some(constant) = self.constant_in(context.clone(), written, span) {
            return Ok(Some(Term::Value(constant)));
        }
        if !declaration.has(Traits::EXTERN)
            || !outline.path(outline.namespace_around(declaration.scope)).is_empty()
            || declaration.has(Traits::THREAD_LOCAL)
        {
            return Ok(None);
        }
        // A library's variable, which only a symbol or that library's own debug info describes.
        let found = self.find_external_variable(Namespace::global(self.db), identifier);
        if !found.entries.is_empty() {
            return self
                .interpret(found, name, LookupKind::Anything)
                .map(|entity| if let Entity::Term(term) = entity { Some(term) } else { None });
        }
        let ty = outline
            .type_text(declaration)
            .and_then(|text| self.in_context(context, |checker| checker.written_type(&text)));
        let ty = ty.unwrap_or_else(|| Type::opaque(self.db, crate::storage::UNDESCRIBED, None));
        let symbol = crate::storage::symbol_variable(self.db, self.scope, identifier, ty);
        Ok(symbol.map(|symbol| {
            Term::Value(self.object_at(
                ty,
                Step::Variable(symbol.into(), span).into(),
                crate::check::operand::Category::Lvalue,
                span,
            ))
        }))
    }

    /// The value of a constant whose initialiser needs nothing of the running program.
    pub(super) fn written_constant(&mut self, written: &Written, span: Span) -> Option<Operand> {
        let is_certain = self.outline()?.doubt_in(written.declaration.extent()).is_none();
        (is_certain && !written.declaration.has(Traits::TEMPLATE))
            .then(|| self.constant_in(self.context_of(written), written, span))?
    }

    fn constant_in(&mut self, context: Context, written: &Written, span: Span) -> Option<Operand> {
        let (outline, declaration) = (self.outline()?, &written.declaration);
        let may_be_constant = declaration.has(Traits::CONST | Traits::CONSTEXPR) && !declaration.has(Traits::PARAMETER);
        (may_be_constant && !self.may_be_specialised(outline, written) && !outline.is_weak(declaration))
            .then_some(())?;
        let (ty, initialiser) = outline.type_text(declaration).zip(outline.initialiser(declaration))?;
        let has_inlined = self.witness.has_inlined;
        let constant = self.in_context(context, |checker| {
            let value = checker.written_value(&initialiser, span)?;
            let ty = match ty.replace("const", "").trim() {
                "auto" => value.ty.decayed(checker.db).qualified(offsight_grammar::Cv::CONST),
                _ => checker.written_type(&ty)?,
            };
            let ty = if declaration.has(Traits::CONSTEXPR) { ty.qualified(offsight_grammar::Cv::CONST) } else { ty };
            let value = checker.convert(value, ty).and_then(|value| checker.rvalue(value))?;
            let bits =
                crate::plan::folded(&value.step).filter(|_| ty.is_scalar() && ty.cv == offsight_grammar::Cv::CONST);
            let Some(bits) = bits else { return Ok(None) };
            let object = checker.materialise(Operand::constant(ty, bits, span))?;
            Ok(Some(Operand { declared: Some(ty), ..Operand::lvalue(ty, object.step, span).with(Detail::Known(bits)) }))
        });
        self.witness.has_inlined = has_inlined;
        constant.flatten()
    }

    /// An enumerator of an enum that has no debug info. Its type is the one that it promotes to, marked as a stand-in.
    fn written_enumerator(
        &mut self,
        outline: &Outline,
        written: &Written,
        name: &str,
        span: Span,
    ) -> Outcome<Option<Operand>> {
        let Some(id) = written.declaration.inner() else { return Ok(None) };
        let (scope, enumerators) = (outline.scope(id), outline.enumerators(id));
        let mut whole = written.declaration;
        (whole.start, whole.point) = (scope.extent.start, scope.extent.end);
        self.require_certain(name, &whole, span)?;
        let is_declarator = |next: char| next != ';';
        let has_other_name = scope.name.is_empty()
            && outline.text()[scope.extent.end as usize..].trim_start().starts_with(is_declarator);
        if has_other_name || enumerators.len() > MAX_ENUMERATORS || outline.slice(scope.extent).contains("__attribute")
        {
            return Ok(None);
        }
        let context = Context { position: scope.extent.start, ..self.context_of(written) };
        let has_inlined = self.witness.has_inlined;
        let computed = self.in_context(context, |checker| {
            let fixed = (!scope.clause.is_empty())
                .then(|| checker.written_type(&outline.one_line(scope.clause)))
                .transpose()?;
            let (mut previous, mut own, mut fits_int) = (None::<Operand>, None, true);
            for enumerator in &enumerators {
                let value = match (outline.initialiser(enumerator), previous) {
                    (Some(text), _) => checker.written_value(&text, span)?,
                    (None, Some(previous)) => checker.builtin_binary(
                        offsight_grammar::BinaryOp::Add,
                        previous,
                        Operand::constant(Type::INT, 1, span),
                        span,
                    )?,
                    (None, None) => Operand::constant(Type::INT, 0, span),
                };
                let ty = fixed
                    .or_else(|| value.ty.arithmetic().map(Type::from))
                    .or_else(|| checker.promoted_type(&value).map(Type::from));
                let Some(ty) = ty.filter(|ty| ty.is_integral()) else { return Ok(None) };
                let Some(bits) = crate::plan::folded(&checker.standard_convert(value, ty)?.step) else {
                    return Ok(None);
                };
                fits_int &= i32::try_from(bits as i128).is_ok();
                own = if **enumerator == written.declaration { Some(bits) } else { own };
                let (constant, word) =
                    (Operand::constant(ty, bits, span), outline.words(enumerator.declarator).concat());
                checker
                    .witness
                    .context
                    .iter_mut()
                    .for_each(|context| context.bindings.push((word.clone(), Binding::Value(constant.clone()))));
                previous = Some(constant);
            }
            Ok(own.zip(fixed.or(fits_int.then_some(Numeric::INT.into()))))
        });
        self.witness.has_inlined = has_inlined;
        let Some((bits, ty)) = computed.flatten() else { return Ok(None) };
        let spelled = if scope.name.is_empty() { "(unnamed enum)".into() } else { outline.one_line(scope.name) };
        let alias = Alias::UnrecordedEnum(Text::new(self.db, spelled), id);
        Ok(Some(Operand::constant(ty.unqualified().aliased(alias), bits, span)))
    }

    /// Where argument-dependent lookup for `function` goes for an enum that has no debug info.
    pub(in crate::check) fn namespace_of_stand_in(&self, ty: Type, function: &str) -> Option<Namespace> {
        let Some(Alias::UnrecordedEnum(_, scope)) = ty.alias else { return None };
        let outline = self.outline()?;
        if outline.declared_in(outline.scope(scope).parent, Key::of(function)).iter().any(|own| own.has(Traits::FRIEND))
        {
            self.doubt_stand_in(ty, Span::default());
        }
        Some(crate::site::namespace_of(self.db, outline, outline.namespace_around(scope)))
    }

    /// The type of an enum that has no debug info is only a stand-in.
    pub(in crate::check) fn doubt_stand_in(&self, ty: Type, span: Span) {
        if matches!(ty.alias, Some(Alias::UnrecordedEnum(..))) {
            self.doubt(format!("the debug info lacks the type `{}`", self.spell(ty)), span);
        }
    }
}
