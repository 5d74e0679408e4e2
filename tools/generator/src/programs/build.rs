//! Builds a program twice: as it is, for its core, and with the expressions at its stop, for their values.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::text::{File, STOP, Text};
use crate::{Compiler, Error, Stop};

/// A compiler reports a template's errors only once the others are gone, and dropping a line may break the next.
const MAX_ROUNDS: usize = 10;
/// The file name under which the compiler reports the expressions, one a line.
const QUESTIONS: &str = "oracle-questions";

/// What the compiler makes of an expression.
#[derive(Clone, Debug, PartialEq)]
pub enum Truth {
    /// The type is `enum` for any enum.
    Value {
        type_name: String,
        scalar: String,
    },
    Rejected,
}

/// The numbers of a file's lines that messages start with.
fn lines_of<'a>(file: &str, messages: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let number = |message: &str| message.trim_start_matches("./").strip_prefix(file)?.split(':').nth(1)?.parse().ok();
    messages.filter_map(number).collect()
}

fn write(text: &Text, folder: &Path, stop: &str) -> Result<(), Error> {
    fs::create_dir_all(folder)?;
    for file in File::ALL {
        fs::write(folder.join(file.name()), text.render(file).replace(STOP, stop))?;
    }
    Ok(())
}

/// Drops what does not compile. `None` if what is left has no way to its stop.
pub fn program(compiler: &Compiler, mut text: Text, folder: &Path) -> Result<Option<(Text, Stop)>, Error> {
    let mut pending = vec![File::Other, File::App];
    for _ in 0..2 * MAX_ROUNDS {
        write(&text, folder, STOP)?;
        let Some(&unit) = pending.last() else {
            let Some((file, line)) = text.stop() else { break };
            if !compiler.link(folder, &["app.o", "other.o"])? {
                break;
            }
            let (executable, core) = (folder.join("program"), compiler.dump(folder)?);
            return Ok(Some((text, Stop { source: folder.join(file.name()), line, executable, core, sysroot: None })));
        };
        let Err(messages) = compiler.compile(folder, &["-g", unit.name()])? else {
            pending.pop();
            continue;
        };
        let errors = || messages.lines().filter(|message| message.contains(" error: "));
        let in_file = |file: File| text.groups_at(file, &lines_of(file.name(), errors()));
        let broken: BTreeSet<usize> = File::ALL.into_iter().flat_map(in_file).collect();
        if broken.is_empty() {
            break;
        }
        if !in_file(File::Shared).is_empty() {
            pending = vec![File::Other, File::App];
        }
        text = text.without(&broken);
    }
    Ok(None)
}

/// Needs the objects that [`program`] left in `folder`. `None` if the second build does not link or reach the stop.
pub fn truths(compiler: &Compiler, text: &Text, folder: &Path, texts: &[String]) -> Result<Option<Vec<Truth>>, Error> {
    let (folder, mut rejected) = (folder.join("oracle"), BTreeSet::new());
    for _ in 0..MAX_ROUNDS {
        let mut questions = format!("struct OracleTag {{}};\n#line 1 \"{QUESTIONS}\"\n");
        for (index, text) in texts.iter().enumerate() {
            if !rejected.contains(&(index + 1)) {
                questions += &format!("{{ ::oracle_print(OracleTag(), {index}, ({text})); }}");
            }
            questions.push('\n');
        }
        write(text, &folder, &(questions + "#line 1 \"oracle-rest\"\n::exit(0);"))?;
        fs::write(folder.join("oracle.hpp"), include_str!("oracle.hpp"))?;
        if let Err(messages) = compiler.compile(&folder, &["-include", "oracle.hpp", File::App.name()])? {
            let known = rejected.len();
            rejected.extend(lines_of(QUESTIONS, messages.lines()));
            if rejected.len() == known {
                break;
            }
            continue;
        }
        if !compiler.link(&folder, &["app.o", "../other.o"])? {
            break;
        }
        let Ok(printed) = compiler.output_of(&folder.join("program")) else { break };
        let mut truths = vec![Truth::Rejected; texts.len()];
        for line in printed.lines() {
            let [index, type_name, scalar] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let truth = index.parse().ok().and_then(|index: usize| truths.get_mut(index)).ok_or(Error::Unrecorded)?;
            *truth = Truth::Value { type_name: type_name.into(), scalar: scalar.into() };
        }
        return Ok(Some(truths));
    }
    Ok(None)
}
