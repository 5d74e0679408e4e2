//! Names that resemble a text: near matches after a miss, and an editor's search.

use super::code::{Code, Found};
use super::naming::{identifiers, launched_by, name_of};
use super::spelling::components;
use super::{Location, Locator, Role};
use offsight_workspace::Error;

pub const MAX_NEAR: usize = 5;
/// For each name that is wanted, this many symbols of a binary are demangled.
const SHORTLIST: usize = 40;
const MAX_IDENTIFIER: usize = 256;

/// How unlike the names are, if one could be meant by the other: a part of it, a slip, or its letters in order.
pub fn distance(wanted: &str, name: &str) -> Option<usize> {
    if name.len() > MAX_IDENTIFIER {
        return None;
    }
    let (text, extra) = (wanted.as_bytes(), name.len().abs_diff(wanted.len()));
    let holds_at = |at: usize| name.as_bytes()[at..at + text.len()].eq_ignore_ascii_case(text);
    let slips = (wanted.len() / 4).clamp(1, 3);
    let slipped = || (extra <= slips).then(|| strsim::osa_distance(wanted, name)).filter(|count| *count <= slips);
    let mut letters = name.bytes();
    match (0..(name.len() + 1).saturating_sub(text.len())).find(|at| holds_at(*at)) {
        Some(0) => Some(usize::from(wanted != name) + extra),
        Some(_) => Some(400 + extra),
        None => slipped().map(|count| 100 * count).or_else(|| {
            let is_in_order = text.iter().all(|byte| letters.any(|letter| letter.eq_ignore_ascii_case(byte)));
            (is_in_order && name.as_bytes().first()?.eq_ignore_ascii_case(text.first()?)).then_some(800 + extra)
        }),
    }
}

/// The symbols whose own name is nearest to `base`. Their identifiers decide which ones are worth demangling.
fn nearest<'a>(code: &Code<'a>, base: &str, scopes: &[&str], limit: usize) -> Vec<(usize, String, &'a str)> {
    let is_candidate = |symbol: &str| launched_by(symbol).is_none() && scopes.iter().all(|it| symbol.contains(it));
    let symbols: Vec<&str> = match code.outline().filter(|_| code.image().is_none()) {
        Some(outline) => outline.routines.iter().map(|it| &*it.symbol).filter(|it| is_candidate(it)).collect(),
        None => code.functions(is_candidate).into_iter().map(|symbol| symbol.name).collect(),
    };
    let rough = |symbol: &str| match symbol.starts_with("_Z") {
        true => identifiers(symbol).take(8).filter_map(|(_, identifier)| distance(base, identifier)).min(),
        false => distance(base, symbol),
    };
    let mut shortlist: Vec<_> = symbols.into_iter().filter_map(|it| Some((rough(it)?, it.len(), it))).collect();
    shortlist.sort_unstable();
    shortlist.dedup();
    let exact = |(.., symbol): (usize, usize, &'a str)| {
        let name = name_of(symbol);
        Some((distance(base, components(&name).last()?.base)?, name, symbol))
    };
    let mut nearest: Vec<_> = shortlist.into_iter().take(limit.saturating_mul(SHORTLIST)).filter_map(exact).collect();
    nearest.sort_unstable();
    nearest.truncate(limit);
    nearest
}

impl Locator {
    pub(super) fn near_names(&self, base: &str) -> Result<Vec<String>, Error> {
        let base = base.replace('*', "");
        if base.is_empty() {
            return Ok(Vec::new());
        }
        let names = |code: &Code<'_>| -> Vec<(usize, String)> {
            let nearest = nearest(code, &base, &[], 4 * MAX_NEAR).into_iter();
            nearest.map(|(distance, name, _)| (distance + usize::from(code.is_runtime()), name)).collect()
        };
        let mut near = self.survey(names)?.found;
        near.extend(self.in_hosts(names)?);
        near.sort_unstable();
        near.dedup();
        Ok(near.into_iter().take(MAX_NEAR).map(|(_, name)| name).collect())
    }

    /// Up to `limit` functions and kernels whose names resemble the text, best first, with no stubs or host copies.
    /// Each symbol is there once, for one of its architectures. A search that is cancelled finds nothing.
    pub fn search(&self, text: &str, limit: usize) -> Vec<Location> {
        let mut scopes: Vec<&str> = components(text).into_iter().map(|component| component.base).collect();
        let base = if text.trim_end().ends_with("::") { "" } else { scopes.pop().unwrap_or_default() };
        scopes.retain(|scope| *scope != "std");
        let find = |code: &Code<'_>| {
            let nearest = if code.is_runtime() { Vec::new() } else { nearest(code, base, &scopes, limit) };
            let symbols: rustc_hash::FxHashSet<&str> = nearest.into_iter().map(|(.., symbol)| symbol).collect();
            let is_wanted = |symbol: &str| symbols.contains(symbol);
            if code.image().is_some() { code.entries(code.functions(is_wanted)) } else { code.outlined(is_wanted) }
        };
        let (Ok(survey), Ok(mut hosts)) = (self.survey(find), self.in_hosts(find)) else { return Vec::new() };
        hosts.iter_mut().for_each(|found| survey.kernels.label_host(&mut found.location));
        let mut all: Vec<Location> =
            survey.found.into_iter().chain(hosts).map(|Found { location, .. }| location).collect();
        all.retain(|location| matches!(location.role, Role::Kernel | Role::Function) && self.admits(location));
        all.sort_by_cached_key(|it| {
            let distance = components(&it.name).last().and_then(|last| distance(base, last.base));
            (distance.unwrap_or(usize::MAX), it.role, it.symbol.clone(), it.file.is_none(), it.file.clone())
        });
        all.dedup_by(|next, first| next.symbol == first.symbol && (next.file == first.file || next.file.is_none()));
        all.truncate(limit);
        all
    }
}
