//! Using a session from other threads: readers, and cancellation.

use std::marker::PhantomData;
use std::ops::Deref;

use offsight_image::Monitor;

use crate::{Answer, Diagnostic, Error, Expression, Session, Value};

/// Stops a session's work from any thread.
#[derive(Clone, Debug)]
pub struct Canceller(Monitor);

impl Canceller {
    /// Ends what is running with the code `cancelled`, and so every later evaluation until [`Canceller::reset`].
    ///
    /// Loading debug info is finished first, so that the next request need not start it again.
    pub fn cancel(&self) {
        self.0.set_cancelled(true);
    }

    /// Lets the session work again.
    pub fn reset(&self) {
        self.0.set_cancelled(false);
    }
}

/// A view of a session's stop, to be moved to another thread.
///
/// It starts with the session's place and `$` variables, and then has its own. What any reader resolves is shared with
/// all. A reader starts no compiler. It borrows the session, which so cannot go on to another stop meanwhile.
pub struct Reader<'a> {
    session: Session,
    stop: PhantomData<&'a ()>,
}

impl Session {
    /// The session's readers share it.
    pub fn canceller(&self) -> Canceller {
        Canceller(self.options.monitor.clone())
    }

    /// A view of this stop for another thread.
    ///
    /// ```no_run
    /// # let session = offsight::Session::open_core("core".as_ref(), None, &Default::default())?;
    /// std::thread::scope(|scope| {
    ///     for text in ["index + 5", "acc[5][3][4]"] {
    ///         let mut reader = session.reader();
    ///         scope.spawn(move || println!("{:?}", reader.evaluate(text)));
    ///     }
    /// });
    /// # Ok::<(), offsight::Error>(())
    /// ```
    pub fn reader(&self) -> Reader<'_> {
        let session = Session {
            db: self.db.clone(),
            opened: self.opened.clone(),
            hosted: None,
            modules: self.modules.clone(),
            process: self.process.clone(),
            frame: self.frame.clone(),
            variables: self.variables.clone(),
            planner: self.planner.fork(),
            reach: self.reach.min(offsight_compile::Reach::Preprocess),
            scan_basis: self.scan_basis,
            flags: self.flags.clone(),
            cache: self.cache.clone(),
            options: self.options.clone(),
            core: self.core.clone(),
            stamps: self.stamps,
            plans_in_revision: 0,
        };
        Reader { session, stop: PhantomData }
    }
}

impl Deref for Reader<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Without this the borrow could end before the reader does.
impl Drop for Reader<'_> {
    fn drop(&mut self) {}
}

impl Reader<'_> {
    /// A new revision would wait for every other handle on the database, so a reader must never start one.
    fn session(&mut self) -> &mut Session {
        self.session.plans_in_revision = 0;
        &mut self.session
    }

    /// See [`Session::select_thread`].
    pub fn select_thread(&mut self, number: usize) -> Result<(), Error> {
        self.session().select_thread(number)
    }

    /// See [`Session::select_frame`].
    pub fn select_frame(&mut self, number: usize) -> Result<(), Error> {
        self.session().select_frame(number)
    }

    /// See [`Session::select_function`].
    pub fn select_function(&mut self, name: &str) -> Result<(), Error> {
        self.session().select_function(name)
    }

    /// See [`Session::evaluate`].
    pub fn evaluate(&mut self, text: &str) -> Result<Answer, Box<Diagnostic>> {
        self.session().evaluate(text)
    }

    /// See [`Session::inspect`].
    pub fn inspect(&mut self, text: &str) -> Result<Value, Box<Diagnostic>> {
        self.session().inspect(text)
    }

    /// See [`Session::run`].
    pub fn run(&mut self, expression: &Expression) -> Result<Value, Box<Diagnostic>> {
        self.session().run(expression)
    }
}
