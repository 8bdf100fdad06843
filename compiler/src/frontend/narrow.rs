//! Shows the binder only the columns that a query uses, since each join costs it all the columns so far.

use std::rc::Rc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion_expr::TableSource;
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// The names of the columns that a query uses, of any table.
pub(super) type Used = FxHashSet<Rc<str>>;

pub(super) struct Table {
    pub whole: SchemaRef,
    /// The positions of the columns that the binder sees, in order.
    pub shown: Vec<usize>,
    schema: SchemaRef,
}

impl Table {
    pub fn new(whole: Schema, used: Option<&Used>) -> Self {
        let is_used = |name: &str| used.is_none_or(|used| used.contains(name));
        let shown = (0..whole.fields().len()).filter(|&at| at == 0 || is_used(whole.field(at).name())).collect_vec();
        let schema = Schema::new(shown.iter().map(|&at| whole.fields()[at].clone()).collect_vec());
        Self { whole: whole.into(), shown, schema: schema.into() }
    }
}

impl TableSource for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
