//! Expands a scan to nodes of about a target size: a large file is split between row groups, and small files are fused.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::facts::{ColumnFacts, Facts, TableFacts};
use planfuse_compiler::node::{TableId, Type, Value};
use planfuse_compiler::program::{Argument, Launch, Program, Work};
use planfuse_compiler::pruning::{Pruning, Test};

use super::Scanner;
use super::prune::Piece;
use crate::formats::{Format, PieceMetadata, Stored};
use crate::table::{Input, Inputs, Snapshot, starts};

/// The size that a node aims at. It counts the columns that are read three times: compressed, uncompressed and decoded.
const TARGET_BYTES: u64 = 512 << 20;
/// The same if the host decodes, since Arrow's arrays then take several times that much host memory.
const HOST_TARGET_BYTES: u64 = 128 << 20;
/// A node takes no more than this share of the memory, unless one piece does.
const NODES_IN_MEMORY: u64 = 32;
/// If a scan may stop early, its first node is this many times smaller, and each later one is twice the last.
const RAMP: u64 = 64;
const BYTES_PER_CELL: u64 = 8;

/// What all the nodes of one scan share.
pub(super) struct BaseScan {
    pub table: Arc<Snapshot>,
    /// Each column's position in the table, and the facts that decide its layout.
    pub columns: Vec<(usize, ColumnFacts)>,
}

pub(super) struct ScanNode {
    pub base_scan: Arc<BaseScan>,
    pub kind: NodeKind,
    pub paths: Vec<PathBuf>,
    /// The number of each piece and that of its first row, in ascending order.
    pub pieces: Vec<(usize, u64)>,
    pub bytes: u64,
    /// See [`Scan::only_rows`].
    only_rows: Option<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NodeKind {
    /// One of `count` slices of a file, or of batches in memory. Positions start at 1.
    SplitScan { position: usize, count: usize },
    /// Whole files, less the pieces that are pruned.
    FusedScan,
}

/// The name of the node's NVTX range. It leaves out the files' folders, which may be private.
impl fmt::Display for ScanNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.kind, self.paths.first().and_then(|path| path.file_name())) {
            (NodeKind::SplitScan { position, count }, Some(name)) => {
                write!(f, "SplitScan {} {position}/{count}", name.to_string_lossy().escape_debug())
            }
            (NodeKind::SplitScan { position, count }, None) => write!(f, "batches {position}/{count}"),
            (NodeKind::FusedScan, _) => write!(f, "FusedScan of {}", counted(self.paths.len(), "file")),
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// One launch's scan of a table.
pub(crate) struct Scan {
    base: Arc<BaseScan>,
    /// The nodes that are yet to be loaded.
    pub(super) nodes: VecDeque<ScanNode>,
    /// How many nodes may load at once, while a limit or a join's keys may still make the rest unnecessary.
    pub(super) most_loading: Option<usize>,
    pub(super) is_on_host: bool,
    may_stop: bool,
    /// Whether its kernel numbers the rows, in which case a node's pieces must be consecutive.
    numbers_rows: bool,
    /// The only rows that its kernel keeps, if it filters them by their numbers.
    only_rows: Option<Range<u64>>,
    target: u64,
    /// The mean bytes of text in a row of each column, if they are copied. A GPU leaves flat strings in their pages.
    text_per_row: Vec<Option<u64>>,
    positions: BTreeMap<usize, usize>,
}

impl Scan {
    /// A scan of the wanted pieces.
    pub(super) fn new(base: BaseScan, wanted: impl Fn(usize) -> bool, scanner: Option<&Scanner>) -> Self {
        let mut scan = Self::unplanned(base, scanner);
        let pieces = scan.all_pieces().filter(|&(piece, _)| wanted(piece)).collect();
        scan.plan(pieces);
        scan
    }

