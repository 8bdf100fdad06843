//! A table that was copied from another library's memory on a GPU, and whose only copy is the resident one there.
//!
//! Its columns are gathered into the layout of a scan's chunks, and then measured and packed as Parquet's are.

mod layout;
mod unpack;
mod upload;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, new_null_array};
use arrow::datatypes::{Field, SchemaRef};
use itertools::Itertools;
use planfuse_compiler::facts::ColumnFacts;
use planfuse_compiler::node::{Range, Type, nested};
use planfuse_compiler::program::ColumnPart;
use planfuse_compiler::storage::Encoding;

pub(crate) use self::layout::{Kind, Layout, Part};
pub(super) use self::upload::load_arrays;
use super::cells::Cells;
use super::device_statistics::Measurer;
use super::{Source, pack, statistics};
use crate::device::{DeviceColumn, DeviceId, FixedKernels, KernelCache, Queue};
use crate::{Error, ExecutionContext, Result};

/// How many rows are copied to the host at a time, when another device needs them.
const PIECE_ROWS: u64 = 1 << 18;

pub(crate) struct Imported {
    schema: SchemaRef,
    rows: u64,
    pieces: Vec<u64>,
    columns: Vec<Column>,
    kernels: FixedKernels,
    /// The table's device, on a stream of its own: the user may destroy the stream that made the table.
    home: ExecutionContext,
}

struct Column {
    ty: Type,
    facts: ColumnFacts,
    packed: Arc<DeviceColumn>,
}

impl Imported {
    pub fn new(
        schema: &SchemaRef,
        rows: u64,
        columns: &[Vec<Part>],
        cache: &KernelCache,
        context: &ExecutionContext,
    ) -> Result<Self> {
        context.check()?;
        let loaded = FixedKernels::for_measuring(context.queue(), cache);
        let kernels = loaded.map_err(|cause| match cause {
            Error::Unavailable(cause) => Error::Unavailable(format!("taking a table from a GPU needs NVRTC: {cause}")),
            other => other,
        })?;
        let column = |(field, parts): (&Arc<Field>, &Vec<Part>)| {
            context.check()?;
            let (arrow, problem) = (field.data_type(), |what: &str| Error::in_column(field.name(), what));
            let ty = Type::from_arrow(arrow).ok_or_else(|| problem("its type is not supported"))?;
            let invalid = || problem(&format!("it holds a value, an offset or a key that is not valid for {arrow}"));
            let (facts, mut packed) = copy(parts, rows, ty, &kernels, context.queue())?.ok_or_else(invalid)?;
            context.wait()?;
            packed.detach();
            Ok::<_, Error>(Column { ty, facts, packed: Arc::new(packed) })
        };
        let columns = schema.fields().iter().zip(columns).map(column).try_collect()?;
        let pieces = (0..rows).step_by(PIECE_ROWS as usize).map(|first| PIECE_ROWS.min(rows - first)).collect();
        Ok(Self { schema: schema.clone(), rows, pieces, columns, kernels, home: context.on_own_stream()? })
    }
}

/// What is assumed of a column while it is gathered. The kernels that measure take up to 64 bits, and most wide
/// decimals hold no more.
fn claims(parts: &[Part], ty: Type) -> ColumnFacts {
    let is_wide = ty.range().is_some_and(|range| range.span() > u64::MAX.into());
    let never_null = !parts.iter().any(Part::may_be_null);
    ColumnFacts { never_null, range: is_wide.then(|| Range::signed(64)), ..Default::default() }
}

