//! Links libffi statically where the system allows it. LLVM calls it, and a wheel may not count on finding it.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let found = Command::new("cc").arg("-print-file-name=libffi_pic.a").output().map(|output| output.stdout);
    let found = String::from_utf8(found.unwrap_or_default()).unwrap_or_default();
    let archive = Path::new(found.trim());
    if archive.is_absolute() {
        // As objects, its parts take precedence over the shared library, which is then dropped as not needed.
        println!("cargo::rustc-link-arg-cdylib=-Wl,--whole-archive,{},--no-whole-archive", archive.display());
    } else {
        println!("cargo::warning=there is no libffi_pic.a, so the extension module needs the system's libffi");
    }
}
