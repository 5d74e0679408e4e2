//! Describes the stop to a compiler: the locals, types and scopes that an expression's words refer to.

use gimli::constants::*;
use offsight_grammar::{Name, Span, parse_expression};
use rustc_hash::FxHashSet;

use crate::check::entity::Entity;
use crate::check::find::{Implied, Wanted};
use crate::check::operand::Operand;
use crate::check::{Checker, Term};
use crate::names::{Namespace, Parent, UNNAMED_NAMESPACE};
use crate::thunk::source_name;
use crate::{
    Code, Db, Diagnostic, Entry, Input, Kind, Mention, Outcome, Phrase, Scope, Thunk, ThunkInput, scope, templates,
};

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_numeric()) && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn written(db: &dyn Db, namespace: Namespace) -> Option<String> {
    let named = namespace.path(db).iter().filter(|name| *name != UNNAMED_NAMESPACE);
    named.map(|name| is_identifier(name).then(|| format!("::{name}"))).collect()
}

struct Describer<'a> {
    checker: Checker<'a>,
    /// The function's blocks and those around a lambda, innermost first.
    blocks: Vec<Entry>,
    thunk: Thunk,
}

impl Thunk {
    /// `macros` says of a word whether it is a macro, and which other words it may expand to.
    pub fn describe(
        db: &dyn Db,
        scope: Scope,
        phrase: &Phrase,
        inputs: &[Input],
        macros: &dyn Fn(&str) -> Option<Vec<String>>,
    ) -> Outcome<Thunk> {
        let text = phrase.without_lambdas();
        let checker = Checker::of_text(db, scope, &text, inputs);
        let enclosing = scope.enclosing(db);
        let outer =
            enclosing.iter().filter_map(|outer| if let Parent::Block(block) = outer { Some(*block) } else { None });
        let blocks: Vec<Entry> = scope.blocks(db).iter().rev().copied().chain(outer).collect();
        let classes = enclosing
            .iter()
            .rev()
            .filter_map(|outer| if let Parent::Class(class) = outer { Some(*class) } else { None });
        let classes: Vec<_> = classes.filter(|class| !class.is_closure(db)).collect();
        let namespace =
            enclosing.iter().find_map(|outer| if let Parent::Namespace(own) = outer { Some(*own) } else { None });
        let namespace = namespace.unwrap_or(Namespace::global(db));
        if written(db, namespace).is_none() {
            return Err(Diagnostic::new(
                Code::Unsupported,
                "the function's namespace has no name in C++",
                Span::default(),
            ));
        }
        let thunk = Thunk {
            phrase: phrase.clone(),
            inputs: Vec::new(),
            declarations: Vec::new(),
            namespaces: namespace.path(db).iter().map(|name| name.replace(UNNAMED_NAMESPACE, "")).collect(),
            classes: classes.iter().map(|class| source_name(db, (*class).into())).collect(),
            members: Vec::new(),
            object: None,
            local_only: None,
            is_in_template: classes.iter().any(|class| class.is_templated(db))
                || blocks
                    .iter()
                    .any(|block| block.tag(db) != DW_TAG_lexical_block && templates::is_instance(db, *block)),
            slots: 0,
            missing: Vec::new(),
            assumed: Vec::new(),
        };
        let mut describer = Describer { checker, blocks, thunk };
        describer.add_parts(&text, &|word| macros(word).is_some())?;
        describer.add_words(macros)?;
        describer.add_directives();
        let Describer { checker, mut thunk, .. } = describer;
        thunk.inputs.iter().for_each(|input| super::survey(&input.step, &mut crate::Via::Builtin, &mut thunk.missing));
        let unnamed = classes.iter().zip(&thunk.classes).find(|(_, spelled)| spelled.is_none());
        let unnamed = unnamed.map(|(class, _)| crate::Type::from(*class).spell(db));
        let local_only = thunk.local_only.clone().or(unnamed);
        Ok(Thunk { slots: checker.slots, assumed: checker.assumed, local_only, ..thunk })
    }
}

