//! Compiles a query ahead of time, to a plan file or to code for people to read or link. It needs no GPU.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use planfuse_compiler::emit;
use planfuse_compiler::facts::Facts;
use planfuse_compiler::kernel::{Kernel, Target};
use planfuse_compiler::node::TableId;

use super::assumptions::Assumptions;
use super::programs::{self, Index, StoredKernel, StoredProgram, decode, encode};
use super::{PlanFile, StoredQuery, container};
use crate::device::interpreter::INTERPRETER;
use crate::device::nvrtc::{Compiled, Nvrtc};
use crate::device::{Compiler, FixedKernels, KernelCache, on_compiler_threads};
use crate::isolate::isolate;
use crate::run::Executor;
use crate::table::{Input, Residence};
use crate::{Diagnostic, Error, Query, Result};

/// A form of code that [`Query::emit`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code<'a> {
    /// CUDA C that needs no header. Compile it with `--device-int128 --fmad=false`.
    Cuda,
    /// For an architecture such as `sm_90`, and later ones.
    Ptx(&'a str),
    /// For an architecture such as `sm_90`.
    Cubin(&'a str),
    /// LLVM IR for this machine's CPU.
    Llvm,
}

impl Query {
    /// Compiles the query for GPU architectures such as `sm_90`. It needs NVRTC, and reads the columns that the query
    /// uses to specialise the kernels for them. Bound parameters are not stored.
    pub fn compile(&self, architectures: &[&str]) -> Result<PlanFile> {
        isolate(|| {
            let query = self.current(None)?;
            let executor = query.executor();
            let architectures = numbered(architectures)?;
            let (mut sections, mut kernels) = (vec![vec![], vec![]], Vec::<([u8; 32], Kernel)>::new());
            let mut add = |section| {
                sections.push(section);
                sections.len() - 1
            };
            let mut programs = vec![];
            for facts in facts_to_compile_for(executor)? {
                let assumptions = assumptions(&facts);
                let is_measured = facts.values().any(|table| table.rows.is_some());
                let typical_rows =
                    facts.values().map(|table| table.typical_rows).sum::<Option<u64>>().filter(|_| !is_measured);
                let physical = executor.fit(facts, Target::Cuda)?;
                let mut position = |kernel: &Kernel| {
                    let digest = programs::digest(kernel);
                    kernels.iter().position(|(known, _)| *known == digest).unwrap_or_else(|| {
                        kernels.push((digest, kernel.clone()));
                        kernels.len() - 1
                    })
                };
                programs.push(StoredProgram {
                    assumptions,
                    typical_rows,
                    kernels: physical.program.launches.iter().map(|launch| position(&launch.kernel)).collect(),
                    program: add(encode(&*physical.program)?),
                    counting: add(encode(&physical.counting()?)?),
                    outline: add(encode(&physical.outline(&query.source.own_rules)?)?),
                });
            }

            let own = kernels.len();
            kernels.extend(FixedKernels::sources().into_iter().map(|kernel| (programs::digest(&kernel), kernel)));
            kernels.push((programs::digest(&INTERPRETER), INTERPRETER.as_ref().clone()));
            // The interpreter's PTX is for every card, so that a plan runs on one that it was not compiled for.
            let nvrtc = Nvrtc::get()?;
            let all =
                numbered(&architectures.values().map(String::as_str).chain(nvrtc.oldest_architecture()).collect_vec())?;
            let targets = |at: usize| if at + 1 == kernels.len() { &all } else { &architectures };
            let jobs = (0..kernels.len()).flat_map(|at| targets(at).values().map(move |name| (at, name))).collect_vec();
            let cache = &executor.engine.kernels;
            let mut compiled =
                on_compiler_threads(&jobs, |&(at, name)| compile_kernel(&kernels[at].1, name, cache))?.into_iter();
            let store = |(at, (digest, _)): (usize, &([u8; 32], _))| {
                let built = targets(at).keys().zip(compiled.by_ref()).collect_vec();
                let cubins = built.iter().map(|(arch, compiled)| (**arch, add(compiled.cubin.clone()))).collect();
                StoredKernel { digest: *digest, cubins, ptx: add(built[0].1.ptx.clone()) }
            };
            let mut kernels = kernels.iter().enumerate().map(store).collect_vec();
            let fixed_kernels = kernels.split_off(own);

            let query = stored_query(&query, architectures.into_values().collect());
            sections[0] = serde_json::to_vec(&query)
                .map_err(|cause| Error::Internal(format!("cannot store a query: {cause}")))?;
            sections[1] = encode(&Index {
                cuda: nvrtc.version.0,
                inputs: programs::inputs(&executor.plan),
                programs,
                kernels,
                fixed_kernels,
            })?;
            PlanFile::from_bytes(container::write(&sections))
        })
    }

    /// The kernels that [`Self::explain`] shows, as one module. The name of the kernel of launch `n` starts with `kn_`.
    pub fn emit(&self, code: Code) -> Result<Vec<u8>> {
        let cuda =
            || Ok::<_, Error>(emit::cuda::module(&self.current(None)?.executor().choose(Target::Cuda, None)?.program));
        let compile = |arch: &str| {
            numbered(&[arch])?;
            let (nvrtc, source) = (Nvrtc::get()?, cuda()?);
            let compile = |source: &String| nvrtc.compile("query.cu", source, &nvrtc.options(arch)?);
            Ok::<_, Error>(on_compiler_threads(&[source], compile)?.swap_remove(0))
        };
        isolate(|| match code {
            Code::Cuda => Ok(cuda()?.into()),
            Code::Ptx(arch) => Ok(compile(arch)?.ptx),
            Code::Cubin(arch) => Ok(compile(arch)?.cubin),
            #[cfg(feature = "cpu")]
            Code::Llvm => {
                Ok(emit::llvm::module(&self.current(None)?.executor().choose(Target::Cpu, None)?.program)?.into())
            }
            #[cfg(not(feature = "cpu"))]
            Code::Llvm => Err(Error::without_llvm()),
        })
    }
}

/// The fixed kernels are the same in every plan, so the process and the disk cache keep them.
fn compile_kernel(kernel: &Kernel, arch: &str, cache: &KernelCache) -> Result<Arc<Compiled>> {
    static FIXED: Mutex<BTreeMap<(String, String), Arc<Compiled>>> = Mutex::new(BTreeMap::new());
    let (nvrtc, key) = (Nvrtc::get()?, (emit::entry_name(kernel), arch.to_owned()));
    if kernel.template.is_none() {
        return nvrtc
            .compile(&format!("{}.cu", key.0), &emit::cuda::source(kernel), &nvrtc.options(arch)?)
            .map(Arc::new);
    }
    if let Some(known) = FIXED.lock().get(&key) {
        return Ok(known.clone());
    }
    let compiled = Arc::new(decode(&cache.read_or_compile(&Compiler::Portable(arch.into()), kernel)?.bytes)?);
    Ok(FIXED.lock().entry(key).or_insert(compiled).clone())
}

/// Each architecture once, by its number. Fails before any slow work if NVRTC does not know one.
fn numbered(architectures: &[&str]) -> Result<BTreeMap<u32, String>> {
    let refuse =
        |problem: String| Error::Invalid(Diagnostic::new(problem).with_help("an H100 is sm_90, and an A100 sm_80"));
    if architectures.is_empty() {
        return Err(refuse("there is no architecture to compile for".into()));
    }
    let number = |name: &&str| {
        let number = name.strip_prefix("sm_").and_then(|digits| digits.parse().ok());
        let number = number.ok_or_else(|| refuse(format!("{name:?} is not an architecture")))?;
        Nvrtc::get()?.options(name).map(|_| (number, name.to_string()))
    };
    architectures.iter().map(number).collect()
}

fn assumptions(facts: &Facts) -> BTreeMap<TableId, Assumptions> {
    facts.iter().map(|(&id, table)| (id, Assumptions::of(table))).collect()
}

/// A table may be resident or streamed when the plan runs, whatever it is now. Facts that promise nothing come last, for
/// a query that could not be planned again for other data: one compiled from schemas alone, or one that cannot be interpreted.
fn facts_to_compile_for(query: &Executor) -> Result<Vec<Facts>> {
    let gather = |residence: Option<Residence>| -> Result<Facts> {
        let facts = |(&id, input): (&TableId, &Input)| {
            let table = input.table.with_residence(residence.unwrap_or(input.table.residence));
            Ok((id, Input { table, ..input.clone() }.facts(None)?))
        };
        query.inputs.iter().map(facts).collect()
    };
    let resident = gather(Some(Residence::Resident))?;
    let general: Facts = resident.iter().map(|(&id, table)| (id, table.as_hints())).collect();
    let mut all: Vec<Facts> = vec![];
    for facts in [resident, gather(Some(Residence::Streamed))?, gather(None)?] {
        if all.iter().chain([&general]).all(|known| assumptions(known) != assumptions(&facts)) {
            all.push(facts);
        }
    }
    let is_measured = all.iter().flat_map(Facts::values).any(|table| table.rows.is_some());
    all.extend((!is_measured || query.plan.cuda_call().is_some()).then_some(general));
    Ok(all)
}

fn stored_query(query: &Query, architectures: Vec<String>) -> StoredQuery {
    let table = |input: &Input| {
        let schema = input.table.schema();
        let fields = input.positions.values().map(|&position| schema.field(position));
        (input.name.clone(), fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect())
    };
    StoredQuery {
        release: env!("CARGO_PKG_VERSION").into(),
        contract: super::contract::CONTRACT,
        architectures,
        tables: query.executor().inputs.values().map(table).collect(),
        parameters: query.parameters.types.clone(),
        source: query.source.as_ref().clone(),
    }
}
