//! The fixed kernel that interprets bytecode on a GPU, and the form in which a launch hands the bytecode to it.
//! `codegen_templates/interpret.cu` describes both.

use itertools::Itertools;

use super::Bytecode;
use super::instructions::{Class, FUNCTIONS, TABLE};
use crate::emit::cuda::with_called_pieces;
use crate::kernel::Kernel;
use crate::node::Math;

pub const INTERPRETER_NAME: &str = "interpret";
/// The most threads in a block that the interpreter can run.
pub const MOST_THREADS: u32 = 512;
/// An instruction's destination shares a word with its opcode and this flag.
const ENDS_BLOCK: u32 = 1 << 7;
const DESTINATION_UNIT: u64 = 1 << 8;

pub fn interpreter() -> Kernel {
    let case = |&(op, class, _, meaning): &(_, Class, usize, &str)| {
        let statement = match class {
            Class::Pure | Class::Read | Class::Exchange => format!("result = {meaning}; break;"),
            Class::Write => format!("{meaning}; continue;"),
            Class::Jump => format!("return {meaning} ? word.x / {DESTINATION_UNIT} : position;"),
        };
        format!("case {}: {statement}  // {op:?}", op as u32)
    };
    let function = |(position, function): (usize, &Math)| {
        let operands = if matches!(function, Math::Pow | Math::Atan2 | Math::Fmod) { "x, y" } else { "x" };
        format!("case {position}: return {}({operands});", function.name())
    };
    let text = include_str!("../../../../codegen_templates/interpret.cu")
        .replace("INSTRUCTIONS", &TABLE.iter().map(case).join("\n      "))
        .replace("FUNCTIONS", &FUNCTIONS.iter().enumerate().map(function).join("\n    "));
    Kernel::from_template(INTERPRETER_NAME, 8, MOST_THREADS, with_called_pieces(&text))
}

/// Bytecode as the interpreter reads it.
pub struct Encoded {
    /// Two for each instruction.
    words: Vec<u64>,
    /// The size of a block's uniforms and registers.
    pub slot_bytes: u64,
}

/// The memory that one launch of the interpreter has.
pub struct Workspace {
    /// Whether the slots lie in shared memory, before the block's arrays. If not, they lie after its threads' arrays.
    pub slots_are_shared: bool,
    /// Where the words of [`Encoded::image`] will be, and where each block has [`Encoded::global_bytes`] for itself.
    pub image: u64,
    pub global: u64,
}

impl Encoded {
    /// Nothing if the kernel is too large for the fields of an instruction.
    pub fn new(bytecode: &Bytecode) -> Option<Self> {
        let (uniforms, stride) = (bytecode.uniforms.len() as u64, u64::from(bytecode.block_threads) * 8);
        let first_register = (uniforms * 8).next_multiple_of(DESTINATION_UNIT);
        let slot_bytes = first_register + u64::from(bytecode.registers) * stride;
        let largest = slot_bytes.max(bytecode.code.len() as u64 * DESTINATION_UNIT);
        if largest > u32::MAX.into() || bytecode.block_threads > MOST_THREADS {
            return None;
        }
        let register = |slot: u32| Some(first_register + u64::from(slot).checked_sub(uniforms)? * stride);
        let operand = |slot: u32| register(slot).map_or(u64::from(slot) * 8, |offset| offset + 1);
        let mut is_target = vec![false; bytecode.code.len() + 1];
        is_target[bytecode.code.len()] = true;
        for (position, jump) in bytecode.code.iter().enumerate().filter(|(_, it)| it.op.class() == Class::Jump) {
            is_target[jump.to as usize] |= jump.to as usize > position;
        }
        let mut words = Vec::with_capacity(2 * bytecode.code.len());
        for (instruction, &ends_block) in bytecode.code.iter().zip(&is_target[1..]) {
            let destination = match instruction.op.class() {
                Class::Jump => u64::from(instruction.to) * DESTINATION_UNIT,
                _ => register(instruction.to).unwrap_or(0),
            };
            let head = destination | u64::from(instruction.op as u32 | if ends_block { ENDS_BLOCK } else { 0 });
            let [a, b, c] = instruction.operands.map(operand);
            words.extend([head | a << 32, b | c << 32]);
        }
        Some(Self { words, slot_bytes })
    }

    /// What a launch copies to the device: the instructions, then the uniforms.
    pub fn image(&self, bytecode: &Bytecode, arguments: &[u64], blocks: u32) -> Vec<u64> {
        [&self.words[..], &bytecode.uniforms(arguments, blocks)].concat()
    }

    pub fn global_bytes(&self, bytecode: &Bytecode, slots_are_shared: bool) -> u64 {
        let arrays = u64::from(bytecode.private_bytes) * u64::from(bytecode.block_threads);
        arrays + if slots_are_shared { 0 } else { self.slot_bytes }
    }

    /// The arguments of the interpreter.
    pub fn arguments(&self, bytecode: &Bytecode, workspace: &Workspace) -> [u64; 8] {
        [
            workspace.image,
            bytecode.code.len() as u64,
            bytecode.uniforms.len() as u64,
            bytecode.block_threads.into(),
            workspace.global,
            self.global_bytes(bytecode, workspace.slots_are_shared),
            bytecode.private_bytes.into(),
            if workspace.slots_are_shared { self.slot_bytes } else { 0 },
        ]
    }
}

const _: () = assert!(TABLE.len() <= ENDS_BLOCK as usize, "an opcode has seven bits");
