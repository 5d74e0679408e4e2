//! Writes the thunk, and sets it into a copy of the unit's source.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use offsight_resolver::{Lexical, Mention, Span, Thunk, cpp_tokens};

use crate::outline::Outline;

/// The file names under which the compiler reports the user's text, and the code around it.
pub(crate) const EXPRESSION: &str = "offsight-expression";
pub(crate) const SCAFFOLD: &str = "offsight-thunk";
/// The function that the sandbox calls, with the address of each input.
pub(crate) const ENTRY: &str = "__offsight_entry";
pub(crate) const YIELD: &str = "__offsight_yield";

/// One way to write the thunk. The first is the cheapest to compile.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Form {
    /// Functions whose code the program has keep their bodies.
    pub keeps_bodies: bool,
    /// The thunk is a local class at the stop's line, and so sees types that have no name elsewhere.
    pub is_in_function: bool,
    /// The thunk does not derive from the function's class, which is `final` or a union.
    pub is_outside_class: bool,
    pub copies_result: bool,
    /// The text is a type, so the thunk is compiled for its debug info and never run.
    pub names_type: bool,
}

pub(crate) struct Generated {
    /// What follows the preamble.
    pub text: Vec<u8>,
    /// For each piece of the expression's line: its column, and the user's text that it stands for.
    columns: Vec<(usize, Span)>,
}

impl Generated {
    pub fn span_at(&self, column: usize) -> Option<Span> {
        self.columns.iter().rfind(|(start, _)| *start < column).map(|(_, span)| *span)
    }
}

pub(crate) fn line_marker(line: usize, file: &Path) -> String {
    let escaped = |byte: &u8| match byte {
        b' '..=b'~' if !b"\\\"?".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\n#line {line} \"{}\"\n", file.as_os_str().as_encoded_bytes().iter().map(escaped).collect::<String>())
}

struct Writer<'a> {
    thunk: &'a Thunk,
    form: Form,
}

