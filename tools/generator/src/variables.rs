//! Descriptions of variables, and the patterns that read them.

use crate::Kind;
use crate::operators::FLOATS;
use crate::precedence::around;

/// A variable's type. Describe a reference as what it refers to, and a union by its active member.
#[derive(Clone, Debug)]
pub struct Type(Shape);

#[derive(Clone, Debug)]
enum Shape {
    Arithmetic(String),
    BitField,
    Enum { name: String, scoped: bool, enumerators: Vec<String> },
    Array(Box<Type>, usize),
    Pointer { to: Box<Type>, before: usize, from: usize },
    Class(Class),
}

impl Type {
    /// An arithmetic type, by its own name and not a typedef's: `unsigned long`, `long double`.
    pub fn arithmetic(name: &str) -> Self {
        Self(Shape::Arithmetic(name.into()))
    }

    /// A bit-field of an integer type.
    pub fn bit_field() -> Self {
        Self(Shape::BitField)
    }

    /// An unscoped enum. Leave out one whose `unsigned int` or `unsigned long` is written out: debug info does not
    /// record that, and it decides how the enum promotes.
    pub fn unscoped_enum(name: &str, enumerators: &[&str]) -> Self {
        Self::enumeration(name, false, enumerators)
    }

    pub fn scoped_enum(name: &str, enumerators: &[&str]) -> Self {
        Self::enumeration(name, true, enumerators)
    }

    fn enumeration(name: &str, scoped: bool, enumerators: &[&str]) -> Self {
        let enumerators = enumerators.iter().map(|enumerator| format!("{name}::{enumerator}")).collect();
        Self(Shape::Enum { name: name.into(), scoped, enumerators })
    }

    pub fn array(self, length: usize) -> Self {
        Self(Shape::Array(Box::new(self), length))
    }

    /// A pointer to one object of this type.
    pub fn pointer(self) -> Self {
        self.pointer_into(0, 1)
    }

    /// A pointer into an array, with `before` elements before it, and `from` at and after it.
    pub fn pointer_into(self, before: usize, from: usize) -> Self {
        Self(Shape::Pointer { to: Box::new(self), before, from })
    }

    fn kind(&self) -> Kind {
        match &self.0 {
            Shape::Arithmetic(name) if FLOATS.contains(&name.as_str()) => Kind::Floating,
            _ => Kind::Integer,
        }
    }
}

/// A class whose listed members and bases are public and unambiguous.
#[derive(Clone, Debug)]
pub struct Class {
    name: String,
    members: Vec<(String, Type)>,
    member_pointers: Vec<(String, Type)>,
    bases: Vec<(Class, bool)>,
    polymorphic: bool,
}

impl Class {
    pub fn new(name: &str) -> Self {
        let (members, member_pointers, bases) = Default::default();
        Self { name: name.into(), members, member_pointers, bases, polymorphic: false }
    }

    /// A data member that is neither static nor a reference.
    pub fn member(mut self, name: &str, of: Type) -> Self {
        self.members.push((name.into(), of));
        self
    }

    /// A variable in scope that points to a member of this class.
    pub fn member_pointer(mut self, variable: &str, to: Type) -> Self {
        self.member_pointers.push((variable.into(), to));
        self
    }

    pub fn base(mut self, base: Class) -> Self {
        self.bases.push((base, false));
        self
    }

    pub fn virtual_base(mut self, base: Class) -> Self {
        self.bases.push((base, true));
        self
    }

    /// Says that the class has a virtual function, which allows `dynamic_cast` from it.
    pub fn polymorphic(self) -> Self {
        Self { polymorphic: true, ..self }
    }
}

impl From<Class> for Type {
    fn from(class: Class) -> Self {
        Self(Shape::Class(class))
    }
}

#[derive(Default)]
pub struct Forms {
    pub patterns: Vec<(Kind, String)>,
    pub enums: Vec<String>,
}

pub fn forms(name: &str, of: &Type) -> Forms {
    let mut forms = Forms::default();
    forms.read(name, of);
    forms
}

impl Forms {
    fn add(&mut self, kind: Kind, pattern: &str, place: &str) {
        self.patterns.push((kind, around(pattern, place)));
    }

    fn read_through(&mut self, pattern: &str, place: &str, of: &Type) {
        self.read(&around(pattern, place), of);
    }

