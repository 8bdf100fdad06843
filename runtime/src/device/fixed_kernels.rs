//! The kernels that depend on no query. They decode and measure columns, and are written in `codegen_templates/scan`.

use planfuse_compiler::kernel::Kernel;

use crate::Result;
use crate::device::{Interrupt, KernelCache, Loaded, Queue};

#[derive(Clone, Copy)]
pub(crate) enum FixedKernel {
    DecodeEntropy,
    Decompress,
    Decode,
    AssembleNested,
    SurveyText,
    DecodeText,
    CopyCells,
    MeasureNumbers,
    CountDistinct,
    MeasureStrings,
    JoinStrings,
    ImportCells,
}

/// The fixed kernels as loaded on one device, in the order of [`FixedKernel`].
pub(crate) struct FixedKernels {
    /// How many of the first were left out.
    skipped: usize,
    loaded: Vec<Loaded>,
}

impl FixedKernels {
    pub fn all(loaded: Vec<Loaded>) -> Self {
        Self { skipped: 0, loaded }
    }

    /// Without the decoders, which are slow to compile.
    pub fn for_measuring(queue: &dyn Queue, cache: &KernelCache) -> Result<Self> {
        let loaded = queue.load(&Self::measuring_sources().iter().collect::<Vec<_>>(), cache)?;
        Ok(Self { skipped: FixedKernel::CopyCells as usize, loaded })
    }

    pub fn measuring_sources() -> Vec<Kernel> {
        Self::sources().split_off(FixedKernel::CopyCells as usize)
    }

    pub fn sources() -> Vec<Kernel> {
        // Each has its number of parameters, and its threads in a block.
        macro_rules! kernel {
            ($name:literal, $params:literal, $threads:literal: $($file:literal)*) => {{
                let template = concat!(
                    include_str!("../../../codegen_templates/scan/block.cuh"),
                    $("\n", include_str!(concat!("../../../codegen_templates/scan/", $file))),*
                );
                Kernel::from_template($name, $params, $threads, template.into())
            }};
        }
        vec![
            kernel!("decode_entropy", 2, 32: "zstd.cuh" "decode_entropy.cu"),
            kernel!("decompress_pages", 3, 256: "chains.cuh" "copies.cuh" "zstd.cuh" "decompress.cu"),
            kernel!("decode_pages", 5, 256: "chains.cuh" "integers.cuh" "page.cuh" "strings.cuh" "decode.cu"),
            kernel!("assemble_nested", 4, 256: "assemble_nested.cu"),
            kernel!("survey_text", 4, 256: "text_rows.cuh" "text_values.cuh" "survey_text.cu"),
            kernel!("decode_text", 5, 256: "text_rows.cuh" "text_values.cuh" "decode_text.cu"),
            kernel!("copy_cells", 9, 256: "copy_cells.cu"),
            kernel!("measure_numbers", 6, 256: "measure.cuh" "measure_numbers.cu"),
            kernel!("count_distinct", 7, 256: "measure.cuh" "count_distinct.cu"),
            kernel!("measure_strings", 10, 256: "measure.cuh" "measure_strings.cu"),
            kernel!("join_strings", 7, 256: "measure.cuh" "join_strings.cu"),
            kernel!("import_cells", 4, 256: "../exchange/import_cells.cu"),
        ]
    }

    /// Does nothing if there are no blocks.
    pub fn launch(&self, kernel: FixedKernel, blocks: u64, arguments: &[u64], queue: &dyn Queue) -> Result<()> {
        let kernel = &self.loaded[kernel as usize - self.skipped];
        if blocks == 0 { Ok(()) } else { queue.launch(kernel, blocks, arguments, &Interrupt::NEVER) }
    }
}
