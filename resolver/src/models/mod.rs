//! Models: what a library's specification says its types do, written as data.

mod file;
mod item;

use std::sync::{Arc, OnceLock};

pub use file::ModelError;
pub(crate) use file::{Display, Pattern, Section};
pub(crate) use item::{CONSTRUCTOR, CONVERSION, Code, Item, ItemKind, Items, friend_key};

/// The built-in files, each with the outermost namespaces that it speaks of. `""` is the global one.
/// A library without a namespace is listed under the start of its classes' names, as in `"Q*"`.
const BUILT_IN: &[(&str, &[&str], &str)] = &include!("../../models/index.rs");

/// A file that speaks of `std` and is listed under this namespace too describes its `std` in the same words.
const HAS_OWN_STD: &str = "cuda";

/// Programs give these names to variables too, so they mean a namespace only where the debug info has one.
const COMMON_NAMES: [&str; 2] = ["at", "torch"];

fn read_built_in(name: &str, text: &str, is_twin: bool) -> Result<Vec<Arc<Section>>, ModelError> {
    match is_twin {
        true => {
            let twin = format!("{HAS_OWN_STD}::std");
            file::read(
                name,
                &text.replace("std::", &format!("{twin}::")).replace("namespace std", &format!("namespace {twin}")),
            )
        }
        false => file::read(name, text),
    }
}

/// The user's models and the built-in ones. A built-in file is read when its library is first met.
pub struct Models {
    user: Vec<Arc<Section>>,
    /// Each file as it is written, and as its twin.
    built_in: Vec<[OnceLock<Vec<Arc<Section>>>; 2]>,
}

impl Default for Models {
    fn default() -> Models {
        Models { user: Vec::new(), built_in: BUILT_IN.iter().map(|_| Default::default()).collect() }
    }
}

impl Models {
    /// Adds a file's models, which take precedence over those added later and over the built-in ones.
    pub fn add(&mut self, file_name: &str, text: &str) -> Result<(), ModelError> {
        let sections = file::read(file_name, text)?;
        sections.iter().try_for_each(|section| section.validate())?;
        self.user.extend(sections);
        Ok(())
    }

    /// The sections that may speak of something in this outermost namespace.
    pub(crate) fn sections<'a>(&'a self, outermost: &'a str) -> impl Iterator<Item = &'a Arc<Section>> {
        let files =
            BUILT_IN.iter().zip(&self.built_in).filter(move |((_, namespaces, _), _)| namespaces.contains(&outermost));
        let built_in = files.flat_map(move |((name, namespaces, text), slots)| {
            let is_twin = outermost == HAS_OWN_STD && namespaces.contains(&"std");
            slots[usize::from(is_twin)]
                .get_or_init(|| read_built_in(name, text, is_twin).expect("a test reads every built-in model"))
        });
        self.user.iter().chain(built_in)
    }

    /// The built-in sections that may speak of this global class, besides those of the global namespace.
    pub(crate) fn sections_by_prefix<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a Arc<Section>> {
        let covers = move |listed: &&str| listed.strip_suffix('*').is_some_and(|prefix| class.starts_with(prefix));
        let files = BUILT_IN.iter().zip(&self.built_in).filter(move |((_, listed, _), _)| listed.iter().any(covers));
        files.flat_map(|((name, _, text), [slot, _])| {
            slot.get_or_init(|| read_built_in(name, text, false).expect("a test reads every built-in model"))
        })
    }

    /// Whether some model speaks of this namespace, or of one inside it.
    pub(crate) fn knows_namespace(&self, path: &str) -> bool {
        if COMMON_NAMES.contains(&path) {
            return false;
        }
        let outermost = path.split("::").next().unwrap_or_default();
        let is_within =
            |inner: &str| inner.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        self.sections(outermost).any(|section| section.namespaces().any(is_within))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_model_parses_and_is_indexed_under_its_namespaces() {
        for (name, namespaces, text) in BUILT_IN {
            let has_twin = namespaces.contains(&HAS_OWN_STD) && namespaces.contains(&"std");
            let read = |is_twin| read_built_in(name, text, is_twin).unwrap_or_else(|error| panic!("{error}"));
            for section in [false, has_twin].into_iter().flat_map(read) {
                section.validate().unwrap_or_else(|error| panic!("{error}"));
                let has_prefix = |pattern: &Pattern| {
                    namespaces.iter().filter_map(|own| own.strip_suffix('*')).any(|own| pattern.name.starts_with(own))
                };
                if section.opens.is_empty() && section.patterns.iter().all(has_prefix) {
                    continue;
                }
                for namespace in section.namespaces() {
                    assert!(namespaces.contains(&namespace.split("::").next().unwrap()), "{name}: {namespace}");
                }
            }
        }
    }

    #[test]
    fn a_mistake_is_reported_with_its_file_and_line() {
        let error = |text: &str| Models::default().add("mine.toml", text).unwrap_err().to_string();
        assert_eq!(
            error("[\"Grid<T>\"]\n\n\"size()\" = \"rows +\""),
            "mine.toml:3: expected an expression, but the text ends, in `rows +`"
        );
        assert!(error("[\"Grid<T>\"]\n\"size()\" = { iss = \"1\" }").starts_with("mine.toml:2: unknown key `iss`"));
        assert!(
            error("[\"Grid<T>\"]\nshap = []").starts_with("mine.toml:2: unknown key `shap`; did you mean `shape`?")
        );
        assert!(error("\n[\"Grid<T>\"").starts_with("mine.toml:2: "));
    }
}
