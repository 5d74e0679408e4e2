//! Classes, class templates with their specialisations, and objects.

use super::writer::{ARITHMETIC, Declared, Level, Role, Writer};

impl Writer {
    /// Writes the line of the bases, and gives how each is spelled.
    pub fn bases(&mut self, percent: usize) -> Vec<(String, Vec<Declared>)> {
        let mut bases: Vec<(String, Vec<Declared>)> = Vec::new();
        let here = self.scope.path.clone();
        while bases.len() < 2 && self.random.percent(percent >> (2 * bases.len())) {
            let is_dependent = self.scope.has_t && self.random.percent(70);
            let role = if is_dependent { Role::ClassTemplate } else { Role::Class };
            let is_complete = |own: &Declared| own.role == role && !here.starts_with(&own.qualified());
            let Some(base) = self.choose(is_complete) else { break };
            let path = format!("{}{}::", base.qualified(), if is_dependent { "<int>" } else { "" });
            let spelled = self.spell_fully(&base) + if is_dependent { "<T>" } else { "" };
            if bases.iter().any(|(other, _)| *other == spelled) {
                break;
            }
            bases.push((spelled, self.declared.iter().filter(|own| own.path == path).cloned().collect()));
        }
        if !bases.is_empty() {
            let list: Vec<String> =
                bases.iter().map(|(base, _)| format!("{}{base}", self.maybe(12, "virtual "))).collect();
            self.line(format!(": {}", list.join(", ")));
        }
        for member in bases.iter().flat_map(|(_, members)| members) {
            self.declared.push(Declared { path: here.clone(), ..member.clone() });
        }
        bases
    }

    fn data_member(&mut self) -> Option<()> {
        let (name, ty, number) = (self.fresh(Role::Value)?, self.integer_type(), self.number());
        let kind = self.random.below(if self.scope.is_local { 7 } else { 12 });
        let line = match kind {
            0 => format!("mutable {ty} {name} = {number};"),
            1 => format!("{ty} {name} : 15 = {number};"),
            2 => format!("union {{ {ty} {name} = {number}; }};"),
            3..7 => format!("{ty} {name} = {number};"),
            7..10 => format!("static constexpr {ty} {name} = {};", self.initialiser(name)),
            10 if self.scope.has_t => format!("static constexpr long {name} = sizeof(T) + {number};"),
            _ => format!("static inline {ty} {name} = {number};"),
        };
        self.line(line);
        self.declare(Role::Value, name).needs_object = kind < 7;
        Some(())
    }

    fn constructor(&mut self, class: &str) -> Option<()> {
        let (ty, number) = (ARITHMETIC[self.arithmetic()].0, self.number());
        self.take(&format!("{class}({ty})")).then_some(())?;
        if self.take("()") {
            self.line(format!("{class}() = default;"));
        }
        let explicit = self.maybe(25, "explicit ");
        self.line(match self.scope.is_local || ty != "short" {
            true => format!("{explicit}{class}({ty}) : tag({number}) {{}}"),
            false => format!("template <class U> {explicit}{class}(U *) : tag({number}) {{}}"),
        });
        Some(())
    }

    fn conversion(&mut self) -> Option<()> {
        let (ty, number) = (self.one(&["int", "int", "long", "double", "bool"]), self.number());
        self.take(&format!("operator {ty}")).then_some(())?;
        let (explicit, qualifier) = (self.maybe(20, "explicit "), self.maybe(80, " const"));
        self.line(format!("{explicit}operator {ty}(){qualifier} {{ return {number}; }}"));
        Some(())
    }

    fn using_member(&mut self, bases: &[(String, Vec<Declared>)]) -> Option<()> {
        let (base, members) = bases.get(self.random.below(bases.len()))?;
        let member = members.get(self.random.below(members.len()))?;
        let has_name = matches!(member.role, Role::Value | Role::Function) && !member.is_local;
        (has_name && (self.take(&member.name) || member.role == Role::Function)).then_some(())?;
        self.line(format!("using {base}::{};", member.name));
        Some(())
    }

