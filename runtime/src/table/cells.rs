//! Arrow's many layouts, reduced to the three kinds of value that kernels know.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, UInt64Array, downcast_integer_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type};
use arrow::error::ArrowError;
use itertools::Itertools;
use planfuse_compiler::node::{IntervalFields, TimeUnit, Type, nested};
use rustc_hash::FxHashMap;

/// A string of this many bytes or more is quicker to recognise by its address than by reading it.
pub(super) const LONG_STRING: usize = 256;

/// Up to so many views are remembered, to save reading and hashing the strings that a column repeats.
const RECENT_VIEWS: usize = 4096;

/// Takes numbers in their own type, so that its loops are compiled for each. A float comes as its bits.
pub(crate) trait RunVisitor {
    /// The first value is that of this row. There is at least one.
    fn visit<T: Copy + Ord + Into<i128>>(&mut self, row: usize, values: &[T]);
}

/// A closure takes each row and its number.
impl<F: FnMut(usize, i128)> RunVisitor for F {
    fn visit<T: Copy + Ord + Into<i128>>(&mut self, row: usize, values: &[T]) {
        (row..).zip(values).for_each(|(row, &value)| self(row, value.into()));
    }
}

/// Consecutive values of one column: booleans, integers, 128-bit decimals, floats or binary views.
#[derive(Clone)]
pub(crate) struct Cells(ArrayRef);

impl Cells {
    pub fn new(array: &ArrayRef, ty: Type) -> Result<Self, ArrowError> {
        let cast = |array: &dyn Array, to: &DataType| {
            cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() })
        };
        if ty.is_nested() {
            return Ok(Self(Arc::new(nested::arrays::pack(array, ty)?)));
        }
        let plain = match array.data_type() {
            DataType::Dictionary(_, values) if !ty.is_string() => cast(array, values)?,
            DataType::FixedSizeBinary(_) => cast(array, &DataType::LargeBinary)?,
            _ => array.clone(),
        };
        Ok(Self(match ty {
            Type::Text => Arc::new(cast(&plain, &DataType::Utf8View)?.as_string_view().clone().to_binary_view()),
            Type::Date => cast(&cast(&plain, &DataType::Date32)?, &DataType::Int32)?,
            Type::Timestamp(..) | Type::Duration(_) | Type::Time(TimeUnit::Microsecond | TimeUnit::Nanosecond) => {
                cast(&plain, &DataType::Int64)?
            }
            Type::Time(_) => cast(&plain, &DataType::Int32)?,
            Type::Interval => Arc::new(IntervalFields::pack_array(&plain)?),
            _ => cast(&plain, &ty.to_arrow())?,
        }))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn slice(&self, start: usize, len: usize) -> Self {
        Self(self.0.slice(start, len))
    }

    /// The cells at these positions.
    pub fn take(&self, positions: &UInt64Array) -> Option<Self> {
        arrow::compute::take(&self.0, positions, None).ok().map(Self)
    }

    /// The bytes of a column of floats that has no NULL, which kernels read as they are.
    pub fn floats(&self) -> Option<Buffer> {
        let singles = self.0.as_primitive_opt::<Float32Type>().map(|array| array.values().inner());
        let doubles = self.0.as_primitive_opt::<Float64Type>().map(|array| array.values().inner());
        singles.or(doubles).filter(|_| self.nulls().is_none()).cloned()
    }

    pub fn nulls(&self) -> Option<&NullBuffer> {
        self.0.nulls().filter(|nulls| nulls.null_count() > 0)
    }

    /// Visits each run of consecutive cells that are not NULL. Not for strings.
    pub fn for_each_run(&self, visitor: &mut impl RunVisitor) {
        let array = self.0.as_ref();
        downcast_integer_array!(
            array => self.visit_runs(array.values(), visitor),
            DataType::Boolean => self.visit_runs(&array.as_boolean().values().iter().map(u8::from).collect_vec(), visitor),
            DataType::Float32 => {
                self.visit_runs(array.as_primitive::<Float32Type>().values().inner().typed_data::<u32>(), visitor)
            }
            DataType::Float64 => {
                self.visit_runs(array.as_primitive::<Float64Type>().values().inner().typed_data::<u64>(), visitor)
            }
            _ => self.visit_runs(array.as_primitive::<Decimal128Type>().values(), visitor),
        );
    }

    fn visit_runs<T: Copy + Ord + Into<i128>>(&self, values: &[T], visitor: &mut impl RunVisitor) {
        match self.nulls() {
            None if values.is_empty() => {}
            None => visitor.visit(0, values),
            Some(nulls) => nulls.valid_slices().for_each(|(start, end)| visitor.visit(start, &values[start..end])),
        }
    }

    /// The length of each string, or zero for a NULL. This and the methods below are only for columns of strings.
    pub fn lengths(&self) -> impl Iterator<Item = u32> {
        let (lengths, nulls) = (self.views().lengths().enumerate(), self.nulls());
        lengths.map(move |(row, length)| if nulls.is_some_and(|nulls| nulls.is_null(row)) { 0 } else { length })
    }

    /// As a fold of [`Self::lengths`], which is quicker without NULLs.
    pub fn fold_lengths<T>(&self, first: T, fold: impl Fn(T, u32) -> T) -> T {
        match self.nulls() {
            None => self.views().lengths().fold(first, fold),
            Some(_) => self.lengths().fold(first, fold),
        }
    }

    pub fn longest_string(&self) -> u32 {
        self.fold_lengths(0, u32::max)
    }

    pub fn views(&self) -> &BinaryViewArray {
        self.0.as_binary_view()
    }

    pub fn strings(&self) -> impl Iterator<Item = Option<&[u8]>> {
        self.views().iter()
    }

    /// What `compute` gives for each row's string. It is mostly called once for rows whose views are equal, and always
    /// once for a long string that many rows share, as those of a dictionary do.
    pub fn map_strings<'a, T: Copy + Default>(
        &'a self,
        mut compute: impl FnMut(&'a [u8]) -> T,
    ) -> impl Iterator<Item = Option<T>> {
        let (array, nulls, mut long) = (self.views(), self.nulls(), FxHashMap::<*const [u8], T>::default());
        // No string has the view that these start with.
        let mut recent = vec![(u128::MAX, T::default()); (self.len() / 4).min(RECENT_VIEWS).next_power_of_two()];
        let mask = recent.len() - 1;
        array.views().iter().enumerate().map(move |(row, &view)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                return None;
            }
            let (known, value) = &mut recent[mixed(view) as usize & mask];
            if *known != view {
                let string = array.value(row);
                *value = match string.len() < LONG_STRING {
                    true => compute(string),
                    false => *long.entry(string).or_insert_with(|| compute(string)),
                };
                *known = view;
            }
            Some(*value)
        })
    }

    /// Visits every string at least once, until `visit` returns false. Returns whether it never did.
    pub fn all_strings<'a>(&'a self, visit: impl FnMut(&'a [u8]) -> bool) -> bool {
        self.map_strings(visit).flatten().all(|goes_on| goes_on)
    }
}

/// A quick hash, of which each bit depends on all of the value's.
#[inline]
pub(super) fn mixed(value: u128) -> u64 {
    let fold = |word: u64, factor: u64| {
        let product = u128::from(word) * u128::from(factor);
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(value as u64, 0x9e37_79b9_7f4a_7c15) ^ (value >> 64) as u64, 0xd6e8_feb8_6659_fd93)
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
