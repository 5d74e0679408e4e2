//! Numbers of several processes: each sums up its own share, and the shares make one set of statistics, array or picture.

use std::io::{BufWriter, Write};
use std::ops::{ControlFlow, Range};
use std::path::Path;

use offsight_resolver::Scalar;
use offsight_sweep::Collect;
use offsight_workspace::{Context, Error};
use serde::{Deserialize, Serialize};

use super::draft::{Draft, unwritable};
use super::heat::Layout;
use super::npy::Npy;
use super::statistics::{Histogram, Summary};
use super::{Scan, ScanDomain, ScanError, ScanExports, ScanReport, ScanStatistics, prepare};

const TYPES: [Scalar; 17] = {
    use Scalar::*;
    [Bool, I8, U8, I16, U16, I32, U32, I64, U64, I128, U128, BF16, F16, F32, F64, X87, F128]
};
/// No scan has more places.
pub const MAX_PLACES: u64 = 1 << 40;
/// The most values that a file is made of, since all are in memory until then.
pub const MAX_EXPORTED: u64 = 1 << 25;
/// Up to this many values are kept for the histogram. More are computed again.
const MAX_KEPT: u64 = 1 << 19;
const MAX_KEPT_OF_ONE: u64 = 1 << 10;

/// What a process is asked for besides its sums.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ShareRequest {
    /// Its values, if it has at most so many.
    keep: u64,
    /// Its counts for the histogram between these values.
    bounds: Option<[u128; 2]>,
}

/// One process's numbers, summed up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// An index into [`TYPES`].
    ty: usize,
    is_complex: bool,
    /// That of an array of the values, unless the ranges are ragged.
    shape: Option<Vec<u64>>,
    statistics: ScanStatistics,
    extremes: Option<[u128; 2]>,
    /// The bits of each sum.
    sums: [u64; 3],
    values: Option<Vec<u128>>,
    missing: Vec<Range<u64>>,
    bars: Vec<u64>,
}

impl Share {
    /// Whether it can be a share of a scan with this many places. One from another machine may be anything.
    pub fn is_possible(&self, places: u64) -> bool {
        let ScanStatistics { count, nans, infinities, minimum, maximum, .. } = &self.statistics;
        let finite = count.checked_sub(nans.count).and_then(|rest| rest.checked_sub(infinities.count));
        let size = |shape: &Vec<u64>| shape.iter().try_fold(1_u64, |size, extent| size.checked_mul(*extent));
        let is_in_order = self.missing.iter().flat_map(|gap| [gap.start, gap.end]).chain([places]).is_sorted();
        self.ty < TYPES.len()
            && *count <= places
            && finite.is_some_and(|finite| {
                [self.extremes.is_some(), minimum.is_some(), maximum.is_some()] == [finite > 0; 3]
            })
            && self.shape.as_ref().is_none_or(|shape| size(shape) == Some(places))
            && self.values.as_ref().is_none_or(|values| values.len() as u64 == places)
            && self.bars.iter().all(|bar| *bar <= places)
            && is_in_order
    }

    /// The places that its statistics name.
    pub fn places(&self) -> impl Iterator<Item = &super::ScanPlace> {
        let ScanStatistics { minimum, maximum, nans, infinities, .. } = &self.statistics;
        minimum.iter().chain(maximum).map(|it| &it.first).chain(&nans.first).chain(&infinities.first)
    }

    /// Each kept value, or `None` at a place that has none.
    fn kept(&self) -> impl Iterator<Item = Option<u128>> {
        self.values.iter().flatten().zip(0..).map(|(bits, at)| {
            let gap = self.missing.get(self.missing.partition_point(|gap| gap.end <= at));
            gap.is_none_or(|gap| at < gap.start).then_some(*bits)
        })
    }
}

pub fn scan_share(context: &Context<'_>, scan: &Scan, request: ShareRequest) -> Result<(ScanReport, Share), ScanError> {
    let job = prepare::prepare(context, scan, Collect::Numbers)?;
    let ty = job.ty.representation(context.db).unwrap_or(Scalar::U64);
    let (mut summary, mut missing) = (Summary::new(ty), Vec::new());
    let mut values = (job.domain.count <= request.keep.min(MAX_EXPORTED)).then(Vec::new);
    let mut histogram = request.bounds.map(|bounds| Histogram::between(ty, bounds));
    let report = job.run(context, None, |stretch| {
        summary.add(stretch);
        histogram.iter_mut().for_each(|histogram| histogram.add(&stretch.findings));
        if let Some(values) = &mut values {
            values.extend(&stretch.findings.numbers);
            let gaps = stretch.findings.failures.iter();
            missing.extend(gaps.map(|(gap, _)| stretch.start + gap.start..stretch.start + gap.end));
        }
        ControlFlow::Continue(())
    })?;
    let (statistics, extremes, sums) = summary.into_parts();
    let share = Share {
        ty: TYPES.iter().position(|known| *known == ty).unwrap_or_default(),
        is_complex: job.is_complex,
        shape: Layout::of(&job).map(|layout| layout.shape),
        statistics,
        extremes,
        sums: sums.map(f64::to_bits),
        values,
        missing,
        bars: histogram.map(|histogram| histogram.counts).unwrap_or_default(),
    };
    Ok((report, share))
}

