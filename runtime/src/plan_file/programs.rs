//! The compiled part of a plan file: its programs and kernels, and the choice among them for the tables at hand.
//!
//! 1. A program whose assumptions the tables meet exactly runs as it is.
//! 2. Otherwise the query is planned for these tables. Bases and sizes are arguments, so on similar data that gives
//!    kernels which the file has. Any others are interpreted.
//! 3. If the query was compiled without data or cannot be interpreted, the file has a general program, which assumes
//!    nothing. That runs in place of any interpreted kernels.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use planfuse_compiler::emit;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::node::{Plan, TableId};
use planfuse_compiler::outline::Outline;
use planfuse_compiler::pipeline::Tuning;
use planfuse_compiler::program::Program;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::assumptions::Assumptions;
use super::{PlanFile, container};
use crate::device::interpreter::INTERPRETER;
use crate::device::{Images, KernelCache, Loaded, Queue};
use crate::profiling::nvtx_range;
use crate::run::{Executor, PhysicalPlan, Precompiled, PrecompiledProgram};
use crate::{Error, Query, Result};

/// Kernels are trees, and serde recurses. Only the pages that it touches cost anything.
const STACK_BYTES: usize = 256 << 20;

/// The second section. Fields that name sections hold their numbers.
#[derive(Serialize, Deserialize)]
pub(super) struct Index {
    /// The major version of the NVRTC that compiled the kernels.
    pub cuda: i32,
    /// The columns that the programs may read. A release that numbers or prunes them otherwise cannot use them.
    pub inputs: Inputs,
    /// If there is a general program, it is the last.
    pub programs: Vec<StoredProgram>,
    pub kernels: Vec<StoredKernel>,
    /// The kernels that depend on no query: those of `FixedKernel` in its order, and then the interpreter.
    pub fixed_kernels: Vec<StoredKernel>,
}

pub(super) type Inputs = BTreeMap<TableId, (String, BTreeSet<usize>)>;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredProgram {
    pub assumptions: BTreeMap<TableId, Assumptions>,
    /// The rows of all tables, if the sizes of state were guessed from them.
    pub typical_rows: Option<u64>,
    /// For each launch, a position in [`Index::kernels`].
    pub kernels: Vec<usize>,
    pub program: usize,
    pub counting: usize,
    pub outline: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredKernel {
    /// The SHA-256 of its CUDA C.
    pub digest: [u8; 32],
    /// The architecture and the section of each cubin. The oldest architecture is first.
    pub cubins: Vec<(u32, usize)>,
    pub ptx: usize,
}

pub(super) fn inputs(plan: &Plan) -> Inputs {
    plan.scanned_fields().into_iter().map(|(id, fields)| (id, (plan.dag[id].name.clone(), fields))).collect()
}

pub(super) fn digest(kernel: &Kernel) -> [u8; 32] {
    Sha256::digest(emit::cuda::source(kernel)).into()
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let encoded = stacker::grow(STACK_BYTES, || postcard::to_stdvec(value));
    encoded.map_err(|cause| Error::Internal(format!("cannot store a program: {cause}")))
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = stacker::grow(STACK_BYTES, || postcard::from_bytes(bytes));
    decoded.map_err(|cause| Error::Plan(format!("the plan file's program is damaged: {cause}")))
}

/// Where a chosen program's kernels are in its file.
struct Chosen {
    file: PlanFile,
    /// Nothing if the program was planned for the tables at hand.
    position: Option<usize>,
    /// For each launch, a position in [`Index::kernels`], if the file has its kernel.
    kernels: Vec<Option<usize>>,
    /// If this is not a specialised program that the file has in full: why none of those fits.
    misfit: Option<String>,
}

impl PlanFile {
    /// Its programs, or why they cannot be used. `normal` is this release's form of the file's query.
    pub(crate) fn precompiled(self, normal: &Plan) -> Result<Arc<dyn Precompiled>, String> {
        let is_usable = self.index().is_ok_and(|index| index.inputs == inputs(normal));
        if is_usable { Ok(Arc::new(self)) } else { Err(self.why_outdated()) }
    }

    fn index(&self) -> Result<&Index> {
        self.0.index.as_ref().ok_or_else(|| Error::Plan(self.why_outdated()))
    }

    /// The first stored program, for explaining the file without any tables.
    pub(crate) fn first_program(&self) -> Result<(Program, Outline, String)> {
        let stored = self.0.index.as_ref().and_then(|index| index.programs.first());
        let stored =
            stored.ok_or_else(|| Error::Plan(format!("{}; give its tables to see more", self.why_outdated())))?;
        Ok((decode(self.section(stored.program)?)?, decode(self.section(stored.outline)?)?, stored.describe()))
    }

    fn stored(&self, position: usize, assumed: Facts, misfit: Option<String>) -> Result<PhysicalPlan> {
        let stored = &self.index()?.programs[position];
        let program = Arc::new(decode(self.section(stored.program)?)?);
        let chosen = Chosen {
            file: self.clone(),
            position: Some(position),
            kernels: stored.kernels.iter().copied().map(Some).collect(),
            misfit,
        };
        Ok(PhysicalPlan {
            program,
            assumed,
            stored: Some(Box::new(chosen)),
            tuning: Tuning::default(),
            optimized: None,
        })
    }

    fn images<'k>(&'k self, kernels: impl Iterator<Item = (&'k Kernel, &'k StoredKernel)>) -> Result<Vec<Images<'k>>> {
        let images = |(kernel, StoredKernel { cubins, ptx, .. }): (_, &StoredKernel)| {
            let cubins = cubins.iter().map(|&(arch, section)| Ok::<_, Error>((arch, self.section(section)?)));
            Ok(Images { kernel, cuda: self.index()?.cuda, cubins: cubins.try_collect()?, ptx: self.section(*ptx)? })
        };
        kernels.map(images).collect()
    }
}

