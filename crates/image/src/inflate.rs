//! Compressed sections. A large one is inflated only as far as it is read, and kept in the cache on the way.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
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
            Method::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(self.data.unbound())?;
                // A window takes memory only as it is filled, and nothing is decoded past the section's size.
                decoder.window_log_max(31)?;
                Box::new(decoder)
            }
        })
    }

    pub fn inflate(&self) -> Result<Bytes, &'static str> {
        let mut plain = Vec::new();
        plain.try_reserve_exact(self.size).map_err(|_| TOO_LARGE)?;
        // Only at the end of the stream does a decoder compare its checksum.
        let done = match self.method {
            Method::Zlib => flate2::Decompress::new(true)
                .decompress_vec(&self.data, &mut plain, flate2::FlushDecompress::Finish)
                .is_ok_and(|status| status == flate2::Status::StreamEnd),
            Method::Zstd => {
                self.decoder().and_then(|all| all.take(self.size as u64 + 1).read_to_end(&mut plain)).is_ok()
            }
        };
        if done && plain.len() == self.size { Ok(plain.into()) } else { Err(BROKEN) }
    }
}

/// What the sections of one large file share.
pub(crate) struct LargeFile {
    pub cache: Option<Cache>,
    pub monitor: Monitor,
    /// The binary's file name.
    pub name: String,
    /// Of a section that is inflated lazily.
    pub min_size: usize,
    /// Why a section stopped inflating.
    pub damage: OnceLock<String>,
}

/// Where inflated bytes go.
enum Sink {
    /// The cache's file, which is read through a mapping. Fresh memory is dear, so there is no second copy.
    File(File, Layout, Bytes),
    Memory(Growing),
}

struct Turn {
    /// With how much it has decoded; `None` while a thread is using it.
    decoder: Option<(Decoder, usize)>,
    /// How much is in the sink. Threads store their steps side by side, so this can lag.
    stored: usize,
    is_broken: bool,
}

struct Stream {
    turn: Mutex<Turn>,
    changed: Condvar,
    sink: Sink,
}

pub(crate) struct LazySection {
    name: &'static str,
    source: Arc<LargeFile>,
    /// What the cache had when the section was opened.
    cached: Option<Stored>,
    to_file: OnceLock<Option<Stream>>,
    /// For when there is no cache, or it is full.
    to_memory: OnceLock<Option<Stream>>,
    packed: Packed,
}

impl LazySection {
    pub fn new(name: &'static str, packed: Packed, source: Arc<LargeFile>) -> LazySection {
        let name = name.trim_start_matches('.');
        let cached = source.cache.as_ref().and_then(|cache| cache.open(name)).filter(|kept| kept.len() == packed.size);
        LazySection { name, source, cached, to_file: OnceLock::new(), to_memory: OnceLock::new(), packed }
    }

    pub fn len(&self) -> usize {
        self.packed.size
    }

