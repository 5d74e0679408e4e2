//! The compiler's answers: a second build of the program, with the expressions compiled in at its stop.

use crate::operators::{FLOATS, INTEGERS};
use crate::{Compiler, Error, Program};
use std::path::Path;

/// A compiler's time grows faster than a function's length, so the expressions are spread over lambdas.
const PER_FUNCTION: usize = 100;

/// The value and type that a compiler gave an expression.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Expected {
    /// Never a typedef.
    pub type_name: String,
    /// As in [`Answer::Value`](crate::Answer::Value).
    pub scalar: String,
    pub size: usize,
    /// For a floating type, every bit of the value, in hexadecimal.
    pub exact: Option<String>,
}

pub fn ask(compiler: &Compiler, program: &Program, texts: &[String], folder: &Path) -> Result<Vec<Expected>, Error> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    let printed = compiler.run(&source(program, texts)?, folder)?;
    let expected: Vec<Expected> = printed.lines().filter_map(parse).collect();
    if expected.len() == texts.len() { Ok(expected) } else { Err(Error::Unrecorded) }
}

fn parse(line: &str) -> Option<Expected> {
    let fields: Vec<&str> = line.strip_prefix("fuzz\t")?.split('\t').collect();
    let [type_name, scalar, size, exact] = fields[..] else { return None };
    let without_nan_sign = |text: &str| text.replace("-nan", "nan");
    let exact = (!exact.is_empty()).then(|| without_nan_sign(exact));
    Some(Expected { type_name: type_name.into(), scalar: without_nan_sign(scalar), size: size.parse().ok()?, exact })
}

fn source(program: &Program, texts: &[String]) -> Result<String, Error> {
    let (before, after) = program.split_at_stop()?;
    let mut records = String::new();
    for (function, texts) in texts.chunks(PER_FUNCTION).enumerate() {
        records += "[&] {\n";
        for (position, text) in texts.iter().enumerate() {
            records += &format!("fuzz_record(fuzz_slots + {}, ({text}));\n", function * PER_FUNCTION + position);
        }
        records += "}();\n";
    }
    let enums = program.generator().enums().iter().map(String::as_str);
    let types = INTEGERS.iter().map(|integer| integer.0).chain(FLOATS).chain(enums);
    let (mut numbers, mut cases) = (String::new(), String::new());
    for (number, name) in (1..).zip(types) {
        let print = if FLOATS.contains(&name) { "fuzz_print_floating" } else { "fuzz_print_integer" };
        numbers += &format!("template <> struct FuzzType<{name}> {{ enum {{ number = {number} }}; }};\n");
        cases += &format!("case {number}: printf(\"fuzz\\t{name}\\t\"); {print}<{name}>(slot); break;\n");
    }
    // `fuzz_record` is instantiated at the end of the file, by when the program has declared its enums.
    Ok(format!(
        "#define FUZZ_COUNT {}\n{}{before}{records}{after}\n{numbers}
#ifndef __SYCL_DEVICE_ONLY__
static struct FuzzPrinter {{
    ~FuzzPrinter() {{ puts(\"\"); for (const FuzzSlot& slot : fuzz_slots) switch (slot.type) {{\n{cases}}} }}
}} fuzz_printer;
#endif\n",
        texts.len(),
        include_str!("oracle.hpp"),
    ))
}
