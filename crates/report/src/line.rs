//! An expression as the user gave it.

use offsight_workspace::Diagnostic;

pub struct Line {
    pub text: String,
    /// Where the first byte that is not UTF-8 was.
    invalid_at: Option<usize>,
}

impl From<&[u8]> for Line {
    fn from(bytes: &[u8]) -> Line {
        // A comment may be in any encoding.
        let end = offsight_text::cpp_tokens(bytes).last().map_or(0, |token| token.range.end);
        let invalid_at = str::from_utf8(&bytes[..end]).err().map(|error| error.valid_up_to());
        Line { text: String::from_utf8_lossy(bytes).into_owned(), invalid_at }
    }
}

impl Line {
    /// A replaced byte would change the value of a literal, so such a line is refused.
    pub fn expression(&self) -> Result<&str, Box<Diagnostic>> {
        let Some(start) = self.invalid_at else { return Ok(&self.text) };
        let span = start..start + char::REPLACEMENT_CHARACTER.len_utf8();
        let mut refusal = Diagnostic::new("syntax", "the text is not UTF-8", span);
        refusal.help.push("save the file as UTF-8, or write the byte as an escape such as `\\xe9`".into());
        Err(refusal)
    }
}
