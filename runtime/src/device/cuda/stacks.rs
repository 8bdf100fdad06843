//! The stacks of a card's threads. The driver reserves one for every thread that the card could run, each as large as any
//! kernel has needed, and never makes them smaller by itself. Resizing them waits for all the card's work.

use cudarc::driver::sys::{self, CUlimit::CU_LIMIT_STACK_SIZE};
use parking_lot::Mutex;

use super::card::Doing;
use super::current::Entered;
use crate::Result;

/// What each thread of a new context has.
const USUAL_BYTES: usize = 1024;

pub struct Stacks {
    /// The most threads that the card runs at once.
    threads: usize,
    /// If a kernel of ours has grown them: a thread's bytes before that, and now.
    grown: Mutex<Option<(usize, usize)>>,
}

impl Stacks {
    pub fn new(threads: usize) -> Self {
        Self { threads, grown: Mutex::default() }
    }

    /// The memory, beyond the usual, that a kernel takes if each of its threads needs so many bytes.
    pub fn extra_bytes(&self, for_each_thread: usize) -> usize {
        for_each_thread.saturating_sub(USUAL_BYTES) * self.threads
    }

    /// The launch would do this too, but then nothing would know the size to go back to.
    pub fn grow_to(&self, bytes: usize, entered: &Entered) -> Result<()> {
        if bytes > USUAL_BYTES {
            let (mut grown, before) = (self.grown.lock(), size(entered)?);
            if bytes > before {
                resize(bytes, entered)?;
                let first = grown.filter(|&(_, ours)| ours == before).map_or(before, |(first, _)| first);
                *grown = Some((first, size(entered)?));
            }
        }
        Ok(())
    }

    /// Gives back what our kernels added, unless the application has since set a size of its own.
    pub fn shrink(&self, entered: &Entered) -> Result<()> {
        let mut grown = self.grown.lock();
        match grown.take() {
            Some((first, ours)) if size(entered)? == ours => resize(first, entered),
            _ => Ok(()),
        }
    }
}

fn size(_: &Entered) -> Result<usize> {
    let mut bytes = 0;
    // SAFETY: the pointer is to a live variable.
    unsafe { sys::cuCtxGetLimit(&mut bytes, CU_LIMIT_STACK_SIZE) }.doing("tell the size of its stacks").map(|()| bytes)
}

fn resize(bytes: usize, _: &Entered) -> Result<()> {
    // SAFETY: the driver lets running kernels finish first, and grows the stacks again for a launch that needs more.
    unsafe { sys::cuCtxSetLimit(CU_LIMIT_STACK_SIZE, bytes) }.doing("resize the stacks of its threads")
}
