//! How one object is shown, where its model lets that depend on what it holds.

use offsight_resolver::{Appearance, Class, Code, Given, Kind, Outcome, Plan, Type, View};

use crate::run::Runner;
use crate::{Evaluator, Value, refusal};

impl<'a> Runner<'a> {
    pub fn appearance(&mut self, class: Class, object: u64) -> Outcome<&'a Appearance> {
        let shared = offsight_resolver::appearance(self.db, class);
        if shared.given.is_empty() {
            return Ok(shared);
        }
        let given = shared.given.iter().map(|plan| self.given(plan, object)).collect::<Outcome<_>>()?;
        Ok(offsight_resolver::appearance_given(self.db, class, given))
    }

    /// `None` too if the object cannot be read.
    pub fn view(&mut self, class: Class, object: u64) -> Option<&'a View> {
        self.appearance(class, object).ok()?.view.as_ref()
    }

    fn given(&mut self, plan: &Plan, object: u64) -> Outcome<Given> {
        let bits = self.run(plan, [object.into()])?;
        if !plan.ty.is_scalar() {
            return Err(refusal(Code::BadModel, "a model's `given` value is not a scalar"));
        }
        if !plan.ty.pointee(self.db).is_some_and(|pointee| matches!(pointee.kind, Kind::Function(_))) {
            return Ok(Given::Value(bits, plan.ty.unqualified()));
        }
        let code = bits as u64;
        if code == 0 {
            return Ok(Given::Owner(None));
        }
        let owner = self.process.module_at(code).and_then(|(module, loaded)| {
            offsight_resolver::owner_of_code(self.db, module, code.wrapping_sub(loaded.bias))
        });
        let unknown = || refusal(Code::UnknownLayout, "the debug info does not show which type the object holds");
        Ok(Given::Owner(Some(owner.ok_or_else(unknown)?)))
    }
}

impl Evaluator<'_> {
    /// Whether objects of the type differ in the type of what they hold, as tensors do.
    pub fn has_varying_contents(&self, ty: Type) -> bool {
        ty.class().is_some_and(|class| !offsight_resolver::appearance(self.db, class).given.is_empty())
    }

    /// What an object with varying contents holds. `None` for any other.
    pub fn contents(&self, value: &Value) -> Outcome<Option<Value>> {
        let Some(class) = value.ty.class().filter(|_| self.has_varying_contents(value.ty)) else { return Ok(None) };
        let mut runner = Runner::new(self, value.scratch.clone());
        let Some(View::As(plan)) = &runner.appearance(class, value.bits as u64)?.view else { return Ok(None) };
        let bits = runner.run(plan, [value.bits])?;
        Ok(Some(Value::new(plan.ty, bits, runner.scratch)))
    }
}
