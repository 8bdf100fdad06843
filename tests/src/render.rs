//! Values as the text in which tests state them. `sql/check_with_duckdb.py` spells them the same way.

use arrow::array::RecordBatch;
use arrow::temporal_conversions::timestamp_s_to_datetime;
use itertools::Itertools;
use planfuse_compiler::node::{Scalar, Type, Value};

use crate::rows_of;

/// Numbers lose their trailing zeros. Floats also lose the sign of zero and all but 12 digits, which a sum's order
/// may change.
pub fn render(ty: Type, value: &Value) -> String {
    let trimmed = |text: String| match text.contains('.') && !text.contains('e') {
        true => text.trim_end_matches('0').trim_end_matches('.').into(),
        false => text,
    };
    match (value, ty) {
        (Value::Float(value), _) => {
            trimmed(format!("{:?}", format!("{:.11e}", value.get()).parse::<f64>().unwrap() + 0.0))
        }
        (Value::Bytes(_), Type::Nested(_)) => {
            let types = ty.parts().collect_vec().into_iter().cycle();
            let parts = value.parts(ty).iter().zip(types).map(|(part, ty)| render(ty, part)).join(",");
            if ty.item().is_some() { format!("[{parts}]") } else { format!("{{{parts}}}") }
        }
        (Value::Bytes(bytes), Type::Binary) => format!("x'{:02x}'", bytes.iter().format("")),
        (Value::Bytes(bytes), _) if bytes.is_empty() => "(empty)".into(),
        (Value::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into(),
        (&Value::Exact(ticks), Type::Timestamp(unit, _)) => {
            let (ticks, second) = (ticks as i64, unit.per_second());
            let nanoseconds = ticks.rem_euclid(second) * (1_000_000_000 / second);
            let moment = timestamp_s_to_datetime(ticks.div_euclid(second));
            moment.map_or(ticks.to_string(), |moment| trimmed(format!("{moment}.{nanoseconds:09}")))
        }
        _ => trimmed(Scalar { ty, value: value.clone() }.to_string()),
    }
}

pub fn render_batches(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let fields = || batches[0].schema_ref().fields().iter().map(|field| Type::from_arrow(field.data_type()).unwrap());
    rows_of(batches).iter().map(|row| fields().zip(row).map(|(ty, value)| render(ty, value)).collect()).collect()
}
