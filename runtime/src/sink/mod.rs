//! Writes a result to a file, a stream or a partitioned folder.
//!
//! The result is cut into slices of rows. Each is encoded by itself, on the GPU that holds it or on the host's threads,
//! and the slices are written in their order.

mod draft;
mod encoding;
mod file;
mod folder;
mod hive;
mod mapping;
mod options;
mod output;
mod rows;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use planfuse_compiler::kernel::Target;

pub use self::draft::{Draft, remove_drafts};
use self::encoding::{Encoding, Tally};
use self::file::OneFile;
use self::folder::Folder;
pub use self::options::WriteOptions;
pub(crate) use self::rows::{Rows, own_bytes};
use crate::device::KernelCache;
use crate::formats::{self, EncodeOptions, with_distinct_names};
use crate::stress::Stress;
use crate::{Compression, Diagnostic, Error, ExecutionContext, Formulas, Result};

/// Batches from the host are gathered until they take this much, so that all threads have slices to encode.
const GATHERED_BYTES: usize = 256 << 20;

pub(crate) enum Destination<'a> {
    Path(&'a Path),
    Stream(Box<dyn Write + Send + 'a>),
}

enum Layout<'a> {
    File(OneFile<'a>),
    Folder(Folder<'a>),
}

/// Takes the parts of one result in their order. Dropped before [`Self::finish`], it leaves no file.
pub(crate) struct Sink<'a> {
    /// The result's columns.
    schema: SchemaRef,
    options: &'a WriteOptions,
    layout: Layout<'a>,
    encoding: Encoding,
    notes: Vec<String>,
}

impl<'a> Sink<'a> {
    /// Fails if the result could not be written, so that no query runs in vain. A GPU encodes only if there is a `cache`.
    pub fn new(
        destination: Destination<'a>,
        schema: SchemaRef,
        options: &'a WriteOptions,
        context: &ExecutionContext,
        stress: Stress,
        cache: Option<&Arc<KernelCache>>,
    ) -> Result<Self> {
        context.check()?;
        let invalid = |message: &str| Err(Error::Invalid(Diagnostic::new(message)));
        if options.extension != "parquet" && options.compression.is_some_and(|it| it != Compression::None) {
            return invalid("only Parquet files can be compressed");
        }
        let (layout, columns, cache) = match (destination, &options.partition_by[..]) {
            (destination, []) => {
                let has_encoder = formats::named(options.extension).is_some_and(|it| it.device_encoder().is_some());
                let is_on_gpu = has_encoder && cache.is_some() && context.queue().target() == Target::Cuda;
                (Layout::File(OneFile::new(destination, is_on_gpu)?), schema.clone(), cache)
            }
            (Destination::Stream(_), _) => return invalid("a partitioned result needs a folder"),
            (Destination::Path(path), keys) => {
                let folder = Folder::new(path, options.extension, keys, &schema)?;
                let columns = folder.schema.clone();
                (Layout::Folder(folder), columns, None)
            }
        };
        let mut notes = vec![];
        let encoding = encoding(columns, options, context, stress, cache, &mut notes)?;
        Ok(Self { schema, options, layout, encoding, notes })
    }

    /// Whether no reader sees what is written before the end.
    pub fn can_restart(&self) -> bool {
        !matches!(&self.layout, Layout::File(file) if file.draft().is_none())
    }

    /// Forgets what has been written. Unless it can restart, nothing may have been.
    pub fn restart(&mut self) -> Result<()> {
        *self.encoding.tally.get_mut() = Tally::default();
        match &mut self.layout {
            Layout::File(file) => file.restart(),
            Layout::Folder(folder) => folder.restart(),
        }
    }

    pub fn write(&mut self, rows: &dyn Rows) -> Result<()> {
        match &mut self.layout {
            _ if rows.count() == 0 => Ok(()),
            Layout::File(file) => file.write(rows, &self.encoding),
            Layout::Folder(folder) => folder.write(rows, &self.encoding),
        }
    }

    pub fn write_batches(&mut self, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<()> {
        let (mut gathered, mut bytes) = (vec![], 0);
        for batch in batches {
            let batch = batch?;
            bytes += own_bytes(&batch);
            gathered.push(batch);
            if bytes >= GATHERED_BYTES {
                self.write(&mem::take(&mut gathered))?;
                bytes = 0;
            }
        }
        self.write(&gathered)
    }

    /// Makes the files appear. Gives their paths, the notes for the user, and what was encoded.
    pub fn finish(self) -> Result<(Vec<PathBuf>, Vec<String>, Tally)> {
        let Self { schema, options, layout, encoding: own, mut notes } = self;
        let files = match layout {
            Layout::File(file) => file.finish(&own)?,
            Layout::Folder(folder) => {
                folder.finish(&own, || encoding(schema, options, &own.context, Stress::default(), None, &mut vec![]))?
            }
        };
        let tally = own.tally.into_inner();
        if tally.escaped_cells > 0 && options.formulas == Formulas::Escaped {
            let cells =
                if tally.escaped_cells == 1 { "1 cell".into() } else { format!("{} cells", tally.escaped_cells) };
            notes.push(format!(
                "guarded {cells} with a leading ', since a spreadsheet would run such text as a formula"
            ));
        }
        Ok((files, notes, tally))
    }
}

/// The encoders for files of these columns.
fn encoding(
    columns: SchemaRef,
    options: &WriteOptions,
    context: &ExecutionContext,
    stress: Stress,
    cache: Option<&Arc<KernelCache>>,
    notes: &mut Vec<String>,
) -> Result<Encoding> {
    let format = formats::named(options.extension).ok_or_else(|| Error::internal("a format is missing"))?;
    let columns = if options.keeps_views { columns } else { without_views(&columns) };
    let options = EncodeOptions {
        schema: if ["parquet", "jsonl"].contains(&options.extension) {
            with_distinct_names(&columns, notes)
        } else {
            columns
        },
        compression: options.compression.unwrap_or_default(),
        formulas: options.formulas,
        signs_exponents: options.signs_exponents,
        always_on_device: stress.always_encode_on_device,
    };
    let device = format.device_encoder().zip(cache.filter(|_| context.queue().target() == Target::Cuda));
    Ok(Encoding {
        host: format.encoder(&options)?,
        device: device.map(|(new, cache)| new(&options, cache, context.queue())).transpose()?,
        context: context.clone(),
        most_rows: stress.chunk_rows.unwrap_or(usize::MAX).max(1),
        tally: Default::default(),
    })
}

fn without_views(schema: &Schema) -> SchemaRef {
    let field = |field: &FieldRef| match field.data_type() {
        DataType::Utf8View => field.as_ref().clone().with_data_type(DataType::Utf8),
        DataType::BinaryView => field.as_ref().clone().with_data_type(DataType::Binary),
        _ => field.as_ref().clone(),
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::file(path, format!("cannot write it: {cause}"))
}
