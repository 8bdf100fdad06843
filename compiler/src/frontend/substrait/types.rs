//! Substrait's types, as Arrow's. A claim that a value is never NULL is not relied on.

use arrow::datatypes::{DataType, Fields, TimeUnit};
use substrait_prost::r#type::Kind;
use substrait_prost::{NamedStruct, Type};

use super::{kind_of, required};
use crate::Result;
use crate::frontend::import::{lacking, wrong};

pub(super) fn decimal(precision: i32, scale: i32) -> Result<DataType> {
    match (1..=38).contains(&precision) && (0..=precision).contains(&scale) {
        true => Ok(DataType::Decimal128(precision as u8, scale as i8)),
        false => wrong(format!("it has a decimal of precision {precision} and scale {scale}")),
    }
}

pub(super) fn timestamp(precision: i32, is_instant: bool) -> Result<DataType> {
    let unit = match precision {
        0 => TimeUnit::Second,
        3 => TimeUnit::Millisecond,
        6 => TimeUnit::Microsecond,
        9 => TimeUnit::Nanosecond,
        _ => return lacking(format!("timestamps of precision {precision}")),
    };
    Ok(DataType::Timestamp(unit, is_instant.then(|| "UTC".into())))
}

#[expect(deprecated)]
pub(super) fn arrow(ty: &Type) -> Result<DataType> {
    Ok(match required(ty.kind.as_ref(), "the kind of a type")? {
        Kind::Bool(_) => DataType::Boolean,
        Kind::I8(_) => DataType::Int8,
        Kind::I16(_) => DataType::Int16,
        Kind::I32(_) => DataType::Int32,
        Kind::I64(_) => DataType::Int64,
        Kind::Fp32(_) => DataType::Float32,
        Kind::Fp64(_) => DataType::Float64,
        Kind::String(_) | Kind::Varchar(_) | Kind::FixedChar(_) => DataType::Utf8View,
        Kind::Binary(_) | Kind::FixedBinary(_) => DataType::Binary,
        Kind::Date(_) => DataType::Date32,
        Kind::Timestamp(_) => timestamp(6, false)?,
        Kind::TimestampTz(_) => timestamp(6, true)?,
        Kind::PrecisionTimestamp(it) => timestamp(it.precision, false)?,
        Kind::PrecisionTimestampTz(it) => timestamp(it.precision, true)?,
        Kind::Decimal(it) => decimal(it.precision, it.scale)?,
        other => return lacking(format!("values of the type {}", kind_of(other))),
    })
}

/// How many names the fields within a value of this type take.
fn inner_names(ty: &Type) -> usize {
    match &ty.kind {
        Some(Kind::Struct(it)) => it.types.iter().map(|field| 1 + inner_names(field)).sum(),
        Some(Kind::List(it)) => it.r#type.as_deref().map_or(0, inner_names),
        Some(Kind::Map(it)) => [&it.key, &it.value].into_iter().flatten().map(|part| inner_names(part)).sum(),
        _ => 0,
    }
}

/// A table may have nested columns and times of day, as long as nothing looks at them.
fn of_column(ty: &Type) -> Result<DataType> {
    #[expect(deprecated)]
    match ty.kind {
        Some(Kind::Struct(_) | Kind::List(_) | Kind::Map(_)) => Ok(DataType::Struct(Fields::empty())),
        Some(Kind::Time(_) | Kind::PrecisionTime(_)) => Ok(DataType::Time64(TimeUnit::Microsecond)),
        _ => arrow(ty),
    }
}

/// The name and the type of each.
pub(super) fn columns(schema: &NamedStruct) -> Result<Vec<(&str, DataType)>> {
    let types = &required(schema.r#struct.as_ref(), "the list of a schema's types")?.types;
    let (mut columns, mut at) = (vec![], 0);
    let wanted: usize = types.iter().map(|ty| 1 + inner_names(ty)).sum();
    if wanted != schema.names.len() {
        return wrong(format!("a schema has {} names for {wanted} fields", schema.names.len()));
    }
    for ty in types {
        columns.push((schema.names[at].as_str(), of_column(ty)?));
        at += 1 + inner_names(ty);
    }
    Ok(columns)
}
