//! Reads a model file. `docs/model-format.md` describes the format.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use offsight_grammar::{Expr, ExprKind};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Code, Item, ItemKind, Items};
use crate::diagnostic::nearest;

const SECTION_KEYS: [&str; 13] = [
    "when", "defaults", "storage", "layout", "proxy", "shape", "element", "show", "text", "walk", "choice", "given",
    "print",
];
const ITEM_KEYS: [&str; 6] = ["is", "for", "words", "when", "requires", "otherwise"];
/// How many functions `words` may make of one line.
const MAX_WORDS: usize = 4096;
const WALK_KEYS: [&str; 5] = ["count", "first", "next", "item", "key"];

/// A mistake in a model file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ModelError {
    pub file: String,
    pub line: usize,
    pub message: String,
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file, self.line, self.message)
    }
}

impl std::error::Error for ModelError {}

/// The classes that a section describes, such as `sycl::id<D>`.
#[derive(Debug)]
pub(crate) struct Pattern {
    pub namespace: String,
    pub name: String,
    /// The unqualified identifiers among its template arguments.
    pub parameters: Vec<String>,
    pub code: Code,
}

impl Pattern {
    pub fn args(&self) -> &[Expr] {
        match self.code.expr().map(|expr| &expr.kind) {
            Ok(ExprKind::Name(name)) => name.last().args.as_deref().unwrap_or_default(),
            _ => &[],
        }
    }
}

/// How a value is shown.
#[derive(Debug)]
#[allow(clippy::large_enum_variant)]
pub(crate) enum Display {
    As(Code),
    Choice { index: Code, options: Code },
    Text { data: Code, length: Code },
    Grid { shape: Vec<Code>, element: Option<Code> },
    Walk { count: Code, first: Code, next: Code, item: Code, key: Option<Code> },
}

#[derive(Debug, Default)]
pub(crate) struct Section {
    /// The namespaces whose functions these are. A section has either these or `patterns`.
    pub opens: Vec<String>,
    pub patterns: Vec<Pattern>,
    pub when: Option<Code>,
    pub defaults: Vec<(String, Code)>,
    /// The fields of a value that a model makes, when debug info lacks its type.
    pub storage: Option<Vec<(String, Code)>>,
    /// A value of the class is only a step towards another operation's result.
    pub is_proxy: bool,
    pub display: Option<Display>,
    /// Values of the object that `display` and `print` take as constants.
    pub given: Vec<(String, Code)>,
    /// The pieces of the object's text, where that is more than `display` gives.
    pub print: Vec<Code>,
    pub items: Items,
    /// One for each known implementation, in the order in which they are tried.
    pub layouts: Vec<(String, Items)>,
}

impl PartialEq for Section {
    fn eq(&self, other: &Section) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Section {
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.opens.iter().chain(self.patterns.iter().map(|pattern| &pattern.namespace)).map(String::as_str)
    }

    pub fn validate(&self) -> Result<(), ModelError> {
        let mut codes: Vec<&Code> = self.when.iter().chain(self.patterns.iter().map(|pattern| &pattern.code)).collect();
        let named = self.defaults.iter().chain(self.storage.iter().flatten()).chain(&self.given);
        codes.extend(named.map(|(_, code)| code).chain(&self.print));
        match &self.display {
            Some(Display::As(code)) => codes.push(code),
            Some(Display::Choice { index, options }) => codes.extend([index, options]),
            Some(Display::Text { data, length }) => codes.extend([data, length]),
            Some(Display::Grid { shape, element }) => codes.extend(shape.iter().chain(element)),
            Some(Display::Walk { count, first, next, item, key }) => {
                codes.extend([count, first, next, item].into_iter().chain(key))
            }
            None => {}
        }
        let items = std::iter::once(&self.items)
            .chain(self.layouts.iter().map(|(_, items)| items))
            .flat_map(Items::values)
            .flatten();
        let errors = codes
            .into_iter()
            .filter_map(|code| code.expr().err())
            .chain(items.filter_map(|item| item.validate().err()));
        errors.min_by_key(|error| error.line).map_or(Ok(()), Err)
    }
}

type Value<'a> = Spanned<DeValue<'a>>;

struct Reader {
    file: Arc<str>,
    line_starts: Vec<usize>,
}

pub(crate) fn read(file_name: &str, text: &str) -> Result<Vec<Arc<Section>>, ModelError> {
    let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let reader = Reader { file: file_name.into(), line_starts };
    let document =
        DeTable::parse(text).map_err(|error| reader.error(error.span().unwrap_or_default(), error.message().into()))?;
    document
        .get_ref()
        .iter()
        .map(|(header, body)| reader.section(header.get_ref(), header.span(), body).map(Arc::new))
        .collect()
}

