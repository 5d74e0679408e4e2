//! A unit's source, as a second witness beside its debug info.
//!
//! Debug info is a lossy record: it lacks macros, `mutable`, default arguments and whatever the program never used.
//! So a unit is preprocessed once, with the compiler and the flags that `unit` finds for it, and `parse` makes an
//! [`Outline`] of what it declares. This crate knows no types. The resolver reads the outline beside the debug info.
#![allow(non_upper_case_globals)]

mod failure;
mod outline;
mod parse;
mod paths;
mod plain_local;
mod uncertain;
mod unit;
mod written;

pub use failure::{Failure, Remedy, Setting, Unavailable};
pub use outline::records::{Declaration, DeclarationKind, Extent, Key, Scope, ScopeId, ScopeKind, Traits};
pub use outline::{
    Bodies, Body, Expansion, File, Holder, Insertion, MacroError, Outline, Parameter, Position, Signature,
    TemplateParameter, Wanted,
};
pub use paths::{comes_with_the_compiler, is_installed, normalised};
pub use plain_local::{Excerpt, line_start};
pub use uncertain::Doubt;
pub use unit::bundled::path_in_bundle;
pub use unit::cache::{self, Cache, Stamp};
pub use unit::compiler::{Compiler, Family, Version, on_path};
pub use unit::confinement::Confinement;
pub use unit::flags::{Flags, GivenFlags};
pub use unit::freshness::Build;
pub use unit::portable::PortableUnit;
pub use unit::preprocessor::{Preprocessor, Unit};
pub use unit::recipe::{ArchiveFolders, Recipe, Settings};
pub use unit::subprocess::{self, Finished, unwritable, work_folder};
pub use written::{Chain, Function, WrittenFile, callee_at};

/// The file name of the text that offsight puts before a unit.
pub(crate) const PROLOGUE: &str = "offsight-prologue";
