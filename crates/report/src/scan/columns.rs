//! `table` with several expressions, side by side.

use std::collections::HashMap;
use std::io::{self, Write};

use offsight_analysis::{ScanCell, ScanDomain};
use offsight_workspace::{Error, escape};

use super::fold::Region;
use crate::text::widest;

/// A row for each place. An expression that does not have the place leaves its cell blank.
#[derive(Default)]
pub struct Columns {
    heads: Vec<String>,
    first: Option<ScanDomain>,
    rows: Vec<(String, Vec<String>)>,
    row_of: HashMap<String, usize>,
}

impl Columns {
    pub fn add(&mut self, expression: &str, domain: &ScanDomain, cells: Vec<ScanCell>) -> Result<(), Error> {
        let first = self.first.get_or_insert_with(|| domain.clone());
        if (first.kind, first.axes.len()) != (domain.kind, domain.axes.len()) {
            let cause = format!("`{expression}` and `{}` have different shapes", self.heads[0]);
            return Err(Error::new(cause, "name the rows with --for, as in `--for 'i in 0..n' 'a[i]' 'b[i][0]'`"));
        }
        for cell in cells {
            let label = Region::of(&cell.place).label(domain);
            let row = *self.row_of.entry(label.clone()).or_insert_with(|| {
                self.rows.push((label, Vec::new()));
                self.rows.len() - 1
            });
            let values = &mut self.rows[row].1;
            values.resize(self.heads.len(), String::new());
            values.push(cell.value.unwrap_or_else(|_| "?".to_string()));
        }
        self.heads.push(escape(expression.trim()));
        Ok(())
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let margin = widest(self.rows.iter().map(|(label, _)| label));
        let width = |(at, head)| widest(self.rows.iter().filter_map(|(_, values)| values.get(at)).chain([head]));
        let widths: Vec<usize> = self.heads.iter().enumerate().map(width).collect();
        let rows = self.rows.iter().map(|(label, values)| (label.as_str(), values));
        for (label, values) in std::iter::once(("", &self.heads)).chain(rows) {
            let cells: String = values.iter().zip(&widths).map(|(value, width)| format!("  {value:>width$}")).collect();
            writeln!(out, "{label:margin$}{cells}")?;
        }
        Ok(())
    }
}