impl Writer<'_> {
    fn for_inputs(&self, item: impl Fn(usize) -> String) -> Vec<String> {
        (0..self.thunk.inputs.len()).map(item).collect()
    }

    fn input(&self, wanted: impl Fn(&Mention) -> bool) -> Option<usize> {
        self.thunk.inputs.iter().position(|input| wanted(&input.mention))
    }

    /// A constant of the function that debug info gives no value can be a template's argument only as itself.
    fn is_used_in_place(&self, index: usize) -> bool {
        let (phrase, input) = (&self.thunk.phrase, &self.thunk.inputs[index]);
        let is_argument = |(at, word): (usize, &str)| {
            input.mention == Mention::Name(word.into())
                && ["<", ","].contains(&phrase.token(at.wrapping_sub(1)))
                && [">", ","].contains(&phrase.token(at + 1))
        };
        self.form.is_in_function
            && input.ty.cv.is_const
            && input.ty.is_scalar()
            && phrase.text.contains('>')
            && phrase.words().any(is_argument)
    }

    /// What stands for the token at `at`, and for how many tokens.
    fn replacement(&self, at: usize) -> Option<(String, usize)> {
        let phrase = &self.thunk.phrase;
        let (start, word) = (phrase.tokens[at].range.start, phrase.token(at));
        let is_capture = phrase.is_in_lambda(at) && phrase.text[..start].rfind('[') > phrase.text[..start].rfind(']');
        for (index, input) in self.thunk.inputs.iter().enumerate() {
            match &input.mention {
                Mention::Part { range, is_lvalue } if range.start == start => {
                    let count = phrase.tokens[at..].iter().take_while(|token| token.range.start < range.end).count();
                    let category = if *is_lvalue { "&" } else { "" };
                    return Some((format!("static_cast<__offsight_T{index}{category}>(*__offsight_p{index})"), count));
                }
                // The thunk's own name for the variable is a reference.
                Mention::Name(name)
                    if word == "decltype" && [1, 2, 3].map(|next| phrase.token(at + next)) == ["(", name, ")"] =>
                {
                    return Some((format!("__offsight_T{index}"), 4));
                }
                Mention::Object if word == "this" && !is_capture => {
                    return Some((format!("static_cast<__offsight_P{index}>(__offsight_p{index})"), 1));
                }
                _ => {}
            }
        }
        let is_member = self.form.is_outside_class
            && phrase.is_unqualified(at)
            && self.thunk.members.iter().any(|member| member == word);
        let object = self.input(|mention| *mention == Mention::Object).filter(|_| is_member)?;
        Some((format!("__offsight_p{object}->{word}"), 1))
    }

    /// On one line, so that a column finds the user's token.
    fn expression(&self) -> (String, Vec<(usize, Span)>) {
        let phrase = &self.thunk.phrase;
        let (mut line, mut columns, mut at) = (String::new(), Vec::new(), 0);
        while let Some(token) = phrase.tokens.get(at) {
            if at > 0 && phrase.tokens[at - 1].range.end < token.range.start {
                line.push(' ');
            }
            let (text, count) = self.replacement(at).unwrap_or((phrase.token(at).into(), 1));
            columns.push((line.len(), Span::new(token.range.start, phrase.tokens[at + count - 1].range.end)));
            line += &text;
            at += count;
        }
        (line, columns)
    }

    /// Names the types before any of the thunk's own names can hide them.
    fn aliases(&self) -> String {
        let mut text = String::new();
        for (index, input) in self.thunk.inputs.iter().enumerate() {
            let ty = match (&input.spelled, &input.mention) {
                (Some(spelled), _) => spelled.clone(),
                (None, Mention::Name(name)) => format!("decltype({name})"),
                (None, _) => "typename __offsight_object<decltype(*this)>::type".into(),
            };
            _ = writeln!(text, "using __offsight_T{index} = {ty};");
            _ = writeln!(text, "using __offsight_P{index} = typename __offsight_object<__offsight_T{index}>::type *;");
        }
        for (index, class) in self.classes().into_iter().enumerate() {
            _ = writeln!(text, "using __offsight_C{index} = {class};");
        }
        text
    }

    /// The classes that the thunk derives from, each nested in the one before, to see their members.
    fn classes(&self) -> Vec<String> {
        let object = self.input(|mention| *mention == Mention::Object).map(|index| format!("__offsight_T{index}"));
        match self.form {
            Form { is_outside_class: true, .. } => Vec::new(),
            Form { is_in_function: true, .. } => object.into_iter().collect(),
            _ => self.thunk.classes.iter().flatten().cloned().collect(),
        }
    }

    /// A class with a static member [`ENTRY`], and that member's name from outside.
    fn class(&self, expression: &str) -> (String, String) {
        let parameters = self.for_inputs(|index| format!("__offsight_P{index} __offsight_p{index}")).join(", ");
        let arguments = self.for_inputs(|index| format!("__offsight_p{index}"));
        let depth = self.classes().len();
        let mut text: String =
            (0..depth).map(|index| format!("struct __offsight_S{index} : __offsight_C{index} {{\n")).collect();
        if depth == 0 {
            text += "struct __offsight_S0 {\n";
        }
        let own = format!("__offsight_S{}", depth.max(1) - 1);
        let (head, call) =
            match self.thunk.object.zip(self.input(|mention| *mention == Mention::Object)).filter(|_| depth > 0) {
                Some((cv, index)) => (
                    format!("void __offsight_body({parameters}) {}", cv.text()),
                    format!("(({own} *)(void *)__offsight_p{index})->"),
                ),
                None => (format!("static void __offsight_body({parameters})"), String::new()),
            };
        _ = writeln!(text, "__OFFSIGHT_CODE {head} {{ {{\n{}", self.thunk.declarations.join("\n"));
        for (index, input) in self.thunk.inputs.iter().enumerate().filter(|(index, _)| !self.is_used_in_place(*index)) {
            if let Mention::Name(name) = &input.mention {
                _ = writeln!(text, "auto &{name} = *__offsight_p{index};");
            }
        }
        let (open, close) = match self.form {
            Form { names_type: true, .. } => ("__offsight_complete<", ">()"),
            Form { copies_result: true, .. } => ("__offsight_value([&] { return (", "); })"),
            _ => ("(", ")"),
        };
        let inputs: String = arguments.iter().map(|argument| format!(", {argument}")).collect();
        _ = write!(
            text,
            "::{YIELD}({open}{}{expression}{}{close}{inputs});\n}} }}\n",
            line_marker(1, EXPRESSION.as_ref()),
            line_marker(1, SCAFFOLD.as_ref())
        );
        _ = writeln!(
            text,
            "__OFFSIGHT_CODE static void {ENTRY}({parameters}) {{ {call}__offsight_body({}); }}",
            arguments.join(", ")
        );
        text += &"};".repeat(depth.max(1));
        (text, (0..depth.max(1)).map(|index| format!("__offsight_S{index}::")).collect::<String>() + ENTRY)
    }

    fn code(&self, expression: &str) -> String {
        let (aliases, (class, entry)) = (self.aliases(), self.class(expression));
        if self.form.is_in_function {
            return format!("{{ {aliases}{class}\nauto *volatile __offsight_kept = &{entry}; }}");
        }
        let namespaces = &self.thunk.namespaces;
        let open: String = namespaces.iter().map(|name| format!("namespace {name} {{ ")).collect();
        let path: String = namespaces.iter().filter(|name| !name.is_empty()).map(|name| format!("{name}::")).collect();
        let parameters = self.for_inputs(|index| format!("__offsight_P{index} p{index}")).join(", ");
        let arguments = self.for_inputs(|index| format!("p{index}")).join(", ");
        let close = "}".repeat(namespaces.len());
        format!(
            "{aliases}{open}{class}{close}\nextern \"C\" __OFFSIGHT_EXTERNAL void {ENTRY}({parameters}) {{ {path}{entry}({arguments}); }}"
        )
    }
}

