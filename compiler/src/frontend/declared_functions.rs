//! Functions that the binder is told of in place of its own, or that it lacks. It takes any arguments for them, and
//! `translate` checks those.

use arrow::datatypes::DataType;
use datafusion_common::{Result, internal_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

/// Names, with the type that the binder is to expect, or none for that of the first argument. A function's other names
/// follow its main one, after slashes.
type Names = &'static [(&'static str, Option<DataType>)];

pub(super) const SCALARS: Names = &[
    ("floor ceil/ceiling trunc round sign mod", None),
    (
        "sqrt cbrt exp ln log log2 log10 power/pow sin cos tan asin acos atan atan2 sinh cosh tanh pi degrees radians",
        Some(DataType::Float64),
    ),
    (
        "upper/ucase lower/lcase btrim/trim ltrim rtrim replace repeat reverse split_part left right lpad rpad",
        Some(DataType::Utf8View),
    ),
    ("strpos/instr/position year quarter month week day dayofweek dayofyear hour minute second", Some(DataType::Int32)),
    ("contains isnan", Some(DataType::Boolean)),
];

pub(super) const AGGREGATES: Names = &[
    (
        "first/first_value last/last_value arg_min/min_by/argmin arg_max/max_by/argmax percentile_disc/quantile_disc",
        None,
    ),
    (
        "var_samp/variance/var var_pop stddev_samp/stddev stddev_pop covar_samp/covar covar_pop corr median \
         percentile_cont/quantile_cont",
        Some(DataType::Float64),
    ),
    ("bool_and/every bool_or", Some(DataType::Boolean)),
    ("approx_distinct/approx_count_distinct grouping", Some(DataType::Int64)),
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Declared {
    name: &'static str,
    returns: Option<DataType>,
    signature: Signature,
}

/// Each name, with its function.
pub(super) fn declared(names: Names) -> impl Iterator<Item = (&'static str, Declared)> {
    let functions =
        names.iter().flat_map(|(group, returns)| group.split_whitespace().map(move |names| (names, returns)));
    functions.flat_map(|(names, returns)| {
        names.split('/').map(move |alias| {
            let any = vec![datafusion_expr::TypeSignature::Nullary, datafusion_expr::TypeSignature::VariadicAny];
            let (name, signature) =
                (names.split('/').next().unwrap_or(alias), Signature::one_of(any, Volatility::Immutable));
            (alias, Declared { name, returns: returns.clone(), signature })
        })
    })
}

pub(super) fn is_declared(name: &str) -> bool {
    [SCALARS, AGGREGATES].concat().iter().any(|(group, _)| group.split([' ', '/']).any(|known| known == name))
}

macro_rules! describe {
    () => {
        fn name(&self) -> &str {
            self.name
        }

        fn signature(&self) -> &Signature {
            &self.signature
        }

        fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
            Ok(self.returns.as_ref().or(arguments.first()).cloned().unwrap_or(DataType::Null))
        }
    };
}

impl ScalarUDFImpl for Declared {
    describe!();

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("DataFusion runs nothing")
    }
}

impl AggregateUDFImpl for Declared {
    describe!();

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("DataFusion runs nothing")
    }

    fn supports_within_group_clause(&self) -> bool {
        self.name.starts_with("percentile")
    }
}