    /// The section up to the end of `range`, of which only `range` may be read. It lives as long as `self`.
    pub fn through(&self, range: Range<usize>) -> Option<&'static [u8]> {
        let end = Some(range.end).filter(|end| *end <= self.len())?;
        let cached = self.cached.as_ref().and_then(|cached| cached.through(range));
        cached.or_else(|| self.inflate(end, &|| true)?.get(..end))
    }

    /// Whether the last byte before `end` can be read without inflating.
    pub fn has(&self, end: usize) -> bool {
        let end = end.min(self.len());
        let mut streams = [&self.to_file, &self.to_memory].into_iter().filter_map(|stream| stream.get()?.as_ref());
        streams.any(|stream| stream.turn.lock().is_ok_and(|turn| turn.stored >= end))
            || self.cached.as_ref().is_some_and(|cached| cached.through(end.saturating_sub(1)..end).is_some())
    }

    /// Inflates towards `end` for as long as that is wanted.
    pub fn read_ahead(&self, end: usize, is_wanted: &dyn Fn() -> bool) {
        self.inflate(end.min(self.len()), is_wanted);
    }

    fn inflate(&self, end: usize, is_wanted: &dyn Fn() -> bool) -> Option<&'static [u8]> {
        let file = || {
            let (file, layout) = self.source.cache.as_ref()?.open_to_fill(self.name, self.len())?;
            let mapped = Bytes::map_file(&file).ok()?;
            Some(Sink::File(file, layout, mapped))
        };
        let memory = || Growing::with_capacity(self.len()).map(Sink::Memory).map_err(|_| self.fail(TOO_LARGE)).ok();
        let through = |stream: &OnceLock<Option<Stream>>, sink: &dyn Fn() -> Option<Sink>| {
            let start = || {
                let decoder = self.packed.decoder().map_err(|_| self.fail(BROKEN)).ok()?;
                let turn = Mutex::new(Turn { decoder: Some((decoder, 0)), stored: 0, is_broken: false });
                Some(Stream { turn, changed: Condvar::new(), sink: sink()? })
            };
            self.source.damage.get().is_none().then_some(())?;
            self.take_turns(stream.get_or_init(start).as_ref()?, end, is_wanted)
        };
        through(&self.to_file, &file).or_else(|| through(&self.to_memory, &memory))
    }

    fn fail(&self, why: &str) {
        self.source.damage.get_or_init(|| format!("`.{}` {why}", self.name));
        self.source.cache.iter().for_each(Cache::discard);
    }

    /// Threads take turns with the decoder, a step at a time, and each leaves as soon as its own part is there.
    fn take_turns(&self, stream: &Stream, end: usize, is_wanted: &dyn Fn() -> bool) -> Option<&'static [u8]> {
        let (mut task, mut buffer) = (None, Vec::new());
        loop {
            let is_over = |turn: &Turn| turn.is_broken || turn.stored >= end || !is_wanted();
            let must_wait = |turn: &mut Turn| !is_over(turn) && turn.decoder.as_ref().is_none_or(|(_, at)| *at >= end);
            let mut turn = stream.changed.wait_while(stream.turn.lock().ok()?, must_wait).ok()?;
            if is_over(&turn) {
                return (!turn.is_broken).then(|| match &stream.sink {
                    Sink::File(.., mapped) => mapped.unbound().get(..turn.stored),
                    Sink::Memory(plain) => plain.unbound().get(..turn.stored),
                })?;
            }
            let (decoder, start) = turn.decoder.take()?;
            drop(turn);
            if self.step(stream, decoder, start, &mut buffer).is_none() {
                stream.turn.lock().ok()?.is_broken = true;
            }
            stream.changed.notify_all();
            if task.is_none() && end - start > LONG_WAIT {
                let name = format!("reading `.{}` of {}", self.name, self.source.name);
                task = Some(self.source.monitor.start(name, Some(end as u64)));
            }
            task.iter().for_each(|task| task.report(start as u64));
        }
    }

    fn step(&self, stream: &Stream, mut decoder: Decoder, start: usize, buffer: &mut Vec<u8>) -> Option<()> {
        let end = self.len().min(start + STEP);
        let mut decode = |plain: &mut [u8]| {
            decoder.read_exact(plain)?;
            // Reading past the end has the decoder compare its checksum.
            let is_longer = end == self.len() && decoder.read(&mut [0])? > 0;
            if is_longer { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) }
        };
        let decoded = match &stream.sink {
            Sink::Memory(plain) => plain.append(STEP, decode),
            Sink::File(..) => {
                buffer.resize(end - start, 0);
                decode(buffer)
            }
        };
        decoded.map_err(|_| self.fail(BROKEN)).ok()?;
        stream.turn.lock().ok()?.decoder = Some((decoder, end));
        stream.changed.notify_all();
        if let Sink::File(file, layout, _) = &stream.sink {
            layout.write(file, start, buffer).ok()?;
        }
        let is_early = |turn: &mut Turn| turn.stored < start && !turn.is_broken;
        let mut turn = stream.changed.wait_while(stream.turn.lock().ok()?, is_early).ok()?;
        (!turn.is_broken).then(|| turn.stored = end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_must_end_where_its_header_says() {
        let plain = [7; 100];
        let mut zlib = Vec::new();
        flate2::read::ZlibEncoder::new(&plain[..], flate2::Compression::fast()).read_to_end(&mut zlib).unwrap();
        for (method, data) in [(Method::Zlib, zlib), (Method::Zstd, zstd::encode_all(&plain[..], 1).unwrap())] {
            let inflated = |size| Packed { method, size, data: data.clone().into() }.inflate().map(|all| all.to_vec());
            assert_eq!([99, 100, 101].map(inflated), [Err(BROKEN), Ok(plain.to_vec()), Err(BROKEN)]);
        }
    }
}
