//! Declarations, in a namespace, a class or a block.

use super::Parser;
use super::syntax::{Declarator, Name, Specifiers, TypeHead};
use super::tokens::Class;
use crate::{Declaration, DeclarationKind as Kind, Extent, Key, ScopeId, ScopeKind, Traits};

/// How deep namespaces may nest. A lookup passes each several times.
const MAX_NAMESPACES: usize = 128;

/// What the declarators of one declaration share.
struct Shared {
    start: u32,
    specifiers: Extent,
    flags: Traits,
    has_type: bool,
    is_void: bool,
}

impl<'a> Parser<'a> {
    pub(super) fn declarations(&mut self, mut at: usize, end: usize, scope: ScopeId) {
        while at < end {
            at = match self.tokens.at(at) {
                ";" => at + 1,
                "public" | "protected" | "private" => at + 2,
                _ => self.or_unsure(at, end, scope, |parser| parser.declaration(at, scope)),
            };
        }
    }

    /// The index after the `;`, if that is at `at`. A raw excerpt may end anywhere.
    fn after_semicolon(&self, at: usize) -> Option<usize> {
        (self.tokens.at(at) == ";" || at >= self.tokens.len() && self.is_raw).then_some(at + 1)
    }

    pub(super) fn declaration(&mut self, first: usize, scope: ScopeId) -> Option<usize> {
        let at = first + usize::from(self.tokens.at(first) == "__extension__");
        match (self.tokens.at(at), self.tokens.at(at + 1)) {
            ("namespace", _) | ("inline", "namespace") => self.namespace(at, scope),
            ("extern", _) if self.tokens.class(at + 1) == Class::Literal && self.tokens.at(at + 2) == "{" => {
                let linkage = self.open(ScopeKind::Linkage, scope, self.tokens.extent(at, self.tokens.after(at + 2)));
                self.scope(linkage).home = self.home(scope);
                self.scope(linkage).clause = self.tokens.extent(at, at + 2);
                self.declarations(at + 3, self.tokens.close(at + 2), linkage);
                Some(self.tokens.after(at + 2))
            }
            ("extern", _)
                if self.tokens.class(at + 1) == Class::Literal
                    && matches!(self.tokens.at(at + 2), "template" | "namespace") =>
            {
                self.deeper(|parser| parser.declaration(at + 2, scope))
            }
            ("template", "<") => self.template(at, at, scope, Traits::empty()),
            // These declare no name.
            ("static_assert" | "_Static_assert" | "asm" | "__asm" | "__asm__" | "template", _)
            | ("extern", "template") => self.after_semicolon(self.tokens.find_outside(at, &[";"])),
            _ => self.entity(first, at, scope, Traits::empty()),
        }
    }

    fn namespace(&mut self, first: usize, outer: ScopeId) -> Option<usize> {
        let mut is_inline = self.tokens.at(first) == "inline";
        let mut at = self.tokens.after_attributes(first + 1 + usize::from(is_inline));
        if self.tokens.at(at + 1) == "=" {
            let target = self.tokens.name(at + 2)?;
            let value = self.tokens.extent(target.first, target.end);
            self.declare(Declaration { value, point: value.end, ..self.plain(Kind::Namespace, self.home(outer), at) });
            return self.after_semicolon(target.end);
        }
        let open = self.tokens.find_outside(at, &["{", ";"]);
        (self.tokens.at(open) == "{").then_some(())?;
        let (extent, mut scope) = (self.tokens.extent(first, self.tokens.after(open)), outer);
        let parent = |id: &ScopeId| Some(self.tables.scopes.get(id.0 as usize)?.parent);
        let mut depth = std::iter::successors(Some(outer), parent).count();
        loop {
            depth += 1;
            if depth > MAX_NAMESPACES {
                return None;
            }
            let is_named = self.tokens.is_identifier(at);
            self.has_ambiguous_namespace |= is_named && self.namespaces_named(self.home(scope), self.tokens.at(at)) > 1;
            scope = self.open_namespace(scope, is_named.then_some(at), is_inline, extent);
            // g++ rejects a name that fits two namespaces, and clang may open a third. From there on a namespace could
            // hold anything, as after a directive whose namespace is not known.
            if self.has_ambiguous_namespace {
                self.declare(Declaration { key: Key::DIRECTIVE, ..self.plain(Kind::Using, self.home(scope), first) });
            }
            if !is_named || self.tokens.at(at + 1) != "::" {
                break;
            }
            is_inline = self.tokens.at(at + 2) == "inline";
            at += 2 + usize::from(is_inline);
        }
        self.scope(scope).clause = self.tokens.extent(first, open);
        self.declarations(open + 1, self.tokens.close(open), scope);
        Some(self.tokens.after(open))
    }

