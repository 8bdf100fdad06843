//! CSV and JSON Lines have the very bytes that the host prints.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float32Array, Float64Array, StringArray, TimestampSecondArray};
use arrow::datatypes::{DataType, TimeUnit};
use planfuse::Formulas;

use super::random::{batch, column, double, single, table, text};
use super::*;
use crate::kernels::tests;
use crate::scans::noise;

tests![
    random_tables_are_printed_alike,
    floats_are_printed_alike,
    seconds_are_printed_alike,
    formulas_are_escaped_alike,
    distant_years_and_zones_are_left_to_the_host,
];

fn assert_alike(writer: &Writer, options: &WriteOptions, context: &ExecutionContext) -> Result<Written, Failed> {
    let ((ours, written), (theirs, by_host)) = (writer.on_device(options, context)?, writer.on_host(options)?);
    for (ours, theirs) in String::from_utf8(ours)?.split('\n').zip_eq(String::from_utf8(theirs)?.split('\n')) {
        assert_eq!(ours, theirs);
    }
    assert_eq!(written.notes, by_host.notes);
    Ok(written)
}

fn random_tables_are_printed_alike(context: &ExecutionContext) -> Outcome {
    for (seed, rows) in (0..effort(context, 3, 6)).zip([700, 1, 257, 20_000, 256, 5000]) {
        let writer = Writer::new(&table(seed, rows), (seed % 2 == 0).then_some(300))?;
        assert_alike(&writer, &WriteOptions::csv(), context)?;
        assert_alike(&writer, &WriteOptions::jsonl(), context)?;
    }
    Ok(())
}

fn floats_are_printed_alike(context: &ExecutionContext) -> Outcome {
    let seeds = || (0..effort(context, 40_000, 1_000_000)).map(noise);
    let singles = Arc::new(Float32Array::from_iter_values(seeds().map(single))) as ArrayRef;
    let writer = Writer::new(&batch([singles, Arc::new(Float64Array::from_iter_values(seeds().map(double)))]), None)?;
    assert_alike(&writer, &WriteOptions::csv(), context)?;
    assert_alike(&writer, &WriteOptions::csv().with_signed_exponents(true), context)?;
    assert_alike(&writer, &WriteOptions::jsonl(), context).map(drop)
}

fn seconds_are_printed_alike(context: &ExecutionContext) -> Outcome {
    let writer = Writer::new(&batch([column(&DataType::Timestamp(TimeUnit::Second, None), 4, 500)]), None)?;
    assert_alike(&writer, &WriteOptions::csv(), context).map(drop)
}

fn formulas_are_escaped_alike(context: &ExecutionContext) -> Outcome {
    let texts = StringArray::from_iter_values((0..30_000).map(noise).map(text));
    let writer = Writer::new(&batch([Arc::new(texts) as ArrayRef]), None)?;
    for formulas in [Formulas::Kept, Formulas::Escaped, Formulas::AllSignsEscaped] {
        let written = assert_alike(&writer, &WriteOptions::csv().with_formulas(formulas), context)?;
        assert_eq!(written.notes.iter().any(|note| note.starts_with("guarded")), formulas == Formulas::Escaped);
    }
    Ok(())
}

fn distant_years_and_zones_are_left_to_the_host(context: &ExecutionContext) -> Outcome {
    let days = Arc::new(Date32Array::from(vec![0, 1, 2_932_897, 2, -719_529, 3, 4, 5])) as ArrayRef;
    let zoned = Arc::new(TimestampSecondArray::from(vec![0, 1]).with_timezone("Asia/Tokyo"));
    for (column, expected) in [(days, (4, 4)), (zoned, (0, 2))] {
        let writer = Writer::new(&batch([column]), Some(2))?;
        let (ours, Written { metrics, .. }) = writer.write(&WriteOptions::csv(), context)?;
        assert_eq!(ours, writer.on_host(&WriteOptions::csv())?.0);
        assert_eq!((metrics.device_encoded_rows, metrics.host_encoded_rows), expected);
    }
    Ok(())
}
