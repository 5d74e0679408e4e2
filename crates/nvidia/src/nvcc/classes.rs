//! Works out each class's qualified name from the mangled names around it.
#![allow(non_upper_case_globals)]

use gimli::constants::*;
use offsight_image::base_name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{BASE_PREFIX, is_class, object_of, text};
use crate::dwarf::{Id, Tree};

const MAX_TYPE_DEPTH: usize = 64;
/// The libraries' best-known classes, each with a part of its header's path and with its namespace.
const LIBRARY_CLASSES: [(&str, &str, &[&str]); 3] = [
    (
        "/cuda/std/",
        "cuda::std",
        &["array", "complex", "extents", "mdspan", "optional", "pair", "span", "tuple", "variant"],
    ),
    ("/thrust/", "thrust", &["complex", "counting_iterator", "device_ptr", "device_reference", "device_vector"]),
    ("/thrust/iterator/", "thrust::detail", &["normal_iterator"]),
];

/// The class that an entry's type is, or points or refers to.
pub(super) fn class_behind(tree: &Tree<'_>, id: Id) -> Option<Id> {
    let chain = std::iter::successors(tree.type_of(id), |ty| tree.type_of(*ty));
    chain.take(MAX_TYPE_DEPTH).find(|ty| is_class(tree.tag(*ty)))
}

#[derive(Default)]
pub(super) struct Evidence {
    /// The classes whose whole name is known, with their true template arguments.
    pub names: FxHashMap<Id, String>,
    /// For others, the scope alone.
    pub scopes: FxHashMap<Id, String>,
    /// The names that are used as types somewhere, and so are no namespaces.
    pub types: FxHashSet<String>,
    /// Qualified names by their [`text::key`], or `None` where several share it.
    mentioned: FxHashMap<String, Option<String>>,
}

impl Evidence {
    pub fn gather(tree: &Tree<'_>, all: &[Id], files: &[String]) -> Evidence {
        let mut evidence = Evidence::default();
        all.iter().for_each(|id| evidence.read(tree, *id).unwrap_or_default());
        let classes: Vec<Id> = all.iter().copied().filter(|id| is_class(tree.tag(*id))).collect();
        evidence.match_mentions(tree, &classes);
        evidence.match_siblings(tree, &classes);
        evidence.match_headers(tree, &classes, files);
        evidence
    }

    fn note_mentions(&mut self, text: &str) {
        text::mentions(text, |mention| {
            if mention.is_type && !self.types.contains(mention.name) {
                self.types.insert(mention.name.into());
            }
            let key = text::key(text::split_scope(mention.name).1);
            self.mentioned
                .entry(key)
                .or_insert_with(|| Some(mention.name.into()))
                .take_if(|known| known != mention.name);
        });
    }

    /// The demangler is sometimes wrong about parameters, so the bare names must agree.
    fn note_name(&mut self, tree: &Tree<'_>, class: Id, qualified: &str) {
        let own = text::split_scope(qualified).1;
        if tree.name(class).is_some_and(|name| base_name(name) == base_name(own)) {
            self.names.entry(class).or_insert_with(|| qualified.into());
        }
    }

    fn read(&mut self, tree: &Tree<'_>, id: Id) -> Option<()> {
        match tree.tag(id) {
            DW_TAG_subprogram => {
                let symbol = tree.linkage_name(id)?;
                let (object, signature) = (object_of(tree, id), text::signature_in(symbol)?);
                if let Some((_, class)) = object {
                    self.note_name(tree, class, text::split_scope(&text::name_in(symbol)?).0?);
                }
                self.note_mentions(&signature);
                let declared = tree.children(id).filter(|child| tree.tag(*child) == DW_TAG_formal_parameter);
                let declared: Vec<Id> = declared.skip(object.iter().count()).collect();
                let (_, types) = text::parameters(&signature).filter(|(_, types)| types.len() == declared.len())?;
                for (class, ty) in
                    declared.into_iter().zip(types).filter_map(|(id, ty)| Some((class_behind(tree, id)?, ty)))
                {
                    self.note_name(tree, class, text::innermost_type(ty));
                }
            }
            DW_TAG_member => {
                let name = text::type_in(tree.name(id)?.strip_prefix(BASE_PREFIX)?)?;
                self.note_mentions(&format!("({name})"));
                self.note_name(tree, class_behind(tree, id)?, &name);
            }
            tag if is_class(tag) => {
                let name = text::name_in(tree.name(id)?)?;
                self.note_mentions(&name);
                self.names.insert(id, name);
            }
            DW_TAG_variable | DW_TAG_enumeration_type => {
                let name = text::name_in(tree.linkage_name(id).or(tree.name(id))?)?;
                self.note_mentions(text::split_scope(&name).0?);
            }
            _ => {}
        }
        Some(())
    }

    /// Where only one class and only one mention are spelled alike, they are the same.
    fn match_mentions(&mut self, tree: &Tree<'_>, classes: &[Id]) {
        let mut by_key = FxHashMap::<String, Option<Id>>::default();
        for (class, name) in classes.iter().filter_map(|class| Some((*class, tree.name(*class)?))) {
            by_key.entry(text::key(name)).and_modify(|only| *only = None).or_insert(Some(class));
        }
        let taken: FxHashSet<String> = self.names.values().cloned().collect();
        for (key, class) in by_key {
            if let (Some(class), Some(Some(name))) = (class, self.mentioned.get(&key))
                && !taken.contains(name)
            {
                self.names.entry(class).or_insert_with(|| name.clone());
            }
        }
    }

    /// Instances of one template are declared at one place, and share its namespace.
    fn match_siblings(&mut self, tree: &Tree<'_>, classes: &[Id]) {
        let site = |class: Id| {
            Some((
                base_name(tree.name(class)?),
                tree.number(class, DW_AT_decl_file)?,
                tree.number(class, DW_AT_decl_line)?,
            ))
        };
        let scope =
            |class: &Id| text::split_scope(self.names.get(class)?).0.filter(|scope| !scope.contains(['<', '(']));
        let known: FxHashMap<_, &str> = classes.iter().filter_map(|class| site(*class).zip(scope(class))).collect();
        let others = classes.iter().filter(|class| !self.names.contains_key(class));
        self.scopes = others.filter_map(|class| Some((*class, known.get(&site(*class)?)?.to_string()))).collect();
    }

    /// A member that the device code never uses is in no mangled name, but its header tells its library.
    fn match_headers(&mut self, tree: &Tree<'_>, classes: &[Id], files: &[String]) {
        let library = |class: Id| {
            let (name, file) =
                (base_name(tree.name(class)?), files.get(tree.number(class, DW_AT_decl_file)? as usize)?);
            LIBRARY_CLASSES.iter().find(|(folder, _, names)| names.contains(&name) && file.contains(folder))
        };
        for &class in classes.iter().filter(|class| !self.names.contains_key(class)) {
            if let Some((_, namespace, _)) = library(class) {
                self.scopes.entry(class).or_insert_with(|| namespace.to_string());
            }
        }
    }
}