    /// The scans of tables that are not resident, each with its launch and table. Without a scanner, a GPU is assumed.
    pub fn of_program<'a>(
        program: &'a Program,
        assumed: &'a Facts,
        inputs: &'a Inputs,
        parameters: &'a BTreeMap<&str, Value>,
        scanner: Option<&'a Scanner>,
    ) -> impl Iterator<Item = ((usize, TableId), Self)> {
        program.launches.iter().enumerate().filter_map(move |(position, launch)| {
            let Work::Chunks(table) = launch.work else { return None };
            let input = inputs.get(&table).filter(|input| !input.table.is_resident())?;
            Some(((position, table), Self::of_launch(launch, (table, input), &assumed[&table], parameters, scanner)))
        })
    }

    fn of_launch(
        launch: &Launch,
        (table, input): (TableId, &Input),
        assumed: &TableFacts,
        parameters: &BTreeMap<&str, Value>,
        scanner: Option<&Scanner>,
    ) -> Self {
        let field = |argument: &Argument| match *argument {
            Argument::Column { table: named, field, .. } if named == table => Some(field),
            _ => None,
        };
        let fields = launch.arguments.iter().filter_map(field).unique();
        let columns = fields.map(|field| (input.positions[&field], assumed.columns[&field].clone())).collect();
        let Pruning { tests, joins, first_rows, enough } = &launch.pruning;
        let numbers_rows = launch.arguments.contains(&Argument::ChunkStart);
        let mut scan = Self {
            may_stop: enough.is_some(),
            numbers_rows,
            only_rows: input.rows.clone().filter(|_| numbers_rows),
            positions: input.positions.clone(),
            ..Self::unplanned(BaseScan { table: input.table.clone(), columns }, scanner)
        };
        let early = scan.all_pieces().take_while(|&(_, start)| first_rows.is_none_or(|end| start < end));
        let is_wanted = |&(piece, start): &(usize, u64)| {
            input.rows.as_ref().is_none_or(|rows| start < rows.end && rows.start < start + input.table.pieces()[piece])
        };
        let pieces = scan.pruned(early.filter(is_wanted).collect(), tests, parameters);
        scan.plan(pieces);
        // Reading ahead hides the time that the join takes to build, but may be in vain.
        let may_narrow = joins.iter().any(|join| scan.is_clustered(join.field));
        scan.most_loading = if scan.may_stop { Some(1) } else { may_narrow.then_some((scan.nodes.len() / 3).max(1)) };
        scan
    }

    fn unplanned(base: BaseScan, scanner: Option<&Scanner>) -> Self {
        let is_for_host = |(field, _): &(usize, _)| {
            let stored = base.table.metadata(*field).iter().map(|meta| &meta.stored);
            stored.clone().any(Stored::is_for_host) || !stored.map(Stored::shape).all_equal()
        };
        let has_decoders =
            base.table.device_decoder().is_some() && scanner.is_none_or(|scanner| scanner.kernels.is_some());
        let is_on_host = !has_decoders || base.columns.iter().any(is_for_host);
        let usual = if is_on_host { HOST_TARGET_BYTES } else { TARGET_BYTES };
        let memory = scanner.and_then(|scanner| scanner.context.memory_bytes());
        let limit = memory.map_or(u64::MAX, |bytes| bytes / NODES_IN_MEMORY);
        let target = base.table.stress.scan_bytes.unwrap_or(usual.min(limit));
        let copied_text = |&(field, _): &(usize, _)| match base.table.type_of(field).is_ok_and(Type::is_nested) {
            // Its parts are there too while it is put together.
            true => Some(2 * base.table.text_per_row(field)),
            false => is_on_host.then(|| base.table.text_per_row(field)),
        };
        let text_per_row = base.columns.iter().map(copied_text).collect();
        let (base, nodes, positions) = (Arc::new(base), VecDeque::new(), BTreeMap::new());
        Self {
            base,
            nodes,
            most_loading: None,
            is_on_host,
            may_stop: false,
            numbers_rows: false,
            only_rows: None,
            target,
            text_per_row,
            positions,
        }
    }

    fn all_pieces(&self) -> impl Iterator<Item = (usize, u64)> {
        let rows = self.base.table.pieces();
        starts(rows.iter().copied()).enumerate().filter(move |&(piece, _)| rows[piece] > 0)
    }

