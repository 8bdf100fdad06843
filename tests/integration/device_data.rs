//! Tables that come from a device's memory or go there as they lie, and results that stay there.

mod foreign;
mod results;
mod tables;
mod uploads;
mod vectors;

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Int8Type};
use itertools::Itertools;
use libtest_mimic::{Failed, Trial};
use planfuse::{ExecutionContext, Session};
use planfuse_tests::{Mode, Rows, TestDevice, emulated_context_with, nvrtc_trial, rows_of};

use crate::kernels::tests;

type Outcome = Result<(), Failed>;

pub fn trials(devices: &[TestDevice]) -> Vec<Trial> {
    let mut trials = vec![];
    for device in devices {
        for (name, test) in [results::TESTS, tables::TESTS, uploads::TESTS, vectors::TESTS].concat() {
            trials.push(device.trial(&format!("device_data::{name}"), test));
        }
        trials.push(device.with_nvrtc().trial("device_data::plan_files_read_it", tables::plan_files_read_it));
        if device.name == "emulated" && device.context.is_ok() {
            trials.push(nvrtc_trial("device_data::nvrtc", || results::round_trip(&emulated_context_with(true))));
        }
    }
    trials
}

fn session() -> Session {
    Mode::named("streamed").session()
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, column)| (name, column, true))).unwrap()
}

fn ask(session: &Session, sql: &str, context: &ExecutionContext) -> planfuse::Result<Rows> {
    Ok(rows_of(&session.sql(sql)?.collect(context)?))
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: planfuse::Result<T>, words: &str) {
    let error = outcome.expect_err(words);
    assert!(error.to_string().contains(words), "{error:?} does not say {words:?}");
}

/// A few kinds of column, whose NULLs fall in different rows.
fn sample(rows: i64) -> RecordBatch {
    let text = |row: i64| (row % 7 != 3).then(|| format!("{}{row}", "é".repeat(row as usize % 13)));
    batch([
        ("n", Arc::new(Int64Array::from_iter_values(0..rows))),
        ("x", Arc::new(Float64Array::from_iter((0..rows).map(|row| (row % 11 != 0).then_some(row as f64 / 4.0))))),
        ("b", Arc::new(BooleanArray::from_iter((0..rows).map(|row| (row % 5 != 1).then_some(row % 3 == 0))))),
        ("s", Arc::new(StringArray::from_iter((0..rows).map(text)))),
    ])
}

/// A column of each type that a GPU takes, with the ends of its range.
fn every_type(rows: usize) -> RecordBatch {
    let mut columns: Vec<ArrayRef> = vec![];
    let mut add = |values: ArrayRef, to: &[DataType]| {
        let picks = (0..rows).map(|row| (row % 7 != 2).then_some((row % values.len()) as u32));
        let values = arrow::compute::take(&values, &UInt32Array::from_iter(picks), None).unwrap();
        columns.extend(to.iter().map(|to| arrow::compute::cast(&values, to).unwrap()));
        columns.push(values);
    };
    macro_rules! ends {
        ($($array:ident $number:ident),*) => {$(add(Arc::new($array::from(vec![$number::MAX, 1 as $number, $number::MIN])), &[]);)*};
    }
    ends!(Int8Array i8, Int16Array i16, Int32Array i32, Int64Array i64, Float32Array f32, Float64Array f64);
    ends!(UInt8Array u8, UInt16Array u16, UInt32Array u32, UInt64Array u64);
    let halves = vec![0.0, -2.5, 65504.0, 6e-8, -3e-5, f32::INFINITY, f32::NAN];
    add(Arc::new(Float32Array::from(halves)), &[DataType::Float16]);
    add(Arc::new(BooleanArray::from(vec![true, false, false])), &[]);
    add(Arc::new(Date32Array::from(vec![-400, 20_000, 3])), &[]);
    add(Arc::new(TimestampNanosecondArray::from(vec![-1, 1 << 60, 5]).with_timezone("Asia/Tokyo")), &[]);
    let decimals = |values: Vec<i128>| Arc::new(Decimal128Array::from(values).with_precision_and_scale(38, 2).unwrap());
    add(
        decimals(vec![-12345, 0, 99]),
        &[DataType::Decimal32(7, 2), DataType::Decimal64(12, 2), DataType::Decimal128(7, 2)],
    );
    add(decimals(vec![1 - 10_i128.pow(38), 7, 1 << 63]), &[]);
    let strings = StringArray::from(vec!["", "twelve bytes", "thirteen byte", "é", "a string that no view can hold"]);
    let layouts =
        [DataType::LargeUtf8, DataType::Utf8View, DataType::Binary, DataType::LargeBinary, DataType::BinaryView];
    add(Arc::new(strings), &layouts);
    let entries = Arc::new(StringArray::from(vec![Some("b"), None, Some("a"), Some("b")]));
    add(Arc::new(DictionaryArray::<Int8Type>::new(Int8Array::from(vec![3, 1, 2, 0, 2]), entries)), &[]);
    add(
        Arc::new(DictionaryArray::<Int8Type>::new(
            Int8Array::from(vec![1, 0]),
            Arc::new(Int64Array::from(vec![-5, 9])),
        )),
        &[],
    );
    columns.extend([DataType::Null, DataType::Int32, DataType::Utf8].map(|ty| new_null_array(&ty, rows)));
    let named = columns.into_iter().enumerate().map(|(at, column)| (format!("c{at}"), column, true));
    RecordBatch::try_from_iter_with_nullable(named.collect_vec()).unwrap()
}
