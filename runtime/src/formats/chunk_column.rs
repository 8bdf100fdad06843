//! The layout in device memory into which a column is decoded or gathered, and from which kernels read a chunk.

use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::Type;
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::Encoding;

use crate::Result;
use crate::device::{DeviceColumn, Queue};

/// The addresses of a column's parts. An address is zero if there is no such part.
#[derive(Clone, Copy)]
pub(crate) struct ChunkColumn {
    /// A cell holds a number minus `base`, or the address of a string, in `width` bytes.
    pub cells: u64,
    pub width: u64,
    pub base: i128,
    pub lengths: u64,
    pub validity: u64,
}

impl ChunkColumn {
    /// The bytes of a cell, and the base that is subtracted from its number.
    pub fn width_and_base(ty: Type, facts: &ColumnFacts) -> (u64, i128) {
        match Encoding::of(ty, facts) {
            Encoding::Narrow { prim, base } => (prim.bytes().into(), base),
            Encoding::Plain(prim) => (prim.bytes().into(), 0),
            _ => (8, 0),
        }
    }

    /// Allocates the parts that these facts call for, filled with zeros.
    pub fn allocate(ty: Type, facts: &ColumnFacts, rows: u64, queue: &dyn Queue) -> Result<(Self, DeviceColumn)> {
        let ((width, base), mut memory) = (Self::width_and_base(ty, facts), DeviceColumn::default());
        let mut part =
            |part, width, is_needed| if is_needed { memory.add_cells(part, rows, width, queue) } else { Ok(0) };
        let cells = part(ColumnPart::Values, width, true)?;
        let lengths = part(ColumnPart::Lengths, 4, ty.is_string())?;
        let validity = part(ColumnPart::Validity, 1, !facts.never_null)?;
        Ok((Self { cells, width, base, lengths, validity }, memory))
    }

    /// The same column without its first rows.
    pub fn after(self, rows: u64) -> Self {
        let on = |address: u64, width: u64| if address == 0 { 0 } else { address + rows * width };
        Self { cells: on(self.cells, self.width), lengths: on(self.lengths, 4), validity: on(self.validity, 1), ..self }
    }
}