    /// Drops the pieces whose statistics show that no row can pass the tests.
    fn pruned(
        &self,
        mut pieces: Vec<(usize, u64)>,
        tests: &[Test],
        parameters: &BTreeMap<&str, Value>,
    ) -> Vec<(usize, u64)> {
        if tests.is_empty() {
            return pieces;
        }
        let table = &self.base.table;
        let column = |(&field, &at)| (field, (table.trusted_metadata(at), table.type_of(at).is_ok_and(Type::is_exact)));
        let trusted_metadata: BTreeMap<_, _> = self.positions.iter().map(column).collect();
        let passes = |piece: usize, is_consulted: &dyn Fn(usize, bool) -> bool| {
            let bounds = |field| {
                let &(metadata, is_exact) = trusted_metadata.get(&field)?;
                let meta = metadata.get(piece)?;
                let is_checked = is_exact || matches!(meta.stored, Stored::Repeated(_));
                is_consulted(field, is_checked).then_some(&meta.bounds)
            };
            let piece = Piece { rows: table.pieces()[piece], bounds: &bounds, parameters };
            tests.iter().all(|test| piece.may_pass(test))
        };
        for (piece, _) in pieces.extract_if(.., |&mut (piece, _)| !passes(piece, &|_, _| true)) {
            // If the piece passes without the bounds of floats and strings, those ruled it out and have to be audited.
            let unchecked = RefCell::new(vec![]);
            let only_checked = |field: usize, is_checked: bool| {
                unchecked.borrow_mut().extend((!is_checked).then_some(field));
                is_checked
            };
            if passes(piece, &only_checked) {
                unchecked.take().iter().for_each(|field| table.trust.note_ruled_out(self.positions[field], piece));
            }
        }
        pieces
    }

    /// Whether most pieces span under half of the field's range.
    fn is_clustered(&self, field: usize) -> bool {
        let metadata = self.base.table.trusted_metadata(self.positions[&field]);
        let ends = metadata.iter().filter_map(|meta| meta.bounds.min_max.as_ref());
        let ends = ends.filter_map(|(least, greatest)| least.as_exact().zip(greatest.as_exact())).collect_vec();
        let whole = ends.iter().flat_map(|&(least, greatest)| [least, greatest]).minmax().into_option();
        let half = whole.map_or(0, |(least, greatest)| greatest.abs_diff(least).div_ceil(2));
        2 * ends.iter().filter(|(least, greatest)| greatest.abs_diff(*least) < half).count() > metadata.len()
    }

    /// Drops more of the pieces that are yet to be loaded, now that the keys of its joins are known.
    pub(super) fn narrow(&mut self, tests: &[Test]) {
        let pieces = self.nodes.iter().flat_map(|node| &node.pieces).copied().collect_vec();
        let (before, pieces) = (pieces.len(), self.pruned(pieces, tests, &BTreeMap::new()));
        if pieces.len() < before {
            self.plan(pieces);
        }
        self.most_loading = self.most_loading.filter(|_| self.may_stop);
    }

