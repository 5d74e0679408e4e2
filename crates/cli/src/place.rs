//! The thread or lane, and the frame, that the command line names.

use clap::Args;
use offsight_report::place::{Selection, coordinates};
use offsight_session::Session;
use offsight_workspace::Error;

#[derive(Args)]
#[command(next_help_heading = "Place")]
pub struct Place {
    /// The thread, from 1, or on a GPU its threadIdx [default: the one that stopped]
    #[arg(long, value_name = "N|X,Y,Z")]
    pub thread: Option<String>,
    /// On a GPU, the thread's blockIdx [default: that of the one that stopped]
    #[arg(long, value_name = "X,Y,Z")]
    pub block: Option<String>,
    /// On a GPU that runs several kernels, the thread's, as `threads` numbers them
    #[arg(long, value_name = "N")]
    pub grid: Option<usize>,
    /// The frame, by its number from 0 or its function's name [default: the innermost of the program's own]
    #[arg(long, value_name = "N|FUNCTION")]
    pub frame: Option<String>,
}

impl Place {
    /// The same in each member of a job. A lone number is a lane's `threadIdx.x` in those that are GPU dumps.
    pub fn in_job(&self) -> Result<offsight_ranks::Place, Error> {
        let mut place = offsight_ranks::Place::default();
        (place.grid, place.frame) = (self.grid, self.frame.clone());
        place.block = self.block.as_deref().map(coordinates).transpose()?;
        place.thread = self.thread.as_deref().and_then(|thread| thread.parse().ok());
        place.lane = self.thread.as_deref().filter(|_| place.thread.is_none()).map(coordinates).transpose()?;
        Ok(place)
    }

    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        let block = self.block.as_deref().map(coordinates).transpose()?;
        let mut selection = Selection { grid: self.grid, block, frame: self.frame.clone(), ..Selection::default() };
        match &self.thread {
            Some(lane) if block.is_some() || self.grid.is_some() || session.is_gpu() => {
                selection.lane = Some(coordinates(lane)?)
            }
            Some(thread) => {
                let invalid = |_| Error::new(format!("`{thread}` is not a thread's number"), "give a number from 1");
                selection.thread = Some(thread.parse().map_err(invalid)?);
            }
            None => {}
        }
        selection.select(session)
    }
}