    fn read(&mut self, place: &str, of: &Type) {
        match &of.0 {
            Shape::Arithmetic(name) => self.arithmetic(place, name, of.kind()),
            Shape::BitField => (0..12).for_each(|_| self.add(Kind::Integer, "@", place)),
            Shape::Enum { name, scoped, enumerators } => self.enumeration(place, name, *scoped, enumerators),
            Shape::Array(element, length) => {
                self.add(Kind::Integer, "sizeof(@)", place);
                if let Shape::Class(class) = &element.0 {
                    // `->*` does not take an array.
                    self.members(&around(&format!("@ + #{length}"), place), class, "->");
                }
                self.elements(place, element, 0, *length);
            }
            Shape::Pointer { to, before, from } => {
                self.add(Kind::Integer, "!@", place);
                self.add(Kind::Integer, "@ `==;!=` `nullptr;0`", place);
                if let (Shape::Class(class), 1..) = (&to.0, from) {
                    self.members(place, class, "->");
                }
                self.elements(place, to, *before, *from);
            }
            Shape::Class(class) => {
                self.add(Kind::Integer, &format!("`sizeof;alignof`({})", class.name), place);
                self.class(place, class);
            }
        }
    }

    fn arithmetic(&mut self, place: &str, name: &str, kind: Kind) {
        (0..12).for_each(|_| self.add(kind, "@", place));
        self.add(kind, "*&@", place);
        self.add(kind, &format!("`const_cast<{name}&>;static_cast<const {name}&>`(@)"), place);
        match kind {
            Kind::Integer => self.add(kind, "*reinterpret_cast<const unsigned char*>(&@)", place),
            _ => self.add(kind, &format!("*(const {name}*)(const void*)&@"), place),
        }
    }

    fn enumeration(&mut self, place: &str, name: &str, scoped: bool, enumerators: &[String]) {
        self.enums.push(name.into());
        let kind = if scoped { Kind::Scoped } else { Kind::Integer };
        self.add(kind, "@", place);
        self.add(Kind::Integer, "(bool)@", place);
        // Without the sum, g++ 12 rejects `!(float)(int)e` for a scoped enum.
        self.add(Kind::Integer, "static_cast<`int;long;unsigned char`>(@) + 1", place);
        if scoped {
            self.add(kind, &format!("static_cast<{name}>($a)"), place);
            self.add(Kind::Integer, &format!("(long)({name})$a + 1"), place);
        }
        if !enumerators.is_empty() {
            let any = format!("`{}`", enumerators.join(";"));
            self.add(kind, &any, place);
            self.add(kind, &format!("$m ? @ : {any}"), place);
            self.add(Kind::Integer, &format!("@ `==;!=;<;>=` {any}"), place);
        }
    }

    fn elements(&mut self, place: &str, element: &Type, before: usize, from: usize) {
        if from == 0 {
            return;
        }
        self.read_through(&format!("@[#{from}]"), place, element);
        match &element.0 {
            Shape::Class(class) => self.class(&around("*@", place), class),
            _ => self.read_through(&format!("*(@ + #{from})"), place, element),
        }
        if matches!(element.0, Shape::Arithmetic(_)) {
            self.read_through(&format!("#{from}[@]"), place, element);
        }
        if before > 0 {
            self.read_through(&format!("*(@ - #{})", before + 1), place, element);
            self.read_through(&format!("@[-(long)#{}]", before + 1), place, element);
        }
        // With an index in it, a place that is written twice may name two arrays.
        if !place.contains('#') {
            self.add(Kind::Integer, &format!("@ + #{} `-;<;==;>=` &@[#{from}]", from + 1), place);
            self.add(Kind::Integer, &format!("(const char*)(@ + #{from}) - (const char*)@"), place);
        }
    }

    fn members(&mut self, object: &str, class: &Class, access: &str) {
        for (member, of) in &class.members {
            self.read_through(&format!("@{access}`;;{}::`{member}", class.name), object, of);
            if matches!(of.0, Shape::Arithmetic(_)) {
                self.add(of.kind(), &format!("@ {access}* &{}::{member}", class.name), object);
            }
        }
        for (pointer, to) in &class.member_pointers {
            self.read_through(&format!("@ {access}* {pointer}"), object, to);
        }
        for (base, _) in &class.bases {
            self.members(object, base, access);
        }
    }

    fn class(&mut self, place: &str, class: &Class) {
        self.members(place, class, ".");
        for (base, is_virtual) in &class.bases {
            let (derived, name) = (&class.name, &base.name);
            self.class(&around(&format!("static_cast<const {name}&>(@)"), place), base);
            let upcast = around(&format!("(const {name}*)&@"), place);
            if !place.contains('#') {
                self.add(Kind::Integer, &format!("(const char*){upcast} - (const char*)&@"), place);
                self.add(Kind::Integer, &format!("{upcast} == &@"), place);
            }
            if base.polymorphic {
                self.members(&format!("dynamic_cast<const {derived}*>({upcast})"), class, "->");
            }
            if !is_virtual {
                self.members(&format!("static_cast<const {derived}*>({upcast})"), class, "->");
            }
        }
    }
}