impl Describer<'_> {
    fn add_input(&mut self, mention: Mention, operand: Operand) -> Outcome<()> {
        let db = self.checker.db;
        if operand.ty.class().is_some_and(|class| class.entry(db).is_none()) {
            let message =
                format!("only a model describes `{}`, so compiled code cannot use this value", operand.ty.spell(db));
            return Err(Diagnostic::new(Code::UnknownLayout, message, operand.span)
                .help("write out the expression that made it"));
        }
        let declared = operand.declared.filter(|ty| matches!(mention, Mention::Name(_)) && ty.referent(db).is_some());
        let spelled = source_name(db, declared.unwrap_or(operand.ty));
        if spelled.is_none() {
            self.thunk.local_only.get_or_insert_with(|| operand.ty.spell(db));
        }
        let ty = operand.ty;
        self.thunk.inputs.push(ThunkInput { mention, ty, spelled, step: self.checker.materialise(operand)?.step });
        Ok(())
    }

    fn add_parts(&mut self, text: &str, is_macro: &dyn Fn(&str) -> bool) -> Outcome<()> {
        let mut parts = Vec::new();
        if let Ok(expr) = parse_expression(text, &mut self.checker)
            && !self.checker.needs_mutable(&expr)
        {
            self.checker.hoist(&expr, true, is_macro, &mut parts)?;
        }
        let phrase = self.thunk.phrase.clone();
        for (index, word) in phrase.words() {
            let range = &phrase.tokens[index].range;
            if let Some(name) =
                word.strip_prefix('$').filter(|_| !parts.iter().any(|part| part.span.range().contains(&range.start)))
            {
                parts.push(self.checker.dollar(name, phrase.span(index))?);
            }
        }
        parts.into_iter().try_for_each(|part| {
            self.add_input(Mention::Part { range: part.span.range(), is_lvalue: part.is_lvalue() }, part)
        })
    }

    fn add_words(&mut self, macros: &dyn Fn(&str) -> Option<Vec<String>>) -> Outcome<()> {
        let phrase = self.thunk.phrase.clone();
        let is_in_part = |index: usize| {
            let mut parts = self.thunk.inputs.iter();
            parts.any(|input| matches!(&input.mention, Mention::Part { range, .. } if range.contains(&phrase.tokens[index].range.start)))
        };
        // A word in a lambda or a macro may be declared there, and so need not be usable at the stop.
        let mut words: Vec<(String, Span, bool)> = Vec::new();
        for (index, word) in phrase.words().filter(|(index, _)| !is_in_part(*index)) {
            let span = phrase.span(index);
            words.extend(phrase.is_unqualified(index).then(|| (word.to_string(), span, !phrase.is_in_lambda(index))));
            words.extend(macros(word).into_iter().flatten().map(|word| (word, span, false)));
        }
        words.sort_by_key(|(_, _, is_needed)| !is_needed);
        // `this` may have been optimised away, so it is passed only if it may be needed.
        let is_called = |word: &str| {
            let mut uses = phrase.words().filter(|(_, own)| *own == word).peekable();
            let is_keyword = word.ends_with("_cast")
                || ["sizeof", "alignof", "decltype", "if", "for", "while", "return"].contains(&word);
            !is_keyword
                && (uses.peek().is_none() || uses.any(|(index, _)| ["(", "<"].contains(&phrase.token(index + 1))))
        };
        let (mut seen, mut may_use_object) = (FxHashSet::default(), false);
        for (word, span, is_needed) in
            words.iter().filter(|(word, ..)| is_identifier(word) && seen.insert(word.clone()))
        {
            match self.add_word(word, *span) {
                Ok(may_be_member) => {
                    may_use_object |=
                        may_be_member && (word == "this" || self.thunk.members.contains(word) || is_called(word))
                }
                Err(refusal) if *is_needed => return Err(refusal),
                // It must still hide a global of the same name.
                Err(_) => self.thunk.declarations.push(format!("typedef struct __offsight_absent {word};")),
            }
        }
        let span = self.thunk.span();
        if may_use_object
            && let Ok(this) = self.checker.this(span)
            && let Some(class) = this.ty.pointee(self.checker.db)
        {
            self.thunk.object = Some(class.cv);
            self.add_input(Mention::Object, Operand::lvalue(class, this.step, span))?;
        }
        Ok(())
    }

    /// Says whether the word may need `this`.
    fn add_word(&mut self, word: &str, span: Span) -> Outcome<bool> {
        let (db, name) = (self.checker.db, Name::simple(word, span));
        let declared_by = self.checker.scope.declared_by(db);
        let local = self.blocks.iter().find_map(|block| {
            let block = scope::block(db, *block);
            let is_visible = |entry: &&Entry| block.lines.get(entry).is_none_or(|line| *line <= declared_by);
            block.names.get(word)?.iter().find(is_visible).copied()
        });
        if word == "this" {
            return Ok(true);
        }
        let found = match self.checker.find_unqualified(word, Wanted::Anything, false, span) {
            // It is in two bases, and the source may choose one.
            Err(refusal) if refusal.code == Code::Ambiguous => {
                self.thunk.members.push(word.to_string());
                return Ok(true);
            }
            found => found?,
        };
        let is_parameter = matches!(found.implied, Some(Implied::Argument(_))) && found.member_of.is_none();
        if local.is_none() && found.inside.is_none() && !is_parameter {
            self.thunk.members.extend(found.member_of.is_some().then(|| word.to_string()));
            let is_outside = |entry: &Entry| entry.tag(db) != DW_TAG_subprogram;
            return Ok(found.member_of.is_some() || !found.entries.iter().any(is_outside));
        }
        let imported = local.filter(|entry| entry.die(db).has(DW_AT_import)).and(found.entries.first().copied());
        let statement = match (imported, self.checker.interpret(found, &name, Wanted::Anything)) {
            (_, Ok(Entity::Namespace(namespace))) => {
                written(db, namespace).map(|path| format!("namespace {word} = {path};"))
            }
            (Some(target), _) => match crate::names::parent(db, target) {
                Parent::Namespace(namespace) => written(db, namespace).map(|path| format!("using {path}::{word};")),
                _ => None,
            },
            (_, Ok(Entity::Term(Term::Type(ty)))) => source_name(db, ty).map(|ty| format!("using {word} = {ty};")),
            (_, Ok(Entity::Functions(_))) => None,
            _ => {
                let Term::Value(value) = self.checker.name(&name)? else { return Ok(false) };
                let is_whole = value.ty.is_integral() || matches!(value.ty.kind, Kind::Enum(_));
                let is_constant = is_whole && (value.ty.cv.is_const || !value.is_lvalue());
                let bits = value.known().filter(|_| is_constant && self.checker.representation(value.ty).size() <= 8);
                let Some(bits) = bits else {
                    return self.add_input(Mention::Name(word.to_string()), Operand { span, ..value }).map(|()| false);
                };
                let ty = source_name(db, value.ty.unqualified());
                ty.map(|ty| format!("static constexpr {ty} {word} = static_cast<{ty}>({}ull);", bits as u64))
            }
        };
        match statement {
            Some(statement) => self.thunk.declarations.push(statement),
            None => _ = self.thunk.local_only.get_or_insert_with(|| word.to_string()),
        }
        Ok(false)
    }

    fn add_directives(&mut self) {
        let (db, declared_by) = (self.checker.db, self.checker.scope.declared_by(self.checker.db));
        let directives = self.blocks.iter().flat_map(|block| &scope::block(db, *block).directives);
        let paths =
            directives.filter(|(line, _)| *line <= declared_by).filter_map(|(_, namespace)| written(db, *namespace));
        self.thunk
            .declarations
            .extend(paths.filter(|path| !path.is_empty()).map(|path| format!("using namespace {path};")));
    }
}
