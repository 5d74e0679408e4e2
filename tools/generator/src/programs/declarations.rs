//! Namespaces, variables, enums, aliases, templates of those, `using` and macros.

use super::text::File;
use super::writer::{ARITHMETIC, Level, Role, Takes, Writer};

impl Writer {
    pub fn namespace_items(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            _ = match self.random.below(100) {
                0..18 => self.variable(),
                18..43 => self.function(),
                43..54 => self.class(),
                54..59 => self.class_template(),
                59..66 => self.enumeration(),
                66..70 => self.alias(),
                70..73 => self.small_template(),
                89..91 => self.member_specialisation(),
                73..79 => self.operator(),
                79..85 => self.using(),
                85..87 => self.object(),
                87..89 => self.macro_of_its_own(),
                _ if depth < 2 => self.namespace(depth),
                _ => self.variable(),
            };
        }
    }

    pub fn namespace(&mut self, depth: usize) -> Option<()> {
        let count = self.random.within(2..=7);
        let items = |own: &mut Self| own.namespace_items(count, depth + 1);
        match self.random.below(10) {
            0 => self.transparent_namespace(true, items),
            1 if self.file != File::Shared => self.transparent_namespace(false, items),
            _ => {
                let name = self.namespace_name();
                self.declare(Role::Namespace, name);
                self.group(format!("namespace {name} {{"), "}", |own| own.inside(Level::Namespace, name, items));
            }
        }
        Some(())
    }

    pub fn integer_type(&mut self) -> String {
        let alias = self.random.percent(12).then(|| self.named(Role::Alias)).flatten();
        alias.unwrap_or_else(|| self.one(&["int", "int", "int", "long", "unsigned", "short"]).into())
    }

    /// A number, or a sum with another name, which must be looked up where it is written.
    pub fn initialiser(&mut self, own: &str) -> String {
        let number = self.number();
        match self.any(Role::Value).filter(|other| other.name != own && !other.needs_object) {
            Some(other) if self.random.percent(25) => format!("{} + {number}", self.spell(&other)),
            _ => number.to_string(),
        }
    }

    /// What keeps a definition at namespace scope from clashing with the other unit's.
    pub fn linkage(&mut self, key: &str) -> &'static str {
        match self.file {
            _ if self.clashes(key) => "static ",
            File::Shared => self.one(&["inline ", "inline ", "static "]),
            _ => self.one(&["", "", "static ", "inline "]),
        }
    }

    pub fn variable(&mut self) -> Option<()> {
        let (name, ty) = (self.fresh(Role::Value)?, self.integer_type());
        let (linkage, value) = (self.linkage(name), self.initialiser(name));
        let line = match self.random.below(12) {
            0..3 => format!("constexpr {ty} {name} = {value};"),
            3..5 => format!("const {ty} {name} = {value};"),
            5 => format!("{linkage}constexpr auto {name} = {}{};", self.number(), self.one(&["", "L", "u", ".5"])),
            6 => format!("{linkage}{ty} {name}({});", self.number()),
            _ => {
                self.redeclarable.push((self.scope.path.clone(), name, format!("extern {ty} {name};")));
                format!("{linkage}{ty} {name} = {};", self.number())
            }
        };
        self.line(line);
        self.declare(Role::Value, name);
        Some(())
    }

    /// Types with linkage must be the same in both units.
    pub fn kept_to_the_unit(&mut self, key: &str, body: impl FnOnce(&mut Self)) {
        if self.clashes(key) { self.group("namespace {", "}", body) } else { body(self) }
    }

    pub fn enumeration(&mut self) -> Option<()> {
        let name = if self.random.percent(25) { "" } else { self.fresh(Role::Enum)? };
        let is_scoped = !name.is_empty() && self.random.percent(35);
        let fixed = self.one(&["", "", "", " : unsigned", " : long", " : short", " : unsigned long"]);
        let (of, mut enumerators) = (format!("{}{name}", self.scope.path), Vec::new());
        let mut add = |own: &mut Self| {
            for _ in 0..own.random.within(1..=2) {
                let Some(enumerator) = own.fresh(Role::Value) else { break };
                let is_counted = !enumerators.is_empty() && own.random.percent(40);
                let value = if is_counted { String::new() } else { format!(" = {}", own.initialiser(enumerator)) };
                enumerators.push(format!("{enumerator}{value}"));
                own.declare(Role::Value, enumerator).of = of.clone();
            }
        };
        if is_scoped {
            self.inside(Level::Class, name, add)
        } else {
            add(self)
        }
        let line =
            format!("enum {}{name}{fixed} {{ {} }};", if is_scoped { "class " } else { "" }, enumerators.join(", "));
        self.kept_to_the_unit(name, |own| own.line(line));
        if !name.is_empty() {
            self.declare(Role::Enum, name);
        }
        Some(())
    }

    pub fn type_argument(&mut self) -> String {
        let named = match self.random.below(12) {
            0 => self.named(Role::Class),
            1 => self.named(Role::Alias),
            2 => self.named(Role::Enum),
            3 if self.scope.has_t => Some("T".into()),
            _ => None,
        };
        named.unwrap_or_else(|| self.one(&["int", "int", "long", "long", "char", "int *", "const int"]).into())
    }

    pub fn alias(&mut self) -> Option<()> {
        let name = self.fresh(Role::Alias)?;
        let ty = match self.random.below(8) {
            0 => self.named(Role::Alias)?,
            1 => format!("decltype({} + 0)", self.named(Role::Value)?),
            2 if self.scope.has_t => "T".into(),
            _ => self.one(&["int", "long", "short", "unsigned", "unsigned short", "long long"]).into(),
        };
        let line =
            if self.random.percent(50) { format!("using {name} = {ty};") } else { format!("typedef {ty} {name};") };
        self.line(line);
        self.declare(Role::Alias, name);
        Some(())
    }

    fn small_template(&mut self) -> Option<()> {
        if self.random.percent(30) {
            let (name, ty) = (self.fresh(Role::AliasTemplate)?, self.one(&["T", "T *", "long", "T[3]"]));
            self.line(format!("template <class T> using {name} = {ty};"));
            self.declare(Role::AliasTemplate, name);
            return Some(());
        }
        if self.random.percent(35) {
            let (name, constant) = (self.one(Role::Function.names()), self.one(Role::Value.names()));
            let (linkage, value) = (self.linkage(&format!("{name}<N>")), self.initialiser(constant));
            (self.take(&format!("{name}<N>"))).then_some(())?;
            let header = format!("template <int {constant} = {value}>");
            self.line(format!("{header} {linkage}constexpr int {name}(char) {{ return {constant}; }}"));
            let declared = self.declare(Role::Function, name);
            (declared.takes, declared.is_template) = (vec![Takes::Arithmetic(4)], true);
            return Some(());
        }
        let name = self.fresh(Role::VariableTemplate)?;
        self.kept_to_the_unit(name, |own| {
            let value = own.initialiser(name);
            own.line(format!("template <class T> constexpr long {name} = sizeof(T) + {value};"));
            for (header, pattern) in [("", "long"), ("class T", "T *")] {
                if own.random.percent(40) {
                    let number = own.number();
                    own.line(format!("template <{header}> inline constexpr int {name}<{pattern}> = {number};"));
                }
            }
        });
        self.declare(Role::VariableTemplate, name);
        Some(())
    }

    /// Gives one member of one instance another value than its template does.
    fn member_specialisation(&mut self) -> Option<()> {
        let (here, number) = (self.scope.path.clone(), self.number());
        // Anywhere else, the units could disagree on it.
        (self.file == File::Shared).then_some(())?;
        let template = self.choose(|own| own.role == Role::ClassTemplate && own.path == here)?.name;
        self.line(format!("template <> inline int {template}<char>::get() const {{ return {number}; }}"));
        self.line(format!("template <> inline const int {template}<int>::fixed = {number};"));
        Some(())
    }

    pub fn using(&mut self) -> Option<()> {
        let here = self.scope.path.clone();
        match self.random.below(10) {
            0..3 => {
                let namespace = self.named(Role::Namespace)?;
                self.line(format!("using namespace {namespace};"));
            }
            3 => {
                let named = self.named(Role::Enum)?;
                self.line(format!("using enum {named};"));
            }
            4 if self.scope.level == Level::Block => {
                let (target, name) = (self.named(Role::Namespace)?, self.fresh(Role::Namespace)?);
                self.line(format!("namespace {name} = {target};"));
            }
            _ => {
                let is_in_block = self.scope.level == Level::Block;
                let mut named = self.choose(|own| {
                    let is_in_namespace = own.path.split("::").all(|name| ["", "n", "m", "p"].contains(&name));
                    let has_name = !matches!(own.role, Role::Namespace | Role::Operator);
                    is_in_namespace && has_name && !own.is_local && (is_in_block || own.path != here)
                })?;
                (self.take(&named.name) || named.role == Role::Function).then_some(())?;
                self.line(format!("using ::{};", named.qualified()));
                (named.path, named.is_local) = (here, is_in_block);
                self.declared.push(named);
            }
        }
        Some(())
    }

    /// A macro whose name nothing else has.
    pub fn macro_of_its_own(&mut self) -> Option<()> {
        let (name, value) = (self.one(&["K", "L"]), self.initialiser(""));
        self.group(format!("#undef {name}"), &format!("#define {name} ({value})"), |_| {});
        let declared = self.declare(Role::Value, name);
        (declared.path, declared.is_local) = (String::new(), true);
        Some(())
    }

    /// A macro that hides a declared name while `body` is written.
    pub fn hiding_macro(&mut self, body: impl FnOnce(&mut Self)) {
        let (number, is_function) = (self.number(), self.random.percent(35));
        let name = self.one(if is_function { Role::Function } else { Role::Value }.names());
        let definition = match self.random.below(3) {
            _ if is_function => format!("(p, ...) ((p) + {number} __VA_OPT__(+ 1))"),
            0 => format!(" ({name} + {number})"),
            1 => format!(" ::{}", self.one(Role::Value.names())),
            _ => format!(" {number}"),
        };
        self.line(format!("#define {name}{definition}"));
        body(self);
        self.line(format!("#undef {name}"));
    }

    pub fn arithmetic(&mut self) -> usize {
        self.random.below(ARITHMETIC.len()).min(self.random.below(ARITHMETIC.len() + 2))
    }
}
