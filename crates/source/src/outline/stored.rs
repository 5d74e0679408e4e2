//! An outline as the cache holds it: its arrays one after another, each behind its size.

use bytemuck::{CheckedBitPattern, NoUninit};

use super::Outline;

fn put<T: NoUninit>(out: &mut Vec<u8>, records: &[T]) {
    out.extend((size_of_val(records) as u64).to_le_bytes());
    out.extend_from_slice(bytemuck::cast_slice(records));
    out.resize(out.len().next_multiple_of(8), 0);
}

fn take<'a, T: CheckedBitPattern>(rest: &mut &'a [u8]) -> Option<&'a [T]> {
    let (size, after) = rest.split_first_chunk()?;
    let size = usize::try_from(u64::from_le_bytes(*size)).ok()?;
    *rest = after.get(size.checked_next_multiple_of(8)?..)?;
    bytemuck::checked::try_cast_slice(&after[..size]).ok()
}

impl Outline {
    /// `note` is kept with it.
    pub(crate) fn store(&self, note: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(2 * self.text.len());
        put(&mut out, note);
        put(&mut out, &serde_json::to_vec(&(&self.files, &self.uncertain)).unwrap_or_default());
        put(&mut out, self.text.as_bytes());
        put(&mut out, self.macro_text.as_bytes());
        put(&mut out, &self.marks);
        put(&mut out, &self.macros);
        put(&mut out, &self.scopes);
        put(&mut out, &self.declarations);
        put(&mut out, &self.statements);
        out
    }

    /// `stored` is aligned to 8 bytes, as a mapped file is. Gives the note too.
    pub(crate) fn load(mut stored: &[u8]) -> Option<(Outline, &[u8])> {
        let rest = &mut stored;
        let note = take(rest)?;
        let (files, uncertain) = serde_json::from_slice(take(rest)?).ok()?;
        let outline = Outline {
            text: str::from_utf8(take(rest)?).ok()?.into(),
            macro_text: str::from_utf8(take(rest)?).ok()?.into(),
            marks: take(rest)?.into(),
            macros: take(rest)?.into(),
            scopes: take(rest).filter(|scopes| !scopes.is_empty())?.into(),
            declarations: take(rest)?.into(),
            statements: take(rest)?.into(),
            files,
            uncertain,
        };
        Some((outline, note))
    }
}

#[cfg(test)]
mod tests {
    use crate::{Bodies, Key, Outline};

    #[test]
    fn an_outline_comes_back_whole_or_not_at_all() {
        let stored = Outline::read(b"#define A 1\nint x;", Bodies::All).store(b"note");
        let aligned: Vec<u64> = stored.chunks(8).map(bytemuck::pod_read_unaligned).collect();
        let (outline, note) = Outline::load(bytemuck::cast_slice(&aligned)).unwrap();
        assert_eq!(
            (outline.definition("A", 1), outline.named(Key::of("x")).len(), note),
            (Some("A 1"), 1, &b"note"[..])
        );
        for length in 0..aligned.len() {
            assert!(Outline::load(bytemuck::cast_slice(&aligned[..length])).is_none());
        }
    }
}
