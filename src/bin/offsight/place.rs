//! The thread or lane, and the frame, that the command line names.

use clap::Args;
use offsight::{Error, Session};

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
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        let names_lane = self.block.is_some() || self.grid.is_some() || session.is_gpu() && self.thread.is_some();
        if names_lane {
            let [block, thread] = lane(session, self.grid, self.block.as_deref(), self.thread.as_deref())?;
            let selected = match self.grid {
                Some(grid) => session.select_lane_in(grid, block, thread),
                None => session.select_lane(block, thread),
            };
            // At a lane that does not exist, each expression says why.
            if selected.is_err() && session.is_gpu() {
                return Ok(());
            }
            selected?;
        } else if let Some(thread) = &self.thread {
            let invalid = |_| Error::new(format!("`{thread}` is not a thread's number"), "give a number from 1");
            session.select_thread(thread.parse().map_err(invalid)?)?;
        }
        self.frame.as_ref().map_or(Ok(()), |frame| select_frame(session, frame))
    }
}

/// `X`, `X,Y` or `X,Y,Z`, with or without parentheses.
fn coordinates(text: &str) -> Result<[u32; 3], Error> {
    let invalid =
        || Error::new(format!("`{text}` is not a block's or a thread's coordinates"), "write X,Y,Z, as in 5,2,0");
    let bare = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let mut all = [0; 3];
    for (axis, number) in bare.split(',').enumerate() {
        *all.get_mut(axis).ok_or_else(invalid)? = number.trim().parse().map_err(|_| invalid())?;
    }
    Ok(all)
}

/// What is not given stays as it is, or in another kernel is that of its first lane.
fn lane(
    session: &Session,
    grid: Option<usize>,
    block: Option<&str>,
    thread: Option<&str>,
) -> Result<[[u32; 3]; 2], Error> {
    let mut current = session.lane().filter(|lane| grid.is_none_or(|grid| grid == lane.grid));
    if current.is_none() && block.zip(thread).is_none() && session.is_gpu() {
        let firsts = session.lane_groups()?.into_iter().map(|group| group.first);
        let reversed = |[x, y, z]: [u32; 3]| [z, y, x];
        current = firsts
            .filter(|lane| grid.is_none_or(|grid| grid == lane.grid))
            .min_by_key(|lane| (lane.grid, reversed(lane.block), reversed(lane.thread)));
    }
    let (own_block, own_thread) = current.map(|lane| (lane.block, lane.thread)).unwrap_or_default();
    Ok([block.map_or(Ok(own_block), coordinates)?, thread.map_or(Ok(own_thread), coordinates)?])
}

pub fn select_lane(session: &mut Session, block: Option<&str>, thread: Option<&str>) -> Result<(), Error> {
    let [block, thread] = lane(session, None, block, thread)?;
    session.select_lane(block, thread)
}

/// `frame` is a number or a function's name.
pub fn select_frame(session: &mut Session, frame: &str) -> Result<(), Error> {
    match frame.parse() {
        Ok(number) => session.select_frame(number),
        Err(_) => session.select_function(frame),
    }
}
