//! Device memory that shows mistakes: poisoned when fresh, fenced by unmapped pages, and unmapped when freed.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

use planfuse::internals::{Memory, Region};
use planfuse::{Error, Result};

const POISON: u8 = 0xA5;
const PAGE: usize = 4096;
const GUARD: usize = 16 * PAGE;
const ALIGNMENT: usize = 256;
const PROT_READ_WRITE: i32 = 3;
const MAP_PRIVATE_ANONYMOUS: i32 = 0x22;

unsafe extern "C" {
    fn mmap(start: *mut c_void, bytes: usize, protection: i32, flags: i32, file: i32, offset: i64) -> isize;
    fn mprotect(start: usize, bytes: usize, protection: i32) -> i32;
    fn munmap(start: usize, bytes: usize) -> i32;
}

/// The size of each live allocation, by its address. Nothing is unmapped while this is locked.
fn live() -> MutexGuard<'static, BTreeMap<usize, usize>> {
    static LIVE: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// It ends as near to the pages behind it as alignment allows. The rest of its own pages must stay poisoned.
pub struct Fenced {
    mapping: usize,
    mapped: usize,
    address: usize,
}

impl Fenced {
    pub fn new(bytes: usize) -> Result<Self> {
        let no_room = || Error::OutOfMemory(format!("the emulated device cannot allocate {bytes} bytes"));
        let padded =
            Some(bytes.max(1)).filter(|&bytes| bytes < 1 << 36).ok_or_else(no_room)?.next_multiple_of(ALIGNMENT);
        let usable = padded.next_multiple_of(PAGE);
        let mapped = usable + 2 * GUARD;
        // SAFETY: a new mapping disturbs nothing.
        let mapping = unsafe { mmap(std::ptr::null_mut(), mapped, 0, MAP_PRIVATE_ANONYMOUS, -1, 0) };
        let mapping = usize::try_from(mapping).map_err(|_| no_room())?;
        let fenced = Self { mapping, mapped, address: mapping + GUARD + usable - padded };
        // SAFETY: the range lies in the new mapping, and is written only once it is writable.
        unsafe {
            if mprotect(mapping + GUARD, usable, PROT_READ_WRITE) != 0 {
                return Err(no_room());
            }
            ((mapping + GUARD) as *mut u8).write_bytes(POISON, usable);
        }
        live().insert(fenced.address, bytes);
        Ok(fenced)
    }
}

impl Memory for Fenced {
    fn address(&self) -> u64 {
        self.address as u64
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        let mut live = live();
        live.remove(&self.address);
        // SAFETY: the mapping is ours.
        unsafe { munmap(self.mapping, self.mapped) };
    }
}

/// Gives `work` the bytes of a region, if one allocation holds them all.
pub fn with_bytes<T>(region: Region, work: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
    let (live, start) = (live(), region.address as usize);
    if region.bytes == 0 {
        return Ok(work(&mut []));
    }
    if live.range(..=start).next_back().is_none_or(|(address, bytes)| start + region.bytes > address + bytes) {
        return Err(Error::Device(format!("{region:?} is not inside a live allocation")));
    }
    // SAFETY: the bytes are mapped while the lock is held, and no kernel runs on memory that is being copied.
    Ok(work(unsafe { std::slice::from_raw_parts_mut(start as *mut u8, region.bytes) }))
}

/// Fails if something has been written beside an allocation that one of these words points into.
pub fn check_margins(words: &[u64]) -> Result<(), String> {
    let live = live();
    for (&address, &bytes) in words.iter().filter_map(|&word| {
        live.range(..=word as usize).next_back().filter(|(address, bytes)| word as usize <= *address + *bytes)
    }) {
        let before = (address - address % PAGE, address % PAGE, "before");
        let behind = (address + bytes, bytes.max(1).next_multiple_of(ALIGNMENT) - bytes, "past the end of");
        for (start, len, place) in [before, behind] {
            // SAFETY: the margins lie in the allocation's own pages, which are mapped while the lock is held.
            if *unsafe { std::slice::from_raw_parts(start as *const u8, len) } != [POISON; PAGE][..len] {
                return Err(format!("a write {place} an allocation of {bytes} bytes"));
            }
        }
    }
    Ok(())
}
