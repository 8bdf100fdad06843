//! Every way in which a call can fail.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::Diagnostic;

/// What a call of this crate gives.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The words of each kind may change between releases.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The query, or a parameter given to it, is wrong.
    #[error("{0}")]
    Invalid(Diagnostic),
    /// The query is valid but needs features that planfuse lacks. Holds every one of them.
    #[error("not supported: {}", .0.iter().join("; "))]
    Unsupported(Vec<Diagnostic>),
    /// The query failed on its data: an overflow, say, or a division by zero.
    #[error("{0}")]
    Failed(Diagnostic),
    /// The query is past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// A file cannot be read, or does not hold what it should.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file, folder or glob.
        path: PathBuf,
        /// For people; the words may change between releases.
        cause: String,
    },
    /// A table cannot be registered or read as given.
    #[error("{0}")]
    Table(String),
    /// A plan file is damaged or too new, or does not fit the session's tables.
    #[error("{0}")]
    Plan(String),
    /// There is no usable GPU, driver or NVRTC. Says what is missing.
    #[error("{0}")]
    Unavailable(String),
    /// The device, or the context's limit, has no room for what the query needs.
    #[error("{0}")]
    OutOfMemory(String),
    /// The driver reported a fault.
    #[error("{0}")]
    Device(String),
    /// A fault has destroyed the GPU's context. Nothing in this process can use that GPU again; the CPU still works.
    #[error("{0}; the CUDA context is lost, and only a new process can use this GPU again")]
    ContextLost(String),
    /// The context's [`CancellationToken`](crate::CancellationToken) was cancelled.
    #[error("the query was cancelled")]
    Cancelled,
    /// The context's deadline has passed.
    #[error("the query ran past its deadline")]
    DeadlineExceeded,
    /// A bug in planfuse.
    #[error("internal error: {0}")]
    Internal(String),
}

impl Error {
    /// The problems that point into the query's text. Empty for other kinds of error.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        match self {
            Self::Invalid(one) | Self::Failed(one) => std::slice::from_ref(one),
            Self::Unsupported(all) => all,
            _ => &[],
        }
    }

    /// For where SQL may name files. A folder's bare name is not taken for a path, since the binder cannot tell it from
    /// a table that was not given.
    #[doc(hidden)]
    #[must_use]
    pub fn with_folder_help(mut self) -> Self {
        if let Self::Invalid(problem) = &mut self
            && let Some(name) = problem.missing_table.as_ref().filter(|name| Path::new(name).is_dir())
        {
            let folder = format!("to read the folder of that name, write '{}/'", name.replace('\'', "''"));
            problem.help = Some(problem.help.take().into_iter().chain([folder]).join("\n"));
        }
        self
    }

    #[cfg(not(feature = "cpu"))]
    pub(crate) fn without_llvm() -> Self {
        Self::Unavailable("this build of planfuse has no LLVM; build it with the feature `cpu`".into())
    }

    pub(crate) fn without_data(table: &str) -> Self {
        Self::Table(format!("table {table:?} has a schema but no data, so the query cannot run"))
    }

    pub(crate) fn internal(cause: impl ToString) -> Self {
        Self::Internal(cause.to_string())
    }

    pub(crate) fn in_column(name: &str, cause: impl std::fmt::Display) -> Self {
        Self::Table(format!("column {name:?}: {cause}"))
    }

    pub(crate) fn file(path: &Path, cause: impl ToString) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

impl From<planfuse_compiler::Error> for Error {
    fn from(error: planfuse_compiler::Error) -> Self {
        use planfuse_compiler::Error as Compiler;
        match error {
            Compiler::Invalid(problem) => Self::Invalid(problem),
            Compiler::Unsupported(problems) => Self::Unsupported(problems),
            Compiler::Limit(message) => Self::Limit(message),
            Compiler::OutOfMemory(message) => Self::OutOfMemory(message),
            Compiler::Internal(message) => Self::Internal(message),
        }
    }
}
