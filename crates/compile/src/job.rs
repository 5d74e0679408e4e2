//! Compiles one expression: tries forms of the thunk until one compiles, and checks the object against the program.

use std::sync::Arc;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};
use offsight_image::{Elf, Image};
use offsight_resolver::{Code, Conflict, Database, Diagnostic, ExpressionTokens, Input, Span, Thunk, ThunkTypes, Type};
use offsight_source::{Cache, DeclarationKind, Key, Outline, Remedy, ScopeKind, Unavailable, Unit};

use crate::compile_error::{CompileError, Culprit};
use crate::link::{Linked, link};
use crate::remembered::ResultTypes;
use crate::scaffold::{Form, Generated, Scaffold};
use crate::symbols::Program;
use crate::translate::{Dialect, Translator};
use crate::units::Located;
use crate::{Failure, StopPoint, certainty, cuda, instance, refusals};

/// How many classes of one expression may be looked for in other namespaces. Each takes a compilation.
const MAX_QUALIFIED: usize = 8;

/// An expression that was compiled and checked. It holds at any stop that has its scope and its line.
pub(crate) struct Built {
    pub thunk: Thunk,
    pub object: Vec<u8>,
    /// The same code with its products fused, where the unit's compiler may or may not do that.
    pub fused: Option<Vec<u8>>,
    /// The symbol of the stopped function's own thunk.
    pub entry: String,
    pub result: Type,
    pub names_type: bool,
    pub notes: Vec<Diagnostic>,
}

struct Compiled {
    form: Form,
    generated: Generated,
    object: Vec<u8>,
    entry: String,
    linked: Linked,
}

/// One stop in its unit, ready to be compiled.
pub(crate) struct Job<'a> {
    pub stop: &'a StopPoint<'a>,
    pub located: &'a Located,
    translator: &'a Translator,
    program: Program<'a>,
    scaffold: Scaffold<'a>,
    cache: Arc<Cache>,
}

/// Whether the text is a name, with at most template arguments and `*` besides.
fn may_be_type(written: &ExpressionTokens) -> bool {
    let is_part = |token: &CppToken| !matches!(token.kind, Lexical::Symbol(byte) if !b":<>,*-".contains(&byte));
    written.assigned.is_none() && written.tokens[0].kind == Lexical::Word && written.tokens.iter().all(is_part)
}

/// clang may describe a local type as a global one, which then has the name of its namesakes.
fn may_name_local_type(outline: &Outline, name: &str) -> bool {
    let mut named = cpp_tokens(name.as_bytes()).flat_map(|token| outline.named(Key::of(&name[token.range])));
    named.any(|own| {
        matches!(own.kind, DeclarationKind::Class | DeclarationKind::Enum)
            && matches!(outline.scope(own.scope).kind, ScopeKind::Block | ScopeKind::Control)
    })
}

fn out_of_reach(thunk: &Thunk) -> Unavailable {
    let name = thunk.local_only.as_deref().unwrap_or("a type");
    let cause = format!("`{name}` has a name only inside this function, where no code can be added");
    Unavailable::new(cause, Remedy::Other("declare it at namespace scope, or use its members"))
}

