//! The commands about the machine rather than a query: `doctor`, `cache` and `completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use planfuse::{CachedKernel, DiskCache};

use crate::arguments::{CacheAction, Call};
use crate::failure::{Failure, Result};
use crate::messages::escape;
use crate::output::print_line;

pub fn doctor() -> Result<()> {
    for finding in planfuse::doctor() {
        let verdict = if finding.remedy.is_some() { "missing" } else { "ok" };
        print_line(&format!("{verdict:8} {:9} {}", finding.subject, escape(&finding.found)))?;
        finding.remedy.iter().try_for_each(|remedy| print_line(&format!("{:18} $ {}", "", escape(remedy))))?;
    }
    Ok(())
}

pub fn cache(action: CacheAction) -> Result<()> {
    let cache = DiskCache::usual();
    let cache = cache.ok_or_else(|| Failure::failed("there is no home folder").with_help("set PLANFUSE_CACHE_DIR"))?;
    let (path, mebibytes) = (escape(&cache.path().to_string_lossy()), |bytes: u64| bytes as f64 / f64::from(1 << 20));
    let total = |kernels: &[CachedKernel]| {
        format!("{} kernels, {:.1} MiB", kernels.len(), mebibytes(kernels.iter().map(|kernel| kernel.bytes).sum()))
    };
    if let CacheAction::Clear = action {
        return print_line(&format!("removed {}, from {path}", total(&cache.clear()?)));
    }
    let kernels = cache.kernels()?;
    for kernel in &kernels {
        let (age, unit) = match kernel.last_used.elapsed().unwrap_or_default().as_secs() {
            seconds @ ..7200 => (seconds / 60, "min"),
            seconds @ ..172_800 => (seconds / 3600, "hours"),
            seconds => (seconds / 86_400, "days"),
        };
        let (kibibytes, name) = (kernel.bytes.div_ceil(1024), escape(&kernel.name));
        print_line(&format!("{kibibytes:>6} KiB  used {age:>3} {unit:5} ago  {name}"))?;
    }
    print_line(&format!("{} of at most {:.0}, in {path}", total(&kernels), mebibytes(cache.limit())))
}

pub fn completions(shell: Shell) -> Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = vec![];
    clap_complete::generate(shell, &mut Call::command(), "plan-compile", &mut script);
    print_line(String::from_utf8_lossy(&script).trim_end())
}
