//! Tells the binder of the functions that we have. It takes any arguments for them, and each entry checks those.

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion_common::{Result, internal_err};
use datafusion_expr::function::{AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, PartitionEvaluator, ScalarFunctionArgs, ScalarUDFImpl, Signature,
    Volatility, WindowUDFImpl,
};

use crate::functions::{self, Entry};

/// The type that the binder is to expect. The builder works out the true one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Gives {
    /// The binder keeps its own function, whose main name comes first here too.
    Binder,
    /// The type of that argument.
    First,
    Second,
    /// A timestamp for a number, and a number for a timestamp.
    Epoch,
    Bool,
    Int,
    BigInt,
    Double,
    Text,
    Date,
    Timestamp,
    Interval,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Declared {
    name: &'static str,
    gives: Gives,
    signature: Signature,
}

/// Each name for which the binder does not keep its own function, with ours.
pub(super) fn declared(is_wanted: fn(&Entry) -> bool) -> impl Iterator<Item = (&'static str, Declared)> {
    let entries =
        functions::entries().filter(move |entry| is_wanted(entry) && Gives::of(entry.name()) != Gives::Binder);
    entries.flat_map(|entry| entry.names().map(move |alias| (alias, entry.name()))).map(|(alias, name)| {
        let any = vec![datafusion_expr::TypeSignature::Nullary, datafusion_expr::TypeSignature::VariadicAny];
        (alias, Declared { name, gives: Gives::of(name), signature: Signature::one_of(any, Volatility::Immutable) })
    })
}

pub(super) fn makes_interval(name: &str) -> bool {
    Gives::of(name) == Gives::Interval
}

impl Gives {
    fn of(name: &str) -> Self {
        match name {
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" | "abs" | "character_length" | "octet_length"
            | "concat" | "substr" | "starts_with" | "ends_with" | "count" | "avg" | "min" | "max" | "row_number"
            | "rank" | "dense_rank" | "percent_rank" | "cume_dist" | "lag" | "lead" | "nth_value" => Self::Binder,
            "equals_any" | "isnan" | "contains" | "regexp_like" | "regexp_matches" | "regexp_full_match"
            | "bool_and" | "bool_or" => Self::Bool,
            "sign" | "epoch_us" | "epoch_ns" | "date_diff" | "approx_distinct" | "grouping" | "ntile" => Self::BigInt,
            "floor" | "ceil" | "round" | "trunc" | "mod" | "date_add" | "sum" | "percentile_disc" | "first"
            | "last" | "arg_min" | "arg_max" => Self::First,
            "left" | "right" | "upper" | "lower" | "btrim" | "ltrim" | "rtrim" | "lpad" | "rpad" | "replace"
            | "repeat" | "reverse" | "split_part" | "dayname" | "monthname" | "strftime" => Self::Text,
            "strpos" | "date_part" | "millennium" | "century" | "decade" | "year" | "isoyear" | "quarter" | "month"
            | "week" | "day" | "dayofweek" | "isodow" | "dayofyear" | "hour" | "minute" | "second" | "millisecond"
            | "microsecond" => Self::Int,
            "now" | "localtimestamp" | "to_timestamp" | "date_trunc" | "date_bin" | "make_timestamp" | "timezone" => {
                Self::Timestamp
            }
            "current_date" | "last_day" | "make_date" => Self::Date,
            "epoch_ms" => Self::Epoch,
            "time_bucket" => Self::Second,
            "to_years" | "to_months" | "to_weeks" | "to_days" | "to_hours" | "to_minutes" | "to_seconds"
            | "to_milliseconds" | "to_microseconds" | "multiply_interval" | "divide_interval" => Self::Interval,
            _ => Self::Double,
        }
    }

    fn arrow(self, arguments: &[DataType]) -> DataType {
        let argument = |at: usize| arguments.get(at).cloned().unwrap_or(DataType::Null);
        match self {
            Self::Binder | Self::First => argument(0),
            Self::Second if argument(1).is_temporal() => argument(1),
            Self::Epoch if !argument(0).is_numeric() => DataType::Int64,
            Self::Second | Self::Epoch | Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::BigInt => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Text => DataType::Utf8View,
            Self::Date => DataType::Date32,
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }
}

macro_rules! describe {
    () => {
        fn name(&self) -> &str {
            self.name
        }

        fn signature(&self) -> &Signature {
            &self.signature
        }
    };
}

impl ScalarUDFImpl for Declared {
    describe!();

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.gives.arrow(arguments))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("DataFusion runs nothing")
    }
}

impl AggregateUDFImpl for Declared {
    describe!();

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.gives.arrow(arguments))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("DataFusion runs nothing")
    }

    fn supports_within_group_clause(&self) -> bool {
        self.name.starts_with("percentile")
    }
}

impl WindowUDFImpl for Declared {
    describe!();

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let arguments: Vec<_> = call.input_fields().iter().map(|field| field.data_type().clone()).collect();
        Ok(Field::new(call.name(), self.gives.arrow(&arguments), true).into())
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("DataFusion runs nothing")
    }
}
