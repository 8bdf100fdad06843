//! Sends a column chunk to the device, and finds its pages on the way. The host decompresses only ZSTD.

use std::cell::RefCell;

use zstd::bulk::Decompressor;

use super::header::{Header, Kind, varint};
use super::sender::Sender;
use crate::Error;
use crate::device::STAGE_BYTES;
use crate::table::{Codec, Pages, Stretch, Window};

/// Enough for a header with any usual statistics.
const HEADER_BYTES: u64 = 64 << 10;
/// Enough for what comes before the first element of a compressed page.
const PREAMBLE_BYTES: u64 = 10;
const READ_BYTES: u64 = 512 << 10;

pub(super) enum Stop {
    /// The host must decode this column, for this reason.
    Refused(&'static str),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) const IRREGULAR: &str = "its pages are damaged or of a rare form";
const REFUSED: Stop = Stop::Refused(IRREGULAR);

/// On the device.
#[derive(Clone, Copy, Default)]
pub(super) struct Bytes {
    pub address: u64,
    pub len: u64,
}

pub(super) struct Page {
    pub header: Header,
    /// Of a page of version 2.
    pub levels: Bytes,
    pub body: Bytes,
    /// If the body is still compressed: with what, and its size once it is not.
    pub packed: Option<(Codec, u64)>,
}

/// The most bytes that [`send`] sends.
pub(super) fn room(stretch: &Stretch, pages: &Pages) -> u64 {
    if pages.codec == Codec::Zstd { stretch.inflated_bytes } else { stretch.file_bytes }
}

pub(super) fn send(file: &Window, stretch: &Stretch, pages: &Pages, sender: &mut Sender) -> Result<Vec<Page>, Stop> {
    thread_local! {
        static SCRATCH: RefCell<(Vec<u8>, Decompressor<'static>)> = RefCell::default();
    }
    SCRATCH.with_borrow_mut(|(buffer, zstd)| {
        let mut chunk = ColumnChunk { file, start: pages.start, len: stretch.file_bytes, buffer, held: 0..0 };
        let found = match pages.codec {
            Codec::Zstd => send_inflated(&mut chunk, zstd, room(stretch, pages), sender),
            codec => send_as_it_is(&mut chunk, codec, sender),
        };
        if buffer.len() > 2 * STAGE_BYTES {
            *buffer = vec![];
        }
        let inflated = |pages: &Vec<Page>| pages.iter().filter_map(|page| page.packed).map(|(_, len)| len).sum::<u64>();
        found.and_then(|found| if inflated(&found) <= stretch.inflated_bytes { Ok(found) } else { Err(REFUSED) })
    })
}

/// Offsets count from its start.
struct ColumnChunk<'a> {
    file: &'a Window,
    start: u64,
    len: u64,
    buffer: &'a mut Vec<u8>,
    held: std::ops::Range<u64>,
}

impl ColumnChunk<'_> {
    /// At least the wanted bytes, unless the chunk ends first. If it must read, it reads `ahead` more.
    fn bytes(&mut self, at: u64, wanted: u64, ahead: u64) -> Result<&[u8], Stop> {
        if at < self.held.start || self.len.min(at + wanted) > self.held.end {
            self.held = at..self.len.min(at + wanted + ahead);
            let len = (self.held.end - at) as usize;
            self.buffer.resize(len.max(self.buffer.len()), 0);
            self.file.read_at(&mut self.buffer[..len], self.start + at).map_err(|_| REFUSED)?;
        }
        Ok(&self.buffer[(at - self.held.start) as usize..(self.held.end - self.held.start) as usize])
    }

    /// The header, which is read unless it is at hand, and the bytes of its page's levels. The page lies within the chunk.
    fn header(&mut self, at: u64, at_hand: Option<Header>, ahead: u64) -> Result<(Header, u64), Stop> {
        let header = match at_hand {
            Some(header) => header,
            None => Header::parse(self.bytes(at, HEADER_BYTES, ahead)?).ok_or(REFUSED)?,
        };
        let levels = if let Kind::Version2 { level_bytes, .. } = header.kind { level_bytes } else { 0 };
        let fits = header.own_bytes + header.stored_bytes <= self.len - at;
        if fits && levels <= header.stored_bytes.min(header.inflated_bytes) {
            Ok((header, levels))
        } else {
            Err(REFUSED)
        }
    }
}

fn is_compressed(header: &Header, levels: u64) -> bool {
    header.inflated_bytes > levels && !matches!(header.kind, Kind::Version2 { is_compressed: false, .. })
}

fn send_as_it_is(chunk: &mut ColumnChunk, codec: Codec, sender: &mut Sender) -> Result<Vec<Page>, Stop> {
    let (address, mut found, mut sent, mut next) = (sender.address(), vec![], 0, 0);
    if !sender.has_room(chunk.len) {
        return Err(REFUSED);
    }
    while sent < chunk.len {
        let piece = sender.take(chunk.len - sent, false)?;
        chunk.file.read_at(piece, chunk.start + sent).map_err(|_| REFUSED)?;
        let from = |at: u64| piece.get((at - sent) as usize..).unwrap_or_default();
        while next < sent + piece.len() as u64 {
            let (header, level_bytes) = chunk.header(next, Header::parse(from(next)), 0)?;
            let levels = Bytes { address: address + next + header.own_bytes, len: level_bytes };
            let (at, len) = (next + header.own_bytes + level_bytes, header.stored_bytes - level_bytes);
            let mut page = Page { header, levels, body: Bytes { address: address + at, len }, packed: None };
            if codec != Codec::None && is_compressed(&header, level_bytes) {
                let wanted = PREAMBLE_BYTES.min(len);
                let first = if from(at).len() as u64 >= wanted { from(at) } else { chunk.bytes(at, wanted, 0)? };
                open(&mut page, codec, &first[..wanted as usize]).ok_or(REFUSED)?;
            }
            found.push(page);
            next = at + len;
        }
        sent += piece.len() as u64;
    }
    Ok(found)
}

/// Passes over what comes before the first element. A page that is one literal, as most that are bit-packed are, then
/// needs no decompressing.
fn open(page: &mut Page, codec: Codec, first: &[u8]) -> Option<()> {
    let (inflated, mut rest) = (page.header.inflated_bytes - page.levels.len, first);
    page.packed = Some((codec, inflated));
    match codec {
        Codec::Snappy => {
            varint(&mut rest).filter(|&stated| stated == inflated)?;
            let mut literal = rest;
            let taken = |rest: &[u8]| (first.len() - rest.len()) as u64;
            if snappy_literal(&mut literal) == Some(inflated) && taken(literal) + inflated == page.body.len {
                (rest, page.packed) = (literal, None);
            }
        }
        Codec::FramedLz4 => {
            let frame = [inflated, page.body.len.checked_sub(8)?].map(|size| (size as u32).to_be_bytes());
            rest = first.strip_prefix(frame.as_flattened())?;
        }
        _ => {}
    }
    let passed = (first.len() - rest.len()) as u64;
    page.body = Bytes { address: page.body.address + passed, len: page.body.len - passed };
    Some(())
}

fn snappy_literal(rest: &mut &[u8]) -> Option<u64> {
    let length = rest.split_off_first().filter(|&tag| tag & 3 == 0)? >> 2;
    let more = rest.split_off(..usize::from(length.saturating_sub(59)))?;
    Some(
        1 + if length < 60 {
            length.into()
        } else {
            more.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
        },
    )
}

fn send_inflated(
    chunk: &mut ColumnChunk,
    zstd: &mut Decompressor,
    room: u64,
    sender: &mut Sender,
) -> Result<Vec<Page>, Stop> {
    let (end, mut found, mut next) = (sender.address() + room, vec![], 0);
    while next < chunk.len {
        let at_hand = Header::parse(chunk.bytes(next, 0, READ_BYTES)?);
        let (header, level_bytes) = chunk.header(next, at_hand, READ_BYTES)?;
        let stored = chunk.bytes(next + header.own_bytes, header.stored_bytes, READ_BYTES)?;
        let (levels, body) = stored[..header.stored_bytes as usize].split_at(level_bytes as usize);
        let (address, len) = (sender.address(), header.inflated_bytes - level_bytes);
        if address + header.inflated_bytes > end || !sender.has_room(header.inflated_bytes) {
            return Err(REFUSED);
        }
        sender.put(levels)?;
        let mut inflate = |to: &mut [u8]| zstd.decompress_to_buffer(body, to).ok().filter(|&made| made as u64 == len);
        if !is_compressed(&header, level_bytes) {
            sender.put(body.get(..len as usize).ok_or(REFUSED)?)?;
        } else if len <= STAGE_BYTES as u64 {
            inflate(sender.take(len, true)?).ok_or(REFUSED)?;
        } else {
            let mut whole = vec![0; len as usize];
            inflate(&mut whole).ok_or(REFUSED)?;
            sender.put(&whole)?;
        }
        let (levels, body) = (Bytes { address, len: level_bytes }, Bytes { address: address + level_bytes, len });
        found.push(Page { header, levels, body, packed: None });
        next += header.own_bytes + header.stored_bytes;
    }
    Ok(found)
}
