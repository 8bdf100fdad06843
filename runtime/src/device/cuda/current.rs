//! Leaves each thread's current CUDA context as its owner set it, which may be none at all.
//!
//! cudarc makes a context current whenever it uses or destroys one of its objects, and never changes back. So every call
//! into cudarc or the driver holds an [`Entered`], and every cudarc object that outlives a call is in a [`Restoring`].

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::null_mut;

use cudarc::driver::sys;

use super::card::{Card, Doing};
use crate::Result;

/// When it drops, the context that was current on this thread when it was made is current again.
pub struct Restore {
    previous: sys::CUcontext,
}

/// Shows that a card's context is current on this thread, until it drops.
pub struct Entered {
    _restore: Restore,
}

fn current() -> Result<sys::CUcontext> {
    let mut context = null_mut();
    // SAFETY: the pointer is to a live variable.
    unsafe { sys::cuCtxGetCurrent(&mut context) }.doing("find the current context")?;
    Ok(context)
}

impl Restore {
    pub fn new() -> Result<Self> {
        Ok(Self { previous: current()? })
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        if current().is_ok_and(|context| context != self.previous) {
            // SAFETY: the context was current on this thread when the guard was made. Null leaves the thread without one.
            unsafe { sys::cuCtxSetCurrent(self.previous) };
        }
    }
}

impl Card {
    /// Makes the card's context current on this thread.
    pub fn enter(&self) -> Result<Entered> {
        let (restore, ours) = (Restore::new()?, self.context.cu_ctx());
        if restore.previous != ours {
            // SAFETY: the card keeps its context alive.
            unsafe { sys::cuCtxSetCurrent(ours) }.doing("make its context current")?;
        }
        Ok(Entered { _restore: restore })
    }
}

/// A value that holds objects of cudarc, and whose drop leaves the current context alone.
pub struct Restoring<T>(ManuallyDrop<T>);

impl<T> Restoring<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }
}

impl<T> Deref for Restoring<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Drop for Restoring<T> {
    fn drop(&mut self) {
        let _restore = Restore::new();
        // SAFETY: nothing uses the value after this.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
