//! Whether compiled code rests on text that an unknown flag may have changed.

use offsight_image::{base_name, demangle_name};
use offsight_resolver::{ExpressionTokens, Outcome, Span, uncertain};
use offsight_source::{Declaration, DeclarationKind as Kind, Key, Outline, ScopeKind, Traits};
use rustc_hash::FxHashSet;

/// The last two parts of a function's name, without template arguments.
fn names_of(symbol: &str) -> (String, String) {
    let whole = demangle_name(symbol);
    let mut parts = offsight_grammar::split_qualified(&whole).into_iter().rev().map(|part| base_name(part).to_string());
    let own = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), own)
}

/// Follows names from the expression and from the functions that were linked, through constants, aliases and `constexpr` functions.
/// It goes by spelling, and so may refuse for a namesake's sake.
pub(crate) fn check<'a>(
    outline: &'a Outline,
    stop: u32,
    written: &'a ExpressionTokens,
    functions: &[String],
) -> Outcome<()> {
    if !outline.has_doubts() {
        return Ok(());
    }
    let is_shared = |own: &&Declaration| {
        let scope = outline.scope(own.scope);
        matches!(scope.kind, ScopeKind::Namespace | ScopeKind::Class | ScopeKind::Enum)
            || own.has(Traits::SKIPPED) && scope.extent.contains(stop)
    };
    let named = |name: &str| outline.named(Key::of(name)).iter().filter(is_shared);
    let mut pending: Vec<(String, &Declaration)> = Vec::new();
    for (class, name) in functions.iter().map(|symbol| names_of(symbol)) {
        // A constructor also runs the initialisers of its class's members.
        let kind = if name == class { Kind::Class } else { Kind::Function };
        pending.extend(named(&name).filter(|own| own.kind == kind).map(|own| (name.clone(), own)));
    }
    let (mut words, mut seen): (Vec<&str>, _) = (written.words().map(|(_, word)| word).collect(), FxHashSet::default());
    pending.extend(
        words
            .iter()
            .flat_map(|word| named(word).filter(|own| own.kind == Kind::Class).map(|own| (word.to_string(), own))),
    );
    loop {
        let is_constant = |own: &&Declaration| {
            matches!(own.kind, Kind::Alias | Kind::Enumerator)
                || own.has(Traits::SKIPPED)
                || own.has(Traits::CONSTEXPR)
                || own.kind == Kind::Variable && own.has(Traits::CONST)
        };
        for word in words.drain(..).filter(|word| seen.insert(*word)) {
            pending.extend(named(word).filter(is_constant).map(|own| (word.to_string(), own)));
        }
        let Some((name, declaration)) = pending.pop() else { return Ok(()) };
        if outline.place(declaration.name).is_some_and(|(file, _)| file.is_installed) {
            continue;
        }
        let of_enum = declaration.inner().filter(|_| declaration.kind == Kind::Enumerator);
        let extent = of_enum.map_or(declaration.extent(), |scope| outline.scope(scope).extent);
        if let Some(doubt) = outline.doubt_in(extent) {
            return Err(uncertain(&format!("`{name}`"), doubt, Span::default()));
        }
        words = outline.words(extent);
    }
}
