//! Functions and operators, in namespaces and in classes.

use super::writer::{ARITHMETIC, Level, Role, Takes, Writer};

struct Parameter {
    ty: String,
    takes: Takes,
}

impl Writer {
    fn own_type_parameter(&mut self) -> Option<Parameter> {
        let role = if self.random.percent(30) { Role::Enum } else { Role::Class };
        let named = self.any(role)?;
        let name = if self.random.percent(70) { self.spell_fully(&named) } else { self.spell(&named) };
        let ty = match self.random.below(6) {
            _ if role == Role::Enum => name,
            0 => name,
            1 => format!("{name} &"),
            _ => format!("const {name} &"),
        };
        Some(Parameter { ty, takes: Takes::Named(named.qualified()) })
    }

    fn parameter(&mut self) -> Parameter {
        let index = self.arithmetic();
        let (ty, takes) = (ARITHMETIC[index].0, Takes::Arithmetic(index));
        match self.random.below(20) {
            0..5 if let Some(own) = self.own_type_parameter() => own,
            5 => Parameter { ty: self.one(&["int *", "const int *", "const void *"]).into(), takes: Takes::Pointer },
            6 => Parameter { ty: format!("const {ty} &"), takes },
            7 => Parameter { ty: format!("{ty} {}", self.one(&["&", "&&"])), takes },
            8 => Parameter { ty: self.integer_type(), takes },
            _ => Parameter { ty: ty.into(), takes },
        }
    }

    /// `f` calls nothing, `g` may call `f`, and `h` may call both, so that nothing recurses.
    fn body(&mut self, name: &str, parameter: Option<&str>) -> String {
        let mut value = self.number().to_string();
        let earlier = self.choose(|own| own.role == Role::Function && own.name.as_str() < name && !own.needs_object);
        match (self.random.below(10), parameter, earlier) {
            (0..3, ..) if let Some(other) = self.named(Role::Value) => value = format!("{value} + (int){other}"),
            (3..6, Some(parameter), _) => value = format!("{value} + (int){parameter}"),
            (6, _, Some(earlier)) => value = format!("{value} + {}{}", self.spell(&earlier), self.literals(&earlier)),
            _ => {}
        }
        if self.random.percent(8) {
            format!("{{ long r = {value}; return r; }}")
        } else {
            format!("{{ return {value}; }}")
        }
    }

