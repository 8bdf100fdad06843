//! Finds the leaves of a column, which are what Parquet stores. A flat column is its own only leaf.

use arrow::array::{Array, ArrayRef, make_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::schema::types::SchemaDescriptor;
use planfuse_compiler::node::nested::arrow_parts;

/// The numbers of a column's leaves, among all the file's.
pub(super) fn numbers(schema: &SchemaDescriptor, field: usize) -> impl Iterator<Item = usize> {
    let root = move |leaf: &usize| schema.get_column_root_idx(*leaf);
    (field..schema.num_columns()).skip_while(move |leaf| root(leaf) < field).take_while(move |leaf| root(leaf) == field)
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
