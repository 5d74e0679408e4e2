//! Describes the stop to a compiler: the locals, types and scopes that an expression's words refer to.

use gimli::constants::*;
use offsight_grammar::{Name, Span, parse_expression};
use offsight_source::{DeclarationKind, Key, Outline, ScopeId};
use rustc_hash::FxHashSet;

use crate::check::entity::Entity;
use crate::check::find::{Found, Implied, LookupKind};
use crate::check::operand::Operand;
use crate::check::{Checker, Term};
use crate::names::{self, Namespace, Parent, UNNAMED_NAMESPACE};
use crate::site::namespace_of;
use crate::thunk::{Constant, source_name};
use crate::{
    Code, Db, Diagnostic, Entry, ExpressionTokens, Input, Kind, Mention, Outcome, Scope, Site, Thunk, ThunkInput, Type,
};

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// A namespace inside an unnamed one has no name where one beside that hides it.
fn written(db: &dyn Db, outline: &Outline, namespace: Namespace) -> Option<String> {
    let named = namespace.path(db).iter().filter(|name| *name != UNNAMED_NAMESPACE);
    if named.clone().count() < namespace.path(db).len() {
        let step = |outer: ScopeId, name: &String| {
            outline.find_qualified(outer, offsight_source::Wanted::new(Key::of(name), u32::MAX, true)).first()?.inner()
        };
        named.clone().try_fold(ScopeId::GLOBAL, step).filter(|found| namespace_of(db, outline, *found) == namespace)?;
    }
    named.map(|name| is_identifier(name).then(|| format!("::{name}"))).collect()
}

struct Describer<'a> {
    checker: Checker<'a>,
    site: Site,
    thunk: Thunk,
}

impl Thunk {
    /// The phrase has no macros left.
    pub fn describe(
        db: &dyn Db,
        scope: Scope,
        site: Site,
        written: &ExpressionTokens,
        inputs: &[Input],
    ) -> Outcome<Thunk> {
        let text = written.without_lambdas();
        let mut checker = Checker::of_text(db, scope, &text, inputs);
        checker.witness.site = Some(site);
        let (enclosing, outline) = (scope.enclosing(db), site.unit(db).outline(db));
        let classes = enclosing
            .iter()
            .rev()
            .filter_map(|outer| if let Parent::Class(class) = outer { Some(*class) } else { None });
        let classes: Vec<_> = classes.filter(|class| !class.is_closure(db)).collect();
        let here = outline.scope_at(site.position(db).offset);
        let namespace = namespace_of(db, outline, checker.namespace_around(outline, here));
        let thunk = Thunk {
            written: written.clone(),
            inputs: Vec::new(),
            constants: Vec::new(),
            empty_packs: Vec::new(),
            is_in_kernel: checker.is_in_cpu_kernel(),
            declarations: Vec::new(),
            namespaces: namespace.path(db).iter().map(|name| name.replace(UNNAMED_NAMESPACE, "")).collect(),
            classes: classes.iter().map(|class| source_name(db, (*class).into())).collect(),
            members: Vec::new(),
            object: None,
            local_only: None,
            is_in_template: outline.is_templated(here),
            slots: 0,
            missing: Vec::new(),
        };
        let mut describer = Describer { checker, site, thunk };
        describer.add_parts(&text)?;
        describer.add_words()?;
        describer.add_directives();
        let Describer { checker, mut thunk, .. } = describer;
        thunk.inputs.iter().for_each(|input| super::survey(&input.step, &mut crate::Via::Builtin, &mut thunk.missing));
        let unnamed = classes.iter().zip(&thunk.classes).find(|(_, spelled)| spelled.is_none());
        let local_only = thunk.local_only.clone().or(unnamed.map(|(class, _)| Type::from(*class).spell(db)));
        Ok(Thunk { slots: checker.slots, local_only, ..thunk })
    }
}

