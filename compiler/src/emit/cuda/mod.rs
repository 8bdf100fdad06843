//! Prints kernels as CUDA C for people to read and NVRTC to compile. The text depends on the kernel alone.

mod expr;
mod stmt;
mod templates;

use itertools::Itertools;
use rustc_hash::FxHashSet;

pub(super) use self::templates::with_called_pieces;
use super::names::{Names, comment_lines};
use super::{entry_name, numbered};
use crate::kernel::{Effect, Expr, Function, Kernel, Stmt, Ty, Var, VarKind};
use crate::program::Program;

/// The comment in a source that holds a user's own code, which is then to blame if it does not compile.
pub const USER_CODE: &str = "// a function of the user's own";

/// NVRTC 12.0, and drivers of its time, pass a kernel at most 4,096 bytes. So an entry takes only so many of its
/// parameters, of up to 8 bytes each, and then, if there are more, the address of their words.
///
/// The kernels of plan files rest on this number, so their contract changes with it.
pub const MOST_PARAMS: usize = 511;

/// NVRTC's time grows faster than a kernel does. So past this many statements, counting those of a function for each
/// call, functions are not inlined and loops are not unrolled.
const MOST_INLINED_STATEMENTS: usize = 3000;
/// A function of so few statements is inlined even then, since it is no longer than a call.
const TINY_FUNCTION_STATEMENTS: usize = 4;
/// With more parameters none is `__restrict__`, or NVRTC would spend minutes on moving their loads out of the loops.
const MOST_RESTRICTED_PARAMS: usize = 400;

/// A whole translation unit, for a kernel that passes [`Kernel::verify`]. It needs no header. Compile it with
/// `--device-int128 --fmad=false`.
pub fn source(kernel: &Kernel) -> String {
    let mut called = FxHashSet::default();
    let text = kernel.template.clone().unwrap_or_else(|| definitions(kernel, &mut called));
    templates::preamble(&called) + &text
}

/// All of a program's kernels as one translation unit. The entry of launch `n` starts with `kn_`.
pub fn module(program: &Program) -> String {
    let (mut called, mut text) = (FxHashSet::default(), String::new());
    for (position, launch) in program.launches.iter().enumerate() {
        let heading = comment_lines(&launch.label).join("\n");
        let definitions = definitions(&numbered(position, &launch.kernel), &mut called);
        text += &format!("\n{heading}\nnamespace launch_{position} {{\n{definitions}\n}}\n");
    }
    templates::preamble(&called) + &text
}

fn definitions(kernel: &Kernel, called: &mut FxHashSet<&'static str>) -> String {
    let mut globals = Names::new(templates::is_reserved);
    globals.take(entry_name(kernel));
    // The prefix keeps functions apart from the hundreds that CUDA declares.
    let names = kernel.functions.iter().map(|function| globals.claim(&format!("fn {}", function.name))).collect_vec();
    let (mut callees, mut text) = (Vec::new(), String::new());
    let mut statements = kernel.functions.iter().chain([&kernel.entry]).flat_map(Function::statements);
    let has_fence = statements.any(|stmt| matches!(stmt, Stmt::Do(_, Effect::Fence | Effect::LoadAcquire(_))));
    let is_huge = inlined_statements(kernel) > MOST_INLINED_STATEMENTS;
    for (position, function) in kernel.functions.iter().chain([&kernel.entry]).enumerate() {
        let mut printer = Printer {
            function,
            callees: &callees,
            constant: constant_pointers(function, &callees),
            variables: vec![String::new(); function.vars.len()],
            names: globals.clone(),
            called,
            text: &mut text,
            depth: 0,
            has_fence,
            is_huge,
        };
        match names.get(position) {
            Some(name) => {
                let callee = printer.device_function(name);
                callees.push(callee);
            }
            None => printer.entry(kernel),
        }
    }
    text
}

/// The size that a kernel would have with every call inlined.
fn inlined_statements(kernel: &Kernel) -> usize {
    let mut sizes = vec![];
    for function in kernel.functions.iter().chain([&kernel.entry]) {
        let size = function.statements().map(|stmt| match stmt {
            Stmt::Do(_, Effect::Call { function, .. }) => sizes[*function],
            _ => 1,
        });
        sizes.push(size.fold(0, usize::saturating_add));
    }
    sizes[kernel.functions.len()]
}

struct Callee {
    name: String,
    /// For each parameter, whether it is a pointer that the function may write through.
    writes: Vec<bool>,
}