impl Precompiled for PlanFile {
    fn choose(&self, query: &Executor, facts: Facts) -> Result<PhysicalPlan> {
        let check = |stored: &StoredProgram| -> Result<Facts, String> {
            let table = |(&id, it): (&TableId, &Assumptions)| Ok((id, it.check(&facts[&id], &query.plan.dag[id])?));
            stored.assumptions.iter().map(table).collect()
        };
        let index = self.index()?;
        let (general, mut misfit) = (index.programs.iter().position(StoredProgram::is_general), None);
        // A measured program may be what has just run out of memory.
        let is_frugal = query.is_frugal();
        for (position, stored) in index.programs.iter().enumerate().filter(|(_, it)| !it.is_general()) {
            let suits_residence = stored.assumptions.iter().all(|(id, it)| it.resident == facts[id].resident);
            match check(stored) {
                Ok(_) if is_frugal && stored.is_measured() => misfit = Some("there is too little memory".into()),
                Ok(assumed) => return self.stored(position, assumed, None),
                Err(why) if suits_residence || misfit.is_none() => misfit = Some(why),
                Err(_) => {}
            }
        }
        if index.programs.iter().any(StoredProgram::is_measured) {
            let fitted = query.fit(facts.clone(), Target::Cuda)?;
            let find = |digest| index.kernels.iter().position(|stored| stored.digest == digest);
            let kernels = fitted.program.launches.iter().map(|launch| find(digest(&launch.kernel))).collect_vec();
            let is_whole = !kernels.contains(&None);
            if is_whole || general.is_none() {
                let chosen =
                    Chosen { file: self.clone(), position: None, kernels, misfit: misfit.filter(|_| !is_whole) };
                return Ok(PhysicalPlan { stored: Some(Box::new(chosen)), ..fitted });
            }
        }
        let general = general.ok_or_else(|| Error::Plan("the plan file has no program".into()))?;
        self.stored(general, check(&index.programs[general]).map_err(Error::Plan)?, misfit)
    }