impl Describer<'_> {
    fn add_input(&mut self, mention: Mention, operand: Operand, is_in_scope: bool) -> Outcome<()> {
        let db = self.checker.db;
        if operand.ty.class().is_some_and(|class| class.entry(db).is_none()) {
            let message =
                format!("only a model describes `{}`, so compiled code cannot use this value", operand.ty.spell(db));
            return Err(Diagnostic::new(Code::UnknownLayout, message, operand.span)
                .help("write out the expression that made it"));
        }
        let declared = operand.declared.filter(|ty| matches!(mention, Mention::Name(_)) && ty.referent(db).is_some());
        let spelled = self.checker.spelling_of(declared.unwrap_or(operand.ty));
        if spelled.is_none() || matches!(mention, Mention::Element(..)) {
            self.thunk.local_only.get_or_insert_with(|| operand.ty.spell(db));
        }
        // The type of a variable-length array cannot be used in a class.
        let (ty, is_in_scope) = (operand.ty, is_in_scope && !matches!(operand.ty.kind, Kind::Array(_, None)));
        self.thunk.inputs.push(ThunkInput {
            mention,
            ty,
            spelled,
            is_in_scope,
            step: self.checker.materialise(operand)?.step,
        });
        Ok(())
    }

    fn add_parts(&mut self, text: &str) -> Outcome<()> {
        let mut parts = Vec::new();
        // A doubt may have changed how the text was read.
        if let (Ok(expr), None) = self.checker.apart(|checker| parse_expression(text, checker)) {
            self.checker.hoist(&expr, true, self.thunk.is_in_template, &mut parts)?;
        }
        let written = self.thunk.written.clone();
        for (index, word) in written.words() {
            let range = &written.tokens[index].range;
            if let Some(name) =
                word.strip_prefix('$').filter(|_| !parts.iter().any(|part| part.span.range().contains(&range.start)))
            {
                parts.push(self.checker.dollar(name, written.span(index))?);
            }
        }
        parts.into_iter().try_for_each(|part| {
            self.add_input(Mention::Part { range: part.span.range(), is_lvalue: part.is_lvalue() }, part, false)
        })
    }

    fn add_words(&mut self) -> Outcome<()> {
        let written = self.thunk.written.clone();
        let is_in_part = |index: usize| {
            let mut parts = self.thunk.inputs.iter();
            parts.any(|input| matches!(&input.mention, Mention::Part { range, .. } if range.contains(&written.tokens[index].range.start)))
        };
        // A word in a lambda may be declared there, and so need not be usable at the stop.
        let free = written
            .words()
            .filter(|(index, word)| !is_in_part(*index) && written.is_unqualified(*index) && is_identifier(word));
        let mut words: Vec<(&str, Span, bool)> =
            free.map(|(index, word)| (word, written.span(index), !written.is_in_lambda(index))).collect();
        words.sort_by_key(|(_, _, is_needed)| !is_needed);
        // `this` may have been optimised away, so it is passed only if it may be needed.
        let (mut seen, mut may_use_object) = (FxHashSet::default(), false);
        for (word, span, is_needed) in words.into_iter().filter(|(word, ..)| seen.insert(*word)) {
            match self.add_word(word, span) {
                Ok(may_be_member) => may_use_object |= may_be_member,
                Err(refusal) if is_needed => return Err(refusal),
                // It must still hide a global of the same name.
                Err(_) => self.thunk.declarations.push(format!("typedef struct __offsight_absent {word};")),
            }
        }
        let span = self.thunk.span();
        // `Base::size` is a member of `*this` too.
        let mut qualified = written.words().filter(|(index, _)| written.token(index.wrapping_sub(1)) == ":");
        if (may_use_object || qualified.any(|(_, word)| self.checker.may_need_object(word)))
            && let Ok(this) = self.checker.this(span)
            && let Some(class) = this.ty.pointee(self.checker.db)
        {
            self.thunk.object = Some(class.cv);
            self.add_input(Mention::Object, Operand::lvalue(class, this.step, span), true)?;
        }
        Ok(())
    }

    /// Whether what was found is an object of the stopped frame, or of one around it.
    fn is_frames_own(&self, found: &Found) -> bool {
        let db = self.checker.db;
        let is_local = |entry: &Entry| {
            matches!(entry.tag(db), DW_TAG_variable | DW_TAG_formal_parameter)
                && !entry.die(db).is_declaration()
                && matches!(names::parent(db, *entry), Parent::Block(_))
        };
        found.inside.is_some()
            || matches!(found.implied, Some(Implied::Constant(..) | Implied::InOuterFrame { .. }))
            || found.entries.iter().any(is_local)
    }

    fn add_pack(&mut self, name: &Name, elements: &[Found]) -> Outcome<()> {
        let word = &name.last().identifier;
        self.thunk.local_only.get_or_insert_with(|| word.clone());
        self.thunk.empty_packs.extend(elements.is_empty().then(|| word.clone()));
        for (index, element) in elements.iter().enumerate() {
            let value = match self.checker.interpret(element.clone(), name, LookupKind::Anything)? {
                Entity::Field(found) => self.checker.captured(found, name.span())?,
                Entity::Term(Term::Value(value)) => value,
                _ => continue,
            };
            self.add_input(Mention::Element(word.clone(), index), value, true)?;
        }
        Ok(())
    }

    /// Says whether the word may need `this`.
    fn add_word(&mut self, word: &str, span: Span) -> Outcome<bool> {
        let (db, name) = (self.checker.db, Name::simple(word, span));
        if word == "this" || word == "operator" {
            return Ok(true);
        }
        if let Some(slot) = self.checker.slot_of(word, true) {
            let index = self.checker.input(slot, span);
            return self.add_input(Mention::Name(word.to_string()), index, false).map(|()| false);
        }
        let outline = self.site.unit(db).outline(db);
        let in_function = self.checker.declared_in_function(outline, word);
        let found = match self
            .checker
            .apart(|checker| checker.find_unqualified(word, LookupKind::Anything, false, span))
        {
            (Ok(found), doubt) if doubt.is_none() || self.is_frames_own(&found) => found,
            (Err(refusal), _) if !matches!(refusal.code, Code::Ambiguous | Code::NeedsCompiler) => return Err(refusal),
            // The compiler settles it.
            _ => {
                self.thunk.local_only = self.thunk.local_only.take().or(in_function.map(|_| word.into()));
                self.thunk.members.extend(in_function.is_none().then(|| word.to_string()));
                return Ok(in_function.is_none());
            }
        };
        if found.member_of.is_some() {
            self.thunk.members.push(word.to_string());
            return Ok(true);
        }
        let is_variable = in_function.is_some_and(|own| own.kind == DeclarationKind::Variable);
        if let (Some(Implied::Pack(elements)), true) = (&found.implied, is_variable) {
            return self.add_pack(&name, &elements.clone()).map(|()| false);
        }
        let is_object = self.is_frames_own(&found);
        if !is_object && in_function.is_none() {
            return Ok(false);
        }
        let insertion = outline.insertion(self.site.position(db).offset);
        let is_in_scope = in_function.zip(insertion).is_some_and(|(own, place)| own.point <= place.offset);
        let is_imported =
            in_function.is_some_and(|own| matches!(own.kind, DeclarationKind::Using | DeclarationKind::Function));
        let entity = match self.checker.apart(|checker| checker.interpret(found, &name, LookupKind::Anything)) {
            (Ok(Entity::Field(found)), _) => Entity::Term(Term::Value(self.checker.captured(found, span)?)),
            (Err(refusal), _) if is_object => return Err(refusal),
            (Ok(entity), None) if !is_imported => entity,
            _ => return Ok(self.declare_outside(word, in_function.and_then(|own| self.import(own)))),
        };
        let statement = match entity {
            Entity::Namespace(namespace) => {
                written(db, outline, namespace).map(|path| format!("namespace {word} = {path};"))
            }
            Entity::Term(Term::Type(ty)) => self.checker.spelling_of(ty).map(|ty| format!("using {word} = {ty};")),
            Entity::Term(Term::Value(value)) => {
                let is_whole = (value.ty.is_integral() || matches!(value.ty.kind, Kind::Enum(_)))
                    && self.checker.representation(value.ty).size() <= 8;
                let bits = value
                    .known()
                    .filter(|_| is_whole && (value.ty.cv.is_const || !value.is_lvalue()))
                    .map(|bits| bits as u64);
                let spelled = self
                    .checker
                    .spelling_of(value.ty.unqualified())
                    .filter(|_| !value.ty.alias.is_some_and(|alias| alias.is_stand_in()));
                match bits {
                    // An enumerator or a template's parameter is itself at the line.
                    Some(bits) if !value.is_lvalue() => {
                        spelled.map(|ty| format!("static constexpr {ty} {word} = static_cast<{ty}>({bits}ull);"))
                    }
                    Some(bits) if is_in_scope => {
                        self.thunk.local_only = self.thunk.local_only.take().or(spelled.is_none().then(|| word.into()));
                        self.thunk.constants.push(Constant { name: word.into(), spelled, bits });
                        return Ok(false);
                    }
                    _ if !value.is_lvalue() => None,
                    _ => {
                        return self
                            .add_input(Mention::Name(word.to_string()), Operand { span, ..value }, is_in_scope)
                            .map(|()| false);
                    }
                }
            }
            _ => None,
        };
        Ok(self.declare_outside(word, statement))
    }

    /// A block's using-declaration, if it is the name's only one and what it names can be reached from anywhere.
    fn import(&self, declaration: &offsight_source::Declaration) -> Option<String> {
        let outline = self.site.unit(self.checker.db).outline(self.checker.db);
        let first = *outline.words(declaration.value).first()?;
        let is_plain = declaration.kind == DeclarationKind::Using
            && declaration.key != Key::USING_ENUM
            && outline.declared_in(declaration.scope, declaration.key).len() == 1
            && self.checker.declared_in_function(outline, first).is_none();
        is_plain.then(|| format!("using {};", outline.one_line(declaration.value)))
    }

    fn declare_outside(&mut self, word: &str, statement: Option<String>) -> bool {
        match statement {
            Some(statement) => self.thunk.declarations.push(statement),
            None => _ = self.thunk.local_only.get_or_insert_with(|| word.to_string()),
        }
        false
    }

    /// The blocks' using-directives, and their using-declarations of operators, which no word names.
    fn add_directives(&mut self) {
        let (db, here) = (self.checker.db, self.site.position(self.checker.db).offset);
        let outline = self.site.unit(db).outline(db);
        let blocks: Vec<_> = outline
            .outwards(outline.scope_at(here))
            .filter(|(_, scope)| scope.kind == offsight_source::ScopeKind::Block)
            .collect();
        for directive in
            blocks.iter().flat_map(|(id, _)| outline.declared_in(*id, Key::DIRECTIVE)).filter(|own| own.point <= here)
        {
            let path = directive
                .inner()
                .and_then(|named| written(db, outline, namespace_of(db, outline, named)))
                .filter(|path| !path.is_empty());
            self.declare_outside("using namespace", path.map(|path| format!("using namespace {path};")));
        }
        let before =
            blocks.last().map(|(_, scope)| outline.slice(offsight_source::Extent { end: here, ..scope.extent }));
        if before.is_some_and(|text| {
            text.split(';').any(|statement| statement.contains("using ") && statement.contains("::operator"))
        }) {
            self.declare_outside("operator", None);
        }
    }
}
