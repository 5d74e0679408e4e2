//! `scopes` and `variables`.

use offsight_eval::Format;
use offsight_resolver::{Arithmetic, Kind};
use offsight_workspace::{Answer, Child, Context, Diagnostic, Value, Variable, Variables, escape, parts_of};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::failure::{Failure, Reply};
use super::memory;
use super::parts::{Part, Parts};
use super::program::Program;
use super::threads::Seen;

/// How many of its elements a row shows beside its name.
const PREVIEW: u64 = 8;

/// What a `variablesReference` stands for.
#[derive(Clone)]
pub struct Node {
    seen: Seen,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Locals,
    Registers,
    Parts(Box<Parts>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OfFrame {
    frame_id: i64,
}

#[derive(Clone, Copy, Default, Deserialize)]
pub struct ValueFormat {
    #[serde(default)]
    hex: bool,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Filter {
    Indexed,
    Named,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Listing {
    variables_reference: i64,
    filter: Option<Filter>,
    #[serde(default)]
    start: u64,
    /// 0 means all.
    #[serde(default)]
    count: u64,
    #[serde(default)]
    format: ValueFormat,
}

pub fn scopes(program: &mut Program, OfFrame { frame_id }: OfFrame) -> Reply {
    let seen = program.threads.frame(frame_id)?;
    let mut scope = |name: &str, content| {
        let reference = program.nodes.add(Node { seen: seen.clone(), content });
        json!({ "name": name, "presentationHint": name.to_lowercase(), "variablesReference": reference, "expensive": false })
    };
    let mut all = vec![scope("Locals", Content::Locals)];
    all.extend(seen.frame.thread().map(|_| scope("Registers", Content::Registers)));
    Ok(json!({ "scopes": all }))
}

/// A row that says why something has no value.
fn remark(name: &str, why: impl std::fmt::Display) -> Json {
    json!({ "name": name, "value": format!("<{why}>"), "variablesReference": 0 })
}

/// Only integers change, since the encodings of floats and of text are seldom what is wanted.
fn in_hex(value: &Value) -> Option<String> {
    let inner = parts_of(value).0;
    let is_integer = inner.ty().arithmetic().is_some_and(|it| !it.is_float() && it.name != Arithmetic::Bool);
    let show = |context: &Context<'_>| context.evaluator().show(inner, Some(Format::Hex)).ok();
    is_integer.then(|| Context::enter(value.frame(), &Variables::new(), show))?
}

/// Makes the fields that a variable and an evaluation have in common.
pub struct Describer<'a> {
    pub program: &'a mut Program,
    pub seen: &'a Seen,
    pub format: ValueFormat,
}

impl Describer<'_> {
    fn expandable(&mut self, parts: Option<Parts>) -> Json {
        let Some(parts) = parts else { return json!({ "variablesReference": 0 }) };
        let field = if parts.is_indexed { "indexedVariables" } else { "namedVariables" };
        // The protocol's counts have 31 bits.
        let count = parts.count().min(i32::MAX as u64);
        let reference = self.program.nodes.add(Node { seen: self.seen.clone(), content: Content::Parts(parts.into()) });
        json!({ "variablesReference": reference, field: count })
    }

    /// `field` is where the text goes.
    pub fn value(&mut self, field: &str, value: &Value, answer: &Result<Answer, Box<Diagnostic>>) -> Json {
        let mut row = self.expandable(answer.as_ref().ok().and_then(|_| Parts::of(value)));
        row[field] = json!(match answer {
            Ok(answer) => self.format.hex.then(|| in_hex(value)).flatten().unwrap_or_else(|| answer.value.clone()),
            Err(refusal) => format!("<{refusal}>"),
        });
        if self.program.dialect.supports_variable_type {
            row["type"] = json!(escape(&answer.as_ref().map_or_else(|_| value.type_name(), |it| it.type_name.clone())));
        }
        let address = match parts_of(value).0.ty().kind {
            Kind::Pointer(_) => answer.as_ref().ok().and_then(|answer| answer.scalar.as_ref()?.parse().ok()),
            _ => value.address(),
        };
        if let Some(address) = address.filter(|it| *it != 0 && self.program.dialect.supports_memory_references) {
            row["memoryReference"] = json!(memory::reference(self.program, self.seen, address));
        }
        row
    }

    /// A part's expression is known to give the same object. With `is_in_doubt`, it must also show the same text.
    fn variable(&mut self, name: &str, value: &Result<Value, Box<Diagnostic>>, is_in_doubt: bool) -> Json {
        let value = match value {
            Ok(value) => value,
            Err(refusal) => return remark(name, refusal),
        };
        let answer = value.answer();
        let mut row = self.value("value", value, &answer);
        row["name"] = json!(name);
        let Ok(answer) = answer else { return row };
        let shows_the_same = |text: &String| {
            self.seen.frame.clone().compiling(false).evaluate(text).is_ok_and(|other| other.value == answer.value)
        };
        if let Some(expression) = value.expression().filter(|text| !is_in_doubt || shows_the_same(text)) {
            row["evaluateName"] = json!(expression);
        }
        row
    }

    fn locals(&mut self) -> Vec<Json> {
        let locals = self.seen.frame.locals();
        if locals.is_empty() {
            return self.seen.frame.why_no_locals().map(|why| remark("locals", why)).into_iter().collect();
        }
        let local = |(index, Variable { name, value, .. }): (usize, &Variable)| {
            let namesakes = |others: &[Variable]| others.iter().filter(|other| other.name == *name).count();
            let mut row = self.variable(&escape(name), value, true);
            // A client tells rows apart by their names, and the plain one goes to the variable that it means.
            let has_plain_name = row["evaluateName"] == *name || namesakes(&locals) == 1;
            if !has_plain_name {
                row["name"] = json!(format!("{} #{}", escape(name), namesakes(&locals[..=index])));
            }
            row
        };
        locals.iter().enumerate().map(local).collect()
    }

    /// Those that this frame still has.
    fn registers(&mut self) -> Vec<Json> {
        let frame = self.seen.frame.clone().compiling(false);
        let register = |name: String| {
            let value = frame.inspect(&format!("${name}"));
            value.is_ok().then(|| self.variable(&name, &value, false))
        };
        frame.register_names().into_iter().filter_map(register).collect()
    }

    fn row_summary(row: &Parts) -> String {
        if !row.inner.is_empty() {
            let extents: Vec<String> = [row.count()].iter().chain(&row.inner).map(u64::to_string).collect();
            return format!("{} elements", extents.join(" × "));
        }
        let text = |part: Part| match part {
            Part::Child(Child { value: Ok(value), .. }) => {
                Some(value.answer().ok().filter(|it| it.scalar.is_some())?.value)
            }
            _ => None,
        };
        let first =
            row.page(0, Some(PREVIEW)).ok().and_then(|page| page.into_iter().map(text).collect::<Option<Vec<_>>>());
        match (first, row.count().saturating_sub(PREVIEW)) {
            (Some(first), 0) => format!("{{{}}}", first.join(", ")),
            (Some(first), more) => format!("{{{}, ... {more} more}}", first.join(", ")),
            (None, _) => offsight_report::text::count(row.count() as usize, "element"),
        }
    }

    fn part(&mut self, part: Part) -> Reply {
        self.program.connection.proceed()?;
        let (name, summary, parts) = match part {
            // An expression for a base shows the whole object if that has a vtable.
            Part::Child(Child { name, value, .. }) => return Ok(self.variable(&name, &value, name.starts_with('<'))),
            Part::Row(index, row) => (format!("[{index}]"), Describer::row_summary(&row), row),
            Part::Range(run) => (format!("[{}..{}]", run.range.start, run.range.end - 1), String::new(), run),
        };
        let mut row = self.expandable(Some(parts));
        (row["name"], row["value"]) = (json!(name), json!(summary));
        row["presentationHint"] = json!({ "kind": "virtual" });
        Ok(row)
    }
}

pub fn list(program: &mut Program, Listing { variables_reference, filter, start, count, format }: Listing) -> Reply {
    let unknown = || Failure::invalid(format!("the reference {variables_reference} is unknown, or has expired"));
    let Node { seen, content } = program.nodes.get(variables_reference).ok_or_else(unknown)?;
    let own =
        if matches!(&content, Content::Parts(parts) if parts.is_indexed) { Filter::Indexed } else { Filter::Named };
    let (mut describer, count) = (Describer { program, seen: &seen, format }, Some(count).filter(|count| *count > 0));
    let page = |all: Vec<Json>| all.into_iter().skip(start as usize).take(count.unwrap_or(u64::MAX) as usize).collect();
    let rows: Vec<Json> = match content {
        _ if filter.is_some_and(|filter| filter != own) => Vec::new(),
        Content::Locals => page(describer.locals()),
        Content::Registers => page(describer.registers()),
        Content::Parts(parts) => {
            parts.page(start, count)?.into_iter().map(|part| describer.part(part)).collect::<Result<_, _>>()?
        }
    };
    Ok(json!({ "variables": rows }))
}
