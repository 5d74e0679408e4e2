//! Expressions at the session's place, which may name its `$` variables.

use std::ops::Range;

#[cfg(doc)]
use offsight_workspace::Frame;
use offsight_workspace::{Answer, Children, Completion, Context, Diagnostic, Expression, Suggested, Value};

use crate::{Session, enter};

impl Session {
    /// As [`Frame::evaluate`], and the value enters the history.
    ///
    /// `$name = …` keeps a value, and `$1`, `$` and `$$` name earlier results.
    pub fn evaluate(&mut self, text: &str) -> Result<Answer, Box<Diagnostic>> {
        let (mut answer, update) = enter(self, |context| context.evaluate(text))?;
        answer.history = update.and_then(|update| self.variables.apply(update));
        Ok(answer)
    }

    /// See [`Frame::inspect`]. The result does not enter the history.
    pub fn inspect(&mut self, text: &str) -> Result<Value, Box<Diagnostic>> {
        self.assign(enter(self, |context| context.inspect(text))?)
    }

    /// See [`Frame::prepare`].
    pub fn prepare(&mut self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        enter(self, |context| context.prepare(text))
    }

    /// See [`Frame::prepare_condition`].
    pub fn prepare_condition(&mut self, text: &str) -> Result<Expression, Box<Diagnostic>> {
        enter(self, |context| context.prepare_condition(text))
    }

    /// See [`Frame::run`]. The result does not enter the history.
    pub fn run(&mut self, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        self.assign(Context::run(&self.frame, &self.variables, expression)?)
    }

    fn assign(&mut self, value: Value) -> Result<Value, Box<Diagnostic>> {
        if let Some(name) = value.assigned() {
            self.set_variable(name, &value)?;
        }
        Ok(value)
    }

    /// Keeps a copy of the value as `$name`. The name is given without its `$`.
    pub fn set_variable(&mut self, name: &str, value: &Value) -> Result<(), Box<Diagnostic>> {
        let update = enter(self, |context| context.assignment(name, value))?;
        self.variables.apply(update);
        Ok(())
    }

    /// See [`Frame::suggest`].
    pub fn suggest<S: AsRef<str>>(&mut self, expressions: &[S]) -> Suggested {
        enter(self, |context| context.suggest(expressions))
    }

    /// See [`Frame::lower`].
    pub fn lower(&mut self, text: &str) -> Result<String, Box<Diagnostic>> {
        enter(self, |context| context.lower(text))
    }

    /// See [`Frame::complete`].
    pub fn complete(&self, before_cursor: &str) -> Completion {
        enter(self, |context| context.complete(before_cursor))
    }

    /// Lets later expressions start a compiler, or not. See [`Frame::compiling`].
    pub fn allow_compiling(&mut self, is_allowed: bool) {
        self.frame = self.place().compiling(is_allowed);
    }

    /// See [`Value::answer`].
    pub fn answer(&self, value: &Value) -> Result<Answer, Box<Diagnostic>> {
        value.answer()
    }

    /// See [`Value::is_true`].
    pub fn is_true(&self, value: &Value) -> Result<bool, Box<Diagnostic>> {
        value.is_true()
    }

    /// See [`Value::address`].
    pub fn address(&self, value: &Value) -> Option<u64> {
        value.address()
    }

    /// See [`Value::bytes`].
    pub fn bytes(&self, value: &Value) -> Result<Vec<u8>, Box<Diagnostic>> {
        value.bytes()
    }

    /// See [`Value::children`].
    pub fn children(&self, value: &Value, range: Range<u64>) -> Result<Children, Box<Diagnostic>> {
        value.children(range)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use offsight_workspace::Options;

    use crate::Session;

    /// Any executable will do for expressions that name nothing in it.
    fn session() -> Session {
        Session::open_executable(&std::env::current_exe().unwrap(), &Options::default()).unwrap()
    }

    fn values(session: &mut Session, texts: &[&str]) -> Vec<String> {
        let value =
            |text: &&str| session.evaluate(text).map_or_else(|refusal| refusal.code.into(), |answer| answer.value);
        texts.iter().map(value).collect()
    }

    #[test]
    fn the_history_numbers_values_but_not_refusals_or_types() {
        let texts = ["10", "1 / 0", "whatis 1L", "20", "$$ + $", "$1 + $$1", "$9"];
        assert_eq!(
            values(&mut session(), &texts),
            ["10", "division-by-zero", "long", "20", "30", "30", "unknown-name"]
        );
    }

    #[test]
    fn a_variable_takes_the_type_of_its_latest_value() {
        let mut session = session();
        let texts = ["$n = 3", "$n / 2", "$n = 3.0", "$n / 2", "whatis $n = 1", "$n = 1 / 0", "whatis $n"];
        assert_eq!(values(&mut session, &texts), ["3", "1", "3", "1.5", "int", "division-by-zero", "double"]);
        assert_eq!(session.complete("1 + $").candidates, ["$n"]);
    }

    #[test]
    fn a_format_changes_the_text_alone_and_spans_count_it() {
        let mut session = session();
        let answer = session.evaluate("/x 255").unwrap();
        assert_eq!((answer.value.as_str(), answer.scalar.as_deref()), ("0xff", Some("255")));
        assert_eq!(session.evaluate("/x 1 + $7").unwrap_err().span, 7..9);
        assert_eq!(session.evaluate("/xx 1").unwrap_err().span, 0..3);
    }

    #[test]
    fn a_repeated_expression_runs_no_query_and_values_outlive_revisions() {
        let mut session = session();
        session.evaluate("$kept = 6 * 7").unwrap();
        session.evaluate("$kept + 1").unwrap();
        let before = session.queries_run();
        assert_eq!(values(&mut session, &["$kept + 1"]), ["43"]);
        assert_eq!(session.queries_run(), before);
        for number in 1..=4106_u32 {
            assert_eq!(session.evaluate(&number.to_string()).unwrap().history, Some(number as usize + 2));
        }
        assert_eq!(values(&mut session, &["$kept", "$4000", "$1"]), ["42", "3998", "unknown-name"]);
    }
}
