//! Compiles one expression: tries forms of the thunk until one compiles, and checks the object against the program.

use std::path::Path;
use std::sync::Arc;

use offsight_image::{Bytes, Elf, Image};
use offsight_resolver::{
    Code, Conflict, CppToken, Database, Diagnostic, Input, Lexical, Mention, Phrase, Role, Span, Thunk, ThunkTypes,
    Type, cpp_tokens,
};

use crate::cache::Cache;
use crate::complaint::{Complaint, Culprit};
use crate::cuda::{self, Toolkit};
use crate::flags::normalised;
use crate::link::{Linked, link};
use crate::outline::Outline;
use crate::recipe::Recipe;
use crate::source::{self, Form, YIELD};
use crate::symbols::Program;
use crate::translate::{Dialect, Surveyed, Translator};
use crate::{Failure, Lack, Settings, Stop, freshness};

const MAX_SOURCE: usize = 64 << 20;
/// How many classes of one expression may be looked for in other namespaces. Each takes a compilation.
const MAX_QUALIFIED: usize = 8;
/// Tried in turn where nothing records the standard.
const STANDARDS: [&str; 3] = ["-std=gnu++20", "-std=gnu++17", "-std=gnu++2b"];

/// An expression that was compiled and checked. It holds at any stop that has its scope.
pub(crate) struct Built {
    pub thunk: Thunk,
    pub object: Vec<u8>,
    pub result: Type,
    pub names_type: bool,
    pub notes: Vec<Diagnostic>,
}

type Compiled = (Form, Vec<u8>, Linked);

/// One unit, ready to be compiled.
pub(crate) struct Job<'a> {
    stop: &'a Stop<'a>,
    program: Program<'a>,
    recipe: Arc<Recipe>,
    cache: Arc<Cache>,
    source: Vec<u8>,
    outline: Outline,
}

fn assumed(Lack { cause, remedy }: &Lack) -> Diagnostic {
    *Diagnostic::new(Code::Assumed, format!("this value assumes {cause}"), Span::default()).help(remedy)
}

/// Whether the text is a name, with at most template arguments and `*` besides.
fn may_be_type(phrase: &Phrase) -> bool {
    let is_part = |token: &CppToken| !matches!(token.kind, Lexical::Symbol(byte) if !b":<>,*-".contains(&byte));
    phrase.assigned.is_none() && phrase.tokens[0].kind == Lexical::Word && phrase.tokens.iter().all(is_part)
}

/// Words that a unit need not hold for the compiler to know them.
fn is_built_in(word: &str) -> bool {
    const KEYWORDS: &str = "alignas alignof and auto bitand bitor bool catch char char8_t char16_t char32_t class compl const const_cast \
        constexpr decltype delete double dynamic_cast enum false float int long mutable new noexcept not not_eq nullptr operator or \
        reinterpret_cast requires short signed sizeof static_cast struct template this throw true typeid typename union unsigned void \
        volatile wchar_t xor";
    word.starts_with(['$', '_']) || KEYWORDS.split(' ').any(|keyword| keyword == word)
}

