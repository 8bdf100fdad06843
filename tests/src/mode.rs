//! Ways to set up a session, which between them take a few rows down every path that lowering has.

use planfuse::internals::{Budget, Stress, Tier, Tuning, with_stress};
use planfuse::{Session, Table};

use crate::{Strings, TestDevice};

/// A row or two count as large, so every operator is exchanged.
const FEW_ROWS: Budget = Budget { bytes: 40, workers: 1, most_partitions: 3 };

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    pub name: &'static str,
    pub resident: bool,
    pub stress: Stress,
    pub strings: Strings,
    /// Tables are files of a few small row groups, in place of batches.
    pub parquet: bool,
}

impl Mode {
    pub fn all() -> [Self; 11] {
        let mode = |name, resident, strings, stress| Self { name, resident, stress, strings, parquet: false };
        let (plain, usual) = (Stress::default(), Tuning::default());
        let tuned = |tuning| Stress { tuning, ..plain };
        let undersized = tuned(Tuning { size_estimate: Some(0.0), ..usual });
        let large = tuned(Tuning { large_scans: true, large_sorts: true, ..usual });
        [
            mode("streamed", false, Strings::Dictionary, plain),
            mode("resident", true, Strings::Large, Stress { tier: Tier::Compiled, ..plain }),
            mode(
                "chunks",
                false,
                Strings::View,
                Stress { chunk_rows: Some(7), scan_bytes: Some(1), separate_allocations: true, ..undersized },
            ),
            mode("large_scans", true, Strings::Dictionary, Stress { tier: Tier::Compiled, ..large }),
            mode("interpreted", true, Strings::View, Stress { tier: Tier::Interpreted, ..large }),
            mode(
                "alternating",
                false,
                Strings::Plain,
                Stress { tier: Tier::Alternating, chunk_rows: Some(7), ..plain },
            ),
            mode(
                "collisions",
                true,
                Strings::Plain,
                tuned(Tuning { colliding_hashes: true, sparse_keys: true, ..usual }),
            ),
            mode("unoptimised", false, Strings::Plain, Stress { skip_optimizer: true, ..plain }),
            Self { parquet: true, ..mode("parquet", false, Strings::Plain, Stress { scan_bytes: Some(400), ..plain }) },
            mode("partitioned", false, Strings::View, Stress { partitions: Some(FEW_ROWS), ..plain }),
            // What the general program of a plan file is.
            mode("general", true, Strings::View, Stress { without_facts: true, ..plain }),
        ]
    }

    /// # Panics
    /// If there is no such mode.
    pub fn named(name: &str) -> Self {
        Self::all().into_iter().find(|mode| mode.name == name).expect("the name of a mode")
    }

    /// Emulation is slow, so it gets only the modes that make kernels of their own.
    pub fn for_device(device: &TestDevice) -> Vec<Self> {
        match device.name {
            "emulated" => ["chunks", "large_scans", "collisions", "interpreted"].map(Self::named).into(),
            // So few rows would never wait for NVRTC.
            "cuda" => Self::all().map(|mode| if mode.name == "streamed" { mode } else { mode.compiled() }).into(),
            _ => Self::all().into(),
        }
    }

    /// The same mode, in which every run waits for its kernels unless it is meant to interpret them.
    pub fn compiled(mut self) -> Self {
        if self.stress.tier == Tier::Adaptive {
            self.stress.tier = Tier::Compiled;
        }
        self
    }

    /// For thousands of rows, on which tiny chunks and four hash values would take minutes.
    pub fn for_many_rows(mut self) -> Self {
        self.stress.chunk_rows = self.stress.chunk_rows.map(|_| 4999);
        self.stress.tuning.colliding_hashes = false;
        self
    }

    /// A session that keeps nothing on disk, and reads its files in every run.
    pub fn session(&self) -> Session {
        with_stress(Session::builder().kernel_cache(None).column_cache(false), self.stress).build()
    }

    pub fn register(&self, session: &Session, name: &str, table: impl Into<Table>) -> planfuse::Result<()> {
        session.register(name, table)?;
        if self.resident { session.keep_resident(name) } else { Ok(()) }
    }
}
