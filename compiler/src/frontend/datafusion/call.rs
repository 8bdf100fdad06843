//! Calls of functions, and the operators that compute those over many rows.

use std::any::{Any, TypeId};
use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{NullTreatment, ScalarFunction, WindowFunction};
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{
    Aggregate, Expr, GroupingSet, Window, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::expression::unaliased;
use super::{Reader, Scope, invalid};
use crate::build::Typed;
use crate::build::group::Call;
use crate::build::grouping_sets::{Measure, bounded_sets, cube, group_by, rollup};
use crate::build::interval::Term;
use crate::build::relation::{Projected, Relation, sort_keys};
use crate::build::window::{Edge, Over, Units, windows};
use crate::frontend::import::{lacking, wrong};
use crate::{Result, functions};

/// The implementations of DataFusion's own functions. A user's may have the name of one, and mean something else.
static BUILT_IN: LazyLock<FxHashSet<TypeId>> = LazyLock::new(|| {
    let mut all = FxHashSet::default();
    all.extend(datafusion_functions::all_default_functions().iter().map(|it| kind(&**it.inner())));
    all.extend(datafusion_functions_aggregate::all_default_aggregate_functions().iter().map(|it| kind(&**it.inner())));
    all.extend(datafusion_functions_window::all_default_window_functions().iter().map(|it| kind(&**it.inner())));
    all
});

fn kind(function: &dyn Any) -> TypeId {
    function.type_id()
}

impl<'p> Reader<'_, 'p> {
    fn check_built_in(&mut self, name: &str, function: &dyn Any) {
        if !BUILT_IN.contains(&kind(function)) {
            self.cx.lacking(format!("the function {name}, which is not one of DataFusion's own"));
        }
    }

    pub(super) fn scalar_call(&mut self, call: &'p ScalarFunction, scope: &Scope) -> Result<Term> {
        let arguments = self.terms(&call.args, scope)?;
        self.check_built_in(call.name(), &**call.func.inner());
        functions::call(self.cx, call.name(), arguments)
    }

    fn call_over_rows(
        &mut self,
        name: &str,
        arguments: &'p [Expr],
        distinct: bool,
        filter: Option<&'p Expr>,
        scope: &Scope,
    ) -> Result<Call> {
        // A binder without DataFusion's planners of expressions leaves `count(*)` as it is written.
        #[expect(deprecated)]
        let is_star = matches!(arguments, [Expr::Wildcard { qualifier: None, .. }]);
        let arguments = if is_star { vec![] } else { self.terms(arguments, scope)? };
        let filter = filter.map(|filter| self.condition(filter, scope)).transpose()?;
        Ok(Call { filter, ..functions::call_over_rows(self.cx, name, arguments, distinct)? })
    }

    pub(super) fn aggregate(&mut self, aggregate: &'p Aggregate) -> Result<Relation> {
        let (input, scope) = self.input(&aggregate.input)?;
        let written = grouping_set_to_exprlist(&aggregate.group_expr).map_err(invalid)?;
        let positions = |set: &[Expr]| written.iter().positions(|key| set.contains(key)).collect_vec();
        let sets = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(sets)] => Some(match sets {
                GroupingSet::GroupingSets(sets) => bounded_sets(sets.iter().map(|set| positions(set)))?,
                GroupingSet::Rollup(keys) => rollup(keys.chunks(1).map(positions).collect())?,
                GroupingSet::Cube(keys) => cube(keys.chunks(1).map(positions).collect())?,
            }),
            _ => None,
        };
        let (keys, mut measures) = (self.values(written.iter().copied(), &scope)?, vec![]);
        // After the keys of grouping sets, DataFusion has a column with a bit for each.
        if sets.is_some() {
            measures.push(Measure::grouping(self.cx, (0..keys.len()).map(Some))?);
        }
        for call in &aggregate.aggr_expr {
            measures.push(self.measure(call, &keys, &scope)?);
        }
        group_by(self.cx, input, &keys, sets, measures)
    }

    fn measure(&mut self, call: &'p Expr, keys: &[Typed], scope: &Scope) -> Result<Measure> {
        let Expr::AggregateFunction(call) = unaliased(call) else { return lacking(format!("the aggregate {call}")) };
        let (name, params) = (call.func.name(), &call.params);
        self.check_built_in(name, &**call.func.inner());
        if params.null_treatment == Some(NullTreatment::IgnoreNulls) {
            return lacking(format!("IGNORE NULLS in the aggregate {name}"));
        }
        if name == "grouping" {
            return self.terms(&params.args, scope).and_then(|asked| Measure::grouping_of(self.cx, &asked, keys));
        }
        let call = self.call_over_rows(name, &params.args, params.distinct, params.filter.as_deref(), scope)?;
        Ok(Measure::Call(Call { order: sort_keys(self.ordering(&params.order_by, scope)?), ..call }))
    }

    pub(super) fn window(&mut self, window: &'p Window) -> Result<Relation> {
        let (mut input, scope) = self.input(&window.input)?;
        let call = |call| match unaliased(call) {
            Expr::WindowFunction(call) => self.window_call(call, &scope),
            _ => wrong("a window holds something other than calls"),
        };
        let calls = window.window_expr.iter().map(call).try_collect()?;
        let values = windows(self.cx, &mut input, calls)?;
        Ok(input
            .extend(self.cx, values.into_iter().map(|value| ("windowed".into(), Projected::Value(value))).collect()))
    }

    fn window_call(
        &mut self,
        WindowFunction { fun, params }: &'p WindowFunction,
        scope: &Scope,
    ) -> Result<(Call, Over)> {
        match fun {
            WindowFunctionDefinition::WindowUDF(function) => self.check_built_in(fun.name(), &**function.inner()),
            WindowFunctionDefinition::AggregateUDF(function) => self.check_built_in(fun.name(), &**function.inner()),
        }
        let mut call =
            self.call_over_rows(fun.name(), &params.args, params.distinct, params.filter.as_deref(), scope)?;
        call.skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let frame = &params.window_frame;
        let edges = [&frame.start_bound, &frame.end_bound].map(|bound| match bound {
            WindowFrameBound::CurrentRow => Edge::CurrentRow,
            _ if bound.is_unbounded() => Edge::Unbounded,
            WindowFrameBound::Preceding(offset) => Edge::Preceding(self.offset(offset)),
            WindowFrameBound::Following(offset) => Edge::Following(self.offset(offset)),
        });
        let units = match frame.units {
            WindowFrameUnits::Rows => Units::Rows,
            WindowFrameUnits::Range => Units::Range,
            WindowFrameUnits::Groups => Units::Groups,
        };
        let (partition, order) = (self.values(&params.partition_by, scope)?, self.ordering(&params.order_by, scope)?);
        Ok((call, Over { partition, order, units, edges, excluded: Default::default() }))
    }

    /// Coercion gives the offset of a `RANGE` the type of its key. The builder takes a number as it was written.
    fn offset(&mut self, offset: &ScalarValue) -> Term {
        let written = offset.cast_to(&DataType::Utf8).ok().filter(|_| offset.data_type().is_numeric());
        self.literal(written.as_ref().unwrap_or(offset))
    }
}