/// Keeps the lines, and the directives, which may matter to what follows.
fn blanked(text: &[u8]) -> Vec<u8> {
    let mut kept: Vec<u8> = text.iter().map(|byte| if *byte == b'\n' { b'\n' } else { b' ' }).collect();
    for token in cpp_tokens(text).filter(|token| token.kind == Lexical::Directive) {
        if !text[token.range.clone()][1..].trim_ascii_start().starts_with(b"pragma") {
            kept[token.range.clone()].copy_from_slice(&text[token.range]);
        }
    }
    kept
}

/// The source from the preamble's end on, with the thunk in it. `None` if the form needs a place that the outline lacks.
pub(crate) fn generate(thunk: &Thunk, form: Form, source: &[u8], path: &Path, outline: &Outline) -> Option<Generated> {
    let writer = Writer { thunk, form };
    let (expression, columns) = writer.expression();
    let code = line_marker(1, SCAFFOLD.as_ref()) + &writer.code(&expression);
    let (place, code) = match &outline.holder {
        holder if form.is_in_function => (holder.as_ref()?.statement?, code),
        Some(holder) if !thunk.is_in_template => {
            let reopened: String = holder.openings.iter().map(|opening| format!("{opening} {{ ")).collect();
            (holder.range.end, format!("{}{code}\n{reopened}", "}".repeat(holder.openings.len())))
        }
        _ => (source.len(), format!("\n{code}")),
    };
    let mut text = source.to_vec();
    for definition in outline.definitions.iter().filter(|_| !form.keeps_bodies && !form.is_in_function) {
        let range: Range<usize> = definition.range.clone();
        text[range.clone()].copy_from_slice(&blanked(&source[range.clone()]));
        if definition.stays_declared {
            text[range.start] = b';';
        }
    }
    let marker = |at: usize| line_marker(1 + source[..at].iter().filter(|byte| **byte == b'\n').count(), path);
    let (start, before) = (marker(outline.preamble), text.get(outline.preamble..place)?);
    let text = [start.as_bytes(), before, code.as_bytes(), marker(place).as_bytes(), &text[place..], b"\n"].concat();
    Some(Generated { text, columns })
}
