//! `plan-compile QUERY -o q.plan`, and `--emit`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use planfuse::{Code, ExecutionContext};

use crate::arguments::{Compile, Emit};
use crate::failure::{Failure, Result};
use crate::messages;
use crate::output::Target;
use crate::tables::{Catalog, has_extension, is_data};

pub fn compile(arguments: &Compile) -> Result<()> {
    let sql = arguments.query.read()?;
    let plan = arguments.output.as_ref().filter(|path| has_extension(path, "plan") && !path.is_dir()).map(Target::new);
    if plan.is_none() && arguments.emit.is_empty() {
        return Err(Failure::usage("the name of a compiled plan must end in .plan")
            .with_help("for a result, use `plan-compile run`"));
    }
    let names = architectures(arguments, plan.is_some());
    let names = names.iter().map(String::as_str).collect_vec();
    let codes = codes(arguments, &names, &sql.name())?;
    plan.iter().chain(codes.iter().flat_map(|(_, target)| target)).try_for_each(Target::check)?;

    let query = Catalog::prepare_one(&arguments.tables, arguments.resident, &sql)?;
    let within = |error: planfuse::Error| Failure::from(error).within(&sql);
    // Nothing is written until all has been compiled.
    let file = plan.as_ref().map(|_| query.compile(&names)).transpose().map_err(within)?;
    let emitted: Vec<Vec<u8>> = codes.iter().map(|(code, _)| query.emit(*code)).try_collect().map_err(within)?;
    plan.zip(file).map_or(Ok(()), |(target, file)| target.write_bytes(file.as_bytes()))?;
    for ((_, target), bytes) in codes.iter().zip(emitted) {
        let Some(target) = target else { return io::stdout().write_all(&bytes).map_err(Failure::from_stdout) };
        target.write_bytes(&bytes)?;
        if Some(target.path()) != arguments.output.as_deref() {
            messages::line("note", &format!("wrote {}", target.path().display()));
        }
    }
    Ok(())
}

/// The GPU architectures to compile for, the oldest first.
fn architectures(arguments: &Compile, writes_plan: bool) -> Vec<String> {
    if !arguments.arch.is_empty() {
        return arguments.arch.iter().sorted().dedup().map(|number| format!("sm_{number}")).collect();
    }
    let is_needed = writes_plan || arguments.emit.iter().any(|emit| matches!(emit, Emit::Ptx | Emit::Cubin));
    let own = is_needed.then(|| ExecutionContext::cuda(0).ok()?.architecture()).flatten();
    own.inspect(|own| messages::line("note", &format!("compiling for {own}, as GPU 0 is; --arch names others")))
        .map_or_else(|| vec!["sm_80".into(), "sm_90".into()], |own| vec![own])
}

/// What to emit, and where to unless it is to standard output.
fn codes<'a>(arguments: &Compile, architectures: &[&'a str], name: &str) -> Result<Vec<(Code<'a>, Option<Target>)>> {
    let mut codes = vec![];
    for emit in &arguments.emit {
        match (emit, architectures) {
            (Emit::Cuda, _) => codes.push((Code::Cuda, "cu".to_owned())),
            (Emit::Llvm, _) => codes.push((Code::Llvm, "ll".into())),
            (Emit::Ptx, _) => codes.push((Code::Ptx(architectures[0]), "ptx".into())),
            (Emit::Cubin, [only]) => codes.push((Code::Cubin(only), "cubin".into())),
            (Emit::Cubin, _) => {
                codes.extend(architectures.iter().map(|arch| (Code::Cubin(arch), format!("{arch}.cubin"))))
            }
        }
    }
    let inputs = [&arguments.query.file, &arguments.tables.schema];
    let is_input = |output: &&Path| {
        let same =
            |input: &PathBuf| input.canonicalize().is_ok_and(|input| output.canonicalize().is_ok_and(|it| it == input));
        is_data(output) || (!has_extension(output, "plan") && inputs.into_iter().flatten().any(same))
    };
    if let Some(output) = arguments.output.as_deref().filter(is_input) {
        return Err(Failure::usage(format!("the code would replace the query or a table, {}", output.display())));
    }
    let is_missing_folder = |output: &&Path| output.to_string_lossy().ends_with('/') && !output.is_dir();
    if let Some(output) = arguments.output.as_deref().filter(is_missing_folder) {
        return Err(Failure::usage(format!("there is no folder {}", output.display())));
    }
    let is_alone = codes.len() == 1;
    let place = |output: &Path, extension: &str| -> PathBuf {
        match output {
            folder if folder.is_dir() => folder.join(format!("{name}.{extension}")),
            file if is_alone && !has_extension(file, "plan") => file.into(),
            file => file.with_extension(extension),
        }
    };
    if arguments.output.is_none() && (!is_alone || arguments.emit.contains(&Emit::Cubin)) {
        return Err(Failure::usage("standard output takes one form of text; give -o FILE"));
    }
    let target = |extension: &str| arguments.output.as_deref().map(|output| Target::new(place(output, extension)));
    Ok(codes.into_iter().map(|(code, extension)| (code, target(&extension))).collect())
}
