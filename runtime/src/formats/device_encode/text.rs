//! Prints CSV and JSON Lines on a GPU, byte for byte as the host does.

use std::mem;
use std::sync::{Arc, LazyLock};

use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, SchemaRef, ToByteSlice};
use itertools::Itertools;
use planfuse_compiler::emit::cuda::source;
use planfuse_compiler::kernel::Kernel;
use planfuse_compiler::lower::{powers_of_ten_table, printing_functions};
use planfuse_compiler::node::{Type, names_utc};
use rayon::prelude::*;

use super::{Kernels, MOST_ENCODED_BYTES, TOO_LONG, column_words};
use crate::device::{Interrupt, KernelCache, Launcher, Queue, Region, kernel, read_words, write_words, zeros};
use crate::formats::Formulas;
use crate::formats::csv::text_cell;
use crate::formats::encode::{DeviceEncoder, DeviceSlice, EncodeOptions, Encoded};
use crate::formats::json::key;
use crate::{Error, Result};

/// Enough to fill the device, and little enough that the file is soon being written.
const SLICE_BYTES: usize = 32 << 20;
/// The rows that one block prints.
const TILE_ROWS: u64 = 256;
/// The cells that one thread of the host checks for formulas at a time.
const SUSPECTS_AT_ONCE: usize = 1 << 12;

static SOURCES: LazyLock<[Arc<Kernel>; 1]> = LazyLock::new(|| {
    let functions = format!("namespace casts {{\n{}\n}}\n", source(&printing_functions()));
    [Arc::new(
        kernel!(&functions; => "print_lines", 10: "sink/column.cuh" "sink/print_values.cuh" "sink/print_lines.cu"),
    )]
});

#[derive(Clone, Copy)]
enum Style {
    Json,
    Csv(Formulas),
}

impl Style {
    /// As in `print_lines.cu`.
    fn word(self) -> u64 {
        match self {
            Self::Json => 0,
            Self::Csv(Formulas::Kept) => 1,
            Self::Csv(Formulas::Escaped) => 2,
            Self::Csv(Formulas::AllSignsEscaped) => 3,
        }
    }

    /// What comes before the value of the column at this position.
    fn lead(self, position: usize, name: &str) -> String {
        match self {
            Self::Json => key(position, name),
            Self::Csv(_) => ",".repeat(position.min(1)),
        }
    }
}

struct Printer {
    kernels: Kernels,
    style: Style,
    schema: SchemaRef,
    leads: Vec<String>,
    signs_exponents: bool,
}

pub fn csv(options: &EncodeOptions, cache: &Arc<KernelCache>, queue: &dyn Queue) -> Result<Box<dyn DeviceEncoder>> {
    Ok(Box::new(Printer {
        signs_exponents: options.signs_exponents,
        ..Printer::new(Style::Csv(options.formulas), options, cache, queue)
    }))
}

pub fn json(options: &EncodeOptions, cache: &Arc<KernelCache>, queue: &dyn Queue) -> Result<Box<dyn DeviceEncoder>> {
    Ok(Box::new(Printer::new(Style::Json, options, cache, queue)))
}

impl Printer {
    fn new(style: Style, options: &EncodeOptions, cache: &Arc<KernelCache>, queue: &dyn Queue) -> Self {
        let schema = options.schema.clone();
        let leads = schema.fields().iter().enumerate().map(|(at, field)| style.lead(at, field.name())).collect();
        Self { kernels: Kernels::new(&*SOURCES, options, cache, queue), style, schema, leads, signs_exponents: false }
    }

    fn zones(&self) -> impl Iterator<Item = Option<&str>> {
        self.schema.fields().iter().map(|field| match field.data_type() {
            DataType::Timestamp(_, zone) => zone.as_deref(),
            _ => None,
        })
    }

    /// The words of each column's `Field`, if the leads lie end to end from this address.
    fn fields(&self, slice: &DeviceSlice, mut leads: u64) -> Vec<u64> {
        let mut words = vec![];
        for ((column, zone), lead) in slice.columns.iter().zip(self.zones()).zip(&self.leads) {
            let scale = match column.ty {
                Type::Timestamp(unit, _) => unit.per_second() as u64,
                other => other.scale().into(),
            };
            words.extend(column_words(column, slice.text));
            words.extend([scale, zone.is_some().into(), self.signs_exponents.into(), leads, lead.len() as u64]);
            leads += lead.len() as u64;
        }
        words
    }