/// `size | length()` stands for `size()` and `length()`. Keywords before the first name apply to all.
fn synonyms(key: &str) -> Vec<String> {
    let (names, parameters) = key.split_at(key.find('(').unwrap_or(key.len()));
    let Some((first, others)) = names.split_once(" | ") else { return vec![key.to_string()] };
    let keyword = first.rfind(' ').map_or("", |at| &first[..=at]);
    std::iter::once(format!("{first}{parameters}"))
        .chain(others.split(" | ").map(|name| format!("{keyword}{name}{parameters}")))
        .collect()
}

/// Every word of one to `longest` letters, as choices: `x=0 y=1` gives `x=0`, `y=1`, `xx=0,0`, `xy=0,1` and so on.
fn words(letters: &[String], longest: usize) -> Option<Vec<String>> {
    let letters: Vec<(&str, &str)> = letters.iter().map(|letter| letter.split_once('=')).collect::<Option<_>>()?;
    let mut words: Vec<_> = letters.iter().map(|(name, value)| (name.to_string(), value.to_string(), 1)).collect();
    let mut next = 0;
    while let Some((word, values, length)) = words.get(next).filter(|(.., length)| *length < longest).cloned() {
        words.extend(
            letters.iter().map(|(name, value)| (format!("{word}{name}"), format!("{values},{value}"), length + 1)),
        );
        if words.len() > MAX_WORDS {
            return None;
        }
        next += 1;
    }
    Some(words.into_iter().map(|(word, values, _)| format!("{word}={values}")).collect())
}

impl Reader {
    fn line(&self, span: Range<usize>) -> usize {
        self.line_starts.partition_point(|start| *start <= span.start)
    }

    fn error(&self, span: Range<usize>, message: String) -> ModelError {
        ModelError { file: self.file.to_string(), line: self.line(span), message }
    }

    fn unknown_key(&self, key: &str, span: Range<usize>, known: &[&str]) -> ModelError {
        let hint = nearest(key, known).map_or_else(
            || format!("the keys here are {}", known.join(", ")),
            |near| format!("did you mean `{near}`?"),
        );
        self.error(span, format!("unknown key `{key}`; {hint}"))
    }

    fn table<'v, 'a>(&self, value: &'v Value<'a>, known: Option<&[&str]>) -> Result<&'v DeTable<'a>, ModelError> {
        let table = value.get_ref().as_table().ok_or_else(|| {
            self.error(value.span(), "expected a table, under a header such as [\"ns::Type<T>\"]".into())
        })?;
        match known.and_then(|known| Some((table.keys().find(|key| !known.contains(&key.get_ref().as_ref()))?, known)))
        {
            Some((key, known)) => Err(self.unknown_key(key.get_ref(), key.span(), known)),
            None => Ok(table),
        }
    }

    fn string<'v>(&self, value: &'v Value<'_>) -> Result<&'v str, ModelError> {
        value.get_ref().as_str().ok_or_else(|| self.error(value.span(), "expected an expression in quotes".into()))
    }

    fn code(&self, value: &Value<'_>) -> Result<Code, ModelError> {
        Ok(Code::new(self.string(value)?.to_string(), self.file.clone(), self.line(value.span())))
    }

    fn codes(&self, value: &Value<'_>) -> Result<Vec<Code>, ModelError> {
        match value.get_ref().as_array() {
            Some(array) => array.iter().map(|element| self.code(element)).collect(),
            None => Ok(vec![self.code(value)?]),
        }
    }

    fn named_codes(&self, value: &Value<'_>) -> Result<Vec<(String, Code)>, ModelError> {
        self.table(value, None)?.iter().map(|(name, code)| Ok((name.get_ref().to_string(), self.code(code)?))).collect()
    }

