//! An outline as the cache holds it: its arrays one after another, each behind its size.

use std::borrow::Borrow;
use std::ops::Deref;

use bytemuck::{CheckedBitPattern, NoUninit};
use offsight_image::{Bytes, View};

use super::Outline;

/// One of an outline's arrays. One from the cache stays in its file, since copying takes longer than most answers.
pub(super) enum Table<T: ToOwned + ?Sized + 'static> {
    Made(T::Owned),
    Mapped(View<T>),
}

impl<T: ToOwned + ?Sized> Deref for Table<T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Table::Made(own) => own.borrow(),
            Table::Mapped(view) => view,
        }
    }
}

fn put<T: NoUninit>(out: &mut Vec<u8>, records: &[T]) {
    out.extend((size_of_val(records) as u64).to_le_bytes());
    out.extend_from_slice(bytemuck::cast_slice(records));
    out.resize(out.len().next_multiple_of(8), 0);
}

fn take(rest: &mut Bytes) -> Option<Bytes> {
    let size = u64::from_le_bytes(*rest.first_chunk()?);
    let (own, end) = (rest.part(8, size)?, size.next_multiple_of(8) + 8);
    *rest = rest.part(end, (rest.len() as u64).checked_sub(end)?)?;
    Some(own)
}

fn take_text(rest: &mut Bytes) -> Option<Table<str>> {
    take(rest)?.view(|bytes| str::from_utf8(bytes).ok()).map(Table::Mapped)
}

fn take_records<T: CheckedBitPattern>(rest: &mut Bytes) -> Option<Table<[T]>> {
    take(rest)?.view(|bytes| bytemuck::checked::try_cast_slice(bytes).ok()).map(Table::Mapped)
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
    pub(crate) fn load(mut stored: Bytes) -> Option<(Outline, Bytes)> {
        let rest = &mut stored;
        let note = take(rest)?;
        let (files, uncertain) = serde_json::from_slice(&take(rest)?).ok()?;
        let outline = Outline {
            text: take_text(rest)?,
            macro_text: take_text(rest)?,
            marks: take_records(rest)?,
            macros: take_records(rest)?,
            scopes: take_records(rest).filter(|scopes| !scopes.is_empty())?,
            declarations: take_records(rest)?,
            usings: Default::default(),
            statements: take_records(rest)?,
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
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &stored).unwrap();
        let mapped = offsight_image::Bytes::map(file.path()).unwrap();
        let (outline, note) = Outline::load(mapped.clone()).unwrap();
        assert_eq!(
            (outline.definition("A", 1), outline.named(Key::of("x")).len(), &*note),
            (Some("A 1"), 1, &b"note"[..])
        );
        for length in 0..stored.len() as u64 {
            assert!(Outline::load(mapped.part(0, length).unwrap()).is_none());
        }
    }
}