    fn load_interpreter(&self, queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Loaded>> {
        queue.load_images(&self.images([&**INTERPRETER].into_iter().zip(self.index()?.fixed_kernels.last()))?, cache)
    }

    fn load_fixed_kernels(&self, sources: &[Kernel], queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Loaded>> {
        queue.load_images(&self.images(sources.iter().zip(&self.index()?.fixed_kernels))?, cache)
    }
}

impl Chosen {
    fn program(&self) -> Result<&StoredProgram> {
        let programs = &self.file.index()?.programs;
        self.position.and_then(|at| programs.get(at)).ok_or_else(|| Error::internal("a program has no plan"))
    }
}

impl PrecompiledProgram for Chosen {
    fn load(&self, program: &Program, queue: &dyn Queue, cache: &KernelCache) -> Result<Vec<Option<Loaded>>> {
        let (_range, index) = (nvtx_range("load kernels"), self.file.index()?);
        let stored = program.launches.iter().zip(&self.kernels);
        let stored = stored.filter_map(|(launch, &position)| Some((&launch.kernel, &index.kernels[position?])));
        let mut loaded = queue.load_images(&self.file.images(stored)?, cache)?.into_iter();
        Ok(self.kernels.iter().map(|position| position.and_then(|_| loaded.next())).collect())
    }

    fn typical_rows(&self) -> Option<u64> {
        self.program().ok()?.typical_rows
    }

    fn outline(&self) -> Result<Outline> {
        decode(self.file.section(self.program()?.outline)?)
    }

    fn counting(&self) -> Result<Program> {
        decode(self.file.section(self.program()?.counting)?)
    }

    fn shortfall(&self) -> Option<String> {
        let why = self.misfit.as_ref()?;
        let remedy = match self.position {
            Some(_) => "runs its general program, which is slower",
            None => "lacks some kernels, which are interpreted until NVRTC has compiled them",
        };
        Some(format!("the plan {remedy}, because {why}; compile it against this data"))
    }

    fn describe(&self) -> String {
        match self.program() {
            Ok(stored) => stored.describe(),
            Err(_) if self.kernels.contains(&None) => "planned again for these tables, with new kernels".into(),
            Err(_) => "specialised kernels, fitted to these tables".into(),
        }
    }
}

impl StoredProgram {
    fn is_measured(&self) -> bool {
        self.assumptions.values().any(|table| table.rows.is_some())
    }

    fn is_general(&self) -> bool {
        !self.is_measured()
            && !self.assumptions.values().flat_map(|table| table.columns.values()).any(|it| it.never_null)
    }

    fn describe(&self) -> String {
        let measured = self.assumptions.values().filter(|table| table.rows.is_some());
        match measured.map(|table| table.resident).all_equal_value() {
            Ok(true) => "specialised for resident tables",
            Ok(false) => "specialised for streamed tables",
            Err(_) if self.is_measured() => "specialised for resident and streamed tables",
            Err(_) if self.is_general() => "general",
            Err(_) => "specialised for the NOT NULL columns",
        }
        .into()
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.programs
            .iter()
            .try_for_each(|it| writeln!(f, "program of {} kernels: {}", it.kernels.len(), it.describe()))
    }
}

/// Which of its plan file's programs a query runs on a GPU, or nothing if it is compiled afresh.
pub fn program_for(query: &Query) -> Result<Option<String>> {
    Ok(query.executor().choose(Target::Cuda, None)?.stored.map(|it| it.describe()))
}

/// The file as a release with another contract would have written it.
pub fn with_other_contract(file: &PlanFile) -> Result<PlanFile> {
    let query = String::from_utf8_lossy(file.section(0)?);
    let query = query.replacen(&format!(r#""contract":{},"#, file.0.query.contract), r#""contract":0,"#, 1);
    PlanFile::from_bytes(container::write(&[query.into(), b"a build that only that release can read".into()]))
}
