//! An expression for a part of a value, such as an editor needs to watch it.
//!
//! How a container's element is written depends on its class, and a model need not say. So each likely spelling is
//! evaluated, and the first that gives the same object counts.

use offsight_compile::{Purpose, Reach};
use offsight_resolver::{Type, Via};

use crate::value::Position;
use crate::{Context, Value};

/// Trying a spelling that walks a list takes this many steps at most, or a page of a long one would take seconds.
const MAX_STEPS: u64 = 1000;

/// The text as the operand of a postfix operator.
fn operand(text: &str) -> String {
    let is_postfix = text.replace("->", ".").chars().all(|c| c.is_alphanumeric() || "_.:[]".contains(c));
    if is_postfix { text.into() } else { format!("({text})") }
}

fn spellings(whole: &str, name: &str) -> Vec<String> {
    let object = operand(whole);
    if name == "*" {
        return vec![format!("*{object}"), format!("{object}()"), format!("{object}[0]")];
    } else if let Some(base) = name.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
        return vec![format!("static_cast<const {base} &>({whole})")];
    } else if let Some(index) = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let mut all = vec![
            format!("{object}{name}"),
            format!("{object}({})", index.replace("][", ", ")),
            format!("{object}.at({index})"),
            format!("std::get<{index}>({whole})"),
        ];
        if index.parse().is_ok_and(|steps: u64| steps < MAX_STEPS) {
            all.push(format!("*std::next({object}.begin(), {index})"));
        }
        match index {
            "0" => all.extend([format!("{object}.value()"), format!("{object}.real()")]),
            "1" => all.push(format!("{object}.imag()")),
            _ => {}
        }
        return all;
    }
    let pointer = whole.strip_prefix('*').filter(|pointer| operand(pointer) == *pointer);
    let own = [format!("{object}.{name}"), format!("{object}->{name}"), format!("{object}.get().{name}")];
    pointer.map(|pointer| format!("{pointer}->{name}")).into_iter().chain(own).collect()
}

impl Context<'_> {
    /// It runs none of the program's code, and starts no compiler.
    fn gives(&self, text: &str, value: &Value) -> bool {
        let Ok(bound) = self.bind_for(text, Purpose::Scan, Reach::Cached) else { return false };
        bound.plan.via < Via::Call
            && self.evaluator().run(&bound.plan, &[]).is_ok_and(|other| other.is_same_object(self.db, &value.inner))
    }

    fn are_one_object(&self, text: &str, other: &str) -> bool {
        let test = format!("(const volatile void *)&({text}) == (const volatile void *)&({other})");
        let Ok(bound) = self.bind_for(&test, Purpose::Scan, Reach::Cached) else { return false };
        self.evaluator().run(&bound.plan, &[]).is_ok_and(|truth| self.evaluator().is_true(&truth) == Ok(true))
    }

    fn spell_part(&self, value: &Value) -> Option<String> {
        let mut candidates = Vec::new();
        if let Position::Part { parent, name, .. } = &value.position {
            // The members of a base or of an anonymous union are also the whole's.
            let mut wholes = vec![parent];
            while let Position::Part { parent, name, .. } = &wholes[0].position
                && name.starts_with('<')
            {
                wholes.insert(0, parent);
            }
            let mut found: Vec<String> = Vec::new();
            for whole in wholes {
                let Some(text) = whole.expression() else { continue };
                let derived = self.evaluator().derived_class(&whole.inner).map(|it| Type::from(it).spell(self.db));
                let texts = derived.map(|derived| format!("dynamic_cast<const {derived} &>({text})"));
                for text in [text].into_iter().chain(texts) {
                    found.extend(spellings(&text, name).into_iter().find(|text| self.gives(text, value)));
                }
            }
            // A scalar is known by its value alone, which a namesake in another class of the whole may share.
            if let Some(exact) = found.pop() {
                let is_same = |text: &String| !value.inner.ty().is_scalar() || self.are_one_object(text, &exact);
                return Some(found.into_iter().find(is_same).unwrap_or(exact));
            }
        }
        if let Some(address) = self.evaluator().address(&value.inner) {
            candidates.push(format!("*({}){address:#x}", value.inner.ty().pointer(self.db).spell(self.db)));
        }
        candidates.into_iter().find(|text| self.gives(text, value))
    }
}

impl Value {
    /// C++ that gives this value in its frame, such as `mesh->cells[3].mass`. There is none for some parts of temporaries,
    /// and for a scalar that has no name here.
    pub fn expression(&self) -> Option<String> {
        match self.position {
            Position::Whole => Some(self.origin.text[self.origin.span.clone()].trim().into()),
            _ if self.frame().stop.is_over() => None,
            _ => self.frame().enter(|context| context.spell_part(self)),
        }
    }
}
