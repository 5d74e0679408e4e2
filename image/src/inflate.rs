//! Compressed sections. A large one is inflated only as far as it is read, and kept in the cache on the way.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};

use crate::bytes::Growing;
use crate::cache::Cache;
use crate::stored::{BLOCK, Layout, Stored};
use crate::{Bytes, Monitor};

pub(crate) const TOO_LARGE: &str = "claims to inflate to more than the limit";
const BROKEN: &str = "does not inflate";
/// Small enough to be checksummed and written while it is still in the processor's cache.
const STEP: usize = 16 * BLOCK;
/// Waiting for this many bytes is reported as progress.
const LONG_WAIT: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Zlib,
    Zstd,
}

pub(crate) struct Packed {
    pub method: Method,
    pub size: usize,
    pub data: Bytes,
}

/// Borrows from its [`Packed`].
type Decoder = Box<dyn Read + Send>;

impl Packed {
    fn decoder(&self) -> io::Result<Decoder> {
        Ok(match self.method {
            Method::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(self.data.unbound())),
            Method::Zstd => Box::new(zstd::Decoder::with_buffer(self.data.unbound())?),
        })
    }

    pub fn inflate(&self) -> Result<Bytes, &'static str> {
        let mut plain = Vec::new();
        plain.try_reserve_exact(self.size).map_err(|_| TOO_LARGE)?;
        let done = match self.method {
            Method::Zlib => flate2::Decompress::new(true)
                .decompress_vec(&self.data, &mut plain, flate2::FlushDecompress::Finish)
                .is_ok(),
            Method::Zstd => self.decoder().and_then(|all| all.take(self.size as u64).read_to_end(&mut plain)).is_ok(),
        };
        if done && plain.len() == self.size { Ok(plain.into()) } else { Err(BROKEN) }
    }
}

/// What the sections of one large file share.
pub(crate) struct Source {
    pub cache: Option<Cache>,
    pub monitor: Monitor,
    /// The binary's file name.
    pub name: String,
    /// Of a section that is inflated lazily.
    pub min_size: usize,
    /// Why a section stopped inflating.
    pub damage: OnceLock<String>,
}

struct Stream {
    /// `None` while a thread is using it.
    decoder: Mutex<Option<Decoder>>,
    returned: Condvar,
    plain: Growing,
    copy: Option<(File, Layout)>,
}

pub(crate) struct LazySection {
    name: &'static str,
    source: Arc<Source>,
    cached: Option<Stored>,
    stream: OnceLock<Option<Stream>>,
    has_failed: AtomicBool,
    packed: Packed,
}

impl LazySection {
    pub fn new(name: &'static str, packed: Packed, source: Arc<Source>) -> LazySection {
        let name = name.trim_start_matches('.');
        let cached = source.cache.as_ref().and_then(|cache| cache.open(name)).filter(|kept| kept.len() == packed.size);
        LazySection { name, source, cached, stream: OnceLock::new(), has_failed: AtomicBool::new(false), packed }
    }

    pub fn len(&self) -> usize {
        self.packed.size
    }

    /// The section up to the end of `range`, of which only `range` may be read. It lives as long as `self`.
    pub fn through(&self, range: Range<usize>) -> Option<&'static [u8]> {
        let end = Some(range.end).filter(|end| *end <= self.len())?;
        self.cached
            .as_ref()
            .and_then(|cached| cached.through(range))
            .or_else(|| self.inflate(end, &|| true)?.get(..end))
    }

    /// Whether the last byte before `end` can be read without inflating.
    pub fn has(&self, end: usize) -> bool {
        let end = end.min(self.len());
        self.stream.get().and_then(Option::as_ref).is_some_and(|stream| stream.plain.unbound().len() >= end)
            || self.cached.as_ref().is_some_and(|cached| cached.through(end.saturating_sub(1)..end).is_some())
    }

    /// Inflates towards `end` for as long as that is wanted.
    pub fn read_ahead(&self, end: usize, is_wanted: &dyn Fn() -> bool) {
        self.inflate(end.min(self.len()), is_wanted);
    }

    fn start(&self) -> Option<Stream> {
        let (Ok(decoder), Ok(plain)) = (self.packed.decoder(), Growing::with_capacity(self.len())) else {
            self.fail(TOO_LARGE);
            return None;
        };
        let copy = self.source.cache.as_ref().and_then(|cache| cache.open_to_fill(self.name, self.len()));
        Some(Stream { decoder: Mutex::new(Some(decoder)), returned: Condvar::new(), plain, copy })
    }

    fn fail(&self, why: &str) {
        self.source.damage.get_or_init(|| format!("`.{}` {why}", self.name));
        self.source.cache.iter().for_each(Cache::discard);
        self.has_failed.store(true, Ordering::Release);
    }

    /// Threads take turns with the decoder, a step at a time, and each leaves as soon as its own part is there.
    fn inflate(&self, end: usize, is_wanted: &dyn Fn() -> bool) -> Option<&'static [u8]> {
        let stream = self.stream.get_or_init(|| self.start()).as_ref()?;
        let done = || stream.plain.unbound().len();
        let is_over = || self.has_failed.load(Ordering::Acquire) || done() >= end;
        let mut task = None;
        while !is_over() && is_wanted() {
            let turn =
                stream.returned.wait_while(stream.decoder.lock().ok()?, |decoder| decoder.is_none() && !is_over());
            let Some(decoder) = turn.ok()?.take_if(|_| !is_over()) else { break };
            self.step(stream, decoder);
            if task.is_none() && end.saturating_sub(done()) > LONG_WAIT {
                let name = format!("reading `.{}` of {}", self.name, self.source.name);
                task = Some(self.source.monitor.start(name, Some(end as u64)));
            }
            task.iter().for_each(|task| task.report(done().min(end) as u64));
        }
        (!self.has_failed.load(Ordering::Acquire)).then(|| stream.plain.unbound())
    }

    fn step(&self, stream: &Stream, mut decoder: Decoder) {
        let start = stream.plain.unbound().len();
        let appended = stream.plain.append(STEP, |spare| {
            decoder.read_exact(spare)?;
            // Reading past the end has the decoder compare its checksum.
            let is_longer = start + spare.len() == self.len() && decoder.read(&mut [0])? > 0;
            if is_longer { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) }
        });
        if appended.is_err() {
            self.fail(BROKEN);
        }
        let added = &stream.plain.unbound()[start..];
        if let Ok(mut free) = stream.decoder.lock() {
            *free = Some(decoder);
        }
        stream.returned.notify_all();
        let is_kept = self.cached.as_ref().is_some_and(|cached| cached.get(start..start + added.len()).is_some());
        if let Some((file, layout)) = stream.copy.as_ref().filter(|_| !is_kept) {
            // On a full disk the blocks stay absent.
            let _ = layout.write(file, start, added);
        }
    }
}
