//! Looks a symbol up as the dynamic linker does.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use offsight_image::{Export, SlotKind, SymbolKind};
use offsight_resolver::Use;

use super::link_maps::Member;
use super::{Bound, EXECUTABLE, Linker};

#[derive(Clone, Copy)]
struct Sought<'a> {
    name: &'a str,
    version: Option<&'a [u8]>,
}

impl Linker {
    /// The libraries that a module was linked with, as far as they are at hand.
    fn needed(&self, index: usize) -> impl Iterator<Item = usize> {
        self.dynamic(index).needed().filter_map(|needed| {
            let file_name = Path::new(std::ffi::OsStr::from_bytes(needed)).file_name();
            self.hosts().find(|other| {
                self.loaded(*other).image.path().file_name() == file_name
                    || self.dynamic(*other).soname() == Some(needed)
            })
        })
    }

    /// A new reference would get the version of the first library on the link line that defines the name.
    fn wanted<'a>(&'a self, from: usize, name: &'a str) -> Sought<'a> {
        let version = if self.dynamic(from).mentions(name) {
            self.dynamic(from).wanted_version(name)
        } else {
            self.needed(from).find_map(|index| self.dynamic(index).export(name, None)).and_then(|export| export.version)
        };
        Sought { name, version }
    }

    fn export<'a>(&'a self, index: usize, wanted: Sought<'_>) -> Option<Export<'a>> {
        self.dynamic(index).export(wanted.name, wanted.version)
    }

    /// What the dynamic linker would find for a reference that it has not bound.
    pub(super) fn search<'a>(&'a self, from: usize, name: &'a str, purpose: Use) -> Bound<'a> {
        let wanted = self.wanted(from, name);
        let Some(scopes) = self.scopes(from) else { return self.search_without_scopes(from, wanted) };
        let at_load = self.first_in(from, &scopes.at_load, wanted, purpose);
        if purpose == Use::Call && scopes.now != scopes.at_load && self.is_lazy(from) != Some(false) {
            let now = self.first_in(from, &scopes.now, wanted, purpose);
            if self.is_lazy(from).is_some() || matches!(at_load, Bound::Nothing) {
                return now;
            }
            if now.module() != at_load.module() {
                return Bound::Unknown("it depends on whether the module was opened with `RTLD_LAZY`".into());
            }
        }
        match at_load {
            Bound::Export(_, export) if export.is_unique => self.unique(&scopes.namespace, name).unwrap_or(at_load),
            _ => at_load,
        }
    }

    fn first_in<'a>(&'a self, from: usize, scope: &[Member], wanted: Sought<'a>, purpose: Use) -> Bound<'a> {
        let defines = |member: &Member| member.module.is_some_and(|index| self.export(index, wanted).is_some());
        for (position, member) in scope.iter().enumerate() {
            let later =
                || scope[position + 1..].iter().filter(|other| other.module != member.module).find(|it| defines(it));
            let Some(index) = member.module else {
                let is_passed_over = |later: &Member| self.has_passed_over(later, member, wanted.name);
                match self.absent_definer(member.link_map, wanted.name) {
                    Some(why) if !later().is_some_and(is_passed_over) => return Bound::Unknown(why),
                    _ => continue,
                }
            };
            if let Some(entry) = self.canonical(wanted.name, purpose).filter(|_| index == EXECUTABLE) {
                return entry;
            }
            let Some(export) = self.export(index, wanted) else { continue };
            let Some(rival) = member.may_be_late.then(later).flatten() else { return Bound::Export(index, export) };
            match self.was_global_at_load(from, scope, position) {
                Some(true) => return Bound::Export(index, export),
                Some(false) => continue,
                None => {}
            }
            let why = format!("it depends on when `{}` was made global", self.name(index));
            return match self.first_in(from, &scope[position + 1..], wanted, purpose) {
                Bound::Export(other, theirs) if rival.module == Some(other) => {
                    Bound::Either([(index, export), (other, theirs)], why)
                }
                _ => Bound::Unknown(why),
            };
        }
        Bound::Nothing
    }