    /// How many a namespace and its inline namespaces have.
    fn namespaces_named(&self, parent: ScopeId, word: &'a str) -> usize {
        let inline = self.inline_namespaces.iter().filter(|(holder, _)| *holder == parent);
        let inner: usize = inline.map(|(_, home)| self.namespaces_named(*home, word)).sum();
        inner + usize::from(self.namespaces.contains_key(&(parent, word)))
    }

    /// The inline namespaces, innermost first, through which `parent` has a namespace of this name.
    fn way_to_namespace(&self, parent: ScopeId, word: &'a str) -> Option<Vec<ScopeId>> {
        if self.namespaces.contains_key(&(parent, word)) {
            return Some(Vec::new());
        }
        let mut inline = self.inline_namespaces.iter().filter(|(holder, _)| *holder == parent);
        inline.find_map(|(_, home)| Some([self.way_to_namespace(*home, word)?, vec![*home]].concat()))
    }

    fn open_namespace(&mut self, mut outer: ScopeId, name: Option<usize>, is_inline: bool, extent: Extent) -> ScopeId {
        let word = name.map_or("", |name| self.tokens.at(name));
        // `namespace n {` opens an `n` again even if that is inside an inline namespace.
        for home in name.and_then(|_| self.way_to_namespace(self.home(outer), word)).into_iter().flatten().rev() {
            outer = self.open(ScopeKind::Namespace, outer, extent);
            (self.scope(outer).home, self.scope(outer).name) = (home, self.scope(home).name);
        }
        let (opening, parent) = (self.open(ScopeKind::Namespace, outer, extent), self.home(outer));
        let home = *self.namespaces.entry((parent, word)).or_insert(opening);
        self.scope(opening).home = home;
        self.scope(opening).name = name.map_or(Extent::default(), |name| self.tokens.extent(name, name + 1));
        if home == opening {
            self.opened.push(((parent, word), home));
            let own = self.plain(Kind::Namespace, parent, name.unwrap_or(self.tokens.index_at(extent.start)));
            let flags = if is_inline { Traits::INLINE } else { Traits::empty() };
            self.scope(home).flags = flags;
            if is_inline && self.inline_namespaces.len() < super::MAX_INLINE_NAMESPACES {
                self.inline_namespaces.push((parent, home));
            }
            self.declare(Declaration { key: Key::of(word), inner: home, ..own });
            if is_inline || name.is_none() {
                self.declare(Declaration { key: Key::DIRECTIVE, kind: Kind::Using, flags, inner: home, ..own });
            }
        }
        opening
    }

    /// Declares the parameters in the angle brackets at `open`, and gives the index after those.
    pub(super) fn template_parameters(&mut self, open: usize, scope: ScopeId) -> Option<usize> {
        let end = self.tokens.after_angles(open)?;
        for (first, last) in self.tokens.split_commas(open + 1, end - 1) {
            if let (Some(name), is_pack) = self.tokens.template_parameter(first, last)? {
                let flags = if is_pack { Traits::PACK } else { Traits::empty() };
                self.declare(Declaration { flags, ..self.plain(Kind::TemplateParameter, scope, name) });
            }
        }
        Some(end)
    }

