//! Writes the thunk, and sets it into the preprocessed unit.
//!
//! At the stop's line, the thunk is a lambda. So every name, type and template parameter is the real one, and only
//! the local variables are declared again, as references to the stopped frame's. A local class gives the lambda a
//! function that can be called from outside.

use std::fmt::Write;

use offsight_resolver::{Mention, Span, Thunk};
use offsight_source::{Extent, Outline};

use crate::translate::Dialect;

/// The file names under which the compiler reports the user's text, and the code around it.
pub(crate) const EXPRESSION: &str = "offsight-expression";
pub(crate) const SCAFFOLD: &str = "offsight-thunk";
/// The function that the sandbox calls, with the address of each input.
pub(crate) const ENTRY: &str = "__offsight_entry";
pub(crate) const YIELD: &str = "__offsight_yield";
/// The function whose symbol has the number of a template's instance.
pub(crate) const MARK: &str = "__offsight_mark";
const INSTANCE: &str = "__offsight_hash(__PRETTY_FUNCTION__, sizeof(__PRETTY_FUNCTION__))";

/// One way to write the thunk. The first is the cheapest to compile.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Form {
    /// Functions whose code the program has keep their bodies.
    pub keeps_bodies: bool,
    /// Otherwise it follows the stopped function, with what that declares written out again.
    pub is_at_line: bool,
    /// Outside the function, the thunk does not derive from its class, which is `final` or a union.
    pub is_outside_class: bool,
    pub copies_result: bool,
    /// The text is a type, so the thunk is compiled for its debug info and never run.
    pub names_type: bool,
    /// Only the template's instance with this number has the thunk, since it is ill-formed in another.
    pub instance: Option<u64>,
}

pub(crate) struct Generated {
    /// What follows the preamble.
    pub text: String,
    /// For each piece of the expression's line: its column, and the user's text that it stands for.
    columns: Vec<(usize, Span)>,
}

impl Generated {
    pub fn span_at(&self, column: usize) -> Option<Span> {
        self.columns.iter().rfind(|(start, _)| *start < column).map(|(_, span)| *span)
    }
}

fn marker(file: &str) -> String {
    format!("\n# 1 \"{file}\"\n")
}

/// A unit, and the place in it that a thunk is for.
pub(crate) struct Scaffold<'a> {
    pub outline: &'a Outline,
    pub stop: u32,
    /// The length of the text that is compiled apart.
    pub preamble: u32,
    pub dialect: Dialect,
}

struct Writer<'a> {
    thunk: &'a Thunk,
    form: Form,
    /// What a function needs to be one of the device's.
    attribute: &'static str,
}

