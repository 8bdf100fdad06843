//! Names spans of a thread's time for NVIDIA's profilers.

/// An NVTX range, which ends when it is dropped.
pub(crate) struct NvtxRange {
    _range: nvtx::LocalRange,
}

impl NvtxRange {
    pub(crate) fn new(name: &str) -> Self {
        let name = std::ffi::CString::new(name.replace('\0', " ")).unwrap_or_default();
        Self { _range: nvtx::LocalRange::new(name) }
    }
}
