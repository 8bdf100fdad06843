//! Writes the tables as Parquet, a row group on each thread, and the queries beside them.

use std::fs::{self, File};
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use rayon::prelude::*;

use super::{GENERATORS, Generator, queries};

/// Writes `NAME.parquet` for each table and `q01.sql` to `q22.sql`, replacing any files of those names.
pub fn write(scale: f64, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for table in &GENERATORS {
        // An interrupted run leaves only a hidden file, which the next one overwrites.
        let draft = folder.join(format!(".{}.partial", table.name));
        write_table(table, scale, File::create(&draft)?)?;
        fs::rename(draft, folder.join(format!("{}.parquet", table.name)))?;
    }
    Ok(queries(scale).iter().try_for_each(|(name, sql)| fs::write(folder.join(format!("{name}.sql")), sql))?)
}

fn write_table(table: &Generator, scale: f64, file: File) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let (mut writer, factory) =
        ArrowWriter::try_new(file, (table.schema)(), Some(properties))?.into_serialized_writer()?;
    let parts: Vec<usize> = (0..table.parts(scale)).collect();
    // A wave at a time, so that memory does not grow with the scale.
    for wave in parts.chunks(rayon::current_num_threads()) {
        let groups = wave.par_iter().map(|&part| encode(table, scale, part, factory.create_column_writers(part)?));
        for columns in groups.collect::<Result<Vec<_>>>()? {
            let mut group = writer.next_row_group()?;
            columns.into_iter().try_for_each(|column| column.append_to_row_group(&mut group))?;
            group.close()?;
        }
    }
    writer.close().map(drop)
}

/// No column is nested, so each has one writer.
fn encode(
    table: &Generator,
    scale: f64,
    part: usize,
    mut writers: Vec<ArrowColumnWriter>,
) -> Result<Vec<ArrowColumnChunk>> {
    for batch in table.part(scale, part) {
        let batch = batch?;
        for ((writer, field), array) in writers.iter_mut().zip(batch.schema_ref().fields()).zip(batch.columns()) {
            compute_leaves(field, array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
        }
    }
    writers.into_iter().map(ArrowColumnWriter::close).collect()
}
