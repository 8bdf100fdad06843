//! What every kernel is built with: memory, scratch space for strings, and cancellation.

mod append;
mod cancel;
mod memory;
mod prefix_sums;
mod scratch;

pub use self::append::{Reservation, WriteBuffer};
pub use self::cancel::{BYTES_PER_POLL, Poll, reads_cancelled};
pub use self::memory::{Arena, Lane, Region, Tile};
pub use self::prefix_sums::{running_sums, sum_over_block};
pub use self::scratch::Scratch;
