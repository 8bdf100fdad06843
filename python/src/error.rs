//! Hands the library's errors to `planfuse._errors`, which has the classes and words the messages.

use planfuse::Error;
use pyo3::prelude::*;

pub fn exception(py: Python<'_>, error: &Error, sql: &str) -> PyErr {
    let class = match error {
        Error::Invalid(_) => "InvalidQueryError",
        Error::Unsupported(_) => "UnsupportedError",
        Error::Failed(_) => "QueryFailedError",
        Error::Limit(_) => "LimitError",
        Error::File { .. } => "FileError",
        Error::Table(_) => "TableError",
        Error::Plan(_) => "PlanFileError",
        Error::Unavailable(_) => "DeviceUnavailableError",
        Error::OutOfMemory(_) => "OutOfMemoryError",
        Error::Device(_) => "DeviceError",
        Error::ContextLost(_) => "ContextLostError",
        Error::Cancelled => "CancelledError",
        Error::DeadlineExceeded => "DeadlineExceededError",
        Error::Internal(_) => "InternalError",
        _ => "Error",
    };
    let characters = |bytes: usize| sql[..sql.floor_char_boundary(bytes)].chars().count();
    let problems = error.diagnostics().iter().map(|problem| {
        let span = problem.span.filter(|_| !sql.is_empty()).map(|span| (characters(span.start), characters(span.end)));
        (&problem.message, span, &problem.help)
    });
    let arguments = (class, error.to_string(), problems.collect::<Vec<_>>(), sql);
    let made = py.import("planfuse._errors").and_then(|module| module.call_method1("from_native", arguments));
    made.map_or_else(|cause| cause, PyErr::from_value)
}
