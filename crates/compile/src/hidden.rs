//! Names that the source gives another meaning at the stop, which neither debug info nor the compiler can supply.

use offsight_grammar::{Lexical, cpp_tokens};
use offsight_image::Bytes;
use offsight_resolver::{Code, Database, Diagnostic, ExpressionTokens, Outcome};
use offsight_source::{
    Declaration, DeclarationKind as Kind, Key, Outline, Position, ScopeKind, Settings, Traits, WrittenFile, line_start,
};

use crate::{StopPoint, refusals};

const MAX_LENGTH: usize = 16 << 20;

/// Whether the file declares the name anywhere but at its top, in a way that may be seen from the token `here`.
fn may_hide(file: &WrittenFile<'_>, name: &str, here: usize) -> bool {
    let tokens = (0..).take_while(|index| !file.text(*index).is_empty());
    let mut namesakes = tokens.filter(|index| file.text(*index) == name && file.declares(*index));
    file.redefines(name)
        || namesakes.any(|index| match file.function_at(index) {
            Some(_) => (index..=file.scope_end(index)).contains(&here),
            None => !file.is_global(index),
        })
}

/// In code that has lines but no variables, as `nvcc -lineinfo` builds it, a cast may ask for a symbol by its bare name.
/// Refuses one that a local, a member or a macro may hide.
pub(crate) fn without_variables(
    db: &Database,
    stop: &StopPoint<'_>,
    settings: &Settings<'_>,
    text: &str,
) -> Outcome<()> {
    if !stop.is_gpu() || stop.frame.scope(db).records_variables(db) {
        return Ok(());
    }
    let Some((at, written)) = stop.frame.line().zip(ExpressionTokens::new(text)) else { return Ok(()) };
    let bytes = settings.find_source(&at.file).ok().and_then(|file| Bytes::map(&file).ok());
    let Some(bytes) = bytes.filter(|bytes| bytes.len() <= MAX_LENGTH) else { return Ok(()) };
    let source = String::from_utf8_lossy(&bytes);
    let Some((file, start)) = WrittenFile::new(&source).zip(line_start(source.as_bytes(), at.line)) else {
        return Ok(());
    };
    // A variable of the stop's own line counts too.
    let end = line_start(source.as_bytes(), at.line.saturating_add(1)).unwrap_or(source.len());
    let line = [file.token_from(start), file.token_from(end).saturating_sub(1)];
    for (index, name) in written.words().filter(|(index, _)| written.is_unqualified(*index)) {
        if line.iter().any(|here| may_hide(&file, name, *here)) {
            let message = format!(
                "the source declares another `{name}` here, and the debug info has no variables for this frame"
            );
            return Err(Diagnostic::new(Code::NoDebugInfo, message, written.span(index))
                .help(format!("for a global, write `::{name}`"))
                .help("for variables, build with `nvcc -G`"));
        }
    }
    Ok(())
}

/// Whether a declaration inside the macro that the stop is in may be in scope or not. Debug info settles a plain variable.
fn may_precede(outline: &Outline, Position { offset, until }: Position, own: &Declaration) -> bool {
    let is_plain = own.kind == Kind::Variable && !own.has(Traits::CONST | Traits::CONSTEXPR | Traits::STATIC)
        || own.has(Traits::PARAMETER);
    let is_in_block = matches!(outline.scope(own.scope).kind, ScopeKind::Block | ScopeKind::Control);
    (offset..until).contains(&own.name) && is_in_block && !is_plain && own.kind != Kind::Unsure
}

/// Whether the innermost meaning of a name is a region's copy of a global or a member.
fn is_copied_from_outside(outline: &Outline, offset: u32, name: &str) -> bool {
    let is_local = |kind| !matches!(kind, ScopeKind::Namespace | ScopeKind::Class);
    let around = outline.outwards(outline.scope_at(offset)).take_while(|(_, scope)| is_local(scope.kind));
    around
        .flat_map(|(id, _)| outline.declared_in(id, Key::of(name)))
        .last()
        .is_some_and(|outermost| outermost.kind == Kind::Private)
}

