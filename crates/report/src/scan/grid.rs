//! Values in their own shape: a matrix if its rows fit a terminal, else wrapped lines, or one long value a line.

use std::io::{self, Write};

use offsight_analysis::{ScanCell, ScanDomain, ScanKind, ScanPlace};
use offsight_workspace::escape;

use super::fold::Region;
use crate::text::widest;

const WIDTH: usize = 120;
/// A longer value gets a line of its own.
const MAX_CELL: usize = 24;
/// Values are aligned this many at a time.
const PAGE: usize = 1 << 14;

pub struct Grid {
    domain: ScanDomain,
    cells: Vec<(ScanPlace, String)>,
}

/// The indices but the last.
fn outer(place: &ScanPlace) -> &[i64] {
    if let ScanPlace::Index(index) = place { &index[..index.len().saturating_sub(1)] } else { &[] }
}

fn is_in_same_row(a: &ScanPlace, b: &ScanPlace) -> bool {
    match (a, b) {
        (ScanPlace::Lane { grid, block, thread, .. }, ScanPlace::Lane { grid: g, block: b, thread: t, .. }) => {
            (grid, block, &thread[1..]) == (g, b, &t[1..]) && thread[0].checked_add(1) == Some(t[0])
        }
        _ => outer(a) == outer(b),
    }
}

impl Grid {
    pub fn new(domain: &ScanDomain) -> Grid {
        Grid { domain: domain.clone(), cells: Vec::new() }
    }

    pub fn add(&mut self, out: &mut dyn Write, cell: ScanCell) -> io::Result<()> {
        let is_in_row = self.cells.last().is_some_and(|(last, _)| is_in_same_row(last, &cell.place));
        if self.cells.len() >= if is_in_row { 2 * PAGE } else { PAGE } {
            self.finish(out)?;
        }
        self.cells.push((cell.place, cell.value.unwrap_or_else(|_| "?".to_string())));
        Ok(())
    }

    /// Writes the values so far.
    pub fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let width = widest(self.cells.iter().map(|(_, value)| value));
        if self.domain.kind == ScanKind::Threads || width > MAX_CELL {
            self.list(out)?;
        } else if !self.matrix(out, width)? {
            self.wrapped(out, width)?;
        }
        self.cells.clear();
        Ok(())
    }

    fn rows(&self) -> impl Iterator<Item = &[(ScanPlace, String)]> {
        self.cells.chunk_by(|(a, _), (b, _)| is_in_same_row(a, b))
    }

    fn list(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut lines: Vec<(Region, &String)> = Vec::new();
        let last_axis = if self.domain.kind == ScanKind::Lanes { 6 } else { self.domain.axes.len().saturating_sub(1) };
        for (place, value) in &self.cells {
            let region = Region::of(place);
            if !lines.last_mut().is_some_and(|(last, same)| *same == value && last.absorb(&region, last_axis)) {
                lines.push((region, value));
            }
        }
        let width = widest(lines.iter().map(|(region, _)| region.label(&self.domain)));
        lines.iter().try_for_each(|(region, value)| writeln!(out, "{:width$}  {value}", region.label(&self.domain)))
    }

    /// Writes nothing, and returns false, if the values make no matrix that fits.
    fn matrix(&self, out: &mut dyn Write, width: usize) -> io::Result<bool> {
        let [_, .., last] = &self.domain.axes[..] else { return Ok(false) };
        let Some(columns) = last.range.clone().filter(|range| range.end.abs_diff(range.start) < WIDTH as u64) else {
            return Ok(false);
        };
        let label = |place: &ScanPlace| Region::of(&ScanPlace::Index(outer(place).to_vec())).label(&self.domain);
        let corner = last.name.as_ref().map_or(String::new(), |name| format!("{} =", escape(name)));
        let margin = widest(self.rows().map(|row| label(&row[0].0))).max(widest([&corner]));
        let heads: Vec<String> =
            columns.map(|at| if last.name.is_some() { at.to_string() } else { format!("[{at}]") }).collect();
        let width = width.max(widest(&heads)) + 2;
        if margin + heads.len() * width > WIDTH {
            return Ok(false);
        }
        writeln!(out, "{corner:>margin$}{}", heads.iter().map(|head| format!("{head:>width$}")).collect::<String>())?;
        let mut previous = None;
        for row in self.rows() {
            let slice = outer(&row[0].0).split_last().map(|(_, slice)| slice);
            if previous.replace(slice).is_some_and(|previous| previous != slice) {
                writeln!(out)?;
            }
            write_row(out, &label(&row[0].0), margin, row, width)?;
        }
        Ok(true)
    }

    /// Each line is labelled with its first place.
    fn wrapped(&self, out: &mut dyn Write, width: usize) -> io::Result<()> {
        let label = |place: &ScanPlace| Region::of(place).label(&self.domain);
        let (margin, width) = (widest(self.cells.iter().map(|(place, _)| label(place))), width + 2);
        let per_line = 1 << (WIDTH.saturating_sub(margin) / width).max(1).ilog2();
        let mut lines = self.rows().flat_map(|row| row.chunks(per_line));
        lines.try_for_each(|line| write_row(out, &label(&line[0].0), margin, line, width))
    }
}

fn write_row(
    out: &mut dyn Write,
    label: &str,
    margin: usize,
    row: &[(ScanPlace, String)],
    width: usize,
) -> io::Result<()> {
    write!(out, "{label:margin$}")?;
    row.iter().try_for_each(|(_, value)| write!(out, "{value:>width$}"))?;
    writeln!(out)
}