/// The shares so far, each under the key of its process.
pub struct Total<K> {
    exports: ScanExports,
    summary: Option<Summary>,
    /// The first share's places.
    pub domain: Option<ScanDomain>,
    /// Whose the first minimum, maximum, NaN and infinity are.
    pub firsts: [Option<K>; 4],
    /// `None` once some values were too many to keep.
    rows: Option<Vec<(K, Share)>>,
    kept: u64,
    missing: u64,
    /// From a second pass.
    histogram: Option<Histogram>,
}

impl<K: Clone> Total<K> {
    pub fn new(exports: &ScanExports) -> Total<K> {
        let (summary, domain, firsts, kept, missing, histogram) = Default::default();
        Total { exports: exports.clone(), summary, domain, firsts, rows: Some(Vec::new()), kept, missing, histogram }
    }

    fn has_files(&self) -> bool {
        self.exports.npy.is_some() || self.exports.png.is_some()
    }

    pub fn request(&self) -> ShareRequest {
        let for_histogram = if self.exports.histogram { MAX_KEPT_OF_ONE } else { 0 };
        ShareRequest { keep: if self.has_files() { MAX_EXPORTED } else { for_histogram }, bounds: None }
    }

    /// Returns false, and adds nothing, if the numbers are of another type than those before.
    pub fn add(&mut self, key: &K, report: &ScanReport, share: Share) -> bool {
        let summary = self.summary.get_or_insert_with(|| Summary::new(TYPES[share.ty]));
        if summary.ty != TYPES[share.ty] {
            return false;
        }
        let moved = summary.absorb(&share.statistics, share.extremes, share.sums.map(f64::from_bits));
        for (first, _) in self.firsts.iter_mut().zip(moved).filter(|(_, has_moved)| *has_moved) {
            *first = Some(key.clone());
        }
        self.domain.get_or_insert_with(|| report.domain.clone());
        self.kept = self.kept.saturating_add(report.domain.count);
        self.missing = self.missing.saturating_add(report.failed());
        let fits = share.values.is_some() && self.kept <= if self.has_files() { MAX_EXPORTED } else { MAX_KEPT };
        match &mut self.rows {
            Some(rows) if fits => rows.push((key.clone(), share)),
            rows => *rows = None,
        }
        true
    }

    /// What to ask each process again, if the histogram needs that.
    pub fn second_request(&mut self) -> Option<ShareRequest> {
        let summary = self.summary.as_ref().filter(|_| self.exports.histogram && self.rows.is_none())?;
        self.histogram = summary.histogram();
        Some(ShareRequest { keep: 0, bounds: Some(self.histogram.as_ref()?.bounds()) })
    }

    /// Takes an answer to [`Total::second_request`].
    pub fn add_bars(&mut self, share: &Share) {
        let is_alike = self.summary.as_ref().is_some_and(|summary| summary.ty == TYPES[share.ty]);
        let counts = self.histogram.iter_mut().filter(|_| is_alike).flat_map(|histogram| &mut histogram.counts);
        counts.zip(&share.bars).for_each(|(count, more)| *count = count.saturating_add(*more));
    }

    /// `None` if no process had a share.
    pub fn statistics(&self) -> Option<ScanStatistics> {
        let summary = self.summary.as_ref()?;
        let mut statistics = summary.statistics();
        if let Some(histogram) = &self.histogram {
            statistics.histogram = histogram.bins();
        } else if let Some(mut histogram) = summary.histogram().filter(|_| self.exports.histogram) {
            let values = self.rows.iter().flatten().flat_map(|(_, share)| share.kept().flatten());
            values.for_each(|bits| histogram.count(bits));
            statistics.histogram = histogram.bins();
        }
        Some(statistics)
    }

