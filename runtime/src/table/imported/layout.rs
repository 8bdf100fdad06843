//! Where the rows of a column lie in device memory, and the kernel that gathers them from there.

use arrow::datatypes::{DataType, ToByteSlice};
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::Encoding;

use crate::Result;
use crate::device::{DeviceColumn, FixedKernel, FixedKernels, Queue, read_words, zeros};
use crate::formats::ChunkColumn;
use crate::table::starts;

/// As in `import_cells.cu`: the rows that a block takes at a time, and the size of its `Batch`.
const TILE_ROWS: u64 = 2048;
const BATCH_WORDS: usize = 29;

/// What a cell holds. The numbers are those of `import_cells.cu`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Kind {
    Bits,
    /// A boolean, which any bit makes true.
    Bytes,
    Signed,
    /// An unsigned integer, or the bits of a float.
    Unsigned,
    Half,
    /// Where a string starts. The next cell has where it ends.
    Offsets,
    Views,
    /// There are no cells, since every row is NULL.
    #[default]
    Nulls,
}

impl Kind {
    /// The kind of an Arrow type's cells, and their width in bytes. `None` if the kernel cannot read them.
    pub fn of(data_type: &DataType) -> Option<(Self, u64)> {
        use DataType::*;
        let width = data_type.primitive_width().unwrap_or(1) as u64;
        Some(match data_type {
            Null => (Self::Nulls, width),
            Boolean => (Self::Bits, width),
            Int8 | Int16 | Int32 | Int64 | Date32 | Timestamp(..) | Decimal32(..) | Decimal64(..) | Decimal128(..) => {
                (Self::Signed, width)
            }
            UInt8 | UInt16 | UInt32 | UInt64 | Float32 | Float64 => (Self::Unsigned, width),
            Duration(_) | Time32(_) | Time64(_) => (Self::Signed, width),
            Float16 => (Self::Half, width),
            Utf8 | Binary => (Self::Offsets, 4),
            LargeUtf8 | LargeBinary => (Self::Offsets, 8),
            Utf8View | BinaryView => (Self::Views, 16),
            _ => return None,
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub kind: Kind,
    pub width: u64,
    /// How many cells and validity flags to skip.
    pub first: u64,
    pub rows: u64,
    pub cells: u64,
    /// The bytes from one cell to the next.
    pub stride: i64,
    /// The address of the validity flags, or zero if no row is NULL.
    pub validity: u64,
    pub has_validity_bytes: bool,
    /// The buffers of strings.
    pub text: Vec<u64>,
}

/// Consecutive rows of a column. With keys, the values are a dictionary.
pub(crate) struct Part {
    pub values: Layout,
    pub keys: Option<Layout>,
}

impl Layout {
    /// A contiguous array without NULLs.
    pub fn new(kind: Kind, width: u64, cells: u64, rows: u64) -> Self {
        Self { kind, width, cells, rows, stride: width as i64, ..Self::default() }
    }

    /// The layout as the kernel takes it. `buffers` is the address of a copy of [`Self::text`] on the device.
    fn words(&self, buffers: u64) -> [u64; 10] {
        let Self { kind, width, first, rows, cells, stride, validity, .. } = *self;
        let text = if kind == Kind::Views { buffers } else { self.text.first().copied().unwrap_or(0) };
        let step = if self.has_validity_bytes { 8 } else { 1 };
        [kind as u64, width, first, rows, cells, stride as u64, validity, step, text, self.text.len() as u64]
    }
}

impl Part {
    fn rows(&self) -> u64 {
        self.keys.as_ref().unwrap_or(&self.values).rows
    }

    pub(super) fn may_be_null(&self) -> bool {
        self.keys.iter().chain([&self.values]).any(|layout| layout.validity != 0 || layout.kind == Kind::Nulls)
    }
}

/// Gathers a whole column into one chunk that is laid out by these claims. `base` is added to each number, and strings
/// stay where they are. `None` if a value breaks the claims or its type, or if a key or a string is out of bounds.
pub(super) fn gather(
    parts: &[Part],
    base: i128,
    ty: Type,
    claims: &ColumnFacts,
    kernels: &FixedKernels,
    queue: &dyn Queue,
) -> Result<Option<DeviceColumn>> {
    let (target, mut column) = ChunkColumn::allocate(ty, claims, parts.iter().map(Part::rows).sum(), queue)?;
    let allowed = claims.range.or(ty.range()).filter(|_| matches!(Encoding::of(ty, claims), Encoding::Narrow { .. }));
    let limits = [target.base.wrapping_sub(base) as u128, allowed.map_or(u128::MAX, |range| range.span())];
    let limits = limits.into_iter().flat_map(|it| [it as u64, (it >> 64) as u64]);
    let placed = parts.iter().zip(starts(parts.iter().map(Part::rows)));
    let placed = placed.filter(|(part, _)| part.rows() > 0 && part.values.kind != Kind::Nulls).collect_vec();
    // The descriptions of the batches come first, and then the addresses of the buffers of each.
    let first_buffer = BATCH_WORDS * placed.len();
    let bytes = 8 * (first_buffer + placed.iter().map(|(part, _)| part.values.text.len()).sum::<usize>());
    let (described, failed) = (queue.allocate(bytes.max(1))?, zeros(8, queue)?);
    let (mut words, mut buffers, mut tiles) = (vec![], Vec::<u64>::new(), 0);
    for &(part, start) in &placed {
        let ChunkColumn { cells, width, lengths, validity, .. } = target.after(start);
        words.push(tiles);
        words.extend(part.values.words(described.address() + 8 * (first_buffer + buffers.len()) as u64));
        words.extend(part.keys.clone().unwrap_or_default().words(0));
        words.extend(limits.clone().chain([cells, width, lengths, validity]));
        buffers.extend(&part.values.text);
        tiles += part.rows().div_ceil(TILE_ROWS);
    }
    queue.upload(described.address(), [words, buffers].concat().to_byte_slice())?;
    let arguments = [described.address(), placed.len() as u64, tiles, failed.address()];
    kernels.launch(FixedKernel::ImportCells, tiles, &arguments, queue)?;
    if ty.is_string() {
        // The NULLs point into it.
        column.add(ColumnPart::Bytes, described, bytes as u64);
    }
    Ok((read_words(failed.address(), 1, queue)? == [0]).then_some(column))
}
