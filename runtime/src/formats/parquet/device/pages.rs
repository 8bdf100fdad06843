//! Uploads a column chunk unchanged, and finds its pages on the way.

use std::borrow::Cow;
use std::ops::Range;

use crc32fast::Hasher;

use super::header::{Header, Kind, varint};
use super::uploader::Uploader;
use super::zstd::{self, Block, LiteralsType};
use crate::Error;
use crate::formats::little_endian;
use crate::formats::parquet::footer::{Codec, Pages};
use crate::storage::OpenFile;

/// Enough for a header with any usual statistics.
const HEADER_BYTES: u64 = 64 << 10;
/// Enough for what comes before the first element of a compressed page.
const PREAMBLE_BYTES: u64 = 10;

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

/// A range of device memory.
#[derive(Clone, Copy, Default)]
pub(super) struct DeviceRange {
    pub address: u64,
    pub len: u64,
}

impl DeviceRange {
    /// Removes the first `len` bytes, and returns them.
    pub fn split_off(&mut self, len: u64) -> Option<Self> {
        let first = Self { address: self.address, len };
        *self = Self { len: self.len.checked_sub(len)?, address: self.address + len };
        Some(first)
    }

    pub fn ends(self) -> [u64; 2] {
        [self.address, self.address + self.len]
    }
}

pub(super) struct Page {
    pub header: Header,
    /// The levels, if the page is of version 2.
    pub levels: DeviceRange,
    pub body: DeviceRange,
    /// The codec and the uncompressed size, if the body needs decompressing.
    pub compression: Option<(Codec, u64)>,
    pub zstd_blocks: Vec<Block>,
}

/// The checksum of a page, which may span several of the buffers through which its column chunk is read.
struct Checksum {
    expected: u32,
    /// The addresses of the bytes that are yet to be added.
    left: Range<u64>,
    hasher: Hasher,
}

impl Checksum {
    /// Adds the page's part of the buffer that goes to this address. False if the sum is complete and wrong.
    fn holds_after(&mut self, buffer: &[u8], address: u64) -> bool {
        let [start, end] = [self.left.start, self.left.end].map(|at| ((at - address) as usize).min(buffer.len()));
        self.hasher.update(&buffer[start..end]);
        self.left.start += (end - start) as u64;
        !self.left.is_empty() || self.hasher.clone().finalize() == self.expected
    }
}

pub(super) fn upload(file: &OpenFile, pages: &Pages, uploader: &mut Uploader) -> Result<Vec<Page>, Stop> {
    let (start, mut found) = (uploader.address(), vec![]);
    let (end, mut next, mut uncompressed) = (start + pages.file_bytes, start, 0);
    let mut checksums: Vec<Checksum> = vec![];
    while uploader.address() < end {
        let address = uploader.address();
        let buffer = uploader.take(end - address)?;
        file.read_at(buffer, pages.start + address - start).map_err(|_| REFUSED)?;
        let chunk = ColumnChunk { file, offset: pages.start, start, end, buffer, address };
        while next < address + buffer.len() as u64 {
            let page;
            (page, next) = chunk.page(next, pages.codec).ok_or(REFUSED)?;
            uncompressed += page.compression.map_or(0, |(_, len)| len);
            let stored = next - page.header.stored_bytes..next;
            let start_sum = |expected| Checksum { expected, left: stored, hasher: Hasher::new() };
            checksums.extend(page.header.checksum.map(start_sum));
            found.push(page);
        }
        // The host will meet the same damage, and word the error.
        if !checksums.iter_mut().all(|checksum| checksum.holds_after(buffer, address)) {
            return Err(REFUSED);
        }
        checksums.retain(|checksum| !checksum.left.is_empty());
    }
    if uncompressed <= pages.uncompressed_bytes { Ok(found) } else { Err(REFUSED) }
}

/// A column chunk that is being uploaded. Positions in it are the addresses that its bytes get on the device.
struct ColumnChunk<'a> {
    file: &'a OpenFile,
    /// Where it starts in the file.
    offset: u64,
    start: u64,
    end: u64,
    /// The part that is in the staging buffer, and its address.
    buffer: &'a [u8],
    address: u64,
}

