//! Decides whether an evaluator's answer is the compiler's.

use crate::operators::{FLOATS, INTEGERS};
use crate::{Answer, Error, Evaluator, Expected, Stop};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Wrong,
    Refused,
    Agreed,
}

const TYPEDEFS: [(&str, &str); 10] = [
    ("size_t", "unsigned long"),
    ("ptrdiff_t", "long"),
    ("int8_t", "signed char"),
    ("uint8_t", "unsigned char"),
    ("int16_t", "short"),
    ("uint16_t", "unsigned short"),
    ("int32_t", "int"),
    ("uint32_t", "unsigned int"),
    ("int64_t", "long"),
    ("uint64_t", "unsigned long"),
];

/// One spelling for `const long unsigned int&`, `std::size_t` and `unsigned long`.
pub fn canonical(name: &str) -> String {
    let name = name.trim_end_matches(['&', ' ']);
    let mut words: Vec<&str> = name.split(' ').filter(|word| !["const", "volatile"].contains(word)).collect();
    if words.contains(&"long") || words.contains(&"short") {
        words.retain(|word| *word != "int");
    }
    words.sort_by_key(|word| *word != "unsigned");
    let name = if words == ["unsigned"] { "unsigned int".into() } else { words.join(" ") };
    let typedef = TYPEDEFS.iter().find(|typedef| typedef.0 == name.trim_start_matches("std::"));
    typedef.map_or(name, |typedef| typedef.1.into())
}

pub fn is_fundamental(name: &str) -> bool {
    FLOATS.contains(&name) || INTEGERS.iter().any(|integer| integer.0 == name)
}

fn same_value(expected: &Expected, scalar: &str) -> bool {
    let bits = |text: &str| text.parse::<f64>().ok().map(f64::to_bits);
    scalar == expected.scalar || (expected.exact.is_some() && bits(scalar) == bits(&expected.scalar))
}

/// The verdict on what the answer shows, and conditions that must hold for what it cannot show.
fn first_look(text: &str, expected: &Expected, answer: &Answer) -> (Verdict, Vec<String>) {
    let Answer::Value { type_name, scalar } = answer else { return (Verdict::Refused, Vec::new()) };
    let type_name = canonical(type_name);
    let may_be_typedef = !is_fundamental(&type_name) && is_fundamental(&expected.type_name);
    if !same_value(expected, scalar) || (type_name != expected.type_name && !may_be_typedef) {
        return (Verdict::Wrong, Vec::new());
    }
    let mut conditions = Vec::new();
    if may_be_typedef {
        let (own, wanted) = (format!("(decltype(+({text})))"), format!("({})", expected.type_name));
        conditions.push(format!("sizeof({text}) == {}", expected.size));
        conditions.push(format!("({own}0.5 != 0) == {}", expected.exact.is_some()));
        conditions.push(format!("({own}-1 < 0) == (0 * {wanted}0 - 1 < 0)"));
    }
    if let Some(exact) = expected.exact.as_ref().filter(|exact| expected.size > 8 && exact.contains("0x")) {
        conditions.push(format!("({text}) == {exact}L"));
    }
    (Verdict::Agreed, conditions)
}

pub fn evaluate(evaluator: &mut dyn Evaluator, stop: &Stop, texts: &[String]) -> Result<Vec<Answer>, Error> {
    let answers = if texts.is_empty() { Vec::new() } else { evaluator.evaluate(stop, texts)? };
    match answers.len() == texts.len() {
        true => Ok(answers),
        false => Err(Error::AnswerCount { questions: texts.len(), answers: answers.len() }),
    }
}

pub fn judge(
    evaluator: &mut dyn Evaluator,
    stop: &Stop,
    texts: &[String],
    expected: &[Expected],
) -> Result<Vec<(Verdict, Answer)>, Error> {
    let (mut judged, mut owners, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
    for (position, answer) in evaluate(evaluator, stop, texts)?.into_iter().enumerate() {
        let (verdict, own_conditions) = first_look(&texts[position], &expected[position], &answer);
        owners.extend(own_conditions.iter().map(|_| position));
        conditions.extend(own_conditions);
        judged.push((verdict, answer));
    }
    for ((owner, condition), outcome) in
        owners.into_iter().zip(&conditions).zip(evaluate(evaluator, stop, &conditions)?)
    {
        match (outcome, &mut judged[owner]) {
            (Answer::Value { scalar, .. }, (verdict, _)) if scalar != "1" => *verdict = Verdict::Wrong,
            (Answer::Refused(why), entry @ (Verdict::Agreed, _)) => {
                *entry = (Verdict::Refused, Answer::Refused(format!("{why} (in the check `{condition}`)")));
            }
            _ => {}
        }
    }
    Ok(judged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn look(expected: (&str, &str, Option<&str>), type_name: &str, scalar: &str) -> (Verdict, Vec<String>) {
        let size = if expected.0 == "long double" { 16 } else { 8 };
        let exact = expected.2.map(Into::into);
        let expected = Expected { type_name: expected.0.into(), scalar: expected.1.into(), size, exact };
        first_look("e", &expected, &Answer::Value { type_name: type_name.into(), scalar: scalar.into() })
    }

    #[test]
    fn spelling_does_not_matter_but_the_type_does() {
        let expected = ("unsigned long", "3", None);
        assert_eq!(look(expected, "const long unsigned int", "3"), (Verdict::Agreed, vec![]));
        assert_eq!(look(expected, "std::size_t", "3"), (Verdict::Agreed, vec![]));
        assert_eq!(look(expected, "unsigned long long", "3").0, Verdict::Wrong);
        assert_eq!(look(expected, "size_type", "3").1[0], "sizeof(e) == 8");
    }

    #[test]
    fn floating_values_are_compared_bit_for_bit() {
        assert_eq!(look(("double", "1e+20", Some("")), "double", "100000000000000000000").0, Verdict::Agreed);
        assert_eq!(look(("double", "-0", Some("-0x0p+0")), "double", "0").0, Verdict::Wrong);
        assert_eq!(look(("long double", "1", Some("0x8p-3")), "long double", "1").1, ["(e) == 0x8p-3L"]);
    }
}