    pub fn function(&mut self) -> Option<()> {
        let (name, is_member) = (self.one(Role::Function.names()), self.scope.level == Level::Class);
        let count = *self.random.pick(&[0, 1, 1, 1, 1, 1, 2, 2]);
        let mut parameters: Vec<Parameter> = (0..count).map(|_| self.parameter()).collect();
        let mut header = "";
        if count > 0 && !self.scope.is_local && self.random.percent(20) {
            let ty = self.one(&["U", "U", "const U &", "U &&", "U *", "U &"]);
            parameters[0] =
                Parameter { ty: ty.into(), takes: if ty == "U *" { Takes::Pointer } else { Takes::Anything } };
            header = match self.random.below(8) {
                0 => "template <class U> requires (sizeof(U) > 4) ",
                1 => "template <class U, int = 0> ",
                _ => "template <class U> ",
            };
        }
        let is_static = is_member && self.random.percent(25);
        let qualifier = if is_member && !is_static { self.one(&[" const", " const", ""]) } else { "" };
        let types: Vec<&str> = parameters.iter().map(|own| own.ty.as_str()).collect();
        let key = format!("{name}({}){qualifier}", types.join(", "));
        self.take(&key).then_some(())?;
        self.take(name);
        let first = self.random.below(Role::Value.names().len() - 1);
        let names = &Role::Value.names()[first..];
        let mut list: Vec<String> = types.iter().zip(names).map(|(ty, name)| format!("{ty} {name}")).collect();
        let plain = list.join(", ");
        let mut takes: Vec<Takes> = parameters.iter().map(|own| own.takes.clone()).collect();
        let is_number = matches!(takes.last(), Some(Takes::Arithmetic(_))) && !types[count - 1].ends_with('&');
        if is_number && self.random.percent(30) {
            list[count - 1] += &format!(" = {}", self.initialiser(names[count - 1]));
            takes.truncate(count - self.random.below(4).min(1));
        }
        let specifier = match is_member {
            true if is_static => "static ",
            true => self.maybe(if header.is_empty() { 8 } else { 0 }, "virtual "),
            false => self.linkage(&key),
        };
        let result = if specifier == "virtual " { "int" } else { self.one(&["int", "int", "long", "auto"]) };
        let (head, body) =
            (format!("{header}{specifier}{result} {name}"), self.body(name, is_number.then(|| names[count - 1])));
        let list = list.join(", ");
        match self.random.below(30) {
            0 if specifier != "virtual " => self.line(format!("{head}({list}){qualifier} = delete;")),
            1..5 if !is_member => self.group(format!("{head}({list});"), &format!("{head}({plain}) {body}"), |_| {}),
            5 if !is_member => self.group(format!("{head}({plain}) {body}"), &format!("{head}({list});"), |_| {}),
            6..12 if is_member && self.definitions.is_some() && header.is_empty() && result != "auto" => {
                self.line(format!("{head}({list}){qualifier};"));
                let class = self.scope.path.rsplit("::").nth(1).unwrap_or_default();
                let definition = format!("inline {result} {class}::{name}({plain}){qualifier} {body}");
                self.definitions.iter_mut().for_each(|all| all.push(definition.clone()));
            }
            _ => self.line(format!("{head}({list}){qualifier} {body}")),
        }
        if count == 1 && types[0] == "U" && !is_member && result != "auto" && self.random.percent(50) {
            let number = self.number();
            self.line(format!("template <> inline {result} {name}<long>(long) {{ return {number}; }}"));
        }
        if !is_member && header.is_empty() && result != "auto" {
            self.redeclarable.push((self.scope.path.clone(), name, format!("{result} {name}({plain});")));
        }
        let declared = self.declare(Role::Function, name);
        (declared.takes, declared.needs_object) = (takes, is_member && !is_static);
        declared.is_template = !header.is_empty();
        Some(())
    }

    /// In a class it is a member, or a friend that only argument-dependent lookup finds.
    pub fn operator(&mut self) -> Option<()> {
        let class = self.scope.path.trim_end_matches(':').to_string();
        let is_in_class = self.scope.level == Level::Class;
        let left = match is_in_class {
            true => {
                let name = class.rsplit("::").next()?.split('<').next()?;
                Parameter { ty: format!("const {name} &"), takes: Takes::Named(class.clone()) }
            }
            false => self.own_type_parameter()?,
        };
        let right = match self.random.below(8) {
            0..3 => Parameter { ty: left.ty.clone(), takes: left.takes.clone() },
            3 if !self.scope.is_local => Parameter { ty: "auto".into(), takes: Takes::Anything },
            _ => self.parameter(),
        };
        let is_friend = is_in_class && !self.scope.is_local && self.random.percent(55);
        let is_named = is_friend && self.random.percent(45);
        let role = if is_named { Role::Function } else { Role::Operator };
        let symbol = self.one(role.names());
        let name = if is_named { symbol.into() } else { format!("operator{symbol}") };
        let (result, value) = match symbol {
            "==" => ("bool", self.one(&["true", "false"]).to_string()),
            "<=>" => ("int", self.one(&["-1", "0", "1"]).to_string()),
            _ => ("int", self.number().to_string()),
        };
        let key = format!("{name}({}, {})", left.ty, right.ty);
        self.take(&key).then_some(())?;
        let head = match (is_in_class, is_friend) {
            (true, true) => format!("friend {result} {key}"),
            (true, false) => format!("{result} {name}({}) const", right.ty),
            _ => format!("{}{result} {key}", self.linkage(&key)),
        };
        self.line(format!("{head} {{ return {value}; }}"));
        let declared = self.declare(role, symbol);
        (declared.takes, declared.is_local) = (vec![left.takes, right.takes], true);
        Some(())
    }
}