    fn section(&self, header: &str, span: Range<usize>, body: &Value<'_>) -> Result<Section, ModelError> {
        let mut section = Section::default();
        for subject in header.split('|').map(str::trim) {
            if let Some(path) =
                subject.strip_prefix("namespace").filter(|rest| rest.is_empty() || rest.starts_with(' '))
            {
                section.opens.push(path.trim().to_string());
            } else {
                let path = subject.split('<').next().unwrap_or(subject).trim().trim_start_matches("::");
                let (namespace, name) = path.rsplit_once("::").unwrap_or(("", path));
                let code = Code::new(subject.to_string(), self.file.clone(), self.line(span.clone()));
                let words = subject[subject.find('<').unwrap_or(subject.len())..]
                    .split(|c: char| !(c.is_alphanumeric() || "_:".contains(c)));
                let parameters =
                    words.filter(|word| !word.is_empty() && !word.contains(':')).map(String::from).collect();
                section.patterns.push(Pattern { namespace: namespace.into(), name: name.into(), parameters, code });
            }
        }
        let table = self.table(body, None)?;
        for (key, value) in table {
            match key.get_ref().as_ref() {
                "when" => section.when = Some(self.code(value)?),
                "defaults" => section.defaults = self.named_codes(value)?,
                "storage" => section.storage = Some(self.named_codes(value)?),
                "given" => section.given = self.named_codes(value)?,
                "print" => section.print = self.codes(value)?,
                "proxy" => {
                    section.is_proxy = value
                        .get_ref()
                        .as_bool()
                        .ok_or_else(|| self.error(value.span(), "expected true or false".into()))?
                }
                "show" => section.display = Some(Display::As(self.code(value)?)),
                "element" if table.contains_key("shape") => {}
                "shape" => {
                    let element = table.get("element").map(|element| self.code(element)).transpose()?;
                    section.display = Some(Display::Grid { shape: self.codes(value)?, element });
                }
                "text" => {
                    let [data, length] = self
                        .codes(value)?
                        .try_into()
                        .map_err(|_| self.error(value.span(), "expected [data, length]".into()))?;
                    section.display = Some(Display::Text { data, length });
                }
                "choice" => {
                    let parts = self.codes(value)?.try_into();
                    let [index, options] =
                        parts.map_err(|_| self.error(value.span(), "expected [index, options]".into()))?;
                    section.display = Some(Display::Choice { index, options });
                }
                "walk" => section.display = Some(self.walk(value)?),
                "layout" => {
                    for (name, layout) in self.table(value, None)? {
                        let mut items = Items::default();
                        self.table(layout, None)?
                            .iter()
                            .try_for_each(|(key, value)| self.item(key.get_ref(), value, &mut items))?;
                        section.layouts.push((name.get_ref().to_string(), items));
                    }
                }
                name if !name.contains([' ', '(']) => return Err(self.unknown_key(name, key.span(), &SECTION_KEYS)),
                head => self.item(head, value, &mut section.items)?,
            }
        }
        Ok(section)
    }

    fn walk(&self, value: &Value<'_>) -> Result<Display, ModelError> {
        let table = self.table(value, Some(&WALK_KEYS))?;
        let optional = |key: &str| table.get(key).map(|code| self.code(code)).transpose();
        let part = |key: &str| optional(key)?.ok_or_else(|| self.error(value.span(), format!("`walk` needs `{key}`")));
        Ok(Display::Walk {
            count: part("count")?,
            first: part("first")?,
            next: part("next")?,
            item: part("item")?,
            key: optional("key")?,
        })
    }

    fn item(&self, key: &str, value: &Value<'_>, into: &mut Items) -> Result<(), ModelError> {
        let table = value.get_ref().is_table().then(|| self.table(value, Some(&ITEM_KEYS))).transpose()?;
        let part = |name: &str| table.and_then(|table| table.get(name)).map(|part| self.string(part)).transpose();
        let body = match table {
            Some(_) => part("is")?.ok_or_else(|| self.error(value.span(), "a function needs `is`, its body".into()))?,
            None => self.string(value)?,
        };
        let (when, requires, otherwise) = (part("when")?, part("requires")?, part("otherwise")?);
        let mut choices: Vec<String> = part("for")?.unwrap_or("@").split_whitespace().map(String::from).collect();
        if let Some(longest) = table.and_then(|table| table.get("words")) {
            let expected = format!(
                "`words` takes a length, needs letters such as `for = \"x=0 y=1\"`, and may make {MAX_WORDS} names"
            );
            let length = longest.get_ref().as_integer().and_then(|length| length.as_str().parse().ok());
            choices = length
                .and_then(|length| words(&choices, length))
                .ok_or_else(|| self.error(longest.span(), expected))?;
        }
        for (key, choice) in choices
            .iter()
            .map(String::as_str)
            .flat_map(|choice| synonyms(key).into_iter().map(move |key| (key, choice)))
        {
            // `name=value` puts the name in the key and the value in the code.
            let (in_key, in_code) = choice
                .split_once('=')
                .filter(|(name, _)| name.starts_with(char::is_alphanumeric))
                .unwrap_or((choice, choice));
            let code = |text: &str| Code::new(text.replace('@', in_code), self.file.clone(), self.line(value.span()));
            let mut item = Item::new(&key.replace("operator@<", "operator@ <").replace('@', in_key), code(body));
            (item.when, item.requires, item.otherwise) =
                (when.map(code), requires.map(code), otherwise.map(String::from));
            if item.kind == ItemKind::Field && key.contains(' ') {
                return Err(self.error(
                    value.span(),
                    format!("`{key}` is neither a function, nor `using name`, nor `static name`"),
                ));
            }
            into.entry(item.key()).or_default().push(Arc::new(item));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_join_their_letters_names_and_list_their_values() {
        let letters = ["x=0".to_string(), "y=1".to_string()];
        assert_eq!(words(&letters, 2).unwrap(), ["x=0", "y=1", "xx=0,0", "xy=0,1", "yx=1,0", "yy=1,1"]);
        assert_eq!(words(&letters, 64), None);
    }
}
