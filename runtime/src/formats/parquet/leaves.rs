//! Finds the leaves of a column, which are what Parquet stores. A flat column is its own only leaf.

use arrow::array::{Array, ArrayRef, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use itertools::Itertools;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::schema::types::SchemaDescriptor;
use planfuse_compiler::node::nested::arrow_parts;

/// The numbers of a column's leaves, among all the file's.
pub(super) fn numbers(schema: &SchemaDescriptor, field: usize) -> impl Iterator<Item = usize> {
    let root = move |leaf: &usize| schema.get_column_root_idx(*leaf);
    (field..schema.num_columns()).skip_while(move |leaf| root(leaf) < field).take_while(move |leaf| root(leaf) == field)
}

/// A column, or a field at a path within its structs.
pub(super) struct Part<'a> {
    pub field: &'a Field,
    /// Their numbers among all the file's.
    pub leaves: Vec<usize>,
    /// The least definition level at which none of the structs around it is NULL.
    pub defined: u8,
}

impl<'a> Part<'a> {
    pub fn of(footer: &'a ArrowReaderMetadata, column: usize, path: &[String]) -> Option<Self> {
        let leaves = numbers(footer.parquet_schema(), column).collect();
        path.iter().try_fold(Self { field: footer.schema().field(column), leaves, defined: 0 }, |outer, name| {
            let DataType::Struct(fields) = outer.field.data_type() else { return None };
            let ((at, field), count) = (fields.find(name)?, |field: &FieldRef| types(field.data_type()).len());
            let leaves = outer.leaves.get(fields[..at].iter().map(count).sum()..)?.get(..count(field))?.into();
            Some(Self { field, leaves, defined: outer.defined.checked_add(outer.field.is_nullable().into())? })
        })
    }
}

pub(super) fn types(ty: &DataType) -> Vec<&DataType> {
    match arrow_parts(ty) {
        [] => vec![ty],
        parts => parts.iter().flat_map(|part| types(part.data_type())).collect(),
    }
}

/// The same type with a change to each leaf's, in their order. Names and nullability stay.
pub(super) fn retyped(ty: &DataType, change: &mut impl FnMut(&DataType) -> DataType) -> DataType {
    let parts = arrow_parts(ty).iter().map(|it| it.as_ref().clone().with_data_type(retyped(it.data_type(), change)));
    match (ty, &parts.collect_vec()[..]) {
        (DataType::Struct(_), fields) => DataType::Struct(fields.iter().cloned().collect()),
        (DataType::List(_), [item]) => DataType::List(item.clone().into()),
        (DataType::LargeList(_), [item]) => DataType::LargeList(item.clone().into()),
        (DataType::ListView(_), [item]) => DataType::ListView(item.clone().into()),
        (DataType::LargeListView(_), [item]) => DataType::LargeListView(item.clone().into()),
        (DataType::FixedSizeList(_, size), [item]) => DataType::FixedSizeList(item.clone().into(), *size),
        (DataType::Map(_, is_sorted), [entry]) => DataType::Map(entry.clone().into(), *is_sorted),
        (_, []) => change(ty),
        _ => ty.clone(),
    }
}

pub(super) fn arrays(array: &ArrayRef) -> Vec<ArrayRef> {
    match arrow_parts(array.data_type()) {
        [] => vec![array.clone()],
        _ => array.to_data().child_data().iter().flat_map(|part| arrays(&make_array(part.clone()))).collect(),
    }
}

/// The same array with a change to the values of each leaf, in their order.
pub(super) fn changed(
    array: &ArrayRef,
    change: &mut impl FnMut(&ArrayRef) -> Result<ArrayRef, String>,
) -> Result<ArrayRef, String> {
    if arrow_parts(array.data_type()).is_empty() {
        return change(array);
    }
    let (data, mut parts) = (array.to_data(), vec![]);
    for part in data.child_data() {
        let new = changed(&make_array(part.clone()), change)?;
        parts.push(cast(&new, part.data_type()).map_err(|cause| cause.to_string())?.to_data());
    }
    data.into_builder().child_data(parts).build().map(make_array).map_err(|cause| cause.to_string())
}
