//! What a scan tells its caller.

use std::ops::Range;

use offsight_workspace::{Diagnostic, Error, FrameInfo, Via};

/// Why a scan gave no report.
#[derive(Clone, Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ScanError {
    /// The expression or a bound was refused, or the scan was cancelled.
    #[error("{diagnostic}")]
    Refused {
        /// The expression or range that the diagnostic's span lies in.
        text: String,
        /// Why.
        diagnostic: Box<Diagnostic>,
    },
    /// A range, a frame or a file cannot be used.
    #[error(transparent)]
    Unusable(#[from] Error),
}

/// One place of a scan.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ScanPlace {
    /// A number for each axis, outermost first.
    Index(Vec<i64>),
    /// A thread of the host.
    #[non_exhaustive]
    Thread {
        /// From 1.
        number: usize,
        /// The frame that the expression was resolved in, if there is one.
        frame: Option<FrameInfo>,
    },
    /// A thread of a GPU.
    #[non_exhaustive]
    Lane {
        /// The number of its kernel's launch, from 1.
        grid: usize,
        /// `blockIdx`.
        block: [u32; 3],
        /// `threadIdx`.
        thread: [u32; 3],
    },
}

/// Neighbours along the last axis, or along `threadIdx.x`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanRun {
    /// Where it starts.
    pub first: ScanPlace,
    /// How many places it has. A host's threads come one at a time.
    pub count: u64,
}

impl ScanRun {
    /// Each of its places.
    pub fn places(&self) -> impl Iterator<Item = ScanPlace> {
        (0..self.count).map(|step| {
            let mut place = self.first.clone();
            match &mut place {
                ScanPlace::Index(index) => index.iter_mut().rev().take(1).for_each(|last| *last += step as i64),
                ScanPlace::Lane { thread, .. } => thread[0] += step as u32,
                ScanPlace::Thread { .. } => {}
            }
            place
        })
    }
}

/// The value at one place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScanCell {
    /// Where.
    pub place: ScanPlace,
    /// As [`Answer::value`](offsight_workspace::Answer::value), or why there is none.
    pub value: Result<String, Box<Diagnostic>>,
    /// As [`Answer::scalar`](offsight_workspace::Answer::scalar).
    pub scalar: Option<String>,
}

impl ScanCell {
    #[doc(hidden)]
    pub fn new(place: ScanPlace, value: Result<String, Box<Diagnostic>>, scalar: Option<String>) -> ScanCell {
        ScanCell { place, value, scalar }
    }
}

/// What a scan's places are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ScanKind {
    /// The ranges that were given.
    Indices,
    /// The elements of an array-like value.
    Elements,
    /// The host's threads.
    Threads,
    /// The lanes that a GPU's dump holds.
    Lanes,
}

/// A range, or a dimension of an array.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanAxis {
    /// An array's dimensions have none.
    pub name: Option<String>,
    /// `None` if it differs with the outer indices.
    pub range: Option<Range<i64>>,
}

/// All places of a scan.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanDomain {
    /// What they are.
    pub kind: ScanKind,
    /// How many there are.
    pub count: u64,
    /// Outermost first. Threads and lanes have none.
    pub axes: Vec<ScanAxis>,
    /// For indices and elements, the frame that they are evaluated in.
    pub frame: Option<FrameInfo>,
    /// The C++ type of the value at one place.
    pub type_name: String,
}

/// Places that have no value for the same reason.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanFailure {
    /// How many.
    pub count: u64,
    /// The first of them.
    pub first: ScanPlace,
    /// The refusal there. The others' have the same code and span.
    pub diagnostic: Diagnostic,
    /// These threads have no frame with the expression's names, so the question is not about them.
    pub is_elsewhere: bool,
}

/// How a scan went.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanReport {
    /// What it was over.
    pub domain: ScanDomain,
    /// How many places it got to. That is all of them, unless a limit or the caller stopped it.
    pub visited: u64,
    /// At how many the condition holds.
    pub matches: u64,
    /// The places without a value, in the order in which each reason first occurs.
    pub failures: Vec<ScanFailure>,
    /// Code that the binary lacks, and the first of each other note.
    pub notes: Vec<Diagnostic>,
    /// Where the operations came from.
    pub via: Via,
    /// The declarations that the names were looked up in.
    pub basis: offsight_workspace::Basis,
    /// From `scan_numbers`.
    pub statistics: Option<ScanStatistics>,
}

impl ScanReport {
    /// How many places have no value.
    pub fn failed(&self) -> u64 {
        self.failures.iter().map(|failure| failure.count).sum()
    }
}

/// A least or greatest value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanExtreme {
    /// The shortest digits that read back as the same value of its type.
    pub value: String,
    /// Where it first occurs.
    pub first: ScanPlace,
}

/// The places that hold a NaN, or an infinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanTally {
    /// How many.
    pub count: u64,
    /// The first of them.
    pub first: Option<ScanPlace>,
}

/// A bar of a histogram.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanBin {
    /// Its least value. Floating bounds are rounded for people.
    pub from: String,
    /// Its greatest integer, or the floating value at which the next bar starts.
    pub to: String,
    /// How many values it has.
    pub count: u64,
}

/// The extremes, the mean and the histogram are those of the finite values.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct ScanStatistics {
    /// How many places have a value, finite or not.
    pub count: u64,
    /// The least.
    pub minimum: Option<ScanExtreme>,
    /// The greatest.
    pub maximum: Option<ScanExtreme>,
    /// There is none without a finite value, or with one beyond the range of `double`.
    pub mean: Option<f64>,
    /// Values that are not a number.
    pub nans: ScanTally,
    /// Infinities of either sign.
    pub infinities: ScanTally,
    /// Bars of equal width, if they were asked for.
    pub histogram: Vec<ScanBin>,
}
