//! Finds and calls NVRTC, which compiles CUDA C without a GPU.
//!
//! cudarc's binding looks only on the loader's path and panics when it finds nothing, so this one is our own.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use itertools::Itertools;
use libloading::Library;
use parking_lot::Mutex;
use planfuse_compiler::emit::bytecode::cuda::INTERPRETER_NAME;
use planfuse_compiler::emit::cuda::USER_CODE;
use planfuse_compiler::kernel::Kernel;

use super::cache::{path_from_environment, user_folder};
use crate::{Diagnostic, Error, Result};

/// Kernels use the memory model that came with it.
pub const OLDEST_ARCHITECTURE: u32 = 70;
const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
/// Where a toolkit or a wheel keeps its libraries.
const SUBFOLDERS: [&str; 5] = ["", "lib64", "lib", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// The folders that the application has named.
pub static BUNDLES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

type Program = *mut c_void;
type Strings = *const *const c_char;
/// The two calls that yield one of a program's outputs: its size, then its bytes.
type Output = (unsafe extern "C" fn(Program, *mut usize) -> c_int, unsafe extern "C" fn(Program, *mut u8) -> c_int);

/// One of NVIDIA's wheels of NVRTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wheel {
    /// NVRTC 12.9, whose code runs under drivers for CUDA 12 and 13.
    Cuda12,
    Cuda13,
}

impl Wheel {
    /// The wheel that compiles for an architecture, such as 120, if there may be one.
    pub fn for_architecture(arch: u32) -> Option<Self> {
        match arch {
            70 | 72 | 75 | 80 | 86 | 87 | 89 | 90 | 100 | 101 | 103 | 120 | 121 => Some(Self::Cuda12),
            88 | 104.. => Some(Self::Cuda13),
            _ => None,
        }
    }

    /// A shell command that installs it, and puts it before any other NVRTC.
    pub fn install_command(self) -> String {
        let (requirement, folder) = match self {
            Self::Cuda12 => ("nvidia-cuda-nvrtc-cu12==12.9.*", "nvrtc-12"),
            Self::Cuda13 => ("nvidia-cuda-nvrtc==13.*", "nvrtc"),
        };
        let folder = user_folder().unwrap_or_default().join(folder).to_string_lossy().replace('\'', r"'\''");
        format!(
            "python3 -m pip install --upgrade --target '{folder}' '{requirement}' && export PLANFUSE_NVRTC='{folder}'"
        )
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct Compiled {
    pub cubin: Vec<u8>,
    pub ptx: Vec<u8>,
}

pub struct Nvrtc {
    /// Major and minor.
    pub version: (c_int, c_int),
    /// The library's path, as it was given to the dynamic loader.
    pub file: PathBuf,
    architectures: Vec<String>,
    create: unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Strings) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    log: Output,
    cubin: Output,
    ptx: Output,
    _libraries: Vec<Library>,
}

static NVRTC: OnceLock<Result<Nvrtc, String>> = OnceLock::new();

impl Nvrtc {
    pub fn get() -> Result<&'static Self> {
        let found = NVRTC.get_or_init(|| Self::find(path_from_environment("PLANFUSE_NVRTC")));
        found.as_ref().map_err(|cause| Error::Unavailable(cause.clone()))
    }

    /// Whether [`Self::get`] would succeed at once.
    pub fn is_loaded() -> bool {
        NVRTC.get().is_some_and(Result::is_ok)
    }

    fn find(chosen: Option<PathBuf>) -> Result<Self, String> {
        if let Some(chosen) = chosen {
            let file = if chosen.is_file() { Some(chosen.clone()) } else { files_in(&chosen).into_iter().next() };
            let opened = file.ok_or("there is no libnvrtc there".into()).and_then(|file| {
                // A bare file name would be looked up on the loader's path.
                Self::open(&std::path::absolute(file).map_err(|cause| cause.to_string())?)
            });
            return opened.map_err(|cause| format!("PLANFUSE_NVRTC is {}, but {cause}", chosen.display()));
        }
        let wheel = user_folder().map(|folder| folder.join("nvrtc"));
        let roots = [path_from_environment("CUDA_HOME"), Some("/usr/local/cuda".into()), wheel];
        let installed = roots.iter().flatten().flat_map(|root| files_in(root));
        let mut refusals = String::new();
        let bundled = BUNDLES.lock().iter().flat_map(|root| files_in(root)).collect_vec();
        for file in bundled.into_iter().chain(NAMES.iter().map(PathBuf::from)).chain(installed) {
            match Self::open(&file) {
                Ok(nvrtc) => return Ok(nvrtc),
                Err(cause) if file.is_file() => refusals += &format!(" ({cause})"),
                Err(_) => {}
            }
        }
        let roots = roots.iter().flatten().map(|root| root.display()).join(", ");
        Err(format!(
            "NVRTC 12 or later is not on the loader's path or in {roots}{refusals}; \
             run scripts/setup, install planfuse[cuda13] with pip, or set PLANFUSE_NVRTC to the folder that holds libnvrtc.so"
        ))
    }

