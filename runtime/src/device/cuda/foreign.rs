//! Orders our work with that of other libraries, whose streams we do not know.

use std::ffi::c_void;

use cudarc::driver::sys::{self, CUresult};

use super::Cuda;
use super::card::{Card, Doing};
use super::current::Entered;
use crate::{Error, Result};

impl Cuda {
    /// Makes the stream wait for an event. The host does not.
    ///
    /// # Safety
    /// `event` points to a live `cudaEvent_t`.
    pub unsafe fn wait_for(&self, event: *const c_void) -> Result<()> {
        let _entered = self.card.enter()?;
        // SAFETY: the runtime's events are the driver's, and the caller vouches for this one.
        unsafe { sys::cuStreamWaitEvent(self.raw_stream(), event.cast::<sys::CUevent>().read(), 0) }
            .doing("wait for the producer's event")
    }

    pub fn raw_stream(&self) -> sys::CUstream {
        self.lane.stream.cu_stream()
    }
}

impl Card {
    /// Puts later work on the housekeeping stream after all that any stream of the card has been given so far.
    ///
    /// The stream that a DLPack consumer names will not do. It may be destroyed by the time that the tensor is, the
    /// tensor may have been used on others, and Arrow's consumers name none.
    pub(super) fn hold_back_housekeeping(&self, entered: &Entered) -> Result<()> {
        self.follow_context(entered).or_else(|cause| {
            tracing::warn!("waiting for the GPU before freeing a result that other libraries may be using: {cause}");
            self.context.synchronize().doing("finish its work")
        })
    }

    fn follow_context(&self, _: &Entered) -> Result<()> {
        type Record = unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> CUresult;
        let event = self.new_event()?;
        // SAFETY: the driver is loaded, this is the type that cuda.h declares, and the handles are live. An event may
        // be destroyed while a stream waits for it.
        unsafe {
            // cudarc would panic on a driver that lacks the function.
            let record = sys::culib().get::<Record>(b"cuCtxRecordEvent\0");
            let record = record.map_err(|_| Error::Unavailable("the driver is older than CUDA 12.5".into()))?;
            record(self.context.cu_ctx(), event.cu_event()).doing("record an event for all streams")?;
            sys::cuStreamWaitEvent(self.housekeeping.cu_stream(), event.cu_event(), 0).doing("wait for an event")
        }
    }
}
