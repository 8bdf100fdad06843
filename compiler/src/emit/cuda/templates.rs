//! The pieces of `codegen_templates/`, and the names that a variable must not take.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

const PRELUDE: &str = include_str!("../../../../codegen_templates/prelude.cuh");
const FILES: [&str; 4] = [
    include_str!("../../../../codegen_templates/arithmetic.cuh"),
    include_str!("../../../../codegen_templates/memory.cuh"),
    include_str!("../../../../codegen_templates/atomics.cuh"),
    include_str!("../../../../codegen_templates/warp.cuh"),
];

/// Keywords, macros in lower case, the prelude's types, and the library functions that kernels call.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default delete do double dynamic_cast else enum explicit export extern false final float for friend goto \
    if import inline int long module mutable namespace new noexcept not not_eq nullptr operator or or_eq override \
    private protected public register reinterpret_cast requires restrict return short signed sizeof static \
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid typename typeof \
    union unsigned using virtual void volatile wchar_t while xor xor_eq \
    assert defined errno i386 linux math_errhandling offsetof stderr stdin stdout unix va_arg va_copy va_end va_start \
    i8 u8 i16 u16 i32 u32 i64 u64 i128 u128 f32 f64 fabs fabsf fmod fmodf rint rintf round roundf";

/// Names and texts, each after those that it calls.
static PIECES: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
    let named = |paragraph: &'static str| {
        let (name, _) = paragraph.strip_prefix("// ")?.split_once(':')?;
        (!name.contains(' ')).then_some((name, paragraph.trim_end()))
    };
    FILES.iter().flat_map(|file| file.split("\n\n")).filter_map(named).collect()
});

pub fn is_reserved(name: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| RESERVED.split_whitespace().chain(PIECES.iter().map(|(name, _)| *name)).collect());
    NAMES.contains(name) || crate::node::Math::NAMES.contains(&name)
}

/// The prelude, and the pieces that define these functions or that those need.
pub fn preamble(called: &FxHashSet<&str>) -> String {
    PRELUDE.to_owned() + &pieces(called, vec![])
}

/// Hand-written code, after the pieces that it calls.
pub fn with_called_pieces(code: &str) -> String {
    pieces(&FxHashSet::default(), vec![code])
}

fn pieces(called: &FxHashSet<&str>, mut texts: Vec<&str>) -> String {
    for (name, text) in PIECES.iter().rev() {
        if called.contains(name) || texts.iter().any(|later| later.contains(&format!("{name}("))) {
            texts.push(text);
        }
    }
    texts.iter().rev().flat_map(|text| ["\n", text, "\n"]).collect()
}