    fn open(file: &Path) -> Result<Self, String> {
        // NVRTC opens its built-ins by name, which finds them only if they are on the loader's path or loaded already.
        let siblings = file.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let builtins =
            siblings.filter(|entry| entry.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."));
        // SAFETY: these are NVIDIA's libraries, or what the user names as such, and loading them has no conditions.
        let mut libraries = builtins.filter_map(|entry| unsafe { Library::new(entry.path()) }.ok()).collect_vec();
        // SAFETY: as above.
        let library = unsafe { Library::new(file) }.map_err(|cause| {
            let detail = std::error::Error::source(&cause).map_or(cause.to_string(), ToString::to_string);
            format!("{} cannot be loaded: {detail}", file.display())
        })?;
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each use has the type that nvrtc.h declares, and `_libraries` keeps the code loaded.
                *unsafe { library.get($name) }.map_err(|_| format!("{} lacks {}", file.display(), $name))?
            };
        }
        let version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int = function!("nvrtcVersion");
        let count: unsafe extern "C" fn(*mut c_int) -> c_int = function!("nvrtcGetNumSupportedArchs");
        let list: unsafe extern "C" fn(*mut c_int) -> c_int = function!("nvrtcGetSupportedArchs");
        let (mut major, mut minor, mut len, mut architectures) = (0, 0, 0, Vec::new());
        // SAFETY: each pointer has room for what the call writes.
        unsafe {
            version(&mut major, &mut minor);
            count(&mut len);
            architectures.resize(len.max(1) as usize, 0);
            list(architectures.as_mut_ptr());
        }
        if major < 12 {
            return Err(format!("{} is NVRTC {major}.{minor}, older than 12.0", file.display()));
        }
        let usable = architectures.iter().filter(|&&arch| arch >= OLDEST_ARCHITECTURE as c_int);
        Ok(Self {
            version: (major, minor),
            file: file.into(),
            architectures: usable.map(|arch| format!("sm_{arch}")).collect(),
            create: function!("nvrtcCreateProgram"),
            compile: function!("nvrtcCompileProgram"),
            destroy: function!("nvrtcDestroyProgram"),
            log: (function!("nvrtcGetProgramLogSize"), function!("nvrtcGetProgramLog")),
            cubin: (function!("nvrtcGetCUBINSize"), function!("nvrtcGetCUBIN")),
            ptx: (function!("nvrtcGetPTXSize"), function!("nvrtcGetPTX")),
            _libraries: {
                libraries.push(library);
                libraries
            },
        })
    }

    /// The oldest architecture that it compiles for and that kernels run on.
    pub fn oldest_architecture(&self) -> Option<&str> {
        self.architectures.first().map(String::as_str)
    }

    /// Fails if this NVRTC does not know the architecture.
    pub fn options(&self, arch: &str) -> Result<Vec<String>> {
        if !self.architectures.iter().any(|known| known == arch) {
            let ((major, minor), known) = (self.version, self.architectures.join(", "));
            let wheel = arch.strip_prefix("sm_").and_then(|digits| Wheel::for_architecture(digits.parse().ok()?));
            let remedy =
                wheel.map(|it| format!("; install one that does: {}", it.install_command())).unwrap_or_default();
            let message = format!("NVRTC {major}.{minor} compiles for {known}, but not for {arch}{remedy}");
            return Err(Error::Unavailable(message));
        }
        let mut options = vec![format!("--gpu-architecture={arch}")];
        options.extend(["--std=c++17", "--device-int128", "--fmad=false", "-w"].map(String::from));
        // Leaves out the declarations of textures and of the runtime, which take time to parse.
        options.extend((self.version >= (12, 4)).then(|| "--minimal".into()));
        // Its own cache repeats ours, serves one thread at a time, and would have background threads call the driver.
        options.extend((self.version >= (12, 9)).then(|| "--no-cache".into()));
        Ok(options)
    }

    /// As [`Self::options`], with those that one kernel needs.
    pub fn options_for(&self, kernel: &Kernel, arch: &str) -> Result<Vec<String>> {
        // NVRTC would find each of the interpreter's instructions by a binary search.
        let needs_tables = kernel.entry.name == INTERPRETER_NAME && self.version >= (12, 4);
        Ok(self.options(arch)?.into_iter().chain(needs_tables.then(|| "--jump-table-density=50".into())).collect())
    }

    pub fn compile(&self, name: &str, source: &str, options: &[String]) -> Result<Compiled> {
        let has_user_code = source.contains(USER_CODE);
        let failure = |cause: &str| Error::Internal(format!("NVRTC cannot compile {name}: {cause}"));
        let text = |text: &str| CString::new(text).map_err(|_| failure("it holds a NUL"));
        let (c_name, source) = (text(name)?, text(source)?);
        let options: Vec<CString> = options.iter().map(|option| text(option)).try_collect()?;
        let options = options.iter().map(|option| option.as_ptr()).collect_vec();
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, and the program is used only between its creation and destruction.
        let (status, output, ptx) = unsafe {
            if (self.create)(&mut program, source.as_ptr(), c_name.as_ptr(), 0, null(), null()) != 0 {
                return Err(failure("it cannot create a program"));
            }
            let status = (self.compile)(program, options.len() as c_int, options.as_ptr());
            let output = read(program, if status == 0 { self.cubin } else { self.log });
            let ptx = if status == 0 { read(program, self.ptx) } else { None };
            (self.destroy)(&mut program);
            (status, output, ptx)
        };
        if status == 0 {
            let both = output.filter(|cubin| !cubin.is_empty()).zip(ptx);
            let (cubin, mut ptx) = both.ok_or_else(|| failure("it yields no code"))?;
            ptx.pop_if(|last| *last == 0);
            return Ok(Compiled { cubin, ptx });
        }
        let log = String::from_utf8_lossy(&output.unwrap_or_default()).trim_end_matches(['\0', '\n']).to_owned();
        Err(match status {
            1 => Error::OutOfMemory(format!("NVRTC ran out of memory compiling {name}")),
            7 => Error::Unavailable(format!("NVRTC lacks its library of built-ins: {log}")),
            6 if has_user_code => {
                Error::Invalid(Diagnostic::new(format!("a function in CUDA C does not compile:\n{log}")))
            }
            _ => failure(&format!("status {status}\n{log}")),
        })
    }
}

