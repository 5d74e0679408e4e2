//! Expressions whose value shows which declaration each name and operator meant.

use super::writer::{ARITHMETIC, Declared, Role, Takes, Writer};

impl Writer {
    /// Distinct expressions, none of which is `excluded`.
    pub fn expressions(&mut self, count: usize, excluded: &[String]) -> Vec<String> {
        let mut texts = Vec::new();
        for _ in 0..count * 20 {
            if texts.len() == count {
                break;
            }
            let text = self.expression().filter(|text| !texts.contains(text) && !excluded.contains(text));
            texts.extend(text);
        }
        texts
    }

    /// Arguments that need no name.
    pub fn literals(&mut self, function: &Declared) -> String {
        let literal = |takes: &Takes| match takes {
            Takes::Arithmetic(index) => ARITHMETIC[*index].1,
            Takes::Pointer => "&cell",
            _ => "1",
        };
        format!("({})", function.takes.iter().map(literal).collect::<Vec<_>>().join(", "))
    }

    /// More often than not it is what the parameter was meant for. Otherwise another overload may take it.
    fn argument(&mut self, takes: &Takes) -> Option<String> {
        Some(match takes {
            Takes::Arithmetic(index) if self.random.percent(65) => ARITHMETIC[*index].1.into(),
            Takes::Pointer if self.random.percent(85) => {
                self.one(&["&cell", "&cell", "(const int *)&cell", "0"]).into()
            }
            Takes::Named(ty) if self.random.percent(85) => match self.choose(|own| own.of == *ty) {
                Some(value) => self.spell(&value),
                None => format!("::{ty}()"),
            },
            _ => match self.random.below(8) {
                0..3 => self.named(Role::Value)?,
                3 => self.named(Role::Object)?,
                4 => "cell".into(),
                _ => ARITHMETIC[self.arithmetic()].1.into(),
            },
        })
    }

    fn arguments(&mut self, function: &Declared) -> Option<String> {
        let all: Option<Vec<String>> = function.takes.iter().map(|takes| self.argument(takes)).collect();
        let explicit = if function.is_template { self.one(&["", "", "", "<long>", "<int>", "<>", "<3>"]) } else { "" };
        Some(format!("{explicit}({})", all?.join(", ")))
    }

    fn member_of(&mut self, class: &str) -> Option<String> {
        let path = format!("{class}::");
        let member = self.choose(|own| own.path == path && matches!(own.role, Role::Value | Role::Function))?;
        let arguments = if member.role == Role::Function { self.arguments(&member)? } else { String::new() };
        Some(member.name + &arguments)
    }

    fn member_access(&mut self) -> Option<String> {
        let object = self.any(Role::Object)?;
        let (spelled, member) = (self.spell(&object), self.member_of(&object.of)?);
        Some(match self.random.below(12) {
            _ if spelled == "(*this)" => format!("this->{member}"),
            0 => format!("{spelled}.{}::{member}", self.one(Role::Class.names())),
            1 => format!("(&{spelled})->{member}"),
            2 => format!("decltype({spelled})::{member}"),
            _ => format!("{spelled}.{member}"),
        })
    }

    fn type_name(&mut self) -> Option<String> {
        match self.random.below(10) {
            0..4 => self.named(Role::Alias),
            4..6 => self.named(Role::Class),
            6 => self.named(Role::Enum),
            7 => Some(format!("{}<{}>", self.named(Role::AliasTemplate)?, self.type_argument())),
            8 => Some(format!("{}<{}>", self.named(Role::ClassTemplate)?, self.type_argument())),
            _ => self.scope.has_t.then(|| "T".into()),
        }
    }

    fn term(&mut self) -> Option<String> {
        Some(match self.random.below(100) {
            0..20 => self.named(Role::Value)?,
            20..24 => self.one(Role::Value.names()).into(),
            24..50 => {
                let function = self.any(Role::Function)?;
                self.spell(&function) + &self.arguments(&function)?
            }
            50..68 => self.member_access()?,
            68..78 => {
                let operator = self.choose(|own| own.role == Role::Operator)?;
                let (mut left, mut right) = (self.argument(&operator.takes[0])?, self.argument(&operator.takes[1])?);
                if self.random.percent(15) {
                    std::mem::swap(&mut left, &mut right);
                }
                let symbol = match operator.name.as_str() {
                    "==" => self.one(&["==", "!="]),
                    "<=>" => self.one(&["<", ">=", "<=>"]),
                    other => other,
                };
                format!("({left} {symbol} {right})")
            }
            78..84 => format!("sizeof({})", self.type_name()?),
            84..86 => format!("({})-1", self.named(Role::Alias)?),
            86..88 => format!("{}<{}>", self.named(Role::VariableTemplate)?, self.type_argument()),
            88..91 => {
                let template = self.any(Role::ClassTemplate)?;
                let (name, argument) = (self.spell(&template), self.type_argument());
                format!("{name}<{argument}>::{}", self.member_of(&format!("{}<int>", template.qualified()))?)
            }
            91..93 => format!("{}({}).tag", self.named(Role::Class)?, self.argument(&Takes::Anything)?),
            93..96 => format!("({}){}", self.one(&["int", "long", "bool", "double"]), self.named(Role::Object)?),
            96 if self.random.percent(60) => {
                let (template, argument) = (self.named(Role::ClassTemplate)?, self.one(&["int", "char"]));
                format!("{template}<{argument}>{}", self.one(&["::fixed", "().get()"]))
            }
            96 => format!("{}.tag", self.named(Role::Object)?),
            _ => {
                self.choose(|own| own.role == Role::Pack)?;
                let function = self.one(Role::Function.names());
                match self.random.below(4) {
                    0 => "sizeof...(rest)".into(),
                    1 => format!("({} - ... - rest)", self.named(Role::Value)?),
                    2 => format!("({function}(rest) + ... + 0)"),
                    _ => format!("{function}(rest...)"),
                }
            }
        })
    }

    fn expression(&mut self) -> Option<String> {
        let term = self.term()?;
        Some(match self.random.below(24) {
            0 | 1 => format!("{term} {} {}", self.one(&["+", "-", "|", "<", "=="]), self.term()?),
            2 => format!("{term} - 9000"),
            3 => format!("sizeof({term})"),
            4 => format!("-{term}"),
            _ => term,
        })
    }
}
