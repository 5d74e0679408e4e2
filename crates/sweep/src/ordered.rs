//! Spreads jobs over threads and takes their results in order, with only a few in flight.

use std::ops::ControlFlow;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Jobs should take about this long: short enough for results to stream, long enough for handing over to be free.
const JOB_TIME: Duration = Duration::from_millis(20);

/// How many places the next job should have. A place can take a nanosecond, or a call's millisecond.
pub struct Pace {
    places: u64,
    most: u64,
}

impl Pace {
    pub fn up_to(most: u64) -> Pace {
        Pace { places: most.min(16), most }
    }

    fn note(&mut self, places: u64, took: Duration) {
        let fitting = (places as f64 * JOB_TIME.div_duration_f64(took)) as u64;
        self.places = fitting.min(places.saturating_mul(8)).clamp(1, self.most);
    }
}

/// Takes a worker's function, and calls it for each of that worker's jobs.
pub type Serve<'s, J, R> = &'s mut dyn FnMut(&mut dyn FnMut(&J) -> R);

/// Runs `work` once for each state, on a thread of its own if there are several.
///
/// `next` makes a job of about the given number of places, and `take` gets each job back with its result. Both run on
/// the calling thread. All threads have ended, and all states are dropped, when this returns.
pub fn in_order<S: Send, J: Send, R: Send, B>(
    states: Vec<S>,
    mut pace: Pace,
    mut next: impl FnMut(u64) -> Option<J>,
    work: impl Fn(&S, Serve<'_, J, R>) + Sync,
    mut take: impl FnMut(J, R) -> ControlFlow<B>,
) -> ControlFlow<B> {
    if let [state] = &states[..] {
        let mut flow = ControlFlow::Continue(());
        work(state, &mut |run| {
            while flow.is_continue()
                && let Some(job) = next(pace.places)
            {
                let started = Instant::now();
                let result = run(&job);
                pace.note(pace.places, started.elapsed());
                flow = take(job, result);
            }
        });
        return flow;
    }
    thread::scope(|scope| {
        let start = |state| {
            let ((jobs, inbox), (outbox, results), work) = (mpsc::channel::<(u64, J)>(), mpsc::channel(), &work);
            scope.spawn(move || {
                work(&state, &mut |run| {
                    let _ = inbox.iter().try_for_each(|(places, job)| {
                        let started = Instant::now();
                        let result = run(&job);
                        outbox.send((job, result, places, started.elapsed())).map_err(drop)
                    });
                });
            });
            (jobs, results)
        };
        let workers: Vec<_> = states.into_iter().map(start).collect();
        let (mut sent, mut taken) = (0, 0);
        loop {
            while sent < taken + 3 * workers.len()
                && let Some(job) = next(pace.places)
            {
                let _ = workers[sent % workers.len()].0.send((pace.places, job));
                sent += 1;
            }
            // A worker hangs up only by panicking, which the scope passes on.
            let Some(Ok((job, result, places, took))) = (taken < sent).then(|| workers[taken % workers.len()].1.recv())
            else {
                return ControlFlow::Continue(());
            };
            taken += 1;
            pace.note(places, took);
            take(job, result)?;
        }
    })
}