    fn print(&self, slice: &DeviceSlice, launcher: &Launcher) -> Result<Result<Encoded, &'static str>> {
        let (queue, rows) = (launcher.queue, slice.rows as u64);
        let (constants, tiles) =
            ([powers_of_ten_table(), self.leads.concat().as_bytes()].concat(), rows.div_ceil(TILE_ROWS));
        let powers = queue.allocate(constants.len())?;
        queue.upload(powers.address(), &constants)?;
        let fields = self.fields(slice, powers.address() + powers_of_ten_table().len() as u64);
        let (fields, measures) = (write_words(&fields, queue)?, queue.allocate(8 * slice.rows)?);
        // Two words for each tile, and then one that says whether a year is distant.
        let extents = zeros(16 * tiles + 8, queue)?;
        let launch = |out, suspects| {
            let input = [fields.address(), slice.columns.len() as u64, rows, self.style.word(), powers.address()];
            let output = [measures.address(), extents.address(), extents.address() + 16 * tiles, out, suspects];
            launcher.launch(0, tiles, &[input, output].concat())
        };
        launch(0, 0)?;

        let mut words = read_words(extents.address(), 2 * tiles + 1, queue)?;
        if words.pop() != Some(0) {
            return Ok(Err("a year has more than four digits, or a sign"));
        }
        let mut totals = [0, 0];
        for (at, word) in words.iter_mut().enumerate() {
            totals[at % 2] += mem::replace(word, totals[at % 2]);
        }
        if totals[0] > MOST_ENCODED_BYTES {
            return Ok(Err(TOO_LONG));
        }
        queue.upload(extents.address(), words.to_byte_slice())?;
        let sizes = [totals[0] as usize, 8 * totals[1] as usize];
        let memories = [queue.allocate(sizes[0])?, queue.allocate(sizes[1].max(1))?];
        launch(memories[0].address(), memories[1].address())?;

        let regions = [0, 1].map(|at| Region { address: memories[at].address(), bytes: sizes[at] });
        let mut buffers = queue.download(&regions[..1 + usize::from(sizes[1] > 0)], &Interrupt::NEVER)?;
        Ok(Ok(match (self.style, &buffers[..]) {
            (Style::Csv(formulas), [text, suspects]) => guarded(text, suspects.typed_data().as_chunks().0, formulas)?,
            _ => Encoded { bytes: mem::take(&mut buffers), ..Encoded::default() },
        }))
    }
}

impl DeviceEncoder for Printer {
    fn slice_rows(&self, rows: usize, row_bytes: usize) -> Result<usize, &'static str> {
        if !self.zones().flatten().all(names_utc) {
            return Err("a timestamp has a time zone other than UTC");
        }
        self.kernels.slice_rows(rows, row_bytes + self.leads.iter().map(String::len).sum::<usize>(), SLICE_BYTES)
    }

    fn encode(&self, slice: &DeviceSlice, queue: &dyn Queue) -> Result<Result<Encoded, &'static str>> {
        self.kernels.on(queue)?.map_or_else(|reason| Ok(Err(reason)), |launcher| self.print(slice, &launcher))
    }
}

/// The text, with each formula among the suspects escaped. A suspect is the range of a cell as it was printed.
fn guarded(text: &Buffer, suspects: &[[u32; 2]], formulas: Formulas) -> Result<Encoded> {
    // Each group of suspects answers for the text up to the next group, and copies it only if something changes.
    let guard = |(number, group): (usize, &[[u32; 2]])| {
        let start = if number == 0 { 0 } else { group[0][0] as usize };
        let end = suspects.get((number + 1) * SUSPECTS_AT_ONCE).map_or(text.len(), |next| next[0] as usize);
        let (mut changed, mut copied, mut cell, mut escaped) = (vec![], start, vec![], 0);
        for range in group.iter().map(|&[start, end]| start as usize..end as usize) {
            let printed = str::from_utf8(&text[range.clone()]).map_err(Error::internal)?;
            let unquoted =
                printed.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map(|it| it.replace("\"\"", "\""));
            cell.clear();
            if text_cell(unquoted.as_deref().unwrap_or(printed), formulas, &mut cell) {
                changed.extend_from_slice(&text[copied..range.start]);
                changed.append(&mut cell);
                (copied, escaped) = (range.end, escaped + 1);
            }
        }
        Ok(([Buffer::from_vec(changed), text.slice_with_length(copied, end - copied)], escaped))
    };
    let groups: Vec<(_, u64)> = suspects.par_chunks(SUSPECTS_AT_ONCE).enumerate().map(guard).collect::<Result<_>>()?;
    let escaped_cells = groups.iter().map(|(_, escaped)| escaped).sum();
    let bytes = groups.into_iter().flat_map(|(parts, _)| parts).filter(|part| !part.is_empty()).collect_vec();
    Ok(Encoded { bytes, escaped_cells, ..Encoded::default() })
}
