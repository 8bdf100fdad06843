//! Cuts columns into pages, and has the device encode and compress them.

use std::ops::Range;

use itertools::Itertools;

use super::measure::{Column, Measured, TILE_ROWS, Tile};
use super::{COMPRESS_SNAPPY, ENCODE_PAGES, WRITE_DICTIONARIES};
use crate::Result;
use crate::device::{Launcher, Memory, Region, read_words, write_words};
use crate::formats::encode::Compression;

/// A page has so many tiles at most, and no further one once it has so many bytes.
const PAGE_TILES: usize = 8;
const PAGE_BYTES: u64 = 512 << 10;
/// If each distinct value occurs this often on average, the column is not tried without its dictionary.
const SURE_REPEATS: u64 = 64;
/// As in `encode_pages.cu` and `compress_snappy.cu`.
const BATCH: u64 = 2048;
const FRAGMENT_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Dictionary,
    Plain,
    /// The codes of a dictionary, of so many bits.
    Codes(u64),
}

pub(super) struct Page {
    pub content: Content,
    /// Its rows, or a dictionary's entries.
    pub count: u64,
    first_row: u64,
    values: u64,
    /// Its body before compression. Until that is encoded, this has the most bytes that it may need.
    pub body: Region,
    /// Its body as Snappy's elements, if it was compressed.
    pub fragments: Vec<Region>,
}

impl Page {
    fn new(content: Content, rows: Range<u64>, values: u64, most_bytes: u64) -> Self {
        let (count, body) = (rows.end - rows.start, Region { address: 0, bytes: most_bytes as usize });
        Self { content, count, first_row: rows.start, values, body, fragments: vec![] }
    }

    fn stored_bytes(&self) -> usize {
        if self.fragments.is_empty() { self.body.bytes } else { self.fragments.iter().map(|it| it.bytes).sum() }
    }
}

/// The pages of a row group, in device memory.
pub(super) struct Pages {
    pub rows: u64,
    pub columns: Vec<Vec<Page>>,
    _memories: [Box<dyn Memory>; 2],
}

/// One way to encode a column.
struct Candidate<'a> {
    column: &'a Column,
    pages: Vec<Page>,
    is_compressed: bool,
}

/// The most bytes that so many numbers take in the hybrid of runs and bit-packing.
fn hybrid_bytes(count: u64, bits: u64) -> u64 {
    count.div_ceil(8) * bits + 3 * count.div_ceil(BATCH) + 1
}

fn data_pages(column: &Column, rows: u64, content: Content) -> Vec<Page> {
    let value_bytes = |sum: Tile| match content {
        Content::Codes(bits) => 1 + hybrid_bytes(sum.values, bits),
        Content::Plain | Content::Dictionary => sum.bytes,
    };
    let (mut pages, mut first) = (vec![], 0);
    for end in 1..=column.tiles.len() {
        let sum: Tile = column.tiles[first..end].iter().sum();
        if end == column.tiles.len() || end - first == PAGE_TILES || value_bytes(sum) >= PAGE_BYTES {
            let range = first as u64 * TILE_ROWS..rows.min(end as u64 * TILE_ROWS);
            let most_bytes = 4 + hybrid_bytes(range.end - range.start, 1) + value_bytes(sum);
            pages.push(Page::new(content, range, sum.values, most_bytes));
            first = end;
        }
    }
    pages
}

/// Only compression shows whether a large dictionary pays: sorted keys, say, shrink more without one. Snappy is the
/// judge of that for ZSTD too, which the host applies.
fn candidates(column: &Column, rows: u64, compression: Compression) -> Vec<Candidate<'_>> {
    let (Tile { values, entries, entry_bytes, .. }, mut ways) = (column.total, vec![]);
    if column.has_dictionary {
        let bits = entries.next_power_of_two().ilog2().max(1);
        let dictionary = Page::new(Content::Dictionary, 0..entries, entries, entry_bytes);
        ways.push([dictionary].into_iter().chain(data_pages(column, rows, Content::Codes(bits.into()))).collect());
    }
    if !column.has_dictionary || entries * SURE_REPEATS > values {
        ways.push(data_pages(column, rows, Content::Plain));
    }
    let is_compressed = match compression {
        Compression::Snappy => true,
        Compression::Zstd => ways.len() > 1,
        Compression::None => false,
    };
    ways.into_iter().map(|pages| Candidate { column, pages, is_compressed }).collect()
}