impl Writer<'_> {
    fn for_inputs(&self, item: impl Fn(usize) -> String) -> String {
        (0..self.thunk.inputs.len()).map(item).collect::<Vec<_>>().join(", ")
    }

    fn parameters(&self) -> String {
        self.for_inputs(|index| format!("__offsight_P{index} __offsight_p{index}"))
    }

    fn arguments(&self) -> String {
        self.for_inputs(|index| format!("__offsight_p{index}"))
    }

    fn object(&self) -> Option<usize> {
        self.thunk.inputs.iter().position(|input| input.mention == Mention::Object)
    }

    /// What stands for the token at `at`, and for how many tokens.
    fn replacement(&self, at: usize) -> Option<(String, usize)> {
        let written = &self.thunk.written;
        let (start, word) = (written.tokens[at].range.start, written.token(at));
        let is_capture =
            written.is_in_lambda(at) && written.text[..start].rfind('[') > written.text[..start].rfind(']');
        for (index, input) in self.thunk.inputs.iter().enumerate() {
            match &input.mention {
                Mention::Part { range, is_lvalue } if range.start == start => {
                    let count = written.tokens[at..].iter().take_while(|token| token.range.start < range.end).count();
                    let category = if *is_lvalue { "&" } else { "" };
                    return Some((format!("static_cast<__offsight_T{index}{category}>(*__offsight_p{index})"), count));
                }
                // The thunk's own name for the variable is a reference.
                Mention::Name(name)
                    if word == "decltype" && [1, 2, 3].map(|next| written.token(at + next)) == ["(", name, ")"] =>
                {
                    return Some((format!("__offsight_T{index}"), 4));
                }
                Mention::Object if word == "this" && !is_capture && !self.form.is_at_line => {
                    return Some((format!("static_cast<__offsight_P{index}>(__offsight_p{index})"), 1));
                }
                _ => {}
            }
        }
        let is_member = self.form.is_outside_class
            && written.is_unqualified(at)
            && self.thunk.members.iter().any(|member| member == word);
        let object = self.object().filter(|_| is_member && !self.form.is_at_line)?;
        Some((format!("__offsight_p{object}->{word}"), 1))
    }

    /// On one line, so that a column finds the user's token.
    fn expression(&self) -> (String, Vec<(usize, Span)>) {
        let written = &self.thunk.written;
        let (mut line, mut columns, mut at) = (String::new(), Vec::new(), 0);
        while let Some(token) = written.tokens.get(at) {
            if at > 0 && written.tokens[at - 1].range.end < token.range.start {
                line.push(' ');
            }
            let (text, count) = self.replacement(at).unwrap_or((written.token(at).into(), 1));
            columns.push((line.len(), Span::new(token.range.start, written.tokens[at + count - 1].range.end)));
            line += &text;
            at += count;
        }
        (line, columns)
    }

    /// Names the types before any of the thunk's own names can hide them.
    fn aliases(&self) -> String {
        let mut text = String::new();
        for (index, input) in self.thunk.inputs.iter().enumerate() {
            let ty = match (&input.mention, &input.spelled) {
                (Mention::Element(pack, at), _) => format!("typename __offsight_nth<{at}, decltype({pack})...>::type"),
                (Mention::Name(name), spelled) if spelled.is_none() || self.form.is_at_line && input.is_in_scope => {
                    format!("decltype({name})")
                }
                (Mention::Object, spelled) if spelled.is_none() || self.form.is_at_line => {
                    "typename __offsight_object<decltype(*this)>::type".into()
                }
                (_, spelled) => spelled.clone().unwrap_or_default(),
            };
            // A lambda's copy of a variable is `const`, and its declaration is not.
            let cv = input.ty.cv.text();
            _ = writeln!(text, "using __offsight_T{index} = {ty};");
            _ = writeln!(
                text,
                "using __offsight_P{index} = {cv} typename __offsight_object<__offsight_T{index}>::type *;"
            );
        }
        for (index, constant) in self.thunk.constants.iter().enumerate() {
            let in_place = || format!("typename __offsight_object<decltype({})>::type", constant.name);
            _ = writeln!(
                text,
                "using __offsight_K{index} = {};",
                constant.spelled.clone().filter(|_| !self.form.is_at_line).unwrap_or_else(in_place)
            );
        }
        text
    }

    /// The statements that give the locals their names, and yield the value.
    fn body(&self, expression: &str) -> String {
        let mut text = String::new();
        for (index, constant) in self.thunk.constants.iter().enumerate() {
            _ = writeln!(
                text,
                "static constexpr __offsight_K{index} {} = static_cast<__offsight_K{index}>({}ull);",
                constant.name, constant.bits
            );
        }
        let (mut elements, mut closing) = (Vec::<(&str, Vec<String>)>::new(), String::new());
        for (index, input) in self.thunk.inputs.iter().enumerate() {
            match &input.mention {
                Mention::Name(name) => _ = writeln!(text, "auto &{name} = *__offsight_p{index};"),
                Mention::Element(pack, 0) => elements.push((pack, vec![format!("*__offsight_p{index}")])),
                Mention::Element(..) => {
                    elements.last_mut().into_iter().for_each(|(_, own)| own.push(format!("*__offsight_p{index}")))
                }
                _ => {}
            }
        }
        // Only a function's parameters can make a pack again.
        for (pack, own) in
            elements.into_iter().chain(self.thunk.empty_packs.iter().map(|pack| (pack.as_str(), Vec::new())))
        {
            _ = writeln!(text, "[&](auto &...{pack}) {{");
            closing = format!("}}({});{closing}", own.join(", "));
        }
        let (open, close) = match self.form {
            Form { names_type: true, .. } => ("__offsight_complete<", ">()"),
            Form { copies_result: true, .. } => ("__offsight_value([&] { return (", "); })"),
            // While they read a template, the compilers give a promoted bit-field another type than they do later.
            Form { is_at_line: true, .. } if self.thunk.is_in_template => {
                text += "struct __offsight_L {};\n";
                ("(typename __offsight_late<__offsight_L>::type(), (", "))")
            }
            _ => ("(", ")"),
        };
        let inputs = if self.thunk.inputs.is_empty() { String::new() } else { format!(", {}", self.arguments()) };
        format!(
            "{text}::{YIELD}({open}{}{expression}{}{close}{inputs});{closing}\n",
            marker(EXPRESSION),
            marker(SCAFFOLD)
        )
    }

    /// A block for the stop's line.
    fn at_line(&self, expression: &str) -> String {
        let (parameters, arguments, attribute) = (self.parameters(), self.arguments(), self.attribute);
        let comma = if parameters.is_empty() { "" } else { ", " };
        let addresses = self.for_inputs(|index| format!("void *__offsight_p{index}"));
        let (capture, object) =
            self.object().map_or(("", "0".into()), |index| ("this", format!("__offsight_p{index}")));
        let block = format!(
            "{{ {}auto __offsight_body = [{capture}](__offsight_tag{comma}{parameters}) {{ {{\n{}}} }};
            struct __offsight_S : __offsight_caller<decltype(__offsight_body)> {{
            {attribute} __attribute__((used)) static void {ENTRY}({addresses}) {{
                __offsight_S::__offsight_call({object}{comma}{arguments});
            }} }};
            (void)&__offsight_S::{ENTRY}; }}",
            self.aliases(),
            self.body(expression)
        );
        match self.form.instance {
            Some(number) => format!("{{ if constexpr ({INSTANCE} == {number}ull) {block} }}"),
            None => block,
        }
    }

    /// Declarations for the top level. The thunk derives from the function's classes, each nested in the one before.
    fn outside(&self, expression: &str, external: &str) -> String {
        let (parameters, arguments, attribute) = (self.parameters(), self.arguments(), self.attribute);
        let classes: Vec<&String> =
            self.thunk.classes.iter().flatten().filter(|_| !self.form.is_outside_class).collect();
        let (mut text, depth) = (self.aliases(), classes.len().max(1));
        classes
            .iter()
            .enumerate()
            .for_each(|(index, class)| _ = writeln!(text, "using __offsight_C{index} = {class};"));
        text.extend(self.thunk.namespaces.iter().map(|name| format!("namespace {name} {{ ")));
        text.extend((0..depth).map(|index| {
            format!(
                "struct __offsight_S{index}{} {{\n",
                if classes.is_empty() { String::new() } else { format!(" : __offsight_C{index}") }
            )
        }));
        let (head, call) = match self.thunk.object.zip(self.object()).filter(|_| !classes.is_empty()) {
            Some((cv, index)) => (
                format!("void __offsight_body({parameters}) {}", cv.text()),
                format!("((__offsight_S{} *)(void *)__offsight_p{index})->", depth - 1),
            ),
            None => (format!("static void __offsight_body({parameters})"), String::new()),
        };
        _ = writeln!(
            text,
            "{attribute} {head} {{ {{\n{}\n{}}} }}",
            self.thunk.declarations.join("\n"),
            self.body(expression)
        );
        _ = writeln!(
            text,
            "{attribute} static void __offsight_start({parameters}) {{ {call}__offsight_body({arguments}); }}"
        );
        text += &("};".repeat(depth) + &"}".repeat(self.thunk.namespaces.len()));
        let namespaces = self.thunk.namespaces.iter().filter(|name| !name.is_empty()).cloned();
        let path: String =
            namespaces.chain((0..depth).map(|index| format!("__offsight_S{index}"))).map(|name| name + "::").collect();
        text + &format!(
            "\nextern \"C\" {external} void {ENTRY}({parameters}) {{ {path}__offsight_start({arguments}); }}"
        )
    }
}

