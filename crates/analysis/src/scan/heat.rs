//! Lays a scan's places out in rows and columns, and gathers their values in a grid of bounded size.

use std::ops::Range;

use offsight_resolver::Scalar;
use offsight_sweep::Tile;

use super::job::{Job, Places, Stretch, valued};
use super::statistics::approximate;
use super::threads::{LaneId, ThreadSet};

pub const MAX_COLUMNS: u64 = 1024;
pub const MAX_ROWS: u64 = 768;
/// A single axis that is longer is wrapped into rows.
const MAX_STRIP: u64 = 64;

/// One side of the picture.
pub struct Side {
    pub title: String,
    pub length: u64,
    /// How many places make up one step of the outermost index, if the side has several indices.
    pub period: u64,
    pub label: Box<dyn Fn(u64) -> String>,
}

pub struct Layout {
    /// The shape of an array of the values. Lanes that do not fill their blocks are one list.
    pub shape: Vec<u64>,
    pub rows: Side,
    pub columns: Side,
    /// Each place's position in the picture, row by row, unless that is its own number.
    positions: Option<Vec<u64>>,
}

fn side(title: impl Into<String>, length: u64, label: impl Fn(u64) -> String + 'static) -> Side {
    Side { title: title.into(), length, period: 1, label: Box::new(label) }
}

fn length(range: &Range<i64>) -> u64 {
    range.end.abs_diff(range.start)
}

fn indexed(names: &[String], ranges: &[Range<i64>]) -> Side {
    let (count, period) = (ranges.iter().map(length).product(), ranges.iter().skip(1).map(length).product());
    let ranges = ranges.to_vec();
    let label = move |place| {
        let mut index = Vec::new();
        Tile::index_of(&ranges, place, &mut index);
        index.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
    };
    Side { period, ..side(names.join(", "), count, label) }
}

/// Distinct coordinates, which go from z to x. Only x is shown if the others are all zero.
fn coordinates(title: &str, coordinates: Vec<[u32; 3]>) -> Side {
    let is_flat = coordinates.iter().all(|[z, y, _]| (z, y) == (&0, &0));
    side(format!("{title}{}", if is_flat { ".x" } else { "" }), coordinates.len() as u64, move |at| {
        let [z, y, x] = coordinates[at as usize];
        if is_flat { x.to_string() } else { format!("{x},{y},{z}") }
    })
}

impl Layout {
    /// `None` if the ranges are ragged.
    pub fn of(job: &Job) -> Option<Layout> {
        let count = job.domain.count;
        if let Places::Threads(threads) = &job.places {
            return Some(Layout::of_lanes(threads).unwrap_or_else(|| Layout::wrapped("thread", 1..count as i64 + 1)));
        }
        let axes = &job.domain.axes;
        let ranges = axes.iter().map(|axis| axis.range.clone()).collect::<Option<Vec<_>>>()?;
        let name = |axis: usize| axes[axis].name.clone().unwrap_or_else(|| format!("axis {axis}"));
        let names: Vec<String> = (0..axes.len()).map(name).collect();
        if let ([name], [range]) = (&names[..], &ranges[..]) {
            return Some(Layout::wrapped(name, range.clone()));
        }
        let last = ranges.len().saturating_sub(1);
        let (rows, columns) = (indexed(&names[..last], &ranges[..last]), indexed(&names[last..], &ranges[last..]));
        Some(Layout { shape: ranges.iter().map(length).collect(), rows, columns, positions: None })
    }

    /// A row for each process, with its places across. They are only counted, unless all processes have this domain.
    pub fn stacked(title: &str, labels: Vec<String>, domain: Option<&super::ScanDomain>, width: u64) -> Layout {
        let rows = side(title, labels.len() as u64, move |row| labels[row as usize].clone());
        let axes = domain.iter().flat_map(|domain| &domain.axes);
        let names: Vec<String> =
            axes.clone().map(|axis| axis.name.clone().unwrap_or_else(|| "element".into())).collect();
        let ranges: Vec<Range<i64>> = axes.filter_map(|axis| axis.range.clone()).collect();
        let size = ranges.iter().try_fold(1_u64, |size, range| size.checked_mul(length(range)));
        let columns = match ranges.len() == names.len() && !names.is_empty() && size == Some(width) {
            true => indexed(&names, &ranges),
            false => side("place", width, |column| column.to_string()),
        };
        Layout { shape: vec![rows.length, width], rows, columns, positions: None }
    }

