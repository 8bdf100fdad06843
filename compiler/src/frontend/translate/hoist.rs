//! Computes the subqueries in an aggregate's operands once, as columns of its input. Each grouping set and each pass of
//! a statistic would otherwise have a copy, and nested ones would grow exponentially.

use datafusion_common::tree_node::TreeNode;
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{Expr, ident};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::scope::{Content, Field, Relation};
use super::{Translator, Typed};
use crate::Result;
use crate::frontend::note::{HIDDEN, Note};

fn has_subquery(expression: &Expr) -> bool {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    let is_one = |it: &Expr| Ok(matches!(it, ScalarSubquery(_) | Exists(_) | InSubquery(_) | SetComparison(_)));
    expression.exists(is_one).unwrap_or(false)
}

/// What lies under the note that gives the call's span.
fn under_span(expression: &mut Expr) -> &mut Expr {
    let has_span = Note::on(expression).is_some_and(|(note, _)| note.label.is_empty());
    match (has_span, expression) {
        (true, Expr::ScalarFunction(note)) => &mut note.args[0],
        (_, other) => other,
    }
}

impl Translator<'_> {
    /// The columns become hidden fields at the end of the input's scope.
    pub(super) fn hoist_subqueries(&mut self, call: &mut AggregateFunction, input: &mut Relation) -> Result<()> {
        let (params, mut passes) = (&mut call.params, None);
        let keys = params.order_by.iter().map(|key| &key.expr);
        if !params.args.iter().chain(keys).chain(params.filter.as_deref()).any(has_subquery) {
            return Ok(());
        }
        let arguments: Vec<_> = params.args.iter().map(|it| self.expression(it, &input.scope)).try_collect()?;
        self.refuse_if_outer(&arguments, &input.scope);
        let mut operands = params.args.iter_mut().zip(arguments).collect_vec();
        for key in &mut params.order_by {
            let value = self.expression(&key.expr, &input.scope)?;
            operands.push((&mut key.expr, value));
        }
        if let Some(filter) = &mut params.filter {
            let condition = self.condition(filter, &input.scope)?;
            **filter = self.hoist(self.typed(condition), input);
            passes = Some(self.condition(filter, &input.scope)?);
        }
        // A percentile has its key as an argument too.
        let mut hoisted = FxHashMap::default();
        for (operand, value) in operands.into_iter().filter(|(operand, _)| has_subquery(operand)) {
            let node = passes.map_or(value.node, |passes| self.only_if(passes, value.node));
            let column = hoisted.entry(node).or_insert_with(|| self.hoist(Typed { node, ..value }, input));
            *under_span(operand) = column.clone();
        }
        Ok(())
    }

    fn hoist(&mut self, value: Typed, input: &mut Relation) -> Expr {
        let name = format!("operand{HIDDEN}{}", input.scope.fields.len());
        let content = Content::Column(self.materialize(input, [(name.as_str(), value.clone())])[0], value.arrow);
        input.scope.fields.push(Field { qualifier: None, name: name.clone(), content });
        ident(name)
    }
}