/// Gives each region a place in one new allocation.
fn place<'a>(regions: impl Iterator<Item = &'a mut Region>, launcher: &Launcher) -> Result<Box<dyn Memory>> {
    let (regions, room) = (regions.collect_vec(), |region: &Region| region.bytes.next_multiple_of(16));
    let memory = launcher.queue.allocate(regions.iter().map(|region| room(region)).sum::<usize>().max(1))?;
    let mut next = memory.address();
    for region in regions {
        region.address = next;
        next += room(region) as u64;
    }
    Ok(memory)
}

fn pages_of<'a>(candidates: &'a mut [Vec<Candidate>]) -> impl Iterator<Item = &'a mut Page> {
    candidates.iter_mut().flatten().flat_map(|candidate| &mut candidate.pages).collect_vec().into_iter()
}

impl Pages {
    /// Encodes every candidate, and keeps the smallest for each column.
    pub fn new(measured: &Measured, compression: Compression, launcher: &Launcher) -> Result<Self> {
        let rows = measured.rows;
        let mut all = measured.columns.iter().map(|column| candidates(column, rows, compression)).collect_vec();
        for page in all.iter_mut().flatten().filter(|it| it.is_compressed).flat_map(|it| &mut it.pages) {
            let lengths = (0..page.body.bytes).step_by(FRAGMENT_BYTES as usize).map(|at| page.body.bytes - at);
            let room = |len: usize| Region { address: 0, bytes: len + len / 32 + 8 };
            page.fragments = lengths.map(|len| room(len.min(FRAGMENT_BYTES as usize))).collect();
        }
        let bodies = place(pages_of(&mut all).map(|page| &mut page.body), launcher)?;
        let fragments = place(pages_of(&mut all).flat_map(|page| &mut page.fragments), launcher)?;

        // The size of each page's body, and then of its fragments. Only a dictionary's is right before the kernels run.
        let regions = |page: &'_ mut Page| [page.body].into_iter().chain(page.fragments.clone());
        let bounds = pages_of(&mut all).flat_map(regions).map(|region| region.bytes as u64).collect_vec();
        let sizes = write_words(&bounds, launcher.queue)?;
        launch(all.iter().flatten(), rows, sizes.address(), launcher)?;
        let sizes = read_words(sizes.address(), bounds.len() as u64, launcher.queue)?;
        let regions = pages_of(&mut all).flat_map(|page| [&mut page.body].into_iter().chain(&mut page.fragments));
        regions.zip(sizes).for_each(|(region, size)| region.bytes = size as usize);

        let smallest = |candidates: Vec<Candidate>| {
            let pages = candidates.into_iter().map(|candidate| candidate.pages);
            pages.min_by_key(|pages| pages.iter().map(Page::stored_bytes).sum::<usize>())
        };
        Ok(Self { rows, columns: all.into_iter().filter_map(smallest).collect(), _memories: [bodies, fragments] })
    }
}

/// The kernels leave the sizes of what they write from this address on.
fn launch<'a>(
    candidates: impl Iterator<Item = &'a Candidate<'a>>,
    rows: u64,
    mut size: u64,
    launcher: &Launcher,
) -> Result<()> {
    let (mut entries, mut pages, mut fragments) = (vec![], vec![], vec![]);
    for (column, page) in candidates.flat_map(|it| it.pages.iter().map(|page| (it.column, page))) {
        let body = page.body.address;
        let data_page = |bits| [column.chunk, page.first_row, page.count, page.values, bits, body, size];
        match page.content {
            Content::Plain => pages.push(data_page(0)),
            Content::Codes(bits) => pages.push(data_page(bits)),
            Content::Dictionary => {
                let (mut code, mut out) = (0, body);
                for (tile, number) in column.tiles.iter().zip(0..).filter(|(tile, _)| tile.entries > 0) {
                    entries.push([column.chunk, number, code, out]);
                    (code, out) = (code + tile.entries, out + tile.entry_bytes);
                }
            }
        }
        let fragment =
            |(room, at): (&Region, u64)| [body, size, at * FRAGMENT_BYTES, room.address, size + 8 * (1 + at)];
        fragments.extend(page.fragments.iter().zip(0..).map(fragment));
        size += 8 * (1 + page.fragments.len() as u64);
    }
    launcher.run(WRITE_DICTIONARIES, &entries, &[rows])?;
    launcher.run(ENCODE_PAGES, &pages, &[])?;
    launcher.run(COMPRESS_SNAPPY, &fragments, &[])
}
