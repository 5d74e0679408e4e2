//! `explain` for the handles that lie below the analyses.

use offsight_analysis::{Explanation, Moment, StatementValues};
use offsight_workspace::{Error, Frame, Stop};

use crate::Session;

/// Gives a [`Stop`] and a [`Frame`] the methods of these names that a [`Session`] has.
pub trait Explain {
    /// See [`Session::explain`].
    fn explain(&self) -> Result<Explanation, Error>;

    /// See [`Session::statement_values`].
    fn statement_values(&self, moment: Moment) -> Option<StatementValues>;
}

impl Explain for Frame {
    fn explain(&self) -> Result<Explanation, Error> {
        Session::from(self.clone()).explain()
    }

    fn statement_values(&self, moment: Moment) -> Option<StatementValues> {
        Session::from(self.clone()).statement_values(moment)
    }
}

impl Explain for Stop {
    fn explain(&self) -> Result<Explanation, Error> {
        self.frame().explain()
    }

    fn statement_values(&self, moment: Moment) -> Option<StatementValues> {
        self.frame().statement_values(moment)
    }
}