    fn write_array(&self, rows: &[(K, Share)], ty: Scalar, draft: &Draft<'_>, path: &Path) -> Result<(), Error> {
        let first = &rows[0].1;
        let Some(own) = first.shape.as_ref().filter(|_| rows.iter().all(|(_, share)| share.shape == first.shape))
        else {
            let remedy = "give all the same range, and fill the gaps as in 'i < a.size() ? a[i] : 0'";
            return Err(unwritable(path, "the processes' values have different shapes", remedy));
        };
        if self.missing > 0 {
            let why = "an array cannot mark a place without a value";
            return Err(unwritable(path, why, "`--stats` counts those places"));
        }
        let is_single = self.domain.as_ref().is_some_and(|domain| domain.axes.is_empty() && domain.count == 1);
        let shape: Vec<u64> = [rows.len() as u64].iter().chain(own.iter().filter(|_| !is_single)).copied().collect();
        let mut npy = Npy::new(ty, &shape, first.is_complex)
            .map_err(|why| unwritable(path, why, "convert the value, as in 'double(a[i])', or export a part of it"))?;
        let mut out = BufWriter::new(draft.file.as_file());
        let written =
            rows.iter().filter_map(|(_, share)| share.values.as_ref()).try_for_each(|it| npy.write(it, &mut out));
        written.and_then(|()| out.flush()).map_err(|error| draft.failed(error))
    }

    #[cfg(feature = "pictures")]
    fn write_picture(&self, rows: &[(K, Share)], naming: &Naming<'_, K>, draft: &Draft<'_>) -> Result<(), Error> {
        let (Some(summary), Some(domain)) = (&self.summary, &self.domain) else { return Ok(()) };
        let widths = rows.iter().filter_map(|(_, share)| share.values.as_ref().map(Vec::len));
        let width = widths.max().unwrap_or(0).max(1) as u64;
        let is_regular = rows.iter().all(|(_, share)| share.shape == rows[0].1.shape);
        let numbers: Option<Vec<u64>> = rows.iter().map(|(key, _)| (naming.number)(key)).collect();
        // A process that is missing leaves a gap, so that a place's number is its own.
        let (layout, starts) = match numbers.filter(|_| width == 1) {
            Some(numbers) => {
                let end = numbers.iter().max().map_or(1, |last| *last as i64 + 1);
                (Layout::wrapped(naming.axis, 0..end), numbers)
            }
            None => {
                let labels = rows.iter().map(|(key, _)| (naming.label)(key)).collect();
                let layout = Layout::stacked(naming.axis, labels, Some(domain).filter(|_| is_regular), width);
                (layout, (0..rows.len() as u64).map(|row| row * width).collect())
            }
        };
        let mut heat = super::heat::Heat::new(&layout, summary.ty);
        for ((_, share), start) in rows.iter().zip(starts) {
            share.kept().zip(start..).for_each(|(bits, place)| heat.put(place, bits));
        }
        let picture = super::picture::Picture {
            heat: &heat,
            title: naming.title,
            type_name: &domain.type_name,
            is_integer: !summary.ty.is_float(),
            statistics: &summary.statistics(),
            span: summary.span(),
            missing: self.missing,
        };
        let mut out = BufWriter::new(draft.file.as_file());
        picture.write(&mut out).and_then(|()| out.flush()).map_err(|error| draft.failed(error))
    }

    #[cfg(not(feature = "pictures"))]
    fn write_picture(&self, _: &[(K, Share)], _: &Naming<'_, K>, draft: &Draft<'_>) -> Result<(), Error> {
        Err(unwritable(&draft.path, "this build draws no pictures", "turn on offsight's feature `pictures`"))
    }

    /// Writes the files that were asked for, with the processes as the first axis. None is touched until all are complete.
    pub fn export(&self, naming: &Naming<'_, K>, is_input: &dyn Fn(&Path) -> bool) -> Result<(), Error> {
        let (Some(summary), Some(path)) = (&self.summary, self.exports.npy.as_ref().or(self.exports.png.as_ref()))
        else {
            return Ok(());
        };
        let Some(rows) = &self.rows else {
            let why = format!("the processes have more than {MAX_EXPORTED} values in all");
            return Err(unwritable(path, why, "export a part with --for, or one process with --rank"));
        };
        let mut drafts = Vec::new();
        if let Some(path) = &self.exports.npy {
            drafts.push(Draft::avoiding(is_input, path)?);
            self.write_array(rows, summary.ty, &drafts[0], path)?;
        }
        if let Some(path) = &self.exports.png {
            let draft = Draft::avoiding(is_input, path)?;
            if drafts.iter().any(|other| other.path == draft.path) {
                return Err(unwritable(
                    path,
                    "it is named for both the array and the picture",
                    "give each its own file",
                ));
            }
            self.write_picture(rows, naming, &draft)?;
            drafts.push(draft);
        }
        drafts.iter().try_for_each(|draft| draft.file.as_file().sync_all().map_err(|error| draft.failed(error)))?;
        drafts.into_iter().try_for_each(Draft::publish)
    }
}

/// The words of a picture.
pub struct Naming<'a, K> {
    pub title: &'a str,
    /// What the processes are.
    pub axis: &'a str,
    pub label: &'a dyn Fn(&K) -> String,
    /// A process's place along that axis, if it has one of its own.
    pub number: &'a dyn Fn(&K) -> Option<u64>,
}