    pub fn wrapped(name: &str, range: Range<i64>) -> Layout {
        let (count, start) = (length(&range), range.start);
        let (rows, columns) = if count <= MAX_STRIP {
            (indexed(&[], &[]), indexed(&[name.to_string()], &[range]))
        } else {
            let width = count.isqrt().next_power_of_two();
            let row_start = move |row: u64| start.wrapping_add_unsigned(row * width).to_string();
            let rows = side(format!("{name} at the row's start"), count.div_ceil(width), row_start);
            (rows, side(format!("{name} within the row"), width, |column| format!("+{column}")))
        };
        Layout { shape: vec![count], rows, columns, positions: None }
    }

    /// A row for each block, and a column for each thread of a block.
    fn of_lanes(ThreadSet { members, block_dims, .. }: &ThreadSet) -> Option<Layout> {
        let all = members.iter().map(|member| member.lane_id).collect::<Option<Vec<LaneId>>>()?;
        let mut threads: Vec<[u32; 3]> = all.iter().map(|lane_id| lane_id.thread).collect();
        // A thread keeps its column even if it has exited in every block.
        for [wide, high, deep] in block_dims.iter().copied().take(MAX_ROWS as usize) {
            let thread = |at: u32| [at / wide / high, at / wide % high, at % wide];
            threads.extend((0..wide.saturating_mul(high).saturating_mul(deep).min(MAX_COLUMNS as u32)).map(thread));
        }
        threads.sort_unstable();
        threads.dedup();
        let (mut blocks, mut positions) = (Vec::new(), Vec::new());
        for block in all.chunk_by(|a, b| (a.grid, a.block) == (b.grid, b.block)) {
            let column = |lane_id: &LaneId| threads.partition_point(|thread| *thread < lane_id.thread);
            positions.extend(block.iter().map(|lane_id| (blocks.len() * threads.len() + column(lane_id)) as u64));
            blocks.push(block[0].block);
        }
        let (rows, columns, count) =
            (coordinates("blockIdx", blocks), coordinates("threadIdx", threads), all.len() as u64);
        let shape = if rows.length * columns.length == count { vec![rows.length, columns.length] } else { vec![count] };
        Some(Layout { shape, rows, columns, positions: Some(positions) })
    }
}

/// The kinds of places that stand out. A later one hides the earlier ones in its cell.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Oddity {
    Missing,
    Infinite,
    NotANumber,
}

#[derive(Clone, Copy)]
pub struct Cell {
    /// The least and greatest finite value. They are reversed if there is none.
    pub span: [f64; 2],
    pub oddity: Option<Oddity>,
}

pub struct Heat<'a> {
    pub layout: &'a Layout,
    ty: Scalar,
    /// How many rows and columns of places a cell covers.
    pub factors: [u64; 2],
    /// How many rows and columns of cells there are.
    pub size: [u64; 2],
    pub cells: Vec<Cell>,
}

impl<'a> Heat<'a> {
    pub fn new(layout: &'a Layout, ty: Scalar) -> Heat<'a> {
        let factors = [layout.rows.length.div_ceil(MAX_ROWS), layout.columns.length.div_ceil(MAX_COLUMNS)];
        let size = [layout.rows.length.div_ceil(factors[0]), layout.columns.length.div_ceil(factors[1])];
        let empty = Cell { span: [f64::INFINITY, f64::NEG_INFINITY], oddity: None };
        Heat { layout, ty, factors, size, cells: vec![empty; (size[0] * size[1]) as usize] }
    }

    fn cell(&mut self, place: u64) -> &mut Cell {
        let position = self.layout.positions.as_ref().map_or(place, |positions| positions[place as usize]);
        let (row, column) = (position / self.layout.columns.length, position % self.layout.columns.length);
        &mut self.cells[(row / self.factors[0] * self.size[1] + column / self.factors[1]) as usize]
    }

    /// Without bits, the place has no value.
    #[inline]
    pub fn put(&mut self, place: u64, bits: Option<u128>) {
        let near = bits.map(|bits| approximate(self.ty, bits));
        let Cell { span: [least, greatest], oddity } = self.cell(place);
        match near {
            Some(near) if near.is_finite() => (*least, *greatest) = (least.min(near), greatest.max(near)),
            Some(near) if near.is_nan() => *oddity = Some(Oddity::NotANumber),
            Some(_) => *oddity = (*oddity).max(Some(Oddity::Infinite)),
            None => _ = oddity.get_or_insert(Oddity::Missing),
        }
    }

    pub fn add(&mut self, stretch: &Stretch<'_>) {
        valued(&stretch.findings).for_each(|(at, bits)| self.put(stretch.start + at, Some(bits)));
        for at in stretch.findings.failures.iter().flat_map(|(places, _)| places.clone()) {
            self.put(stretch.start + at, None);
        }
    }
}
