//! Open MPI's requests, which keep their peer, tag and communicator.
//!
//! Each of its objects starts with its class, and a class has its name, its parent and its size. So the fields of
//! `mca_pml_base_request_t` are found from the ends of the classes that it builds on, and then checked.

use offsight_eval::StackFrame;
use offsight_workspace::Context;

use super::{Direction, number};

const CLASS_PARENT: u64 = 8;
const CLASS_SIZE: u64 = 56;
const MAX_ANCESTORS: usize = 16;
const ACTIVE: u64 = 2;
const COMPLETED: u64 = 1;

#[derive(PartialEq)]
pub(super) struct Request {
    pub direction: Direction,
    pub count: u64,
    pub peer: i32,
    pub tag: i32,
    pub communicator: u64,
}

/// The size of one of an object's classes.
fn size_as(context: &Context<'_>, object: u64, name: &str) -> Option<u64> {
    let parent = |class: &u64| number(context, class.wrapping_add(CLASS_PARENT), 8).filter(|parent| *parent != 0);
    let is_named = |class: &u64| {
        let mut text = vec![0; name.len() + 1];
        let is_read = number(context, *class, 8)
            .is_some_and(|at| at < u64::MAX / 2 && context.target().read(at, &mut text).is_ok());
        is_read && text.strip_suffix(b"\0") == Some(name.as_bytes())
    };
    let class = std::iter::successors(number(context, object, 8), parent).take(MAX_ANCESTORS).find(is_named)?;
    number(context, class.wrapping_add(CLASS_SIZE), 8)
}

/// Whether `MPI_Wait` would wait for it.
pub(super) fn is_pending(context: &Context<'_>, request: u64) -> Option<bool> {
    // After the list's item come the type, the status, the mark of completion and the state.
    let start = request.wrapping_add(size_as(context, request, "opal_free_list_item_t")?);
    let (mark, state) = (number(context, start.wrapping_add(32), 8)?, number(context, start.wrapping_add(40), 4)?);
    (1..=3).contains(&state).then_some(state == ACTIVE && mark != COMPLETED)
}

pub(super) fn read(context: &Context<'_>, request: u64) -> Option<Request> {
    let own = request.wrapping_add(size_as(context, request, "ompi_request_t")?);
    let end = request.wrapping_add(size_as(context, request, "mca_pml_base_request_t")?);
    let field = |from: u64, offset: i64, size| number(context, from.wrapping_add_signed(offset), size);
    let direction = match field(own, 8, 4)? {
        1 => Direction::Send,
        2 => Direction::Receive,
        _ => return None,
    };
    // The base class ends with the same communicator, which shows that the layout is the one that is known.
    let communicator = field(own, 16, 8).filter(|communicator| field(own, -8, 8) == Some(*communicator))?;
    size_as(context, communicator, "ompi_communicator_t")?;
    let [peer, tag] = [field(end, -24, 4)?, field(end, -20, 4)?].map(|bits| bits as i32);
    Some(Request { direction, count: field(end, -32, 8)?, peer, tag, communicator })
}

/// The request of a blocking call, which the function that waits for it has in a register.
pub(super) fn blocked_on(context: &Context<'_>, inside: &[StackFrame]) -> Option<Request> {
    let is_blocking = |frame: &StackFrame| matches!(frame.symbol(), Some("mca_pml_ob1_recv" | "mca_pml_ob1_send"));
    let index = inside.iter().position(is_blocking)?;
    let (own, callers) = (inside[index].registers(), inside.get(index + 1)?.registers());
    let changed =
        context.process.machine.preserved.iter().filter(|number| own.word(**number) != callers.word(**number));
    let pending = changed.filter_map(|number| own.word(*number)).filter(|at| is_pending(context, *at) == Some(true));
    let mut requests = pending.filter_map(|at| read(context, at));
    requests.next().filter(|first| requests.all(|other| other == *first))
}