impl ColumnChunk<'_> {
    /// The `wanted` bytes from `at`, or fewer if the end comes first.
    fn bytes(&self, at: u64, wanted: u64) -> Option<Cow<'_, [u8]>> {
        let (len, offset) = (wanted.min(self.end - at), self.offset + at - self.start);
        let buffered = self.buffer.get((at - self.address) as usize..).and_then(|rest| rest.get(..len as usize));
        buffered.map(Cow::from).or_else(|| self.file.range(offset..offset + len).ok().map(Cow::from))
    }

    fn word(&self, at: u64) -> Option<u64> {
        Some(little_endian(&self.bytes(at, 8)?) as u64)
    }

    /// Parses the page whose header starts at `at`, within the staging buffer. Also returns where the next page starts.
    fn page(&self, at: u64, codec: Codec) -> Option<(Page, u64)> {
        let buffered = Header::parse(&self.buffer[(at - self.address) as usize..]);
        let header = buffered.or_else(|| Header::parse(&self.bytes(at, HEADER_BYTES)?))?;
        let mut rest = DeviceRange { address: at + header.own_bytes, len: self.end - at - header.own_bytes };
        let mut body = rest.split_off(header.stored_bytes)?;
        let (level_bytes, is_compressed) = match header.kind {
            Kind::Version2 { level_bytes, is_compressed, .. } => (level_bytes, is_compressed),
            _ => (0, true),
        };
        let (levels, uncompressed) =
            (body.split_off(level_bytes)?, header.uncompressed_bytes.checked_sub(level_bytes)?);
        let mut page = Page { header, levels, body, compression: None, zstd_blocks: vec![] };
        if codec != Codec::None && is_compressed && uncompressed > 0 {
            self.open(&mut page, codec, uncompressed)?;
        }
        Some((page, rest.address))
    }

    /// Skips the codec's preamble. A page that is one literal, as most bit-packed ones are, is then uncompressed.
    fn open(&self, page: &mut Page, codec: Codec, uncompressed: u64) -> Option<()> {
        let first = self.bytes(page.body.address, PREAMBLE_BYTES.min(page.body.len))?;
        let (mut rest, taken) = (&first[..], |rest: &[u8]| (first.len() - rest.len()) as u64);
        page.compression = Some((codec, uncompressed));
        match codec {
            Codec::Snappy => {
                varint(&mut rest).filter(|&stated| stated == uncompressed)?;
                let mut literal = rest;
                if snappy_literal(&mut literal) == Some(uncompressed) && taken(literal) + uncompressed == page.body.len
                {
                    (rest, page.compression) = (literal, None);
                }
            }
            Codec::FramedLz4 => {
                let frame = [uncompressed, page.body.len.checked_sub(8)?].map(|size| (size as u32).to_be_bytes());
                rest = first.strip_prefix(frame.as_flattened())?;
            }
            Codec::Zstd => {
                page.zstd_blocks = zstd::blocks(page.body, uncompressed, |at| self.word(at))?;
                // A frame's checksum is of its contents, which the device does not add up. Few writers give one.
                if zstd::has_checksum(&first) && page.header.checksum.is_none() {
                    ::zstd::bulk::decompress(&self.bytes(page.body.address, page.body.len)?, uncompressed as usize)
                        .ok()?;
                }
                if let [Block { form: LiteralsType::Raw, sequence_count: 0, literals, .. }] = page.zstd_blocks[..]
                    && literals.len == uncompressed
                {
                    (page.body, page.compression) = (literals, None);
                }
            }
            Codec::None | Codec::Lz4 => {}
        }
        page.body.split_off(taken(rest)).map(drop)
    }
}

fn snappy_literal(rest: &mut &[u8]) -> Option<u64> {
    let length = rest.split_off_first().filter(|&tag| tag & 3 == 0)? >> 2;
    let more = rest.split_off(..usize::from(length.saturating_sub(59)))?;
    Some(1 + if length < 60 { length.into() } else { little_endian(more) as u64 })
}
