//! Where the rows of a column lie in device memory, and the kernel that gathers them from there.

use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::kernel::Kernel;
use planfuse_compiler::node::Type;
use planfuse_compiler::storage::Encoding;

use crate::Result;
use crate::device::{DeviceColumn, Interrupt, Loaded, Queue, read_words, write_words, zeros};
use crate::formats::ChunkColumn;

const ROWS_PER_BLOCK: u64 = 1024;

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

pub(super) fn kernel() -> Kernel {
    let template = concat!(
        include_str!("../../../../codegen_templates/scan/block.cuh"),
        "\n",
        include_str!("../../../../codegen_templates/exchange/import_cells.cu")
    );
    Kernel::from_template("import_cells", 2, 256, template.into())
}

/// Gathers a whole column into one chunk that is laid out by these claims. `base` is added to each number, and strings
/// stay where they are. `None` if a value breaks the claims or its type, or if a key or a string is out of bounds.
pub(super) fn gather(
    parts: &[Part],
    base: i128,
    ty: Type,
    claims: &ColumnFacts,
    kernel: &Loaded,
    queue: &dyn Queue,
) -> Result<Option<DeviceColumn>> {
    let (target, column) = ChunkColumn::allocate(ty, claims, parts.iter().map(Part::rows).sum(), queue)?;
    let allowed = claims.range.or(ty.range()).filter(|_| matches!(Encoding::of(ty, claims), Encoding::Narrow { .. }));
    let limits = [target.base.wrapping_sub(base) as u128, allowed.map_or(u128::MAX, |range| range.span())];
    let limits = limits.into_iter().flat_map(|it| [it as u64, (it >> 64) as u64]);
    let (failed, mut start) = (zeros(8, queue)?, 0);
    for part in parts {
        if part.rows() > 0 && part.values.kind != Kind::Nulls {
            let ChunkColumn { cells, width, lengths, validity, .. } = target.after(start);
            let buffers =
                (part.values.kind == Kind::Views).then(|| write_words(&part.values.text, queue)).transpose()?;
            let values = part.values.words(buffers.as_ref().map_or(0, |buffers| buffers.address()));
            let keys = part.keys.clone().unwrap_or_default().words(0);
            let words = values.into_iter().chain(keys).chain(limits.clone()).chain([cells, width, lengths, validity]);
            let (batch, blocks) = (write_words(&words.collect_vec(), queue)?, part.rows().div_ceil(ROWS_PER_BLOCK));
            queue.launch(kernel, blocks, &[batch.address(), failed.address()], &Interrupt::NEVER)?;
        }
        start += part.rows();
    }
    Ok((read_words(failed.address(), 1, queue)? == [0]).then_some(column))
}