/// How many arguments are in the brackets that follow a name, or its template arguments.
fn count_arguments(written: &ExpressionTokens, name: usize) -> usize {
    let (mut depth, mut commas) = (0_usize, 0);
    for (at, token) in (name + 1..written.tokens.len()).map(|at| (at, written.token(at))) {
        match token {
            "(" | "{" | "[" => depth += 1,
            ")" | "}" | "]" if depth <= 1 => return commas + usize::from(!matches!(written.token(at - 1), "(" | "{")),
            ")" | "}" | "]" => depth -= 1,
            "," if depth == 1 => commas += 1,
            _ => {}
        }
    }
    0
}

/// The texts that are evaluated where a function is called or a class is made, with so many arguments.
fn defaults_of(outline: &Outline, name: &str, given: usize) -> Vec<String> {
    let is_programs = |own: &Declaration| outline.place(own.name).is_some_and(|(file, _)| !file.is_installed);
    let classes =
        outline.named(Key::of(name)).iter().filter(|own| own.kind == Kind::Class && is_programs(own)).take(16);
    let members = classes.filter_map(Declaration::inner).flat_map(|class| {
        let is_member =
            |own: &&Declaration| own.scope == class && own.kind == Kind::Variable && !own.has(Traits::STATIC);
        let all: Vec<&Declaration> = outline.declarations().iter().filter(is_member).collect();
        // With designators, any of them may be the one that is left out.
        if given < all.len() { all } else { Vec::new() }
    });
    let initialisers = members.map(|member| outline.one_line(member.value));
    initialisers.chain(refusals::default_arguments(outline, name, given)).collect()
}

/// g++ gives a default argument or a member's initialiser the region's copy of a global, and clang the original.
fn refuse_default_with_copy(outline: &Outline, offset: u32, written: &ExpressionTokens) -> Outcome<()> {
    for (index, name) in written.words().filter(|(index, _)| matches!(written.token(index + 1), "(" | "{" | "<")) {
        for text in defaults_of(outline, name, count_arguments(written, index)) {
            let mut words = cpp_tokens(text.as_bytes()).map(|token| &text[token.range]);
            if let Some(copied) = words.find(|word| is_copied_from_outside(outline, offset, word)) {
                let message = format!(
                    "a default of `{name}` names `{copied}`, and compilers differ on whether that is this region's copy"
                );
                return Err(
                    Diagnostic::new(Code::Ambiguous, message, written.span(index)).help("give the value yourself")
                );
            }
        }
    }
    Ok(())
}

/// Refuses a name whose meaning depends on where in a macro the stop is, and the original of what a region has copied.
pub(crate) fn at_position(
    outline: &Outline,
    position: Position,
    recorded: &dyn Fn(&str) -> bool,
    text: &str,
) -> Outcome<()> {
    let is_in_region = outline.outwards(outline.scope_at(position.offset)).any(|(_, it)| it.kind == ScopeKind::Region);
    let is_declared_there =
        |word: &str| outline.named(Key::of(word)).iter().any(|own| may_precede(outline, position, own));
    let may_matter = is_in_region
        || position.until > position.offset
            && cpp_tokens(text.as_bytes()).any(|it| it.kind == Lexical::Word && is_declared_there(&text[it.range]));
    let Some(written) = may_matter.then(|| ExpressionTokens::new(text)).flatten() else { return Ok(()) };
    if is_in_region {
        refuse_default_with_copy(outline, position.offset, &written)?;
    }
    for (index, name) in written.words() {
        let (before, span) = (text[..written.span(index).range().start].replace(' ', ""), written.span(index));
        let refusal = |why: &str| Diagnostic::new(Code::NotInScope, format!("`{name}` {why}"), span);
        if written.is_unqualified(index) {
            if is_declared_there(name) && !recorded(name) {
                let why = "is declared inside the macro that the stop is in, and nothing records where in it that is";
                return Err(refusal(why).help(format!("write out what it stands for, or `::{name}` for a global")));
            }
        } else if (before.ends_with("::") || before.ends_with("this->"))
            && is_copied_from_outside(outline, position.offset, name)
        {
            let why = "has a private copy in this region, and compilers differ on whether a qualified name means that";
            return Err(
                refusal(why).help(format!("write `{name}` for the copy, or choose the frame that started the region"))
            );
        }
    }
    Ok(())
}
