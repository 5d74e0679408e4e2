//! From the text of an expression to a plan that is ready to run.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use offsight_compile::{Planned, Purpose, Reach};
use offsight_eval::{Evaluator, Saved};
use offsight_resolver::{Code, Input, Outcome, Plan, Span, Type};

use crate::{Basis, Context, variables};

/// A plan with the values of its `$` variables.
#[allow(missing_docs)]
pub struct Bound {
    pub plan: Arc<Plan>,
    pub values: Vec<Saved>,
    pub basis: Basis,
}

/// Puts a number in a span's place. Blanks fill it up, so that later spans stay where they are.
pub fn overwrite(text: &mut String, span: Span, number: &str) {
    let blanks = " ".repeat(span.range().len().saturating_sub(number.len()));
    text.replace_range(span.range(), &format!("{number}{blanks}"));
}

impl Context<'_> {
    /// A scan's indices, and then the `$` variables that the text names.
    pub fn inputs(&self, text: &str) -> Outcome<(Vec<Input>, Vec<Saved>)> {
        let index =
            |name: &String| (Input { name: name.clone(), ty: Type::LONG, is_index: true }, Saved::index(Type::LONG, 0));
        let (mut inputs, mut values): (Vec<Input>, Vec<Saved>) = self.indices.iter().map(index).unzip();
        for (start, name) in variables::names_in(text) {
            let value = match (self.variables.named.get(name), self.variables.in_history(name)) {
                (None, None) => continue,
                _ if inputs.iter().any(|input| input.name == name && !input.is_index) => continue,
                (Some(saved), _) => saved.clone(),
                (_, Some((value, frame))) => {
                    let saved = Evaluator::new(self.db, self.process, frame).save(value);
                    saved.map_err(|refusal| refusal.at(Span::new(start, start + 1 + name.len())))?
                }
            };
            inputs.push(Input { name: name.to_string(), ty: value.ty(), is_index: false });
            values.push(value);
        }
        Ok((inputs, values))
    }

    /// A plan for the expression's value. Code that the binary lacks is compiled, if the options allow.
    pub(crate) fn bind(&self, text: &str) -> Outcome<Bound> {
        self.bind_for(text, Purpose::Value, Reach::Compile)
    }

    /// Compiles only if the debug info does not give the expression's type.
    pub(crate) fn bind_for_type(&self, text: &str) -> Outcome<Bound> {
        self.bind_for(text, Purpose::Type, Reach::Compile)
    }

    /// A plan that may lack code.
    pub fn bind_without_compiling(&self, text: &str) -> Outcome<Bound> {
        self.bind_for(text, Purpose::Value, Reach::Preprocess)
    }

    /// An array's length is part of its type, so one after `@` is evaluated first and then written as a number.
    pub fn bind_for(&self, text: &str, purpose: Purpose, reach: Reach) -> Outcome<Bound> {
        let mut text = std::borrow::Cow::Borrowed(text);
        loop {
            let span = match self.bind_as_written(&text, purpose, reach) {
                Err(refusal) if refusal.code == Code::NeedsLength => refusal.span,
                outcome => return outcome,
            };
            let Bound { plan, values, .. } =
                self.bind_for(&text[span.range()], Purpose::Value, reach).map_err(|refusal| refusal.at(span))?;
            let evaluator = self.evaluator();
            let length =
                evaluator.run(&plan, &values.iter().collect::<Vec<_>>()).map_err(|refusal| refusal.at(span))?;
            overwrite(text.to_mut(), span, &evaluator.scalar(&length).unwrap_or_default());
        }
    }

    fn bind_as_written(&self, text: &str, purpose: Purpose, reach: Reach) -> Outcome<Bound> {
        let (inputs, values) = self.inputs(text)?;
        let before = self.db.queries_run();
        let planned = self.plan(text, &inputs, purpose, reach);
        if self.db.queries_run() != before {
            self.stop.0.db.plans.fetch_add(1, Ordering::Relaxed);
        }
        let Planned { plan, basis } = planned.map_err(|refusal| match refusal.code {
            Code::Limit if refusal.help.is_empty() => refusal.help("split it up, and keep each part with `$name = …`"),
            _ => refusal,
        })?;
        tracing::debug!(?basis, "plan:{plan}");
        Ok(Bound { plan, values, basis: Basis::of(basis) })
    }
}
