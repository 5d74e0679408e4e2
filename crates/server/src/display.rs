//! How a value looks in a hover and in an inlay hint.

use lsp_types::{Hover, HoverContents, InlayHint, InlayHintTooltip, MarkupContent, MarkupKind, Position, Range};
use offsight_workspace::{Answer, Diagnostic, Local, escape};

const MAX_HINT: usize = 80;

pub struct Shown {
    pub value: Result<String, Box<Diagnostic>>,
    type_name: Option<String>,
    pub notes: Vec<Diagnostic>,
}

impl Shown {
    pub fn answer(outcome: Result<Answer, Box<Diagnostic>>) -> Shown {
        match outcome {
            Ok(Answer { value, type_name, notes, .. }) => Shown { value: Ok(value), type_name: Some(type_name), notes },
            Err(refusal) => Shown { value: Err(refusal), type_name: None, notes: Vec::new() },
        }
    }

    pub fn local(local: Local) -> Shown {
        Shown { value: local.value, type_name: None, notes: Vec::new() }
    }

    fn text(&self) -> String {
        self.value.clone().unwrap_or_else(|refusal| format!("<{refusal}>"))
    }
}

/// The program's text must not end the block, or be read as a link or an image.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

pub fn hover(expression: &str, shown: &Shown, remarks: &[String], range: Range) -> Hover {
    let type_name = shown.type_name.iter().map(|name| format!("type: {}", escape(name)));
    let help = shown.value.as_ref().err().into_iter().flat_map(|refusal| &refusal.help).map(|help| escape(help));
    let notes = shown.notes.iter().map(Diagnostic::to_string);
    let details: Vec<String> = type_name.chain(help).chain(notes).chain(remarks.iter().cloned()).collect();
    let value = fenced("cpp", &format!("{} = {}", escape(expression), shown.text()));
    let value = format!("{value}\n{}", fenced("text", &details.join("\n")));
    Hover { contents: HoverContents::Markup(MarkupContent { kind: MarkupKind::Markdown, value }), range: Some(range) }
}

pub fn hint(prefix: &str, shown: &Shown, position: Position) -> InlayHint {
    let whole = shown.text();
    let line = whole.lines().next().unwrap_or_default();
    let short = &line[..line.floor_char_boundary(MAX_HINT)];
    let is_cut = short.len() < whole.len();
    InlayHint {
        position,
        label: format!("{prefix}= {short}{}", if is_cut { "..." } else { "" }).into(),
        tooltip: is_cut.then_some(InlayHintTooltip::String(whole)),
        padding_left: Some(true),
        kind: None,
        text_edits: None,
        padding_right: None,
        data: None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_string_cannot_close_its_block() {
        assert_eq!(super::fenced("cpp", "\"``` ![x](y)\""), "````cpp\n\"``` ![x](y)\"\n````");
    }
}
