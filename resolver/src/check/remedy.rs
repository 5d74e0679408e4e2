//! Chooses the code that supplies a missing function: an explicit instantiation, an overload or a wrapper.

use offsight_grammar::Cv;

use super::operand::{Detail, Operand};
use super::overload::{Call, Form, Viable};
use super::{Checker, modelled};
use crate::names::{self, Parent};
use crate::spell::declaration;
use crate::suggest::{Parameter, Remedy, Suggestion, Wrapper, is_plain_text, parameter_name};
use crate::templates::Argument;
use crate::{Db, Entry, Kind, Realm, Step, Type, function};

/// How many types, or steps of an operand, are examined.
const MAX_PARTS: usize = 256;

fn verb(name: &str) -> String {
    let symbol = name.strip_prefix("operator").unwrap_or(name);
    let known = [
        ("[]", "at"),
        ("()", "call"),
        ("->", "arrow"),
        ("+", "plus"),
        ("-", "minus"),
        ("*", "star"),
        ("/", "divide"),
        ("%", "modulo"),
        ("==", "equal"),
        ("!=", "differ"),
        ("<", "less"),
        ("Self", "make"),
    ];
    match known.iter().find(|(own, _)| *own == symbol) {
        Some((_, word)) => word.to_string(),
        None if symbol.starts_with(' ') => "convert".into(),
        None if name.chars().all(|c| c.is_alphanumeric() || c == '_') => name.to_string(),
        None => "operator".into(),
    }
}

/// Whether nothing in the type is local to a function, or known to a model alone.
pub(crate) fn is_nameable(db: &dyn Db, ty: Type) -> bool {
    let is_local = |scope: Parent| scope.outwards(db).any(|scope| matches!(scope, Parent::Block(_)));
    let mut pending = vec![ty];
    for _ in 0..MAX_PARTS {
        let Some(ty) = pending.pop() else { return true };
        match ty.kind {
            Kind::Pointer(to) | Kind::Array(to, _) | Kind::Reference(to) | Kind::RvalueReference(to) => {
                pending.push(to.get(db));
            }
            Kind::Enum(entry) if is_local(names::parent(db, entry)) => return false,
            Kind::Class(class) if is_local(class.parent(db)) || class.is_closure(db) => return false,
            Kind::Class(class) if class.is_models_own(db) => return false,
            Kind::Class(class) => pending.extend(
                modelled::arguments_of(db, class)
                    .iter()
                    .filter_map(|arg| if let Argument::Type(ty) = arg { Some(*ty) } else { None }),
            ),
            _ => {}
        }
    }
    true
}

/// Whether a debugger can compute the operand by itself, and pass it.
fn is_plain(operand: &Operand) -> bool {
    let mut pending = vec![&operand.step];
    for _ in 0..MAX_PARTS {
        match pending.pop().map(|step| &**step) {
            None => return operand.items().is_none() && (operand.ty.class().is_none() || operand.is_lvalue()),
            Some(Step::Modelled(..) | Step::Call(_) | Step::Refuse(..)) => return false,
            Some(step) => pending.extend(step.children()),
        }
    }
    false
}

