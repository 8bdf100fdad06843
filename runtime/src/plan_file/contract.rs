//! The number that says whether this release can use the kernels of a plan file.

/// Raise it when stored programs would be read or run differently: a change to their serde form, to the layout of
/// tables, state or results, or to the meaning of an argument. Raise it too to retire kernels that give a wrong answer.
pub(super) const CONTRACT: u32 = 4;

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use crate::device::FixedKernels;
    use crate::device::interpreter::INTERPRETER;

    macro_rules! sources {
        ($($folder:literal: $($file:literal)*;)*) => {
            [$($(include_str!(concat!("../../../", $folder, "/src/", $file, ".rs")),)*)*]
        };
    }

    /// Nobody should change what the contract covers without deciding whether it still holds.
    #[test]
    fn the_contract_has_been_reviewed() {
        let sources = sources! {
            "compiler": "program" "pruning" "storage" "facts" "outline" "kernel/mod" "kernel/expr" "kernel/stmt" "emit/mod"
                "emit/names" "emit/bytecode/cuda" "node/types" "node/range";
            "runtime": "plan_file/assumptions" "plan_file/programs" "run/attempt" "run/attempt/rounds" "device/interpreter" "run/capacity" "run/layout" "run/mod" "run/result" "run/scratch" "table/pack"
                "device/column" "device/fixed_kernels" "formats/parquet/device/jobs" "formats/parquet/device/zstd"
                "table/device_statistics/mod" "table/device_statistics/numbers" "table/device_statistics/strings";
        };
        let templates: Vec<String> = FixedKernels::sources()
            .into_iter()
            .chain([INTERPRETER.as_ref().clone()])
            .filter_map(|it| it.template)
            .collect();
        let lines = sources
            .into_iter()
            .chain(templates.iter().map(String::as_str))
            .flat_map(|source| source.lines().take_while(|line| *line != "#[cfg(test)]"));
        let words = lines.filter(|line| !line.trim().starts_with("//")).flat_map(str::split_whitespace);
        let digest = format!("{:x}", words.fold(Sha256::new(), Sha256::chain_update).finalize());
        assert_eq!(
            (super::CONTRACT, &digest[..16]),
            (4, "daa8bf70d9965e85"),
            "code that stored programs rest on has changed: raise CONTRACT if they are affected, and record the digest"
        );
    }
}