/// For each variable, whether it is a pointer that nothing is written through, so that C can call it `const`.
fn constant_pointers(function: &Function, callees: &[Callee]) -> Vec<bool> {
    let mut sources: Vec<Vec<&Expr>> = vec![Vec::new(); function.vars.len()];
    let mut written = Vec::new();
    for stmt in function.statements() {
        match stmt {
            Stmt::Let(var, value) | Stmt::Assign(var, value) => sources[var.0 as usize].push(value),
            Stmt::Store { pointer, .. } | Stmt::Return(Some(pointer)) => written.push(pointer),
            Stmt::Do(_, Effect::Call { function, arguments }) => {
                let writes = &callees[*function].writes;
                written.extend(arguments.iter().zip(writes).filter(|(_, writes)| **writes).map(|(pointer, _)| pointer));
            }
            Stmt::Do(_, effect) => written.extend(effect.written()),
            _ => {}
        }
    }
    let mut constant = function.vars.iter().map(|info| matches!(info.ty, Ty::Ptr(_))).collect_vec();
    while let Some(pointer) = written.pop() {
        for var in pointer.origins().into_iter().flatten() {
            constant[var.0 as usize] = function.info(var).kind == VarKind::ReadOnly;
            written.append(&mut sources[var.0 as usize]);
        }
    }
    constant
}

/// Prints one function.
struct Printer<'a> {
    function: &'a Function,
    callees: &'a [Callee],
    constant: Vec<bool>,
    /// The identifier of each variable that has been declared.
    variables: Vec<String>,
    names: Names,
    /// The built-in and template functions called so far.
    called: &'a mut FxHashSet<&'static str>,
    text: &'a mut String,
    depth: usize,
    /// NVRTC makes a reduction of an atomic whose result is unused, but not in a kernel with a fence.
    has_fence: bool,
    /// See [`MOST_INLINED_STATEMENTS`].
    is_huge: bool,
}

impl Printer<'_> {
    fn entry(&mut self, kernel: &Kernel) {
        let (passed, later) = kernel.entry.params.split_at(kernel.entry.params.len().min(MOST_PARAMS));
        let mut params = passed.iter().map(|&param| format!("\n    {}", self.declare(param))).join(",");
        if !later.is_empty() {
            let words = self.names.claim("later_arguments");
            params += &format!(",\n    const u64* {words}");
            for (position, &param) in later.iter().enumerate() {
                // Read at each use, since there are far too many for registers.
                let ty = type_name(self.function.info(param).ty, self.constant[param.0 as usize]);
                self.variables[param.0 as usize] = format!("(*({ty} const*)({words} + {position}))");
            }
        }
        let (threads, name) = (kernel.block_threads, entry_name(kernel));
        self.definition(&format!("extern \"C\" __global__ void __launch_bounds__({threads}) {name}({params})"));
    }

    fn device_function(&mut self, name: &str) -> Callee {
        let function = self.function;
        let params = function.params.iter().map(|&param| self.declare(param)).join(", ");
        let result = function.result.map_or("void".into(), |ty| type_name(ty, false));
        let stays_apart = self.is_huge && function.statements().count() > TINY_FUNCTION_STATEMENTS;
        let inlining = if stays_apart { " __noinline__" } else { "" };
        match &function.foreign {
            Some(definition) => *self.text += &format!("\nstatic __device__ {result} {name}{definition}\n"),
            None => self.definition(&format!("static __device__{inlining} {result} {name}({params})")),
        }
        let writes = |&param: &Var| matches!(function.info(param).ty, Ty::Ptr(_)) && !self.constant[param.0 as usize];
        Callee { name: name.into(), writes: function.params.iter().map(writes).collect() }
    }

    fn definition(&mut self, signature: &str) {
        *self.text += &format!("\n{signature} {{\n");
        self.block(&self.function.body);
        self.line("}");
    }

    /// Brings a variable into scope.
    fn name(&mut self, var: Var) -> String {
        let name = self.names.claim(&self.function.info(var).name);
        self.variables[var.0 as usize].clone_from(&name);
        name
    }

    /// Brings a variable into scope, and yields its type and name.
    fn declare(&mut self, var: Var) -> String {
        let info = self.function.info(var);
        let is_restricted = info.kind == VarKind::ReadOnly && self.function.params.len() <= MOST_RESTRICTED_PARAMS;
        let restrict = if is_restricted { " __restrict__" } else { "" };
        format!("{}{restrict} {}", type_name(info.ty, self.constant[var.0 as usize]), self.name(var))
    }

    fn line(&mut self, line: &str) {
        self.text.extend([&"  ".repeat(self.depth), line, "\n"]);
    }
}

fn type_name(ty: Ty, constant: bool) -> String {
    match ty {
        Ty::Value(prim) => prim.to_string(),
        Ty::Ptr(prim) if constant => format!("const {prim}*"),
        Ty::Ptr(prim) => format!("{prim}*"),
    }
}