    pub fn members(&mut self, class: &str, bases: &[(String, Vec<Declared>)], count: usize) {
        for _ in 0..count {
            if !bases.is_empty() && self.random.percent(25) {
                self.using_member(bases);
            }
            _ = match self.random.below(100) {
                0..30 => self.data_member(),
                30..58 => self.function(),
                58..69 => self.operator(),
                69..76 => self.enumeration(),
                76..82 => self.alias(),
                82..89 => self.constructor(class),
                89..96 => self.conversion(),
                96..98 if self.scope.path.len() < 8 => self.class(),
                _ => self.named(Role::Enum).map(|named| self.line(format!("using enum {named};"))),
            };
        }
    }

    /// `head` is what stands before the bases, and `path` is how the class is named from outside.
    pub fn class_with(
        &mut self,
        head: String,
        name: &str,
        path: &str,
        base_percent: usize,
        more: impl FnOnce(&mut Self),
    ) {
        self.group(head, "};", |own| {
            own.inside(Level::Class, path, |own| {
                let (bases, number, count) = (own.bases(base_percent), own.number(), own.random.within(2..=6));
                own.part(format!("{{ int tag = {number};"));
                own.take(name);
                if let Some((base, _)) = bases.first().filter(|_| own.random.percent(15)) {
                    let constructor = base.rsplit("::").next().unwrap_or(base).trim_end_matches("<T>");
                    own.line(format!("using {base}::{constructor};"));
                }
                own.members(name, &bases, count);
                more(own);
            });
        });
    }

    pub fn class(&mut self) -> Option<()> {
        let name = self.fresh(Role::Class)?;
        self.kept_to_the_unit(name, |own| {
            let outer = std::mem::replace(&mut own.definitions, (own.scope.level == Level::Namespace).then(Vec::new));
            own.class_with(format!("struct {name}"), name, name, 45, |_| {});
            for definition in std::mem::replace(&mut own.definitions, outer).unwrap_or_default() {
                own.line(definition);
            }
        });
        let class = self.declare(Role::Class, name).clone();
        if self.scope.level != Level::Class {
            self.object_of(format!("struct {name}"), class.qualified());
        }
        Some(())
    }

    pub fn class_template(&mut self) -> Option<()> {
        let name = self.fresh(Role::ClassTemplate)?;
        self.kept_to_the_unit(name, |own| {
            own.scope.has_t = true;
            own.class_with(format!("template <class T> struct {name}"), name, &format!("{name}<int>"), 35, |own| {
                let (first, second) = (own.number(), own.number());
                own.line(format!("int get() const {{ return {first}; }} static inline const int fixed = {second};"));
            });
            if own.random.percent(30) {
                let head = format!("template <class T> struct {name}<T *>");
                own.class_with(head, name, &format!("{name}<int *>"), 25, |_| {});
            }
            own.scope.has_t = false;
            if own.random.percent(35) {
                own.class_with(format!("template <> struct {name}<long>"), name, &format!("{name}<long>"), 25, |_| {});
            }
        });
        self.declare(Role::ClassTemplate, name);
        let instance = format!("{name}<{}>", self.one(&["int", "int", "long", "int *"]));
        self.object_of(instance.clone(), format!("{}{instance}", self.scope.path))
    }

    fn object_of(&mut self, ty: String, of: String) -> Option<()> {
        let name = self.fresh(Role::Object)?;
        let storage = if self.scope.level == Level::Block { self.maybe(15, "static ") } else { self.linkage(name) };
        let constant = self.maybe(25, "const ");
        self.line(format!("{storage}{constant}{ty} {name}{{}};"));
        self.declare(Role::Object, name).of = of;
        Some(())
    }

    /// An object of a class, or a variable of an enum.
    pub fn object(&mut self) -> Option<()> {
        let role = if self.random.percent(25) { Role::Enum } else { Role::Class };
        let named = self.any(role)?;
        self.object_of(self.spell_fully(&named), named.qualified())
    }
}
