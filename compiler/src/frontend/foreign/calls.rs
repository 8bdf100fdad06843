//! Builds expressions. `translate` knows a function by its name alone.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion_common::internal_err;
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, WindowUDF, binary_expr,
};
use itertools::Itertools;

use super::build::Builder;
use crate::build::coerce::plain_type;
use crate::frontend::translate::SUBSTRAIT_PREFIX;
use crate::{Diagnostic, functions};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Named(String);

static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

macro_rules! describe {
    () => {
        fn name(&self) -> &str {
            &self.0
        }

        fn signature(&self) -> &Signature {
            &ANY
        }

        fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
            Ok(DataType::Null)
        }
    };
}

impl ScalarUDFImpl for Named {
    describe!();

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> datafusion_common::Result<ColumnarValue> {
        internal_err!("DataFusion runs nothing")
    }
}

impl AggregateUDFImpl for Named {
    describe!();

    fn accumulator(&self, _: AccumulatorArgs) -> datafusion_common::Result<Box<dyn Accumulator>> {
        internal_err!("DataFusion runs nothing")
    }
}

impl Builder<'_> {
    /// Refuses a function that our SQL lacks.
    fn function(&mut self, kind: &str, name: &str) -> Named {
        let main = functions::find(name).map(|entry| entry.name());
        self.refused.extend(main.is_none().then(|| Diagnostic::new(format!("the {kind} {name}"))));
        Named(main.unwrap_or(name).into())
    }

    /// A call of the function that has this name in our SQL.
    pub(super) fn call(&mut self, name: &str, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(self.function("function", name)).call(arguments)
    }

    pub(super) fn aggregate_function(&mut self, name: &str) -> Arc<AggregateUDF> {
        Arc::new(self.function("aggregate function", name).into())
    }

    pub(super) fn aggregation(&mut self, name: &str, arguments: Vec<Expr>) -> Expr {
        self.aggregate_function(name).call(arguments).alias(name)
    }
}

/// A call of a function that `translate` has only for Substrait.
pub(super) fn substrait_call(name: &str, arguments: Vec<Expr>) -> Expr {
    ScalarUDF::from(Named(format!("{SUBSTRAIT_PREFIX}{name}"))).call(arguments)
}

/// The function of this name that only a window can have.
pub(super) fn window_function(name: &str) -> Option<Arc<WindowUDF>> {
    datafusion_functions_window::all_default_window_functions().into_iter().find(|function| function.name() == name)
}

/// A run of `AND` or `OR`, balanced so that its length adds little depth.
pub(super) fn run(operator: Operator, operands: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    operands.into_iter().tree_reduce(|a, b| binary_expr(a, operator, b))
}

pub(super) fn all(conditions: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    run(Operator::And, conditions)
}

pub(super) fn cast(value: Expr, to: &DataType) -> Expr {
    if to.is_null() { value } else { datafusion_expr::cast(value, plain_type(to)) }
}
