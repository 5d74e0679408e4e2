//! The thread or lane, and the frame, that a command line or a request names.

use offsight_session::Session;
use offsight_workspace::Error;

#[derive(Clone, Default)]
pub struct Selection {
    pub thread: Option<usize>,
    pub grid: Option<usize>,
    pub block: Option<[u32; 3]>,
    /// A lane's `threadIdx`.
    pub lane: Option<[u32; 3]>,
    /// A number, or a function's name.
    pub frame: Option<String>,
}

impl Selection {
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        if self.grid.is_some() || self.block.is_some() || self.lane.is_some() {
            let selected = self.select_lane(session);
            // At a lane that does not exist, each expression says why.
            if session.stop().why_no_lane().is_some() {
                return Ok(());
            }
            selected?;
        } else if let Some(thread) = self.thread {
            session.select_thread(thread)?;
        }
        self.frame.as_ref().map_or(Ok(()), |frame| select_frame(session, frame))
    }

    /// What is not given stays as it is, or in another kernel is that of its first lane.
    pub fn select_lane(&self, session: &mut Session) -> Result<(), Error> {
        let mut current = session.lane().filter(|lane| self.grid.is_none_or(|grid| grid == lane.grid));
        if current.is_none() && self.block.zip(self.lane).is_none() && session.is_gpu() {
            let firsts = session.lane_groups()?.into_iter().map(|group| group.first);
            let reversed = |[x, y, z]: [u32; 3]| [z, y, x];
            current = firsts
                .filter(|lane| self.grid.is_none_or(|grid| grid == lane.grid))
                .min_by_key(|lane| (lane.grid, reversed(lane.block), reversed(lane.thread)));
        }
        let (own_block, own_thread) = current.map(|lane| (lane.block, lane.thread)).unwrap_or_default();
        let (block, thread) = (self.block.unwrap_or(own_block), self.lane.unwrap_or(own_thread));
        match self.grid {
            Some(grid) => session.select_lane_in(grid, block, thread),
            None => session.select_lane(block, thread),
        }
    }
}

/// `frame` is a number or a function's name.
pub fn select_frame(session: &mut Session, frame: &str) -> Result<(), Error> {
    match frame.parse() {
        Ok(number) => session.select_frame(number),
        Err(_) => session.select_function(frame),
    }
}

/// `X`, `X,Y` or `X,Y,Z`, with or without parentheses.
pub fn coordinates(text: &str) -> Result<[u32; 3], Error> {
    let invalid =
        || Error::new(format!("`{text}` is not a block's or a thread's coordinates"), "write X,Y,Z, as in 5,2,0");
    let bare = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let mut all = [0; 3];
    for (axis, number) in bare.split(',').enumerate() {
        *all.get_mut(axis).ok_or_else(invalid)? = number.trim().parse().map_err(|_| invalid())?;
    }
    Ok(all)
}
