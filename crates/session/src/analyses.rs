//! Questions about the whole stop.

use std::ops::ControlFlow;

use offsight_analysis::{
    self as analysis, Barrier, Explanation, Identity, Mapping, Moment, Scan, ScanCell, ScanDomain, ScanError,
    ScanExports, ScanReport, ScanRun, StatementValues, StepWarning,
};
use offsight_symbols::{Locator, Resolution};
use offsight_workspace::{Diagnostic, Error};

use crate::{Session, enter};

impl Session {
    /// Says what happened to the current thread or lane: the cause, the statement's values, and the culprit among them.
    ///
    /// Without a fault, it says who waits for whom. It compiles nothing, and repeats none of the statement's calls.
    pub fn explain(&self) -> Result<Explanation, Error> {
        enter(self, analysis::explain)
    }

    /// The current frame's statement with the values of its sub-expressions, if the source that was built is there.
    pub fn statement_values(&self, moment: Moment) -> Option<StatementValues> {
        enter(self, |context| analysis::statement_values(context, moment))
    }

    /// Finds the places where a condition holds, on all cores.
    ///
    /// `found` gets the matches in order. It is called many times a second while the scan runs, also with none.
    ///
    /// ```no_run
    /// use std::ops::ControlFlow;
    /// # use offsight_analysis::Scan;
    /// # let mut session = offsight_session::Session::open_core("core".as_ref(), None, &Default::default())?;
    ///
    /// let scan = Scan::new("energy[i] < 0").over("i in 0..energy.size()");
    /// let report = session.scan_matches(&scan, |_, runs| {
    ///     runs.iter().flat_map(|run| run.places()).for_each(|place| println!("{place:?}"));
    ///     ControlFlow::Continue(())
    /// })?;
    /// println!("{} places have no value", report.failed());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn scan_matches(
        &mut self,
        scan: &Scan,
        found: impl FnMut(&ScanDomain, &[ScanRun]) -> ControlFlow<()>,
    ) -> Result<ScanReport, ScanError> {
        enter(self, |context| analysis::scan_matches(context, scan, found))
    }

    /// Shows a value of any type at each place, in order.
    pub fn scan_values(
        &mut self,
        scan: &Scan,
        shown: impl FnMut(&ScanDomain, ScanCell) -> ControlFlow<()>,
    ) -> Result<ScanReport, ScanError> {
        enter(self, |context| analysis::scan_values(context, scan, shown))
    }

    /// Sums up a number over all places in [`ScanReport::statistics`], and writes the files that are asked for.
    pub fn scan_numbers(&mut self, scan: &Scan, exports: &ScanExports) -> Result<ScanReport, ScanError> {
        enter(self, |context| analysis::scan_numbers(context, scan, exports))
    }

    /// Says what the address is that an expression gives: a pointer, an integer, an array or a function.
    ///
    /// Where an object and its first member start at one address, the pointer's type decides which is meant.
    pub fn whois(&mut self, expression: &str) -> Result<Identity, Box<Diagnostic>> {
        enter(self, |context| analysis::whois(context, expression))
    }

    /// The live mappings of OpenMP's `target`, by device and host address. They need LLVM's runtime.
    pub fn mappings(&self) -> Result<Vec<Mapping>, Error> {
        enter(self, analysis::mappings)
    }

    /// The barriers at which threads of an OpenMP team, or lanes of a GPU's block, wait for others.
    ///
    /// One stop cannot tell a hang from a wait that would have ended.
    pub fn barriers(&self) -> Result<Vec<Barrier>, Error> {
        enter(self, analysis::barriers)
    }

    /// Whether the current thread is in an OpenMP barrier that needs other threads, or can reach one on this line.
    ///
    /// A debugger that holds the other threads should ask this before a step.
    pub fn barrier_ahead(&self) -> Option<StepWarning> {
        enter(self, analysis::barrier_ahead)
    }

    /// A locator for the modules that are loaded now, and for the device images inside them.
    pub fn locator(&self) -> Locator {
        enter(self, offsight_symbols::locator)
    }

    /// See [`Locator::locate`].
    pub fn locate(&self, request: &str) -> Result<Resolution, Error> {
        self.locator().locate(request)
    }
}
