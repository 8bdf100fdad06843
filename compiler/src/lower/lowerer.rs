//! What a pipeline's code is built with: the kernel context, the current row, and the layouts of the query's state.

use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Layout;
use super::context::{Context, InKernel};
use super::early_exit::EarlyExit;
use super::expr::evaluate;
use super::join::JoinLayout;
use super::value::{Val, bind_value, conform};
use crate::kernel::{Build, Builder, Expr};
use crate::node::{ColumnId, NodeId, Rename};
use crate::pipeline::{Describer, Operand, Pipelines, StateId};

/// Code that needs neither the row nor a layout takes only the [`Context`], to which this dereferences.
pub struct Lowerer<'a> {
    pub context: Context<'a>,
    pub pipelines: &'a Pipelines,
    pub(super) layouts: Vec<Layout<'a>>,
    pub row: Row<'a>,
}

impl<'a> Deref for Lowerer<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Context<'a> {
        &self.context
    }
}

impl DerefMut for Lowerer<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.context
    }
}

impl<'a> InKernel<'a> for Lowerer<'a> {
    fn context(&mut self) -> &mut Context<'a> {
        &mut self.context
    }
}

impl Build for Lowerer<'_> {
    fn builder(&mut self) -> &mut Builder {
        self.context.builder()
    }

    /// What the row learns inside a block goes out of scope with the block's variables.
    fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        let outer = self.row.clone();
        body(self);
        self.row = outer;
    }
}

/// The most columns that are loaded or computed before the first of them is stored.
pub const COLUMNS_IN_FLIGHT: usize = 24;

/// The row that is passing through a pipeline. A column is loaded where it is first used, and no sooner.
/// The row is cloned for each nested block, so its parts are shared until they change.
#[derive(Clone, Default)]
pub struct Row<'a> {
    columns: Rc<FxHashMap<ColumnId, Binding<'a>>>,
    /// Expressions that have been evaluated.
    pub computed: Rc<FxHashMap<NodeId, Val>>,
    /// Key filters that the row has passed: the join, the key, and the column that was tested.
    pub passed: Vec<(StateId, usize, ColumnId)>,
    /// The row's position in its source.
    pub position: Option<Expr>,
    /// Its positions in the scans that it comes from, and in the tables of the joins that it has passed.
    pub positions: Vec<(NodeId, Expr)>,
    /// The computed columns that wait until the sink stores them.
    pub computed_late: Rc<FxHashSet<ColumnId>>,
    /// Present if the sink wants only so many rows.
    pub early_exit: Option<EarlyExit>,
}

impl Row<'_> {
    pub fn position_in(&self, relation: NodeId) -> Expr {
        let Some((_, position)) = self.positions.iter().rfind(|(node, _)| *node == relation) else {
            unreachable!("the row's position in @{relation} is not known")
        };
        position.clone()
    }
}

#[derive(Clone)]
enum Binding<'a> {
    Ready(Val),
    Deferred(Rc<dyn Fn(&mut Lowerer<'a>) -> Val + 'a>),
}

impl<'a> Lowerer<'a> {
    pub(super) fn layout(&self, state: StateId) -> Layout<'a> {
        self.layouts[state.0].clone()
    }

    pub fn join(&self, state: StateId) -> Rc<JoinLayout<'a>> {
        let Layout::Join(join) = self.layout(state) else { unreachable!("{state:?} is not a join") };
        join
    }

    pub fn words(&self) -> Describer<'a> {
        self.pipelines.describer(self.known.dag)
    }

    fn rebind(&mut self, column: ColumnId, binding: Binding<'a>) {
        // A join of a shared relation with itself brings the same ids twice, with other values.
        if Rc::make_mut(&mut self.row.columns).insert(column, binding).is_some() {
            self.row.computed = Rc::default();
            self.row.passed.retain(|(.., tested)| *tested != column);
        }
    }

    pub fn define(&mut self, column: ColumnId, value: Val) {
        self.rebind(column, Binding::Ready(value));
    }

    /// `load` runs wherever the column is first needed, perhaps once in each of several branches.
    pub fn defer(&mut self, column: ColumnId, load: impl Fn(&mut Self) -> Val + 'a) {
        self.rebind(column, Binding::Deferred(Rc::new(load)));
    }

    pub fn rename(&mut self, renames: &[Rename]) {
        for rename in renames {
            self.rebind(rename.to, self.binding(rename.from));
        }
    }

    fn binding(&self, column: ColumnId) -> Binding<'a> {
        let Some(binding) = self.row.columns.get(&column) else {
            unreachable!("{} is used where it is not defined", self.known.dag.column_text(column))
        };
        binding.clone()
    }

    /// A column's value, in the column's format.
    pub fn column(&mut self, column: ColumnId) -> Val {
        let format = self.known.column(column);
        match self.binding(column) {
            Binding::Ready(value) => conform(self, &value, &format),
            Binding::Deferred(load) => {
                let value = load(self);
                let value = conform(self, &value, &format);
                let value = bind_value(self, &self.known.dag.column_label(column), value);
                Rc::make_mut(&mut self.row.columns).insert(column, Binding::Ready(value.clone()));
                value
            }
        }
    }

    /// Gives `store` the position and the value of each column. Several loads go before their stores, so that they are in
    /// flight together, but not so many that a wide row spills from the registers.
    pub fn store_each(&mut self, columns: &[ColumnId], mut store: impl FnMut(&mut Self, usize, Val)) {
        for (batch, columns) in columns.chunks(COLUMNS_IN_FLIGHT).enumerate() {
            let values: Vec<Val> = columns.iter().map(|&column| self.column(column)).collect();
            (batch * COLUMNS_IN_FLIGHT..).zip(values).for_each(|(position, value)| store(self, position, value));
        }
    }

    /// Evaluates an operand now if that can fail, though its value may never be needed.
    pub fn evaluate_if_fallible(&mut self, operand: Operand) {
        if matches!(operand, Operand::Expression(node) if self.known.may_fail(node)) {
            self.operand(operand);
        }
    }

    pub fn operand(&mut self, operand: Operand) -> Val {
        match operand {
            Operand::Column(column) => self.column(column),
            Operand::Expression(node) => evaluate(self, node),
        }
    }
}
