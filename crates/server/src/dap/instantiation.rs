//! The edits that give a program the code that an expression lacks.

use offsight_source::WrittenFile;
use offsight_workspace::{Context, Frame, Variables, escape};
use serde_json::json;

use super::program::Program;
use crate::text::Text;
use crate::watch;

/// `suggest` writes what belongs inside a kernel as a comment with this indent.
const IN_KERNEL: &str = "//     ";

/// The lines before which a kernel's additions go, from 0.
#[derive(Debug, PartialEq)]
struct KernelPlaces {
    definition: u32,
    /// There is none unless a statement starts the stop's line, since another one there could change the program.
    call: Option<u32>,
}

fn starts_statement(file: &WrittenFile<'_>, token: usize, body: usize) -> bool {
    // The brackets that are open inside the function.
    let mut open = vec![body];
    for at in body + 1..token {
        match file.text(at) {
            "{" | "(" | "[" => open.push(at),
            "}" | ")" | "]" => _ = open.pop(),
            _ => {}
        }
    }
    let is_block = |at: &usize| {
        *at == body || file.text(*at) == "{" && matches!(file.before(*at), ")" | "else" | "do" | ";" | "{" | "}")
    };
    open.iter().all(is_block)
        && matches!(file.before(token), ";" | "{" | "}")
        && (file.is_name(token) || matches!(file.text(token), "if" | "for" | "return" | "*" | "}"))
}

fn kernel_places(text: &Text, line: u32) -> Option<KernelPlaces> {
    let file = WrittenFile::new(text.content())?;
    let line_of = |token: usize| text.line_of(file.range(token).start);
    let stop = file.token_from(text.line(line).start);
    let outermost = file.functions().find(|it| it.first <= stop && stop <= it.close)?;
    // Where each declaration starts whose brace is open. A namespace may hold the definition, and a class may not.
    let (mut open, mut start) = (Vec::new(), 0);
    for at in 0..outermost.first {
        match file.text(at) {
            "{" => open.push(Some(start).filter(|start| (*start..at).all(|word| file.text(word) != "namespace"))),
            "}" => _ = open.pop(),
            ";" => {}
            _ => continue,
        }
        start = at + 1;
    }
    let first = open.into_iter().flatten().next().unwrap_or(start);
    let mut definition = Some(line_of(first)).filter(|line| first == 0 || line_of(first - 1) < *line)?;
    while definition > 0 && text.content()[text.line(definition - 1)].trim_start().starts_with("//") {
        definition -= 1;
    }
    // A directive, such as `#pragma unroll`, belongs to what follows it.
    let follows_directive = line > 0 && text.content()[text.line(line - 1)].trim_start().starts_with('#');
    let is_free =
        line_of(stop) == line && !follows_directive && starts_statement(&file, stop, file.function_at(stop)?.open);
    Some(KernelPlaces { definition, call: is_free.then_some(line) })
}

/// Each is a line from 0, and the lines to put before it.
fn kernel_edits(text: &Text, line: u32, code: &[String]) -> Option<Vec<(u32, String)>> {
    let KernelPlaces { definition, call } = kernel_places(text, line)?;
    let stop = &text.content()[text.line(line)];
    let indent = &stop[..stop.len() - stop.trim_start().len()];
    let inside = code.iter().filter_map(|line| line.strip_prefix(IN_KERNEL)).map(|line| format!("{indent}{line}\n"));
    Some([(definition, code.join("\n") + "\n\n")].into_iter().chain(call.map(|at| (at, inside.collect()))).collect())
}

fn missing_code(program: &mut Program, frame: &Frame, expression: &str) -> Option<serde_json::Value> {
    let mut session = program.session_at(frame, false);
    let code: Vec<String> = session.suggest(&[expression]).code.lines().map(escape).collect();
    code.iter().find(|line| !line.starts_with(['#', '/']))?;
    // In a file that has changed since the build, the frame's line may be another.
    let here = Context::enter(frame, &Variables::new(), |context| context.checked_source())?.ok()?;
    let line = frame.info().line?.saturating_sub(1);
    let (file, edits) = if code.iter().any(|line| line.starts_with(IN_KERNEL)) {
        (here.clone(), kernel_edits(&Text::read(&here)?, line, &code)?)
    } else {
        let unit = watch::unit_source(&session)?;
        let end = Text::read(&unit)?.lines().count() as u32;
        (unit, vec![(end, format!("\n{}\n", code.join("\n")))])
    };
    let dialect = program.dialect;
    let edits: Vec<_> = edits.iter().map(|(line, text)| json!({ "line": dialect.line(*line), "text": text })).collect();
    let (path, file) = (dialect.path(&here)?, dialect.path(&file)?);
    Some(json!({ "expression": expression, "path": path, "line": dialect.line(line), "file": file, "edits": edits }))
}

/// Sends `offsight/missingCode`, if the client wants it and there is code to add.
pub fn offer(program: &mut Program, frame: &Frame, expression: &str) {
    if program.reports_missing_code
        && let Some(body) = missing_code(program, frame, expression)
    {
        program.events.push(("offsight/missingCode", body));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The line of `stop` is the frame's.
    fn places(source: &str) -> (u32, Option<u32>) {
        let text = Text::new(source.into());
        let found = kernel_places(&text, text.line_of(source.find("stop").unwrap())).unwrap();
        (found.definition, found.call)
    }

    #[test]
    fn a_definition_goes_above_the_function_or_the_class_and_its_comment() {
        assert_eq!(places("#include <a>\nint g;\n// Runs.\nint main() {\nrun([=] {\nstop();\n});\n}"), (2, Some(5)));
        let functor =
            "namespace n {\nstruct A {};\ntemplate <class T>\nstruct K {\nint x;\nvoid f() {\nstop();\n}\n};\n}";
        assert_eq!(places(functor), (2, Some(6)));
    }

    #[test]
    fn a_call_goes_only_between_statements() {
        for body in [
            "if (x)\nstop();",
            "int a[] = {\nstop()};",
            "for (;\nstop();) {}",
            "if (x) {}\nelse stop();",
            "f(1,\nstop());",
        ] {
            assert_eq!(places(&format!("void f() {{\n{body}\n}}")), (0, None), "{body}");
        }
        assert_eq!(places("void f() {\nif (x) {\ng();\nstop();\n}\n}"), (0, Some(3)));
    }
}
