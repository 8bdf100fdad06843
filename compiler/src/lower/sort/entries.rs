//! What a sort moves about in place of rows: entries, each a prefix and the position of its row.

use crate::Result;
use crate::kernel::{Build, Expr, Prim, Space, Target};
use crate::lower::context::{Context, Lane, Region, WriteBuffer, share_out};
use crate::program::Work;

/// The prefix, and then the row's position unless the prefix says all that is needed of the row.
#[derive(Clone)]
pub struct Entry(pub Vec<Expr>);

impl Entry {
    pub fn prefix(&self) -> &Expr {
        &self.0[0]
    }

    pub fn row(&self) -> Expr {
        self.0.get(1).cloned().unwrap_or(Expr::zero(Prim::U32))
    }
}

/// Lanes of entries. The region's counter says how many there are.
#[derive(Clone)]
pub struct Entries {
    pub region: Region,
    lanes: Vec<Lane>,
}

/// Pointers to entries, in any kind of memory.
pub struct EntryArrays(pub Vec<Expr>);

const PARTS: [&str; 2] = ["prefix", "row"];

impl Entries {
    pub fn new(k: &mut Context, region: Region, prims: &[Prim]) -> Self {
        let names = ["prefixes", "order"];
        Self { region, lanes: prims.iter().zip(names).map(|(&prim, name)| k.add_lane(region, name, prim)).collect() }
    }

    pub fn prims(&self) -> Vec<Prim> {
        self.lanes.iter().map(|lane| lane.prim).collect()
    }

    pub fn arrays(&self, k: &mut Context) -> EntryArrays {
        EntryArrays(self.lanes.iter().map(|lane| k.pointer(lane)).collect())
    }

    pub fn arrays_mut(&self, k: &mut Context) -> EntryArrays {
        EntryArrays(self.lanes.iter().map(|lane| k.pointer_mut(lane)).collect())
    }

    /// Only the prefixes, for a kernel that needs no more.
    pub fn prefixes(&self, k: &mut Context) -> Expr {
        k.pointer(&self.lanes[0])
    }

    /// Ends the kernel being built with a loop that runs `body` on each entry.
    pub fn launch_on_each(
        &self,
        k: &mut Context,
        pipeline: usize,
        name: &str,
        body: impl FnOnce(&mut Context, Entry),
    ) -> Result<()> {
        let (threads, share) = if k.target == Target::Cuda { (256, 1) } else { (1, 1 << 16) };
        let (count, arrays) = (k.filled(self.region), self.arrays(k));
        share_out(k, &count, threads, share, |k, at| {
            let entry = arrays.get(k, &at);
            body(k, entry);
        });
        k.launch(pipeline, name, threads, Work::Capacity(self.region.id, 1), (threads * share).into())
    }

    pub fn gathered(&self, k: &mut Context) -> WriteBuffer {
        WriteBuffer::new(k, self.region, self.lanes.iter().map(|lane| (lane.clone(), 1)).collect())
    }

    /// Room for `len` such entries in a thread or a block.
    pub fn scratch(&self, k: &mut Context, name: &str, len: u32, space: Space) -> EntryArrays {
        let array = |lane: &Lane| k.array(&format!("{name}_{}", lane.name), lane.prim, len, space);
        EntryArrays(self.lanes.iter().map(array).collect())
    }
}

impl EntryArrays {
    pub fn get(&self, k: &mut Context, at: &Expr) -> Entry {
        Entry(self.0.iter().zip(PARTS).map(|(array, name)| k.bind(name, array.at(at))).collect())
    }

    pub fn put(&self, k: &mut Context, at: &Expr, entry: &Entry) {
        self.0.iter().zip(&entry.0).for_each(|(array, part)| k.store(array, at, part.to(array.prim())));
    }

    pub fn copy(&self, k: &mut Context, at: &Expr, from: &Self, from_at: &Expr) {
        let entry = from.get(k, from_at);
        self.put(k, at, &entry);
    }

    pub fn offset(&self, k: &mut Context, name: &str, by: &Expr) -> Self {
        Self(self.0.iter().map(|array| k.bind(name, array.offset(by))).collect())
    }
}
