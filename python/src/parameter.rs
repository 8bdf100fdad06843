//! The values of parameters, in the few forms to which `planfuse._parameters` reduces Python's.

use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Decimal128Array, TimestampMicrosecondArray, TimestampNanosecondArray};
use planfuse::Parameter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyString};

pub fn parameter(value: &Bound<'_, PyAny>) -> PyResult<Parameter> {
    Ok(if value.is_none() {
        None::<bool>.into()
    } else if let Ok(flag) = value.cast::<PyBool>() {
        flag.is_true().into()
    } else if value.is_instance_of::<PyInt>() {
        value.extract::<i64>()?.into()
    } else if let Ok(float) = value.cast::<PyFloat>() {
        float.value().into()
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        bytes.as_bytes().into()
    } else {
        let (unit, count, scale): (String, Bound<'_, PyAny>, i8) = value.extract()?;
        counted(&unit, &count, scale)?.into()
    })
}

fn counted(unit: &str, count: &Bound<'_, PyAny>, scale: i8) -> PyResult<ArrayRef> {
    let (unit, zone) = unit.strip_suffix(" in UTC").map_or((unit, None), |unit| (unit, Some("UTC")));
    Ok(match unit {
        "decimal" => {
            let digits = Decimal128Array::from(vec![count.extract::<i128>()?]).with_precision_and_scale(38, scale);
            Arc::new(digits.map_err(|cause| PyValueError::new_err(cause.to_string()))?)
        }
        "days" => Arc::new(Date32Array::from(vec![count.extract::<i32>()?])),
        "microseconds" => {
            Arc::new(TimestampMicrosecondArray::from(vec![count.extract::<i64>()?]).with_timezone_opt(zone))
        }
        "nanoseconds" => {
            Arc::new(TimestampNanosecondArray::from(vec![count.extract::<i64>()?]).with_timezone_opt(zone))
        }
        _ => return Err(PyValueError::new_err(format!("{unit:?} is not a unit of parameters"))),
    })
}
