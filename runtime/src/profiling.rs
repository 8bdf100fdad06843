//! Names spans of a thread's time for NVIDIA's profilers.

/// An NVTX range, which ends when it is dropped.
pub(crate) fn nvtx_range(name: &str) -> nvtx::LocalRange {
    nvtx::LocalRange::new(std::ffi::CString::new(name.replace('\0', " ")).unwrap_or_default())
}
