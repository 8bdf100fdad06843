//! Shows the binder only the columns that a query could mean, since each join costs it all the columns so far.

use std::ops::ControlFlow::{self, Break, Continue};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_expr::TableSource;
use datafusion_sql::sqlparser::ast::{Query, Select, SelectItem, TableFactor, Visit, Visitor};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::source::Source;

/// The names of the columns that a query may use, in lower case.
pub(super) struct Names(FxHashSet<String>);

impl Names {
    /// Nothing if the query takes columns without naming them.
    pub fn of(query: &Query, source: &Source) -> Option<Self> {
        let words: FxHashSet<_> = source.words().map(str::to_lowercase).collect();
        (!words.contains("natural") && query.visit(&mut Unnamed).is_continue()).then_some(Self(words))
    }
}

/// Breaks at `*`, and at an alias that renames columns by their position.
struct Unnamed;

impl Visitor for Unnamed {
    type Break = ();

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        let is_one = |item: &_| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
        if !select.projection.is_empty() && select.projection.iter().all(is_one) { Continue(()) } else { Break(()) }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
        match factor {
            TableFactor::Derived { .. } => Continue(()),
            TableFactor::Table { alias, .. } | TableFactor::NestedJoin { alias, .. }
                if alias.iter().all(|alias| alias.columns.is_empty()) =>
            {
                Continue(())
            }
            _ => Break(()),
        }
    }
}

pub(super) struct Table {
    pub whole: SchemaRef,
    /// The positions of the columns that the binder sees, in order.
    pub shown: Vec<usize>,
    schema: SchemaRef,
}

impl Table {
    pub fn new(whole: Schema, names: Option<&Names>) -> Self {
        let is_named = |name: &str| names.is_none_or(|names| names.0.contains(&name.to_lowercase()));
        let shown = (0..whole.fields().len()).filter(|&at| at == 0 || is_named(whole.field(at).name())).collect_vec();
        let schema = Schema::new(shown.iter().map(|&at| whole.fields()[at].clone()).collect_vec());
        Self { whole: whole.into(), shown, schema: schema.into() }
    }

    pub fn hidden_names(&self) -> impl Iterator<Item = String> {
        let hidden = (0..self.whole.fields().len()).filter(|at| self.shown.binary_search(at).is_err());
        hidden.map(|at| self.whole.field(at).name().clone())
    }
}

impl TableSource for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
