//! What the whole translation shares: the builder, the plain data, and the tables and questions found so far.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use indexmap::IndexSet;

use super::ScannedTable;
use super::frame::Origin;
use super::plan::{Document, Table};
use super::prelude::*;
use crate::build::fluent::Fluent;
use crate::build::interval::{Term, value_of};
use crate::node::TableId;

pub struct Context<'a> {
    fluent: &'a Fluent,
    pub document: &'a Document<'a>,
    answers: &'a BTreeMap<String, String>,
    pub found: RefCell<Found>,
}

#[derive(Default)]
pub struct Found {
    pub questions: BTreeSet<String>,
    pub tables: Vec<ScannedTable>,
    /// For each scanned column of a frame in memory, the ordinal of its scan and its place in the plain data.
    pub originals: FxHashMap<ColumnId, (ColumnId, Origin)>,
    /// The lists of keys that views have.
    pub orders: IndexSet<Vec<Key>>,
}

impl Deref for Context<'_> {
    type Target = Fluent;

    fn deref(&self) -> &Fluent {
        self.fluent
    }
}

impl<'a> Context<'a> {
    pub fn new(fluent: &'a Fluent, document: &'a Document<'a>, answers: &'a BTreeMap<String, String>) -> Self {
        Self { fluent, document, answers, found: RefCell::default() }
    }

    /// A fact that Python finds by trying Polars. It is empty until it has been answered.
    pub fn ask(&self, question: &str) -> &'a str {
        let answer = self.answers.get(question).map(String::as_str);
        self.found.borrow_mut().questions.extend(answer.is_none().then(|| question.into()));
        answer.unwrap_or_default()
    }

    pub fn is_so(&self, question: &str) -> bool {
        self.ask(question) == "True"
    }

    /// Calls one of SQL's functions, where Polars' has the same meaning.
    pub fn sql<const N: usize>(&self, name: &str, arguments: [Expr<'a>; N]) -> Result<Expr<'a>> {
        let arguments = arguments.map(|argument| Term::Value(argument.typed())).into();
        let result = self.with(|cx| crate::functions::call(cx, name, arguments).map(|term| value_of(cx, term)))?;
        Ok(self.fluent.expr(result.node))
    }

    pub fn new_column(&self, name: &str, ty: Type) -> ColumnId {
        self.with(|cx| cx.dag.new_column(name, ty))
    }

    /// One use of a table of the plain data. A file has the text of an `Enum`, and so its column here is a `String`.
    pub fn scan(&'a self, given: usize) -> Result<Frame<'a>> {
        let table = &self.document.tables[given];
        self.scan_of(table, Some(table.first))
    }

    /// So many rows without columns.
    pub fn blank_rows(&'a self, height: u64) -> Result<Frame<'a>> {
        self.scan_of(&Table { name: "frame".into(), first: 0, height: Some(height), columns: vec![] }, None)
    }

    fn scan_of(&'a self, table: &Table<'a>, given: Option<usize>) -> Result<Frame<'a>> {
        let Found { tables, originals, .. } = &mut *self.found.borrow_mut();
        let id = tables.iter().position(|known| given.is_some() && known.given == given).unwrap_or_else(|| {
            let is_taken = tables.iter().any(|known| known.name == table.name);
            let name = if is_taken { format!("{} {}", table.name, tables.len()) } else { table.name.clone() };
            tables.push(ScannedTable { name, given, height: table.height, fields: IndexSet::new() });
            tables.len() - 1
        });
        let (ordinal, mut columns, mut values) = (self.new_column("row", Type::Int64), vec![], vec![]);
        for (at, column) in table.columns.iter().enumerate() {
            let origin = given.zip(table.height).map(|(given, _)| (given, at));
            let Some(field) = &column.field else {
                values.push((column.name.clone(), Value { origin, ..Value::new(self.column(ordinal), column.dtype) }));
                continue;
            };
            let dtype =
                if origin.is_none() && matches!(column.dtype, DType::Enum(_)) { DType::Text } else { column.dtype };
            let scanned = self.new_column(&column.name, dtype.held()?);
            columns.push((scanned, tables[id].fields.insert_full(field.clone()).0));
            originals.extend(origin.map(|origin| (scanned, (ordinal, origin))));
            values.push((column.name.clone(), Value::new(self.column(scanned), dtype)));
        }
        let scan = Op::Scan { table: TableId(id as u32), columns, ordinal: Some(ordinal) };
        let mut frame = Frame::new(self, self.with(|cx| cx.dag.add(scan, [])));
        frame.numbered_by(ordinal);
        (frame.columns, frame.height) = (values.into_iter().collect(), table.height);
        Ok(frame)
    }
}
