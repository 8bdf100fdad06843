//! Tells the binder of the functions in the registry. It takes any arguments for them, and `translate` checks those.

#[cfg(test)]
mod page;
mod registry;

use std::sync::LazyLock;

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, TimeUnit};
use datafusion_common::{Result, internal_err};
use datafusion_expr::function::{AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion_expr::{
    Accumulator, AggregateUDFImpl, ColumnarValue, PartitionEvaluator, ScalarFunctionArgs, ScalarUDFImpl, Signature,
    Volatility, WindowUDFImpl,
};
use rustc_hash::FxHashMap;

pub(super) use self::registry::{AGGREGATES, SCALARS, WINDOWS};
use self::registry::{Entry, Gives, Topics};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Declared {
    name: &'static str,
    gives: Gives,
    signature: Signature,
}

/// Each name, with the main name and the entry of its function.
fn names(topics: Topics) -> impl Iterator<Item = (&'static str, &'static str, &'static Entry)> {
    let entries = topics.iter().flat_map(|(_, entries)| *entries);
    let functions = entries.flat_map(|entry| entry.0.split_whitespace().map(move |names| (names, entry)));
    functions.flat_map(|(names, entry)| {
        names.split('/').map(move |alias| (alias, names.split('/').next().unwrap_or(alias), entry))
    })
}

/// Each name for which the binder does not keep its own function, with ours.
pub(super) fn declared(topics: Topics) -> impl Iterator<Item = (&'static str, Declared)> {
    names(topics).filter(|(.., entry)| entry.2 != Gives::Binder).map(|(alias, name, entry)| {
        let any = vec![datafusion_expr::TypeSignature::Nullary, datafusion_expr::TypeSignature::VariadicAny];
        (alias, Declared { name, gives: entry.2, signature: Signature::one_of(any, Volatility::Immutable) })
    })
}

fn find(name: &str) -> Option<&'static Entry> {
    static ENTRIES: LazyLock<FxHashMap<&str, &Entry>> = LazyLock::new(|| {
        [SCALARS, AGGREGATES, WINDOWS].into_iter().flat_map(names).map(|(alias, _, entry)| (alias, entry)).collect()
    });
    ENTRIES.get(name).copied()
}

pub(super) fn is_supported(name: &str) -> bool {
    find(name).is_some()
}

pub(super) fn is_declared(name: &str) -> bool {
    find(name).is_some_and(|entry| entry.2 != Gives::Binder)
}

pub(super) fn makes_interval(name: &str) -> bool {
    find(name).is_some_and(|entry| entry.2 == Gives::Interval)
}

/// The arguments that a function takes, in words.
pub(super) fn usage(name: &str) -> Option<String> {
    find(name).map(|entry| format!("{name}({})", entry.1))
}

impl Gives {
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