    /// Groups the pieces into nodes.
    fn plan(&mut self, pieces: Vec<(usize, u64)>) {
        let table = &self.base.table;
        let columns = self.base.columns.iter().map(|(field, _)| table.metadata(*field)).collect_vec();
        let size = |&(piece, _): &(usize, u64)| {
            let rows = table.pieces()[piece];
            let of_column = |(column, metadata): (usize, &&[PieceMetadata])| {
                let (stored, text) =
                    metadata.get(piece).map_or((0, 0), |it| (it.file_bytes + it.uncompressed_bytes, it.text_bytes));
                let text = self.text_per_row[column].map_or(0, |mean| rows.saturating_mul(mean).max(text));
                rows.saturating_mul(BYTES_PER_CELL).saturating_add(stored).saturating_add(text)
            };
            let shared = columns.iter().filter_map(|it| it.get(piece)).map(|it| it.stored.shared_bytes()).max();
            columns.iter().enumerate().map(of_column).fold(shared.unwrap_or(0), u64::saturating_add)
        };
        let target =
            |node: usize| if self.may_stop { self.target / (RAMP >> node.min(63)).max(1) } else { self.target };
        let mut nodes: Vec<ScanNode> = vec![];
        let file_of = |piece| table.file(piece).map(std::ptr::from_ref);
        for in_file in pieces.chunk_by(|a, b| file_of(a.0) == file_of(b.0)) {
            let path = table.file(in_file[0].0).map(|file| &file.path);
            let (file_bytes, first) = (in_file.iter().map(size).fold(0, u64::saturating_add), nodes.len());
            let is_small = path.is_some() && file_bytes <= target(first);
            // Slices of equal size, so that the last is not tiny.
            let even = file_bytes / file_bytes.div_ceil(self.target.max(1)).max(1);
            for (position, piece) in in_file.iter().enumerate() {
                let most = target(nodes.len().saturating_sub(1));
                let joins = |last: &&mut ScanNode| {
                    let adjoins =
                        last.pieces.last().is_some_and(|&(last, start)| start + table.pieces()[last] == piece.1);
                    let fits = match (is_small, position) {
                        (true, 0) => last.kind == NodeKind::FusedScan && last.bytes + file_bytes <= most,
                        (true, _) => true,
                        (false, _) => position > 0 && last.bytes < even.min(most),
                    };
                    fits && (adjoins || !self.numbers_rows)
                };
                if let Some(last) = nodes.last_mut().filter(joins) {
                    last.paths.extend(path.filter(|_| position == 0).cloned());
                    last.pieces.push(*piece);
                    last.bytes = last.bytes.saturating_add(size(piece));
                } else {
                    let (base_scan, paths) = (self.base.clone(), path.cloned().into_iter().collect());
                    let kind =
                        if is_small { NodeKind::FusedScan } else { NodeKind::SplitScan { position: 0, count: 0 } };
                    let (pieces, bytes, only_rows) = (vec![*piece], size(piece), self.only_rows.clone());
                    nodes.push(ScanNode { base_scan, kind, paths, pieces, bytes, only_rows });
                }
            }
            let count = nodes.len() - first;
            for (node, position) in nodes[first..].iter_mut().zip(1..).filter(|_| !is_small) {
                node.kind = NodeKind::SplitScan { position, count };
            }
        }
        self.nodes = nodes.into();
    }

    pub fn rows(&self) -> u64 {
        self.nodes.iter().map(ScanNode::rows).sum()
    }

    pub fn may_stop(&self) -> bool {
        self.may_stop
    }

    /// For `explain`: a summary, and then the first nodes and the last.
    pub fn lines(&self) -> Vec<String> {
        const SHOWN: usize = 6;
        let noun = self.base.table.format().map_or("piece", Format::piece_name);
        let (read, all) = (self.nodes.iter().map(|node| node.pieces.len()).sum::<usize>(), self.all_pieces().count());
        let stop = if self.may_stop { ", until there are enough rows" } else { "" };
        let line = |node: &ScanNode| {
            format!("{node}: {}, {}", counted(node.pieces.len(), noun), counted(node.rows() as usize, "row"))
        };
        let mut lines = self.nodes.iter().map(line).collect_vec();
        if lines.len() > SHOWN {
            lines.splice(SHOWN - 2..lines.len() - 1, [format!("and {} more, then", lines.len() + 1 - SHOWN)]);
        }
        lines.insert(0, format!("{read} of {}{stop}", counted(all, noun)));
        lines
    }
}

impl ScanNode {
    /// The rows that a task wants, if they are under half of the node's. Its pieces may then be too large for the device.
    pub fn partial_rows(&self) -> Option<Range<u64>> {
        let (wanted, start) = (self.only_rows.as_ref()?, self.pieces[0].1);
        let rows = wanted.start.max(start)..wanted.end.min(start + self.rows());
        (!rows.is_empty() && 2 * (rows.end - rows.start) < self.rows()).then_some(rows)
    }

    pub fn rows(&self) -> u64 {
        self.pieces.iter().map(|&(piece, _)| self.base_scan.table.pieces()[piece]).sum()
    }
}