impl Checker<'_> {
    /// The type under which a wrapper takes the operand.
    pub(super) fn passed_as(&self, operand: &Operand, as_const: bool) -> String {
        let ty = operand.ty;
        match ty.kind {
            Kind::Class(_) if as_const || !operand.is_lvalue() => ty.qualified(Cv::CONST).reference(self.db, false),
            Kind::Class(_) => ty.reference(self.db, false),
            _ => ty.decayed(self.db),
        }
        .spell_for_source(self.db)
    }

    fn as_written(&self, call: &Call<'_>, operand: &Operand) -> String {
        let text = self
            .text
            .get(operand.span.range())
            .filter(|_| operand.span != call.span || matches!(call.form, Form::Conversion(_)))
            .unwrap_or("*this");
        let after = self.text.get(operand.span.range().end..call.span.range().end).unwrap_or_default();
        if after.trim_start().starts_with("->") { format!("*{text}") } else { text.to_string() }
    }

    fn body(&self, call: &Call<'_>, names: &[String], qualifier: &str, result: Type) -> String {
        let name = format!("{}{}", call.name, self.template_suffix(call.explicit.as_deref()));
        let symbol = call.name.trim_start_matches("operator");
        match (call.form, names) {
            (Form::Operator, [only]) => format!("{symbol}{only}"),
            (Form::Operator, _) => names.join(&format!(" {symbol} ")),
            (Form::Method, [object, rest @ ..]) if symbol == "[]" => format!("{object}[{}]", rest.join(", ")),
            (Form::Method, [object, rest @ ..]) if symbol == "()" => format!("{object}({})", rest.join(", ")),
            (Form::Method, [object, rest @ ..]) => format!("{object}.{name}({})", rest.join(", ")),
            (Form::Conversion(ty), _) => format!("static_cast<{}>({})", ty.spell_for_source(self.db), names.join(", ")),
            (Form::Constructor(_) | Form::Converting, _) => {
                format!("{}({})", result.spell_for_source(self.db), names.join(", "))
            }
            _ => format!("{qualifier}{name}({})", names.join(", ")),
        }
    }

    pub(super) fn suggestion(
        &self,
        remedy: Remedy,
        call: &Call<'_>,
        chosen: Option<&Viable>,
        qualifier: &str,
        result: Type,
    ) -> Suggestion {
        let db = self.db;
        let (mut params, mut names) = (Vec::new(), Vec::new());
        let (mut has_plain_operands, mut has_names) = (true, true);
        for (index, operand) in call.operands().enumerate() {
            if let (Detail::Partial(first), 0) = (&operand.detail, index) {
                let Suggestion { wrapper, has_plain_operands: are_plain, .. } = &first.suggestion;
                (params, has_plain_operands, has_names) = (wrapper.params.clone(), *are_plain, wrapper.is_nameable);
                names.push(wrapper.body.clone());
                continue;
            }
            let typed = chosen
                .and_then(|chosen| chosen.conversions.get(index)?.built.as_ref())
                .filter(|_| operand.items().is_some())
                .unwrap_or(operand);
            let (ty, name) = (self.passed_as(typed, matches!(call.form, Form::Operator)), parameter_name(params.len()));
            has_plain_operands &= is_plain(operand);
            has_names &= is_nameable(db, typed.ty) && is_plain_text(&ty);
            names.push(name.clone());
            let argument = self.as_written(call, operand);
            let is_index = |word: &str| self.inputs.iter().any(|input| input.is_index && input.name == word);
            let has_index =
                offsight_grammar::cpp_tokens(argument.as_bytes()).any(|token| is_index(&argument[token.range]));
            params.push(Parameter { ty, name, is_offsights_own: has_index || argument.contains('$'), argument });
        }
        let body = self.body(call, &names, qualifier, result);
        let wrapper = Wrapper {
            is_nameable: has_names && is_plain_text(&body),
            verb: verb(call.name),
            params,
            prelude: String::new(),
            body,
            returns: result.without_reference(db).into(),
        };
        let in_kernel = self.scope.realm(db) != Realm::Host;
        let remedy = match &remedy {
            Remedy::Instantiate { declaration, .. } if !is_plain_text(declaration) => Remedy::Wrap,
            _ if in_kernel => Remedy::Wrap,
            _ => remedy,
        };
        Suggestion { remedy, wrapper, in_kernel, has_plain_operands, is_guess: false }
    }

    /// An overload goes at global scope, where it could clash with the operator of a class that is there too.
    pub(super) fn overload_or_wrapper(&self, call: &Call<'_>) -> Remedy {
        let mut classes = call.operands().filter_map(|operand| operand.ty.class());
        let is_apart = classes.all(|class| !class.parent(self.db).namespace(self.db).path(self.db).is_empty());
        match call.form {
            Form::Operator if is_apart => Remedy::Overload(call.name.to_string()),
            _ => Remedy::Wrap,
        }
    }

    /// A debugger converts scalars, but makes no temporary and runs no constructor.
    fn debugger_can_pass(&self, args: &[Operand], params: &[Type]) -> bool {
        let can_pass = |(arg, param): (&Operand, &Type)| match param.kind {
            Kind::Reference(to) => arg.is_lvalue() && arg.ty.same_unqualified(self.db, to.get(self.db)),
            _ => param.is_scalar() && arg.ty.class().is_none(),
        };
        args.len() == params.len() && args.iter().zip(params).all(can_pass)
    }

    /// For an ordinary member of a class template, whose declaration is in the debug info.
    pub(super) fn instantiation(&self, call: &Call<'_>, entry: Entry, declarator: &str) -> Remedy {
        let own = function::function(self.db, entry);
        let is_ordinary = matches!(call.form, Form::Method | Form::Function | Form::Operator)
            && function::owner(self.db, entry).is_some()
            && !own.is_implicit
            && !matches!(own.result.without_reference(self.db).kind, Kind::Opaque(_));
        match is_ordinary && self.debugger_can_pass(call.split(own.object.is_some()).1, &own.params) {
            true => Remedy::Instantiate {
                declaration: declaration(own.result.spell_for_source(self.db), declarator),
                call: None,
            },
            false => Remedy::Wrap,
        }
    }

    /// For a function template of which the debug info has another instance, `entry`.
    pub(super) fn other_instantiation(
        &self,
        call: &Call<'_>,
        chosen: &Viable,
        entry: Entry,
        args: &[Argument],
    ) -> Option<Remedy> {
        let db = self.db;
        let own = function::function(db, entry);
        let params = &chosen.conversions.get(chosen.conversions.len().checked_sub(call.args.len())?..)?;
        let params: Vec<Type> = params.iter().map(|conversion| conversion.to).collect();
        // A debugger needs the compiler's own spelling of the arguments. `Da` and `Dc` stand for a deduced result.
        let is_simple = |arg: &Argument| matches!(arg, Argument::Type(ty) if ty.arithmetic().is_some());
        let symbol = entry.die(db).linkage_name()?;
        let is_possible = matches!(call.form, Form::Method | Form::Function)
            && !call.name.starts_with("operator")
            && !(symbol.contains("Da") || symbol.contains("Dc"))
            && own.needs_rvalue.is_none()
            && own.params.len() == params.len()
            && args.iter().all(is_simple)
            && self.debugger_can_pass(&call.args, &params);
        if !is_possible {
            return None;
        }
        let name = format!("{}{}", call.name, self.template_suffix(Some(args)));
        let qualified = names::parent(db, entry).qualifier(db) + &name;
        let value = |ty: String| format!("std::declval<{ty}>()");
        let (callee, typed) = match call.object.as_ref().filter(|_| own.object.is_some()) {
            Some(object) => {
                let written = self.as_written(call, object);
                let written = if written.starts_with('*') { format!("({written})") } else { written };
                (format!("{}.{name}", value(self.passed_as(object, false))), format!("{written}.{name}"))
            }
            None => (qualified.clone(), qualified.clone()),
        };
        let params: Vec<String> = params.iter().map(|param| param.spell_for_source(db)).collect();
        let values: Vec<String> = params.iter().cloned().map(value).collect();
        let written: Vec<String> = call.args.iter().map(|arg| self.as_written(call, arg)).collect();
        let cv = own.object.unwrap_or_default().text();
        let declaration = format!("decltype({callee}({})) {qualified}({}) {cv}", values.join(", "), params.join(", "));
        Some(Remedy::Instantiate {
            declaration: declaration.trim_end().to_string(),
            call: Some(format!("{typed}({})", written.join(", "))),
        })
    }
}