impl<'a> Job<'a> {
    pub fn new(
        stop: &'a Stop<'a>,
        program: Program<'a>,
        recipe: Arc<Recipe>,
        cache: Arc<Cache>,
    ) -> Result<Job<'a>, Lack> {
        let bytes = Bytes::map(&recipe.source).map_err(|error| error.to_string());
        let bytes = bytes
            .and_then(|bytes| Some(bytes).filter(|bytes| bytes.len() <= MAX_SOURCE).ok_or("it is over 64 MiB".into()));
        let bytes = bytes.map_err(|why| {
            Lack::new(
                format!("`{}` cannot be read: {why}", recipe.source.display()),
                "give its folder with --source-dir",
            )
        })?;
        let source = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
        let line = stop.frame.line().filter(|at| normalised(&at.file) == normalised(&recipe.recorded_source));
        Ok(Job { outline: Outline::of(&source, line.map(|at| at.line)), stop, program, recipe, cache, source })
    }

    fn does_not_compile(&self, complaint: &Complaint) -> Failure {
        let name = Path::new(self.recipe.source.file_name().unwrap_or_default()).display();
        let cause =
            format!("`{name}` does not compile with the flags from {}: {}", self.recipe.origin, complaint.text());
        Lack::new(
            cause,
            "put the build's compile_commands.json beside the binary, and install the headers that it used",
        )
        .into()
    }

    pub fn build(
        &self,
        db: &mut Database,
        settings: &Settings<'_>,
        phrase: &Phrase,
        inputs: &[Input],
    ) -> Result<(Built, Linked), Failure> {
        let mut first = None;
        for standard in STANDARDS.iter().take(if self.recipe.standard_is_unknown { STANDARDS.len() } else { 1 }) {
            let mut flags = self.recipe.flags.clone();
            flags.switches.extend(self.recipe.standard_is_unknown.then(|| standard.to_string()));
            let (compiler, toolkit) = self.stop.tools(settings, &self.recipe, &self.cache)?;
            let (dialect, first_arguments) = match toolkit.as_ref().zip(self.program.gpu()) {
                Some((toolkit, device)) => (Dialect::Cuda, toolkit.arguments(device.architecture())?),
                None => (if self.program.is_device() { Dialect::SyclDevice } else { Dialect::Host }, Vec::new()),
            };
            let translator =
                Translator::new(compiler, dialect, &flags, &self.recipe.source).with_arguments(first_arguments);
            match self.build_with(db, &translator, toolkit.as_ref(), phrase, inputs)? {
                Ok(built) => return Ok(built),
                Err(complaint) => _ = first.get_or_insert(self.does_not_compile(&complaint)),
            }
        }
        Err(first.unwrap_or_else(Failure::cancelled))
    }

    /// The inner error is the source's own.
    fn build_with(
        &self,
        db: &mut Database,
        translator: &Translator,
        toolkit: Option<&Toolkit>,
        phrase: &Phrase,
        inputs: &[Input],
    ) -> Result<Result<(Built, Linked), Complaint>, Failure> {
        let stop = self.stop;
        let unit = match translator.survey(&self.source, self.outline.preamble, &self.cache, &stop.process.monitor)? {
            Ok(unit) => unit,
            Err(complaint) => return Ok(Err(complaint)),
        };
        let is_undeclared = |(index, word): &(usize, &str)| {
            !phrase.is_in_lambda(*index) && !is_built_in(word) && !unit.survey.has_word(word)
        };
        let uses_macro = phrase.words().any(|(_, word)| unit.survey.expansion(word).is_some());
        if let Some((index, _)) = phrase.words().find(is_undeclared).filter(|_| !uses_macro) {
            return Err(Failure::Undeclared(phrase.span(index)));
        }
        let (scope, (module, home)) = (stop.frame.scope(db), self.program.unit());
        let mut thunk = Thunk::describe(db, scope, phrase, inputs, &|word| unit.survey.expansion(word))?;
        let other = stop.other_compiler(&self.recipe, &translator.compiler);
        let changed = match toolkit {
            Some(toolkit) => {
                cuda::check_sizes(module.image(db), home, &unit.survey, &toolkit.include).map(|()| None)?
            }
            None => freshness::check(&self.recipe, &unit.survey, &stop.binary(db, module))?,
        };
        // nvcc describes no template parameter and not every local, and one of those may hide a global.
        let is_undescribed = |(at, word): (usize, &str)| {
            phrase.is_unqualified(at)
                && !is_built_in(word)
                && !["return", "if", "else", "for", "while", "do", "break", "continue", "static"].contains(&word)
                && !["(", ":"].contains(&phrase.token(at + 1))
                && offsight_resolver::plan(db, scope, word, &[]).is_err_and(|refusal| refusal.code == Code::UnknownName)
        };
        let may_be_local =
            toolkit.is_some() && phrase.words().any(is_undescribed) && self.function_mentions(&thunk, Lexical::Word);
        let (form, object, linked) = match self.search(translator, &unit, &mut thunk, may_be_local)? {
            Ok(found) => found,
            Err(complaint) => return Ok(Err(complaint)),
        };
        let unreadable = || Lack::new("the compiler wrote no usable debug info", "name another compiler with --cxx");
        let image = Image::new(
            "the compiled expression".into(),
            Elf::parse(object.clone().into()).map_err(|_| unreadable())?,
            Arc::default(),
        );
        let compiled = db.add_module(Arc::new(image), if self.program.is_device() { Role::Device } else { Role::Host });
        let types = ThunkTypes::read(db, compiled, YIELD).ok_or_else(unreadable)?;
        let undescribed = types.check(db, (module, home), toolkit.is_some(), &thunk).map_err(|conflict| {
            let (code, what) = match conflict {
                Conflict::Layout(what) => (Code::UnknownLayout, what),
                Conflict::Source(what) => (Code::SourceChanged, what),
            };
            let code = if changed.is_some() { Code::SourceChanged } else { code };
            let refusal = Diagnostic::new(
                code,
                format!("the source does not compile to what the program has: {what}"),
                Span::default(),
            );
            refusal
                .help(freshness::RESTORE)
                .help(format!("or correct the flags, which came from {}", self.recipe.origin))
        })?;
        let unchecked = undescribed.first().map(|name| {
            Lack::new(
                format!("that `{name}` has the source's layout: the debug info does not define it"),
                "build with -fstandalone-debug (clang) or -femit-class-debug-always (g++)",
            )
        });
        let floating = toolkit.and_then(|_| cuda::floating_assumption(&object));
        let notes = changed
            .into_iter()
            .chain(self.recipe.assumptions.iter().chain(&other).chain(&unchecked).chain(&floating).map(assumed))
            .collect();
        Ok(Ok((Built { thunk, object, result: types.result, names_type: form.names_type, notes }, linked)))
    }

    /// Whether the function's own text has one of the expression's words that is not an input's name: as a
    /// [`Lexical::Word`], or as the name in a [`Lexical::Directive`].
    fn function_mentions(&self, thunk: &Thunk, place: Lexical) -> bool {
        let Some(text) = self.outline.holder.as_ref().map(|holder| &self.source[holder.range.clone()]) else {
            return false;
        };
        let phrase = &thunk.phrase;
        let is_input = |word: &str| {
            thunk.inputs.iter().any(|input| input.mention == Mention::Name(word.into()) && !input.ty.cv.is_const)
        };
        let words: Vec<&str> = phrase
            .words()
            .filter(|(at, word)| phrase.is_unqualified(*at) && !is_built_in(word) && !is_input(word) && *word != "std")
            .map(|(_, word)| word)
            .collect();
        let is_wanted = |token: &[u8]| words.iter().any(|word| word.as_bytes() == token);
        cpp_tokens(text).filter(|token| token.kind == place).any(|token| match (token.kind, &text[token.range]) {
            (Lexical::Word, word) => is_wanted(word),
            (Lexical::Directive, [_, line @ ..]) => {
                cpp_tokens(line).nth(1).is_some_and(|name| is_wanted(&line[name.range]))
            }
            _ => false,
        })
    }

    /// Each failure that another form may cure leads to that form. Forms only ever gain, so this ends.
    fn search(
        &self,
        translator: &Translator,
        unit: &Surveyed,
        thunk: &mut Thunk,
        may_be_local: bool,
    ) -> Result<Result<Compiled, Complaint>, Failure> {
        let can_enter = translator.dialect != Dialect::SyclDevice
            && self.outline.holder.as_ref().is_some_and(|holder| holder.statement.is_some());
        let mut form = Form {
            // A kernel's functions cannot be taken from the program.
            keeps_bodies: translator.dialect != Dialect::Host || self.outline.definitions.is_empty(),
            is_in_function: can_enter
                && (may_be_local || thunk.local_only.is_some() || self.function_mentions(thunk, Lexical::Directive)),
            ..Form::default()
        };
        let local_only = thunk.local_only.clone();
        let out_of_reach = || {
            let cause = format!(
                "`{}` has a name only inside this function, where no code can be added",
                local_only.as_deref().unwrap_or("a type")
            );
            Lack::new(cause, "declare it at namespace scope, or use its members")
        };
        if thunk.local_only.is_some() && !can_enter {
            return Err(out_of_reach().into());
        }
        let (mut first_error, mut unlinked, mut qualified) = (None, None::<Box<Diagnostic>>, 0);
        loop {
            let generated = source::generate(thunk, form, &self.source, &self.recipe.source, &self.outline)
                .ok_or_else(out_of_reach)?;
            let has_bodies = form.keeps_bodies || form.is_in_function;
            let complaint = match translator.object(unit, &generated.text, &self.cache, &self.stop.process.monitor)? {
                Ok(object) => {
                    let linked = match link(&object, &self.program, self.stop.process) {
                        // A `static const` member needs no definition as long as only its value is used.
                        Err(refusal) if refusal.code == Code::OptimisedOut && !form.copies_result => {
                            (form.copies_result, unlinked) = (true, Some(refusal));
                            continue;
                        }
                        linked => linked?,
                    };
                    let is_left_out = |symbol: &String| {
                        self.outline.definitions.iter().any(|definition| symbol.contains(&definition.name))
                    };
                    if has_bodies || !linked.undefined.iter().any(is_left_out) {
                        return Ok(Ok((form, object, linked)));
                    }
                    form.keeps_bodies = true;
                    continue;
                }
                Err(_) if let Some(refusal) = unlinked => return Err(refusal.into()),
                Err(complaint) => complaint,
            };
            let is_gpus_scaffold = translator.dialect == Dialect::Cuda && complaint.culprit == Culprit::Scaffold;
            if is_gpus_scaffold && qualified < MAX_QUALIFIED && cuda::qualify_types(thunk, &complaint.message) {
                qualified += 1;
                continue;
            }
            let is_about_names = [
                "not declared",
                "not been declared",
                "undeclared",
                "unknown type",
                "not name a type",
                "constant expression",
                "no template named",
            ];
            let may_be_local = is_about_names.iter().any(|part| complaint.message.contains(part))
                && self.function_mentions(thunk, Lexical::Word);
            let error = match complaint.culprit {
                Culprit::Expression(column) => {
                    Some(Failure::IllFormed(complaint.text(), generated.span_at(column).unwrap_or(thunk.span())))
                }
                _ => None,
            };
            match complaint.culprit {
                _ if complaint.is_about_binding_the_result() && !form.copies_result => form.copies_result = true,
                Culprit::Scaffold | Culprit::Expression(_)
                    if !form.names_type && complaint.message.starts_with("expected") && may_be_type(&thunk.phrase) =>
                {
                    (form.names_type, first_error) = (true, error);
                }
                Culprit::Source if !has_bodies => form.keeps_bodies = true,
                Culprit::Scaffold
                    if !form.is_outside_class
                        && ["final", "union"].iter().any(|word| complaint.message.contains(word)) =>
                {
                    form.is_outside_class = true
                }
                Culprit::Scaffold | Culprit::Expression(_)
                    if can_enter && !form.is_in_function && (may_be_local || error.is_none()) =>
                {
                    (form.is_in_function, first_error) = (true, error);
                }
                _ if let Some(error) = error.or(first_error) => return Err(error),
                Culprit::Source => return Ok(Err(complaint)),
                _ => {
                    return Err(Lack::new(
                        format!("the stop's variables cannot be declared to the compiler: {}", complaint.message),
                        "use their members",
                    )
                    .into());
                }
            }
        }
    }
}