/// # Safety
/// `program` is live.
unsafe fn read(program: Program, (size, fetch): Output) -> Option<Vec<u8>> {
    let mut len = 0;
    // SAFETY: the program is live.
    let mut bytes = (unsafe { size(program, &mut len) } == 0).then(|| vec![0; len])?;
    // SAFETY: the buffer has the size that NVRTC asked for.
    (len == 0 || unsafe { fetch(program, bytes.as_mut_ptr()) } == 0).then_some(bytes)
}

fn files_in(root: &Path) -> Vec<PathBuf> {
    let files = SUBFOLDERS.iter().cartesian_product(NAMES).map(|(folder, name)| root.join(folder).join(name));
    files.filter(|file| file.is_file()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_architecture_is_answered_with_the_nvrtc_to_install() {
        let Ok(mut nvrtc) = Nvrtc::find(path_from_environment("PLANFUSE_NVRTC")) else { return };
        nvrtc.architectures = vec!["sm_90".into()];
        let refusal = |arch| nvrtc.options(arch).unwrap_err().to_string();
        for (arch, wheel) in [("sm_70", "-cu12==12.9.*"), ("sm_120", "-cu12==12.9.*"), ("sm_110", "nvrtc==13.*")] {
            assert!(refusal(arch).contains("pip install") && refusal(arch).contains(wheel), "{}", refusal(arch));
        }
        assert!(refusal("sm_35").ends_with("but not for sm_35"), "{}", refusal("sm_35"));
    }

    #[test]
    fn a_wrong_choice_is_reported_and_not_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let refusal = || Nvrtc::find(Some(folder.path().into())).err().unwrap();
        assert!(refusal().contains("there is no libnvrtc there"), "{}", refusal());
        fs::write(folder.path().join("libnvrtc.so.13"), "not a library").unwrap();
        assert!(refusal().contains("libnvrtc.so.13 cannot be loaded"), "{}", refusal());
    }
}