    fn template(&mut self, first: usize, keyword: usize, outer: ScopeId, mut flags: Traits) -> Option<usize> {
        let scope = self.open_at(ScopeKind::Template, outer, keyword);
        let mut at = self.template_parameters(keyword + 1, scope)?;
        self.scope(scope).clause = self.tokens.extent(keyword + 2, at - 1);
        flags |= if at == keyword + 3 { Traits::SPECIALISATION } else { Traits::TEMPLATE };
        if self.tokens.at(at) == "requires" {
            at = self.tokens.after_constraint(at + 1)?;
        }
        let end = match self.tokens.at(at) {
            "template" => self.deeper(|parser| parser.template(first, at, scope, flags))?,
            "concept" if self.tokens.is_identifier(at + 1) => {
                self.declare(Declaration { flags, ..self.plain(Kind::Concept, self.home(scope), at + 1) });
                self.after_semicolon(self.tokens.find_outside(at, &[";"]))?
            }
            _ => self.entity(first, at, scope, flags)?,
        };
        Some(self.close(scope, end))
    }

    fn using(&mut self, first: usize, keyword: usize, scope: ScopeId, flags: Traits) -> Option<usize> {
        let (home, start, word) = (self.home(scope), self.tokens.start(first), self.tokens.at(keyword + 1));
        let equals = self.tokens.after_attributes(keyword + 2);
        if self.tokens.at(equals) == "=" {
            let end = self.tokens.find_outside(equals, &[";"]);
            // `using Colour = enum { Red };` declares more than the alias.
            if let Some(head) = self.tokens.specifiers(equals + 1, Some("")).and_then(|specifiers| specifiers.head) {
                self.type_definition(equals + 1, &head, scope, Traits::empty(), false)?;
            }
            let value = self.tokens.extent(equals + 1, end);
            self.declare(Declaration {
                flags,
                start,
                value,
                point: value.end,
                ..self.plain(Kind::Alias, home, keyword + 1)
            });
            return self.after_semicolon(end);
        }
        let mut at = keyword + usize::from(matches!(word, "namespace" | "enum"));
        loop {
            let name = self.tokens.name(at + 1 + usize::from(self.tokens.at(at + 1) == "typename"))?;
            let inherits = name.qualifier.is_some_and(|class| self.tokens.at(class) == self.tokens.at(name.last));
            let key = match word {
                "namespace" => Key::DIRECTIVE,
                "enum" => Key::USING_ENUM,
                _ if inherits && self.kind_of_home(scope) == ScopeKind::Class => Key::CONSTRUCTOR,
                _ => self.tokens.key(&name),
            };
            let value = self.tokens.extent(name.first, name.end);
            self.declare(Declaration {
                key,
                start,
                value,
                point: value.end,
                ..self.plain(Kind::Using, home, name.last)
            });
            at = name.end + usize::from(self.tokens.at(name.end) == "...");
            if self.tokens.at(at) != "," {
                return self.after_semicolon(at);
            }
        }
    }