    /// Whether a member of a module's scope was there when the module was loaded, if another of its names shows it.
    fn was_global_at_load(&self, from: usize, scope: &[Member], position: usize) -> Option<bool> {
        let (library, dynamic) = (scope[position].module?, self.dynamic(from));
        let is_only_global = scope.iter().filter(|member| member.module == Some(library)).count() == 1;
        self.dynamic(library).exports().find_map(|export| {
            let name = export.symbol.name;
            let Bound::Export(found, theirs) = self.export_in_got(from, name)? else { return None };
            let is_searched_for = !theirs.is_unique && !dynamic.export(name, None).is_some_and(|own| own.is_protected);
            self.export(library, self.wanted(from, name)).filter(|_| is_searched_for)?;
            if found != library {
                return (scope.iter().position(|member| member.module == Some(found))? > position).then_some(false);
            }
            let is_lazy =
                dynamic.slots(name).any(|slot| slot.kind == SlotKind::Call) && self.is_lazy(from) != Some(false);
            (is_only_global && !is_lazy).then_some(true)
        })
    }

    /// Whether the dynamic linker went past `absent` when it bound a name for `definer` itself.
    fn has_passed_over(&self, definer: &Member, absent: &Member, name: &str) -> bool {
        let Some(scopes) = definer.module.and_then(|index| self.scopes(index)) else { return false };
        let mut before = scopes.at_load.iter().take_while(|member| member.module != definer.module);
        before.any(|member| member.link_map == absent.link_map)
            && definer.module.and_then(|index| self.export_in_got(index, name)?.module()) == definer.module
    }

    /// Of a unique symbol, the definition that was found first serves the whole namespace.
    fn unique<'a>(&'a self, namespace: &[Member], name: &'a str) -> Option<Bound<'a>> {
        let users = namespace.iter().filter_map(|member| member.module);
        users.filter(|index| self.dynamic(*index).slots(name).next().is_some()).find_map(|index| {
            let by_scopes =
                || Some(self.first_in(index, &self.scopes(index)?.at_load, self.wanted(index, name), Use::Address));
            let is_unique = |bound: &Bound<'_>| matches!(bound, Bound::Export(_, export) if export.is_unique);
            self.export_in_got(index, name).or_else(by_scopes).filter(is_unique)
        })
    }

    /// The executable and what it was linked with, which share one scope and are listed in its order.
    fn loaded_at_start(&self) -> Vec<usize> {
        let (mut found, mut next) = (vec![EXECUTABLE], 0);
        while let Some(&index) = found.get(next) {
            for needed in self.needed(index) {
                if !found.contains(&needed) {
                    found.push(needed);
                }
            }
            next += 1;
        }
        // Preloaded libraries come in between.
        let last = found.into_iter().max().unwrap_or(EXECUTABLE);
        self.hosts().take_while(|index| *index <= last).collect()
    }

    /// All that the files tell: where a module came from `dlopen`, they do not say in which mode.
    fn search_without_scopes<'a>(&'a self, from: usize, wanted: Sought<'a>) -> Bound<'a> {
        let mut definers = self.hosts().filter_map(|index| Some((index, self.export(index, wanted)?)));
        let Some((first, export)) = definers.next() else { return Bound::Nothing };
        let Some((second, _)) = definers.next() else { return Bound::Export(first, export) };
        let at_start = self.loaded_at_start();
        // Without the dynamic linker's list, the libraries are in the order of their addresses.
        let is_in_order = first == EXECUTABLE || self.loaded(second).link_map.is_some();
        if at_start.contains(&from) && at_start.contains(&first) && is_in_order {
            return Bound::Export(first, export);
        }
        let (first, second) = (self.name(first), self.name(second));
        Bound::Unknown(format!(
            "`{first}` and `{second}` both define it, and the dynamic linker's lists cannot be read"
        ))
    }

    /// The library's variable that the executable has a copy of.
    pub(super) fn original<'a>(&'a self, name: &'a str) -> Bound<'a> {
        if !self.dynamic(EXECUTABLE).slots(name).any(|slot| slot.kind == SlotKind::Copy) {
            return Bound::Nothing;
        }
        let wanted = self.wanted(EXECUTABLE, name);
        let mut exports = self.hosts().skip(1).filter_map(|index| Some((index, self.export(index, wanted)?)));
        let found = exports.find(|(_, export)| export.symbol.kind == SymbolKind::Data);
        found.map_or(Bound::Nothing, |(index, export)| Bound::Export(index, export))
    }
}
