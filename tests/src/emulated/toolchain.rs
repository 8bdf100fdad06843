//! Compiles CUDA C for the host with g++, and keeps the shared objects on disk by the hash of their source.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LOCAL, RTLD_NOW};
use planfuse_compiler::emit::{self, cuda::MOST_PARAMS};
use planfuse_compiler::kernel::Kernel;
use tempfile::NamedTempFile;

const SHIM: &str = include_str!("shim.h");
const RUNTIME: &str = include_str!("runtime.cpp");

/// The runtime tells call sites apart by their frames, and jumps between stacks.
const COMMON_FLAGS: &str = "-x c++ -std=c++17 -shared -fPIC -pipe -w -fno-exceptions -fno-omit-frame-pointer \
    -fno-optimize-sibling-calls -fcf-protection=none -fno-stack-protector -U_FORTIFY_SOURCE";
const RUNTIME_FLAGS: &str = "-O2 -Wl,-z,nodelete";
/// The runtime handles what the sanitizer finds, and the process already holds the libraries that kernels call.
const KERNEL_FLAGS: &str = "-O0 -nostdlib -fvisibility=hidden -fno-asynchronous-unwind-tables -ffp-contract=off \
    -fwrapv -fsanitize=alignment,bounds -fno-sanitize-recover=all -ftrivial-auto-var-init=pattern";

pub struct Toolchain {
    pub folder: PathBuf,
    pub runtime: Library,
}

impl Toolchain {
    pub fn get() -> Result<&'static Self, String> {
        static TOOLCHAIN: OnceLock<Result<Toolchain, String>> = OnceLock::new();
        TOOLCHAIN.get_or_init(Self::new).as_ref().map_err(Clone::clone)
    }

    /// Says why not, if this machine cannot emulate.
    pub fn is_present() -> Result<(), String> {
        let version = Command::new("g++").arg("-dumpversion").output().map_err(|cause| format!("no g++: {cause}"))?;
        let major = String::from_utf8_lossy(&version.stdout).trim().split('.').next().and_then(|n| n.parse().ok());
        if major < Some(12) { Err("g++ is older than version 12".into()) } else { Ok(()) }
    }

    fn new() -> Result<Self, String> {
        // Test binaries are in target/PROFILE/deps.
        let binary = std::env::current_exe().map_err(|cause| cause.to_string())?;
        let beside = binary.parent().ok_or("the test binary is in no folder")?;
        let folder = beside.parent().filter(|_| beside.ends_with("deps")).unwrap_or(beside).join("emulated");
        fs::create_dir_all(&folder).map_err(|cause| format!("{}: {cause}", folder.display()))?;
        Ok(Self { runtime: build(&folder, "runtime", RUNTIME, RUNTIME_FLAGS, RTLD_GLOBAL)?, folder })
    }

    pub fn compile(&self, kernel: &Kernel) -> Result<Library, String> {
        let name = emit::entry_name(kernel);
        let passed = |word| match word {
            MOST_PARAMS => format!("(const u64*)(words + {word})"),
            _ => format!("Argument{{words + {word}}}"),
        };
        let words: Vec<_> = (0..kernel.entry.params.len().min(MOST_PARAMS + 1)).map(passed).collect();
        let source = format!("{SHIM}\n{}\nEMULATED_ENTRY({name}({}))\n", emit::cuda::source(kernel), words.join(", "));
        build(&self.folder, &name, &source, KERNEL_FLAGS, RTLD_LOCAL)
    }
}

fn build(folder: &Path, name: &str, source: &str, flags: &str, scope: i32) -> Result<Library, String> {
    let mut hasher = DefaultHasher::new();
    (source, COMMON_FLAGS, flags).hash(&mut hasher);
    let [source_path, object] =
        ["cpp", "so"].map(|kind| folder.join(format!("{name}-{:016x}.{kind}", hasher.finish())));
    // Other threads and processes may be building the same file.
    let publish = |path: &Path, fill: &dyn Fn(&Path) -> std::io::Result<()>| {
        let file = NamedTempFile::new_in(folder)?.into_temp_path();
        fill(&file)?;
        file.persist(path).map_err(std::io::Error::from)
    };
    let compile = |output: &Path| {
        let flags = COMMON_FLAGS.split_whitespace().chain(flags.split_whitespace());
        let run = Command::new("g++").args(flags).arg(&source_path).arg("-o").arg(output).output()?;
        if run.status.success() { Ok(()) } else { Err(std::io::Error::other(String::from_utf8_lossy(&run.stderr))) }
    };
    if !object.exists() {
        let built = publish(&source_path, &|path| fs::write(path, source)).and_then(|()| publish(&object, &compile));
        built.map_err(|cause| format!("g++ cannot compile {}: {cause}", source_path.display()))?;
    }
    // SAFETY: the library was built from our source, and what it runs on loading needs nothing.
    unsafe { Library::open(Some(&object), RTLD_NOW | scope) }.map_err(|cause| format!("{cause:?}"))
}