impl<'a> Job<'a> {
    pub fn new(
        stop: &'a StopPoint<'a>,
        located: &'a Located,
        translator: &'a Translator,
        cache: Arc<Cache>,
    ) -> Result<Job<'a>, Unavailable> {
        let (loaded, (module, unit)) = (&located.loaded, located.loaded.home);
        let program = Program::new(stop, module, unit).ok_or_else(|| {
            Unavailable::new("this frame's module is not loaded", Remedy::Other("choose another frame"))
        })?;
        let (outline, stop_offset) = (&*loaded.unit.outline, located.position.offset);
        let preamble = outline.preamble(&loaded.recipe.source, stop_offset);
        Ok(Job {
            stop,
            located,
            translator,
            program,
            cache,
            scaffold: Scaffold { outline, stop: stop_offset, preamble, dialect: translator.dialect },
        })
    }

    pub fn link(&self, object: &[u8], entry: &str) -> Result<Linked, Box<Diagnostic>> {
        link(object, entry, &self.program, self.stop.process)
    }

    fn preamble(&self) -> &str {
        &self.scaffold.outline.text()[..self.scaffold.preamble as usize]
    }

    fn object(&self, preamble: &str, rest: &str) -> Result<Result<Vec<u8>, CompileError>, Failure> {
        Ok(self.translator.object(preamble, rest, &self.cache, &self.stop.process.monitor)?)
    }

    /// The inner error is the source's own.
    pub fn build(
        &self,
        db: &Database,
        written: &ExpressionTokens,
        inputs: &[Input],
        results: &mut ResultTypes,
    ) -> Result<Result<Built, Unavailable>, Failure> {
        let (loaded, outline) = (&self.located.loaded, self.scaffold.outline);
        let _timed = tracing::info_span!("compile").entered();
        let mut thunk = Thunk::describe(db, self.stop.frame.scope(db), self.located.site(db, true), written, inputs)?;
        let Compiled { form, generated, object, entry, linked } = match self.search(&mut thunk)? {
            Ok(found) => found,
            Err(compile_error) => {
                let (recipe, error) = (&loaded.recipe, compile_error.text());
                let name = recipe.source.file_name().unwrap_or_default().display();
                return Ok(Err(Unavailable::new(
                    format!("`{name}` does not compile with the flags from {}: {error}", recipe.origin),
                    Remedy::GiveFlags,
                )));
            }
        };
        certainty::check(outline, self.scaffold.stop, written, &linked.functions())?;
        refusals::refuse_place_of_call(outline, written)?;
        self.refuse_time_of_build(&generated, &entry, &linked)?;
        let result = self.result_type(db, &thunk, &object, &linked, results)?;
        let is_gpus = self.translator.dialect == Dialect::Cuda;
        let notes = Vec::from_iter(is_gpus.then(|| cuda::rounding_note(self.stop, &object)).transpose()?.flatten());
        let fuses = || self.stop.frame.scope(db).fuses(db, self.located.site(db, true), &thunk);
        let (object, fused) = match if linked.multiplies { fuses() } else { Some(false) } {
            Some(false) => (object, None),
            Some(true) => (self.fused(&generated)?, None),
            None => {
                let fused = self.fused(&generated)?;
                (object, self.link(&fused, &entry)?.fuses.then_some(fused))
            }
        };
        Ok(Ok(Built { thunk, object, fused, entry, result, names_type: form.names_type, notes }))
    }

    fn fused(&self, generated: &Generated) -> Result<Vec<u8>, Failure> {
        let (translator, monitor) = (self.translator.fusing(self.stop.process.machine), &self.stop.process.monitor);
        let object = translator.object(self.preamble(), &generated.text, &self.cache, monitor)?;
        Ok(object.map_err(|error| {
            let cause = format!("the expression does not compile with its products fused: {}", error.text());
            Unavailable::new(cause, Remedy::Other("keep each product in a `$` variable"))
        })?)
    }

    /// Code that holds `__TIME__` or its kin shows by differing when those do.
    fn refuse_time_of_build(&self, generated: &Generated, entry: &str, linked: &Linked) -> Result<(), Failure> {
        let texts = [self.preamble(), &generated.text];
        let [preamble, rest] = texts.map(Unit::at_another_time);
        if preamble.is_none() && rest.is_none() {
            return Ok(());
        }
        let other = self.object(preamble.as_deref().unwrap_or(texts[0]), rest.as_deref().unwrap_or(texts[1]))?;
        if other.is_ok_and(|object| self.link(&object, entry).is_ok_and(|other| other.has_the_code_of(linked))) {
            return Ok(());
        }
        let message = "this depends on `__TIME__` or `__DATE__`, and the binary does not record when it was built";
        Err(Diagnostic::new(Code::Unsupported, message, Span::default()).into())
    }

    /// Compares the object's types with the program's, and gives that of the result.
    fn result_type(
        &self,
        db: &Database,
        thunk: &Thunk,
        object: &[u8],
        linked: &Linked,
        results: &mut ResultTypes,
    ) -> Result<Type, Failure> {
        let (loaded, unreadable) = (&self.located.loaded, || {
            Unavailable::new("the compiler wrote no usable debug info", Remedy::NameCompiler)
        });
        let read = |carrier: &str| {
            let elf = Elf::parse(instance::with_address_for(object, carrier)?.into()).ok()?;
            let image = Arc::new(Image::new("the compiled expression".into(), elf, Arc::default()));
            ThunkTypes::read(db, image, loaded.home.0, carrier)
        };
        let types = linked.carrier.as_deref().and_then(read).ok_or_else(unreadable)?;
        types.check(db, loaded.home, self.scaffold.outline, self.stop.is_gpu(), thunk).map_err(|conflict| {
            let (code, what, remedy) = match conflict {
                Conflict::Layout(what) => (Code::UnknownLayout, what, Remedy::GiveFlags),
                Conflict::Source(what) => (Code::SourceChanged, what, Remedy::RestoreSources),
            };
            let refusal = Diagnostic::new(
                code,
                format!("the source does not compile to what the program has: {what}"),
                Span::default(),
            );
            refusal.help(format!("the flags came from {}", loaded.recipe.origin)).remedy(remedy)
        })?;
        let is_unique = |name: &String| !may_name_local_type(self.scaffold.outline, name);
        let key = types.result_name().filter(is_unique).map(|name| (loaded.home, name));
        if let Some(known) = key.as_ref().and_then(|key| results.get(key)) {
            return Ok(*known);
        }
        let result = types.result_in(db).ok_or_else(unreadable)?;
        results.extend(key.map(|key| (key, result)));
        Ok(result)
    }

    fn first_form(&self, thunk: &Thunk) -> (Form, bool) {
        let (outline, stop, dialect) = (self.scaffold.outline, self.scaffold.stop, self.scaffold.dialect);
        // icpx emits nothing from inside a kernel when it compiles for the host's machine.
        let can_enter = dialect != Dialect::SyclDevice && outline.insertion(stop).is_some();
        let is_plain = dialect == Dialect::Cuda && !thunk.is_in_template
            || outline.holder(stop).is_some_and(|holder| holder.is_plain_function);
        // A kernel's functions cannot be taken from the program.
        let form = Form {
            keeps_bodies: dialect != Dialect::Host,
            is_at_line: can_enter && (!is_plain || thunk.local_only.is_some()),
            ..Form::default()
        };
        (form, can_enter)
    }

    /// Each failure that another form may cure leads to that form. Forms only ever gain, so this ends.
    fn search(&self, thunk: &mut Thunk) -> Result<Result<Compiled, CompileError>, Failure> {
        let ((mut form, can_enter), function) = (self.first_form(thunk), self.stop.frame.linkage_name());
        if thunk.local_only.is_some() && !can_enter {
            return Err(out_of_reach(thunk).into());
        }
        let is_templated = self.scaffold.outline.is_templated(self.scaffold.outline.scope_at(self.scaffold.stop));
        let (mut first_error, mut unlinked, mut qualified, mut may_probe) =
            (None, None::<Box<Diagnostic>>, 0, is_templated);
        loop {
            let generated = self.scaffold.generate(thunk, form).ok_or_else(|| out_of_reach(thunk))?;
            let compile_error = match self.object(self.preamble(), &generated.text)? {
                Ok(object) => {
                    let Some(entry) = instance::entry(&object, function.as_deref()) else {
                        let cause = "the stopped function's instance cannot be told from the others of its template";
                        return Err(
                            Unavailable::new(cause, Remedy::Other("build with -O0, so that it has a symbol")).into()
                        );
                    };
                    let linked = match self.link(&object, &entry) {
                        // A `static const` member needs no definition as long as only its value is used.
                        Err(refusal) if refusal.code == Code::OptimisedOut && !form.copies_result => {
                            (form.copies_result, unlinked) = (true, Some(refusal));
                            continue;
                        }
                        linked => linked?,
                    };
                    if form.keeps_bodies
                        || linked.undefined.is_empty()
                        || self.scaffold.outline.bodies_from(self.scaffold.preamble).is_empty()
                    {
                        return Ok(Ok(Compiled { form, generated, object, entry, linked }));
                    }
                    form.keeps_bodies = true;
                    continue;
                }
                Err(_) if let Some(refusal) = unlinked => return Err(refusal.into()),
                Err(compile_error) => compile_error,
            };
            let is_gpus_scaffold = self.scaffold.dialect == Dialect::Cuda && compile_error.culprit == Culprit::Scaffold;
            if is_gpus_scaffold && qualified < MAX_QUALIFIED && cuda::qualify_types(thunk, &compile_error.message) {
                qualified += 1;
                continue;
            }
            // The thunk may be ill-formed only in another instance.
            if form.is_at_line && compile_error.culprit != Culprit::Source && std::mem::take(&mut may_probe) {
                let probe = self.scaffold.probe().map(|text| self.object(self.preamble(), &text)).transpose()?;
                form.instance = probe.and_then(|object| instance::mark(&object.ok()?, function.as_deref()));
                if form.instance.is_some() {
                    continue;
                }
            }
            let error = match compile_error.culprit {
                Culprit::Expression(_) if compile_error.is_about_a_capture() => {
                    let refusal = Diagnostic::new(Code::NotInScope, compile_error.text(), Span::default());
                    Some(refusal.help("capture it, or choose the frame of the function that declares it").into())
                }
                Culprit::Expression(column) => {
                    Some(Failure::IllFormed(compile_error.text(), generated.span_at(column).unwrap_or(thunk.span())))
                }
                _ => None,
            };
            match compile_error.culprit {
                _ if compile_error.is_about_binding_the_result() && !form.copies_result => form.copies_result = true,
                Culprit::Scaffold | Culprit::Expression(_)
                    if !form.names_type && compile_error.may_be_about_a_type() && may_be_type(&thunk.written) =>
                {
                    (form.names_type, first_error) = (true, error);
                }
                Culprit::Source if !form.keeps_bodies => form.keeps_bodies = true,
                Culprit::Scaffold if can_enter && !form.is_at_line => form.is_at_line = true,
                Culprit::Scaffold if !form.is_at_line && !form.is_outside_class && !thunk.classes.is_empty() => {
                    form.is_outside_class = true
                }
                _ if let Some(error) = first_error.filter(|_| form.names_type).or(error) => return Err(error),
                Culprit::Source => return Ok(Err(compile_error)),
                _ => {
                    let cause =
                        format!("the stop's variables cannot be declared to the compiler: {}", compile_error.text());
                    return Err(Unavailable::new(cause, Remedy::Other("use their members")).into());
                }
            }
        }
    }
}
