//! What a model asks of the debug info before it computes: that the program has not changed what it describes.

use std::path::{Path, PathBuf};

use gimli::constants::*;
use offsight_grammar::Span;
use offsight_image::Die;

use super::Checker;
use super::call::callees;
use super::find::LookupKind;
use super::operand::Operand;
use super::overload::{Call, Callee, Form};
use crate::{Class, Code, Diagnostic, Entry, names};

/// Both standard libraries are installed in `c++/VERSION`.
fn is_in_usual_folder(file: &Path) -> bool {
    let parts: Vec<_> = file.iter().map(|part| part.to_string_lossy()).collect();
    let is_version = |part: &str| part.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
    let is_header = file.extension().is_none_or(|extension| extension == "h" || extension == "tcc");
    is_header && parts.array_windows().any(|[outer, version]| outer == "c++" && is_version(version))
}

/// The top folder of the library that has this header, which may be in `bits` or in one such as `__memory`.
fn library_folder(header: &Path) -> Option<PathBuf> {
    let folder = header.parent()?;
    let name = folder.file_name()?.to_string_lossy();
    Some(if name == "bits" || name.starts_with("__") { folder.parent()? } else { folder }.to_path_buf())
}

impl Checker<'_> {
    /// This refusal lets the compiler be asked.
    pub(super) fn does_not_apply(&self, why: &str, span: Span) -> Box<Diagnostic> {
        let class = self.frame.as_ref().and_then(|frame| frame.class);
        let subject = class.map_or_else(|| "this".into(), |class| format!("`{}`", self.spell(class.into())));
        Diagnostic::new(Code::UnknownLayout, format!("the model does not fit {subject}: {why}"), span)
    }

    /// Whether the class, or a function of it, was written in no header of the library whose class is being modelled.
    /// That makes it the program's specialisation.
    pub(super) fn is_outside_standard_library(&self, class: Class) -> bool {
        let db = self.db;
        let definition = |class: Class| Some(class.layout(db)?.definition?.die(db));
        let Some(own) = definition(class) else { return false };
        let modelled = self.frame.as_ref().and_then(|frame| frame.class).filter(|modelled| *modelled != class);
        let library = modelled.and_then(|modelled| library_folder(&definition(modelled)?.declared_at()?.file));
        let is_outside = |die: &Die<'_>| {
            die.declared_at().is_some_and(|at| {
                !is_in_usual_folder(&at.file) && !library.as_ref().is_some_and(|folder| at.file.starts_with(folder))
            })
        };
        let mut functions = own.children_with(|tag| tag == DW_TAG_subprogram);
        is_outside(&own) || functions.any(|function| !function.is_artificial() && is_outside(&function))
    }

    /// Whether the program declares an operator of this name that takes the operands as they are.
    pub(super) fn has_own_operator(&mut self, name: &str, operands: Vec<Operand>, span: Span) -> bool {
        let db = self.db;
        let is_librarys = |entry: &Entry| {
            let outermost = names::parent(db, *entry).namespace(db).path(db).first();
            outermost.is_some_and(|name| matches!(name.as_str(), "std" | "cuda") || name.starts_with("__"))
        };
        let mut all = Vec::new();
        for (class, _) in operands[0].ty.class().map_or(&[][..], |class| class.subobjects(db)) {
            all.extend(self.find_member(*class, name, LookupKind::Anything, span).map(callees).unwrap_or_default());
        }
        self.add_by_arguments(name, &operands, &mut all);
        all.retain(|callee| matches!(callee, Callee::Described(entry) if !is_librarys(entry)));
        let call = Call { name, explicit: None, object: None, args: operands, form: Form::Operator, span };
        let viable = self.viable(&call, &all).unwrap_or_default();
        viable
            .iter()
            .any(|viable| viable.conversions.iter().all(|conversion| conversion.rank < super::standard::Rank::User))
    }
}