impl Scaffold<'_> {
    /// The text after the preamble with `code` at `place`, and without the bodies that need not be compiled.
    fn unit_with(&self, code: &str, place: u32, keeps_bodies: bool) -> String {
        let outline = self.outline;
        let mut cuts: Vec<(Extent, &str)> = Vec::new();
        for body in
            outline.bodies_from(self.preamble).into_iter().filter(|body| !keeps_bodies && !body.extent.contains(place))
        {
            cuts.push((body.extent, if body.stays_declared { ";" } else { "" }));
        }
        let code = marker(SCAFFOLD) + code;
        cuts.push((Extent { start: place, end: place }, &code));
        cuts.sort_by_key(|(extent, _)| (extent.start, extent.end));
        let (mut text, mut copied) = (outline.marker_at(self.preamble), self.preamble);
        for (extent, replacement) in cuts {
            text += outline.slice(Extent { start: copied, end: extent.start });
            text += &(replacement.to_string() + &outline.marker_at(extent.end));
            copied = extent.end;
        }
        text + outline.slice(Extent { start: copied, end: outline.text().len() as u32 }) + "\n"
    }

    fn unit_with_statement(&self, block: &str, keeps_bodies: bool) -> Option<String> {
        let place = self.outline.insertion(self.stop)?;
        // The stopped function's own callers make it an instance, so their bodies stay.
        let keeps_bodies = keeps_bodies || self.outline.is_templated(self.outline.scope_at(self.stop));
        Some(self.unit_with(
            &if place.is_substatement { format!("if (0) {block} else") } else { block.into() },
            place.offset,
            keeps_bodies,
        ))
    }

    fn attribute(&self) -> &'static str {
        if self.dialect == Dialect::Cuda { "__attribute__((device))" } else { "" }
    }

    /// A unit in which each instance of the stopped function defines a [`MARK`].
    pub fn probe(&self) -> Option<String> {
        let attribute = self.attribute();
        let block = format!(
            "{{ using __offsight_N = __offsight_number<{INSTANCE}>;
            struct __offsight_S {{ {attribute} __attribute__((used)) static void {MARK}(__offsight_N) {{}} }};
            (void)&__offsight_S::{MARK}; }}"
        );
        self.unit_with_statement(&block, true)
    }

    /// `None` if the form needs a place that the outline lacks.
    pub fn generate(&self, thunk: &Thunk, form: Form) -> Option<Generated> {
        let writer = Writer { thunk, form, attribute: self.attribute() };
        let (expression, columns) = writer.expression();
        if form.is_at_line {
            return Some(Generated {
                text: self.unit_with_statement(&writer.at_line(&expression), form.keeps_bodies)?,
                columns,
            });
        }
        let code = writer.outside(
            &expression,
            if self.dialect == Dialect::SyclDevice { "__attribute__((sycl_device))" } else { writer.attribute },
        );
        // A template's arguments may be declared after it.
        let text = match self.outline.holder(self.stop).filter(|_| !thunk.is_in_template) {
            Some(holder) => {
                let reopened: String = holder.openings.iter().map(|opening| format!("{opening} {{ ")).collect();
                self.unit_with(
                    &format!("{}{code}\n{reopened}", "}".repeat(holder.openings.len())),
                    holder.end,
                    form.keeps_bodies,
                )
            }
            None => self.unit_with(&code, self.outline.text().len() as u32, form.keeps_bodies),
        };
        Some(Generated { text, columns })
    }
}
