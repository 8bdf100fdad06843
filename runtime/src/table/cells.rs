//! Arrow's many layouts, reduced to the three kinds of value that kernels know.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, UInt64Array, downcast_integer_array};
use arrow::buffer::NullBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use arrow::error::ArrowError;
use planfuse_compiler::node::Type;
use rustc_hash::FxHashSet;

/// A string of this many bytes or more is quicker to recognise by its address than by reading it.
pub(super) const LONG_STRING: usize = 256;

/// Consecutive values of one column: booleans, integers, 128-bit decimals, floats or binary views.
#[derive(Clone)]
pub(crate) struct Cells(ArrayRef);

impl Cells {
    pub fn new(array: &ArrayRef, ty: Type) -> Result<Self, ArrowError> {
        let cast = |array: &dyn Array, to: &DataType| {
            cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
        };
        let plain = match array.data_type() {
            DataType::Dictionary(_, values) if !ty.is_string() => cast(array, values)?,
            DataType::FixedSizeBinary(_) => cast(array, &DataType::LargeBinary)?,
            _ => array.clone(),
        };
        Ok(Self(match ty {
            Type::Text => Arc::new(cast(&plain, &DataType::Utf8View)?.as_string_view().clone().to_binary_view()),
            Type::Date => cast(&cast(&plain, &DataType::Date32)?, &DataType::Int32)?,
            Type::Timestamp(..) => cast(&plain, &DataType::Int64)?,
            _ => cast(&plain, &ty.to_arrow())?,
        }))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        Self(self.0.slice(start, len))
    }

    /// The cells at these positions. Nothing if there are none.
    pub fn take(&self, positions: &UInt64Array) -> Option<Self> {
        (!positions.is_empty()).then(|| arrow::compute::take(&self.0, positions, None).ok().map(Self))?
    }

    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.0.nulls().filter(|nulls| nulls.null_count() > 0)
    }

    /// Visits the position and value of each cell that is not NULL, a float as its bits. Not for strings.
    pub fn for_each_number(&self, visit: impl FnMut(usize, i128)) {
        let array = self.0.as_ref();
        downcast_integer_array!(
            array => self.visit_valid(array.values().iter().map(|&value| value.into()), visit),
            DataType::Boolean => self.visit_valid(array.as_boolean().values().iter().map(i128::from), visit),
            DataType::Float32 => {
                self.visit_valid(array.as_primitive::<Float32Type>().values().iter().map(|value| value.to_bits().into()), visit)
            }
            DataType::Float64 => {
                self.visit_valid(array.as_primitive::<Float64Type>().values().iter().map(|value| value.to_bits().into()), visit)
            }
            _ => self.visit_valid(array.as_primitive::<Decimal128Type>().values().iter().copied(), visit),
        );
    }

    fn visit_valid(&self, values: impl Iterator<Item = i128>, mut visit: impl FnMut(usize, i128)) {
        match self.nulls() {
            None => values.enumerate().for_each(|(position, value)| visit(position, value)),
            Some(nulls) => {
                values.enumerate().zip(nulls).filter(|(_, valid)| *valid).for_each(|((at, value), _)| visit(at, value))
            }
        }
    }

    /// This and the methods below are only for columns of strings.
    pub fn longest_string(&self) -> u32 {
        self.0.as_binary_view().lengths().max().unwrap_or(0)
    }

    pub fn views(&self) -> &BinaryViewArray {
        self.0.as_binary_view()
    }

    pub fn strings(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.views().iter()
    }

    /// Every string at least once. A long one that many rows share, as those of a dictionary do, comes only once.
    pub fn strings_once(&self) -> impl Iterator<Item = &[u8]> {
        let mut seen = FxHashSet::<*const [u8]>::default();
        self.strings().flatten().filter(move |&string| string.len() < LONG_STRING || seen.insert(string))
    }
}

/// Slices `count` rows, from row `first` on, out of a column's parts.
pub(crate) fn slice_rows(cells: &[Cells], first: u64, count: u64) -> Vec<Cells> {
    let (mut skip, mut left) = (first as usize, count as usize);
    let overlap = |part: &Cells| {
        let start = skip.min(part.len());
        let len = left.min(part.len() - start);
        (skip, left) = (skip - start, left - len);
        (len > 0).then(|| part.slice(start, len))
    };
    cells.iter().filter_map(overlap).collect()
}
