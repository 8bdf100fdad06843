//! Switches off one technique at a time, to measure what it is worth. Answers do not change.

use crate::{Diagnostic, Error, Result};

const VARIABLE: &str = "PLANFUSE_WITHOUT";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Without {
    /// Every filter, map and join writes its rows to memory.
    Fusion,
    /// Of the rewrite rules, only those that turn cross products into joins run.
    Rules,
    /// Columns have no known range, so they are stored and computed at their types' widths, and no key is dense.
    Narrowing,
    /// Nothing is known of any table, as when a plan file is compiled from schemas alone.
    Statistics,
    /// Every run waits for its compiled kernels.
    Interpreter,
}

impl Without {
    pub fn from_environment() -> Result<Option<Self>> {
        match std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().as_ref() {
            "" => Ok(None),
            "fusion" => Ok(Some(Self::Fusion)),
            "rules" => Ok(Some(Self::Rules)),
            "narrowing" => Ok(Some(Self::Narrowing)),
            "statistics" => Ok(Some(Self::Statistics)),
            "interpreter" => Ok(Some(Self::Interpreter)),
            other => Err(Error::Invalid(
                Diagnostic::new(format!("{VARIABLE} is {other:?}"))
                    .with_help("it may be fusion, rules, narrowing, statistics or interpreter"),
            )),
        }
    }
}
