//! The compilers whose output the cache keeps. Neither touches a device, so they can work in the background.

use planfuse_compiler::emit;
use planfuse_compiler::kernel::Kernel;
use sha2::{Digest as _, Sha256};

use super::Digest;
use crate::device::nvrtc::Nvrtc;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Compiler {
    /// For an architecture such as `sm_90`.
    Nvrtc(String),
    /// The same for a plan file, which takes the PTX too.
    Portable(String),
    #[cfg(feature = "cpu")]
    Llvm,
}

/// A kernel as a compiler reads it.
pub(super) struct Source {
    pub text: String,
    /// Covers all that the machine code depends on.
    pub key: Digest,
    /// The name of its files on disk, and the extensions of the source and of the machine code.
    pub stem: String,
    pub extensions: [&'static str; 2],
}

/// The extensions of the files that each compiler reads and writes.
pub(super) const EXTENSIONS: [[&str; 2]; 3] = [["cu", "cubin"], ["cu", "portable"], ["ir", "o"]];

impl Compiler {
    pub(super) fn source(&self, kernel: &Kernel) -> Result<Source> {
        let (text, key, extensions): (String, Digest, _) = match self {
            Self::Nvrtc(arch) | Self::Portable(arch) => {
                let (version, text) = (Nvrtc::get()?.version, emit::cuda::source(kernel));
                let key = Sha256::digest(format!("{version:?} {:?}\n{text}", self.nvrtc_options(kernel, arch)?));
                (text, key.into(), EXTENSIONS[usize::from(matches!(self, Self::Portable(_)))])
            }
            #[cfg(feature = "cpu")]
            Self::Llvm => {
                let key = Sha256::new_with_prefix(emit::llvm::settings()?).chain_update(super::fingerprint(kernel));
                (kernel.to_string(), key.finalize().into(), EXTENSIONS[2])
            }
        };
        let hash: String = key[..12].iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Source { text, key, stem: format!("{}-{hash}", emit::entry_name(kernel)), extensions })
    }

    pub(super) fn compile(&self, kernel: &Kernel, source: &Source) -> Result<Vec<u8>> {
        let nvrtc = |arch| {
            Nvrtc::get()?.compile(&format!("{}.cu", source.stem), &source.text, &self.nvrtc_options(kernel, arch)?)
        };
        match self {
            Self::Nvrtc(arch) => Ok(nvrtc(arch)?.cubin),
            Self::Portable(arch) => postcard::to_stdvec(&nvrtc(arch)?).map_err(Error::internal),
            #[cfg(feature = "cpu")]
            Self::Llvm => Ok(emit::llvm::compile(kernel)?),
        }
    }

    /// With line numbers, profilers can show the source that the cache keeps.
    fn nvrtc_options(&self, kernel: &Kernel, arch: &str) -> Result<Vec<String>> {
        let lines = matches!(self, Self::Nvrtc(_)).then(|| "-lineinfo".into());
        Ok(Nvrtc::get()?.options_for(kernel, arch)?.into_iter().chain(lines).collect())
    }
}
