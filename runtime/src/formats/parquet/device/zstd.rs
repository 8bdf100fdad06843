//! Finds the blocks of a ZSTD frame (RFC 8878) and their sections, so that a GPU can decode them all at once.

use super::pages::DeviceRange;

const MAGIC: u64 = 0xFD2F_B528;
const BLOCK_BYTES: u64 = 128 << 10;
const SHORTEST_MATCH: u64 = 3;
/// The RFC's `Repeat_Mode`, in which a block uses the table of the block before it.
const REPEAT_MODE: u64 = 3;

/// How a block stores its literals, numbered as in `zstd.cuh`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum LiteralsType {
    #[default]
    Raw,
    Repeated,
    OneStream,
    FourStreams,
}

/// `zstd.cuh` says what each part is.
#[derive(Clone, Copy, Default)]
pub(super) struct Block {
    pub form: LiteralsType,
    pub literal_count: u64,
    pub literals: DeviceRange,
    pub tree: DeviceRange,
    pub section: DeviceRange,
    pub tables: [DeviceRange; 3],
    pub sequence_count: u64,
}

/// Whether a frame ends in a checksum, which its first bytes tell.
pub(super) fn has_checksum(frame: &[u8]) -> bool {
    frame.get(4).is_some_and(|descriptor| descriptor & 4 != 0)
}

/// Lists a frame's blocks. `None` if the page is damaged, is not one frame, or needs a dictionary. `word_at` reads
/// eight bytes at an address; those past the frame's end may be anything.
pub(super) fn blocks(
    mut frame: DeviceRange,
    uncompressed: u64,
    mut word_at: impl FnMut(u64) -> Option<u64>,
) -> Option<Vec<Block>> {
    let head = word_at(frame.address).filter(|head| head & 0xb_ffff_ffff == MAGIC)? >> 32;
    let is_one_segment = head >> 5 & 1;
    frame.split_off(6 - is_one_segment + [is_one_segment, 2, 4, 8][(head >> 6 & 3) as usize])?;
    let (mut found, mut last, mut least_output) = (vec![], Block::default(), 0);
    loop {
        let header = word_at(frame.split_off(3)?.address)?;
        let (size, inherited) =
            (header >> 3 & 0x1f_ffff, Block { tree: last.tree, tables: last.tables, ..Default::default() });
        last = match header >> 1 & 3 {
            0 => Block { literal_count: size, literals: frame.split_off(size)?, ..inherited },
            1 => {
                Block { form: LiteralsType::Repeated, literal_count: size, literals: frame.split_off(1)?, ..inherited }
            }
            2 => compressed(frame.split_off(size)?, inherited, &mut word_at)?,
            _ => return None,
        };
        let output = last.literal_count + SHORTEST_MATCH * last.sequence_count;
        least_output += output;
        if output > BLOCK_BYTES || least_output > uncompressed {
            return None;
        }
        found.extend((output > 0).then_some(last));
        if header & 1 == 1 {
            return (frame.len == head & 4).then_some(found);
        }
    }
}

fn compressed(mut rest: DeviceRange, mut block: Block, word_at: &mut impl FnMut(u64) -> Option<u64>) -> Option<Block> {
    let head = word_at(rest.address)?;
    let (kind, format) = (head & 3, (head >> 2 & 3) as usize);
    let bits = |from: u64, count: u64| head >> from & ((1 << count) - 1);
    if kind < 2 {
        let (bytes, count) = [(1, bits(3, 5)), (2, bits(4, 12)), (1, bits(3, 5)), (3, bits(4, 20))][format];
        rest.split_off(bytes)?;
        (block.form, block.literal_count) = (if kind == 0 { LiteralsType::Raw } else { LiteralsType::Repeated }, count);
        block.literals = rest.split_off(if kind == 0 { count } else { 1 })?;
    } else {
        let (bytes, width) = [(3, 10), (3, 10), (4, 14), (5, 18)][format];
        rest.split_off(bytes)?;
        (block.form, block.literal_count) =
            (if format == 0 { LiteralsType::OneStream } else { LiteralsType::FourStreams }, bits(4, width));
        block.literals = rest.split_off(bits(4 + width, width))?;
        block.tree = if kind == 2 { block.literals } else { block.tree };
    }

    let head = word_at(rest.address)?.to_le_bytes().map(u64::from);
    let (bytes, count) = match head[0] {
        0..128 => (1, head[0]),
        255 => (3, head[1] + (head[2] << 8) + 0x7f00),
        _ => (2, ((head[0] - 128) << 8) + head[1]),
    };
    rest.split_off(bytes)?;
    if count == 0 {
        return (rest.len == 0).then_some(block);
    }
    let modes = head[bytes as usize];
    for (table, shift) in block.tables.iter_mut().zip([6, 4, 2]) {
        *table = if modes >> shift & 3 == REPEAT_MODE { *table } else { rest };
    }
    let is_whole = rest.len > 0 && modes & 3 == 0 && block.tables.iter().all(|table| table.len > 0);
    is_whole.then_some(Block { section: rest, sequence_count: count, ..block })
}