    /// The name of the class that a scope's declarations are members of. A block stands for a class without a name.
    fn class_name(&self, scope: ScopeId) -> Option<&'a str> {
        let home = &self.tables.scopes[self.home(scope).0 as usize];
        match home.kind {
            // An excerpt may start at a function's name, after the line that has its result.
            ScopeKind::Namespace if self.is_raw => {
                Some(self.tokens.at(self.tokens.find_outside(0, &["("]).wrapping_sub(1)))
            }
            ScopeKind::Namespace => None,
            ScopeKind::Class if !home.name.is_empty() => {
                Some(self.tokens.at(self.tokens.name(self.tokens.index_at(home.name.start))?.last))
            }
            _ => Some(""),
        }
    }

    /// A `using`, a type, or variables and functions. `first` is before any `template <…>`, and `at` after it.
    fn entity(&mut self, first: usize, at: usize, scope: ScopeId, flags: Traits) -> Option<usize> {
        let keyword = self.tokens.after_attributes(at);
        if self.tokens.at(keyword) == "using" {
            return self.using(first, keyword, scope, flags);
        }
        let end = self.simple_declaration(first, at, scope, flags)?;
        if self.tokens.at(end.wrapping_sub(1)) == "}" && self.tokens.at(end) != ";" {
            Some(end)
        } else {
            self.after_semicolon(end)
        }
    }

    /// Gives the index of what ends the last declarator, or that after a function's body.
    pub(super) fn simple_declaration(
        &mut self,
        first: usize,
        at: usize,
        scope: ScopeId,
        flags: Traits,
    ) -> Option<usize> {
        let Specifiers { end, flags: own, has_type, head } = self.tokens.specifiers(at, self.class_name(scope))?;
        let (flags, stands_alone) = (flags | own, self.tokens.at(end) == ";");
        // In `class EXPORT Name {`, the first word is a macro.
        if self.guesses_macros
            && head.is_some_and(|head| head.body.is_none())
            && matches!(self.kind_of_home(scope), ScopeKind::Namespace | ScopeKind::Class)
            && matches!(self.tokens.at(end + 1), "{" | ":" | "final")
        {
            return None;
        }
        if let Some(head) = head.filter(|head| head.body.is_some() || stands_alone && !flags.contains(Traits::FRIEND)) {
            self.type_definition(first, &head, scope, flags, stands_alone)?;
        }
        if stands_alone {
            return Some(end);
        }
        let (start, specifiers) = (self.tokens.start(first), self.tokens.extent(at, end));
        let is_void = self.tokens.at(end - usize::from(end > 0)) == "void";
        let (shared, mut at) = (Shared { start, specifiers, flags, has_type, is_void }, end);
        loop {
            let is_body;
            (at, is_body) = self.init_declarator(at, scope, &shared)?;
            if is_body || self.tokens.at(at) != "," {
                return Some(at);
            }
            at += 1;
        }
    }

    fn structured_binding(&mut self, open: usize, scope: ScopeId, shared: &Shared) -> usize {
        let end = self.initialiser(self.tokens.after(open), scope);
        let (flags, point) = (shared.flags | Traits::PARAMETER, self.tokens.end_before(end));
        for name in (open..self.tokens.close(open)).filter(|at| self.tokens.is_identifier(*at)).collect::<Vec<_>>() {
            self.declare(Declaration { flags, point, ..self.plain(Kind::Variable, self.home(scope), name) });
        }
        end
    }

    /// Reads the initialiser that starts at `at`, if one does, and gives its end.
    fn initialiser(&mut self, at: usize, scope: ScopeId) -> usize {
        let is_member = self.kind_of_home(scope) == ScopeKind::Class;
        let end = match self.tokens.at(at) {
            "=" => self.tokens.find_outside(at + 1, &[",", ";"]),
            ":" if is_member => self.tokens.find_outside(at + 1, &[",", ";"]),
            "{" | "(" => self.tokens.after(at),
            _ => at,
        };
        if end > at && (self.reads_body)(self.tokens.start(at)) {
            self.expression(at, end, scope);
        }
        end
    }

    /// Gives the index after the declarator with its initialiser or body, and whether it had a body.
    fn init_declarator(&mut self, first: usize, scope: ScopeId, shared: &Shared) -> Option<(usize, bool)> {
        let bracket = first + usize::from(matches!(self.tokens.at(first), "&" | "&&"));
        if self.tokens.at(bracket) == "[" && shared.flags.contains(Traits::AUTO) {
            return Some((self.structured_binding(bracket, scope, shared), false));
        }
        let place = self.kind_of_home(scope);
        if self.tokens.at(first) == ":" && place == ScopeKind::Class {
            return Some((self.initialiser(first, scope), false));
        }
        let declarator = self.tokens.declarator(first, true)?;
        let name = declarator.name?;
        let mut flags = shared.flags;
        flags.set(Traits::QUALIFIED, name.is_qualified());
        flags.set(Traits::SPECIALISATION, name.has_arguments || flags.contains(Traits::SPECIALISATION));
        let mut own = Declaration {
            key: self.tokens.key(&name),
            flags,
            start: shared.start,
            specifiers: shared.specifiers,
            declarator: self.tokens.extent(first, declarator.end),
            ..self.plain(Kind::Variable, self.home(scope), name.last)
        };
        let mut value = declarator.end;
        if let Some(open) = declarator.parameters.filter(|_| !flags.contains(Traits::TYPEDEF)) {
            let has_more =
                declarator.end > self.tokens.after(open) || !matches!(self.tokens.at(declarator.end), ";" | ",");
            let is_sure =
                place == ScopeKind::Class || has_more || !shared.has_type || shared.is_void && name.first == first;
            let holds_parameters = if is_sure { Some(true) } else { self.tokens.holds_parameters(open) };
            if holds_parameters.unwrap_or(place == ScopeKind::Namespace) {
                own.flags.set(Traits::MAY_BE_VARIABLE, holds_parameters.is_none());
                return self.function(own, &declarator, scope, shared.has_type);
            }
            (value, own.declarator) = (open, self.tokens.extent(first, open));
        }
        shared.has_type.then_some(())?;
        let end = self.initialiser(value, scope);
        own.value = self.tokens.extent(value, end);
        // Inside its own initialiser a variable has no value yet, so an outer namesake is what people mean.
        own.point = self.tokens.end_before(end);
        own.kind = if flags.contains(Traits::TYPEDEF) { Kind::Alias } else { Kind::Variable };
        self.declare(own);
        Some((end, false))
    }

    fn function(
        &mut self,
        mut own: Declaration,
        declarator: &Declarator,
        scope: ScopeId,
        has_type: bool,
    ) -> Option<(usize, bool)> {
        let (name, open): (Name, usize) = declarator.name.zip(declarator.parameters)?;
        let tail = self.tokens.function_tail(declarator.end)?;
        own.kind = Kind::Function;
        own.declarator.end = self.tokens.end_before(tail.end);
        own.point = own.declarator.end;
        if !has_type && self.tokens.is_identifier(name.last) {
            // A deduction guide is filed as a specialisation of its class.
            own.flags.set(Traits::SPECIALISATION, tail.result.is_some());
            own.key = if tail.result.is_some() { own.key } else { Key::CONSTRUCTOR };
        }
        let Some(body) = self.tokens.function_body(tail.end) else {
            let end = if self.tokens.at(tail.end) == "=" {
                self.tokens.find_outside(tail.end, &[",", ";"])
            } else {
                tail.end
            };
            self.declare(Declaration { value: self.tokens.extent(tail.end, end), ..own });
            return Some((end, false));
        };
        let end = self.tokens.after_body(body);
        own.value = self.tokens.extent(tail.end, end);
        if self.kind_of_home(scope) == ScopeKind::Class {
            own.flags |= Traits::INLINE;
        }
        if (self.reads_body)(own.name) {
            own.inner = self.open(ScopeKind::Function, scope, self.tokens.extent(name.first, end));
            self.scope(own.inner).name = self.tokens.extent(name.first, name.end);
            self.scope(own.inner).flags = own.flags;
            self.parameters(open, own.inner);
            self.expression(tail.end, body, own.inner);
            self.block(body, own.inner);
            self.handlers(self.tokens.after(body), own.inner)?;
        }
        self.declare(own);
        Some((end, true))
    }

    pub(super) fn parameters(&mut self, open: usize, scope: ScopeId) {
        for (first, end) in self.tokens.split_commas(open + 1, self.tokens.close(open)) {
            self.or_unsure(first, end, scope, |parser| {
                let (specifiers, declarator) = parser.tokens.parameter(first)?;
                (declarator.end == end || parser.tokens.at(declarator.end) == "=").then_some(())?;
                if let Some(name) = declarator.name {
                    let flags = specifiers.flags
                        | Traits::PARAMETER
                        | if declarator.is_pack { Traits::PACK } else { Traits::empty() };
                    parser.declare(Declaration { flags, ..parser.plain(Kind::Variable, scope, name.last) });
                }
                Some(end + 1)
            });
        }
    }

    fn type_definition(
        &mut self,
        first: usize,
        head: &TypeHead,
        scope: ScopeId,
        flags: Traits,
        stands_alone: bool,
    ) -> Option<()> {
        let is_enum = self.tokens.at(head.keyword) == "enum";
        let mut flags = flags & (Traits::TEMPLATE | Traits::SPECIALISATION);
        flags.set(Traits::SCOPED, is_enum && matches!(self.tokens.at(head.keyword + 1), "class" | "struct"));
        let mut own = self.plain(
            if is_enum { Kind::Enum } else { Kind::Class },
            self.home(scope),
            head.name.map_or(head.keyword, |name| name.last),
        );
        match head.name {
            Some(name) => {
                flags.set(Traits::QUALIFIED, name.is_qualified());
                flags.set(Traits::SPECIALISATION, name.has_arguments || flags.contains(Traits::SPECIALISATION));
            }
            None => own.key = Key::of(""),
        }
        let outside =
            (head.keyword..head.body.unwrap_or(head.end)).chain(head.end..self.tokens.after_attributes(head.end));
        let stretch = self.packed.partition_point(|(_, end)| *end <= head.keyword);
        let is_packed = { outside }.any(|at| matches!(self.tokens.at(at), "packed" | "__packed__"))
            || self.packed.get(stretch).is_some_and(|(first, _)| *first < head.end);
        flags.set(Traits::PACKED, is_packed);
        own = Declaration {
            flags,
            start: self.tokens.start(first),
            value: self.tokens.extent(head.body.unwrap_or(head.end), head.end),
            ..own
        };
        own.specifiers = self.tokens.extent(head.clause.0, head.clause.1);
        let Some(body) = head.body else {
            self.declare(own);
            return Some(());
        };
        own.inner = self.open(
            if is_enum { ScopeKind::Enum } else { ScopeKind::Class },
            scope,
            self.tokens.extent(head.keyword, head.end),
        );
        let name = head.name.map_or(Extent::default(), |name| self.tokens.extent(name.first, name.end));
        let inner = self.scope(own.inner);
        (inner.name, inner.clause, inner.flags) = (name, own.specifiers, flags);
        self.declare(own);
        let known = self.tables.declarations.len();
        if is_enum {
            self.enumerators(body, own.inner)?;
        } else {
            self.declarations(body + 1, self.tokens.close(body), own.inner);
        }
        if if is_enum { !flags.contains(Traits::SCOPED) } else { head.name.is_none() && stands_alone } {
            // Anonymous members are copied once for each level that they are in.
            let cost = 16 * (self.tables.declarations.len() - known);
            self.tokens.fuel.set(self.tokens.fuel.get().saturating_sub(cost));
            if self.tokens.fuel.get() == 0 {
                return None;
            }
            let members = self.tables.declarations[known..].iter().filter(|member| member.scope == own.inner);
            let extra = if is_enum { Traits::empty() } else { Traits::ANONYMOUS };
            let shared: Vec<_> = members
                .map(|member| Declaration { scope: own.scope, flags: member.flags | extra, ..*member })
                .collect();
            self.tables.declarations.extend(shared);
        }
        Some(())
    }

    fn enumerators(&mut self, open: usize, scope: ScopeId) -> Option<()> {
        for (name, end) in self.tokens.split_commas(open + 1, self.tokens.close(open)) {
            let equals = self.tokens.after_attributes(name + 1);
            (self.tokens.is_identifier(name) && (equals == end || self.tokens.at(equals) == "=")).then_some(())?;
            let (value, point) = (self.tokens.extent(equals, end), self.tokens.end_before(end));
            self.declare(Declaration { value, point, inner: scope, ..self.plain(Kind::Enumerator, scope, name) });
        }
        Some(())
    }
}