/// Gathers, measures and packs one column. `None` if the parts are not valid.
fn copy(
    parts: &[Part],
    rows: u64,
    ty: Type,
    kernels: &FixedKernels,
    queue: &dyn Queue,
) -> Result<Option<(ColumnFacts, DeviceColumn)>> {
    let claims = claims(parts, ty);
    let Some(gathered) = layout::gather(parts, 0, ty, &claims, kernels, queue)? else {
        let (is_wide, plain) = (claims.range.is_some(), ColumnFacts { range: None, ..claims });
        let wide = if is_wide { layout::gather(parts, 0, ty, &plain, kernels, queue)? } else { None };
        return Ok(wide.map(|column| (plain, column)));
    };
    let measurer = Measurer { kernels, queue, rows, owns_strings: false };
    if let Some(packed) = measurer.narrow(gathered, ty, &claims)? {
        return Ok(Some(packed));
    }
    // The column has only NULLs, so the host can make it without reading it.
    let nulls = Cells::new(&new_null_array(&ty.to_arrow(), rows as usize), ty);
    let nulls = [nulls.map_err(Error::internal)?];
    let facts = statistics::measure(&nulls, ty, true);
    pack::pack(&nulls, ty, &facts)?.map(|packed| Ok((facts, packed.upload(queue)?))).transpose()
}

impl Column {
    /// Describes the packed column as input for the gather kernel, with the base to add to its numbers.
    fn as_part(&self, rows: u64) -> (Part, i128) {
        let address = |part| self.packed.address(part).unwrap_or(0);
        let of_rows = |layout| Layout { validity: address(ColumnPart::Validity), has_validity_bytes: true, ..layout };
        let numbers =
            |width: u32| of_rows(Layout::new(Kind::Unsigned, width.into(), address(ColumnPart::Values), rows));
        let strings = |width: u32, count| Layout {
            text: vec![address(ColumnPart::Bytes)],
            ..Layout::new(Kind::Offsets, width.into(), address(ColumnPart::Offsets), count)
        };
        let (values, keys, base) = match Encoding::of(self.ty, &self.facts) {
            Encoding::Narrow { prim, base } => (numbers(prim.bytes()), None, base),
            Encoding::Plain(prim) => (numbers(prim.bytes()), None, 0),
            Encoding::Dictionary { codes, offsets } => {
                let entries = self.facts.dictionary.as_ref().map_or(0, |entries| entries.len() as u64);
                (strings(offsets.bytes(), entries), Some(numbers(codes.bytes())), 0)
            }
            Encoding::Text { .. } | Encoding::Views => {
                (of_rows(strings(Encoding::offsets(self.facts.text_bytes).bytes(), rows)), None, 0)
            }
        };
        (Part { values, keys }, base)
    }
}

impl Source for Imported {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn pieces(&self) -> &[u64] {
        &self.pieces
    }

    fn read(&self, piece: usize, field: usize) -> Result<Vec<ArrayRef>> {
        let (column, first) = (&self.columns[field], piece as u64 * PIECE_ROWS);
        let cells = unpack::read(column, self.rows, first..first + self.pieces[piece], self.home.queue())?;
        if !column.ty.is_nested() {
            return Ok(vec![cells]);
        }
        let values = nested::arrays::unpack(cells.as_binary_view(), column.ty, self.schema.field(field).data_type());
        Ok(vec![values.map_err(Error::internal)?])
    }

    fn claims(&self, field: usize) -> Result<Option<ColumnFacts>> {
        let ColumnFacts { never_null, range, ascending, distinct, ref sample, .. } = self.columns[field].facts;
        Ok(Some(ColumnFacts { never_null, range, ascending, distinct, sample: sample.clone(), ..Default::default() }))
    }

    fn packed(&self, field: usize) -> Option<(&ColumnFacts, DeviceId, &Arc<DeviceColumn>)> {
        Some((&self.columns[field].facts, self.home.queue().device(), &self.columns[field].packed))
    }

    /// The result's strings point into the packed column, which lives as long as any snapshot of the table.
    fn widened(&self, field: usize, queue: &dyn Queue) -> Result<Option<DeviceColumn>> {
        if queue.device() != self.home.queue().device() {
            return Ok(None);
        }
        let (column, (part, base)) = (&self.columns[field], self.columns[field].as_part(self.rows));
        let wide = layout::gather(&[part], base, column.ty, &ColumnFacts::default(), &self.kernels, queue)?;
        wide.map(Some).ok_or_else(|| Error::Internal("a packed column breaks its own facts".into()))
    }
}
