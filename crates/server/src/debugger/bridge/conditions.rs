//! Decides who tests a breakpoint's condition at an address: the debugger, in plain C, or offsight.

use gimli::DW_TAG_inlined_subroutine;
use offsight_compile::{Purpose, Reach};
use offsight_resolver::{self as resolver, Code, Scope};

use super::Bridge;
use offsight_workspace::{Diagnostic, Severity, adopt};

#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// C that holds exactly where the condition holds or has no value: for a remote stub, and for gdb itself.
    /// With floating operations, it does so only in the default floating-point mode.
    Lowered { for_stub: String, for_gdb: String, is_floating: bool },
    /// It is evaluated at each hit, for this reason.
    Evaluated(String),
    /// It can have no value here.
    Refused(Box<Diagnostic>),
}

impl Bridge<'_> {
    /// The scope that a debugger tests a condition in, if it is sure to stop in that one.
    fn scope_at(&self, address: u64) -> Result<Scope, &'static str> {
        self.enter(|context| {
            let (db, unknown) = (context.db, "offsight has no debug info for the location");
            let (module, loaded) = context.process.module_at(address).ok_or(unknown)?;
            let (info, address) = (module.debug_info(db).ok_or(unknown)?, address.wrapping_sub(loaded.bias));
            let scopes = info.scopes_at(address);
            let inlined = scopes.iter().rposition(|scope| scope.tag() == DW_TAG_inlined_subroutine);
            if inlined.is_some_and(|call| scopes[call].ranges().iter().any(|range| range.start == address)) {
                return Err("an inlined call starts at the location, and the debugger may stop inside it or outside");
            }
            let blocks = Some(&scopes[inlined.unwrap_or(0)..]).filter(|blocks| !blocks.is_empty()).ok_or(unknown)?;
            if !resolver::folded_functions(db, module, &scopes[0]).is_empty() || info.is_damaged_at(address) {
                return Err("the debug info does not settle which variables the location has");
            }
            Ok(Scope::inside(db, module, blocks, info.line_at(address).map(|at| at.line)))
        })
    }

    pub fn condition_at(&self, address: u64, text: &str) -> Condition {
        self.enter(|context| {
            let evaluated = |why: &str| Condition::Evaluated(why.to_string());
            if text.contains('$') {
                return evaluated("it may use a `$` variable or a register");
            }
            let (scope, frame) = match (self.scope_at(address), context.process.frames_at_address(address).next()) {
                (Ok(scope), Some(frame)) => (scope, frame),
                (why, _) => return evaluated(why.err().unwrap_or("offsight has no debug info for the location")),
            };
            let frame = std::sync::Arc::new(frame);
            let plan_of = |text: &str| {
                offsight_workspace::Context { frame: &frame, ..*context }
                    .plan(text, &[], Purpose::Scan, Reach::Preprocess)
                    .map(|it| it.plan)
            };
            let plan = match plan_of(text) {
                Ok(plan) if plan.ty.is_scalar() => Ok(plan),
                Ok(_) => plan_of(&format!("static_cast<bool>({text})")),
                Err(refusal)
                    if matches!(refusal.code, Code::Syntax | Code::UnknownName | Code::NotInScope | Code::Write) =>
                {
                    return Condition::Refused(Box::new(adopt(*refusal, Severity::Error, 0)));
                }
                Err(refusal) => return Condition::Evaluated(refusal.message),
            };
            if context.process.is_in_optimised_kernel(address) {
                return evaluated("the kernel is optimised, and a debugger cannot find its captures");
            }
            if context.process.may_misplace_locals(address) {
                return evaluated(
                    "the function has a barrier, after which a debugger may read another work-item's locals",
                );
            }
            let db = context.db;
            let steps_in = |scope, code: &str| resolver::plan(db, scope, code, &[]).ok();
            let is_floating = plan.as_ref().is_ok_and(|plan| plan.has_floating_operation());
            match plan.and_then(|plan| plan.lower_condition(db, scope)) {
                Ok((for_stub, for_gdb))
                    if steps_in(scope, &for_stub) == steps_in(scope.with_later_locals(db), &for_stub) =>
                {
                    Condition::Lowered { for_stub, for_gdb, is_floating }
                }
                Ok(_) => evaluated("a debugger would take a name in it for a local that is declared later"),
                Err(refusal) => match &refusal.cause {
                    Some(resolver::Cause::NoPlainForm(why)) => evaluated(why),
                    _ => evaluated(&refusal.message),
                },
            }
        })
    }
}
