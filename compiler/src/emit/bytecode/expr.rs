//! Expressions as bytecode.

use super::instructions::{FUNCTIONS, Op};
use super::{Draft, Emitter, Label, Slot, UNUSED};
use crate::kernel::{Binary, Compare, Expr, ExprKind, Prim, Special, Target, Ty, Unary};
use crate::node::Math;

/// The low word of a value, and its high word if it has 128 bits.
pub(super) type Value = [Slot; 2];

pub(super) fn narrow(slot: Slot) -> Value {
    [slot, UNUSED]
}

/// The type that a value has in its slots, where an address is a number.
pub(super) fn slot_type(ty: Ty) -> Prim {
    match ty {
        Ty::Value(prim) => prim,
        Ty::Ptr(_) => Prim::U64,
    }
}

pub(super) fn is_wide(prim: Prim) -> bool {
    prim.bits() == 128
}

/// The type of integer that a value's bits are.
fn bits_type(ty: Ty) -> Prim {
    Some(slot_type(ty)).filter(|prim| !prim.is_float()).unwrap_or(ty.prim().unsigned())
}

fn by_sign(prim: Prim, unsigned: Op, signed: Op) -> Op {
    if prim.is_signed() { signed } else { unsigned }
}

/// An expression whose slot has the same low 32 bits as this one's, without the conversions that only change the others.
fn low_bits(mut expr: &Expr) -> &Expr {
    while let ExprKind::Convert(inner) = &*expr.kind
        && inner.prim().is_integer()
        && expr.prim().bits() >= 32
    {
        expr = inner;
    }
    expr
}

/// The instruction that loads an element of this type and adds a base to it.
fn widening(element: Prim) -> Option<Op> {
    [(Prim::U8, Op::WidenU8), (Prim::U16, Op::WidenU16), (Prim::U32, Op::WidenU32)]
        .into_iter()
        .find(|it| it.0 == element)
        .map(|it| it.1)
}

impl Emitter<'_> {
    pub(super) fn word(&mut self, expr: &Expr) -> Slot {
        self.value(expr)[0]
    }

    pub(super) fn value(&mut self, expr: &Expr) -> Value {
        crate::deeper(|| self.evaluate(expr))
    }

    fn evaluate(&mut self, expr: &Expr) -> Value {
        let prim = slot_type(expr.ty);
        match &*expr.kind {
            ExprKind::Var(var) => self.frame.variables[var.0 as usize],
            ExprKind::Const(value) => self.draft.literal(prim, *value),
            ExprKind::Special(Special::Blocks) => narrow(Slot::Uniform(self.kernel.entry.params.len() as u32)),
            ExprKind::Special(Special::Block) => narrow(self.draft.compute(Op::Block, [])),
            ExprKind::Special(_) if self.target == Target::Cpu => self.draft.literal(prim, 0),
            ExprKind::Special(Special::Thread) => narrow(self.draft.compute(Op::Thread, [])),
            ExprKind::Special(Special::Lane) => narrow(self.draft.compute(Op::Lane, [])),
            ExprKind::Unary(op, operand) => {
                let operand = self.value(operand);
                self.draft.unary(*op, prim, operand)
            }
            ExprKind::Binary(op, left, right) => self.binary(*op, prim, left, right),
            ExprKind::Compare(op, left, right) => {
                let operands = [self.value(left), self.value(right)];
                narrow(self.draft.compare(*op, slot_type(left.ty), operands))
            }
            ExprKind::Select(condition, then, otherwise) => {
                let (condition, sides) = (self.word(condition), [self.value(then), self.value(otherwise)]);
                self.draft.select(condition, prim, sides)
            }
            ExprKind::Convert(operand) => match &*operand.kind {
                // These wrap, so their low bits are the same in a narrower type.
                ExprKind::Binary(op @ (Binary::Add | Binary::Subtract | Binary::Multiply), left, right)
                    if [prim, operand.prim()].iter().all(|it| it.is_integer()) && prim.bits() == 32 =>
                {
                    self.binary(*op, prim, left, right)
                }
                _ => {
                    let value = self.value(operand);
                    self.draft.convert(value, operand.prim(), prim)
                }
            },
            ExprKind::Reinterpret(operand) => {
                let value = self.value(operand);
                self.draft.convert(value, bits_type(operand.ty), bits_type(expr.ty))
            }
            ExprKind::Load(pointer, index) => {
                let (pointer, index) = (self.word(pointer), self.word(index));
                self.draft.load(prim, pointer, index)
            }
            ExprKind::Offset(pointer, index) => {
                let (pointer, index) = (self.word(pointer), self.word(index));
                narrow(self.draft.address(expr.prim(), pointer, index))
            }
            ExprKind::LoadWord(pointer) => {
                let pointer = self.word(pointer);
                narrow(self.draft.compute(Op::LoadUnaligned, [pointer]))
            }
        }
    }

    fn binary(&mut self, op: Binary, prim: Prim, left: &Expr, right: &Expr) -> Value {
        // A GPU has no instruction that divides.
        let power = right.constant().filter(|&it| it > 0 && it.count_ones() == 1 && !prim.is_signed());
        let wraps_at_32 =
            prim.is_integer() && prim.bits() == 32 && matches!(op, Binary::Add | Binary::Subtract | Binary::Multiply);
        let [left, right] = [left, right].map(|operand| if wraps_at_32 { low_bits(operand) } else { operand });
        match (op, power, &*left.kind) {
            (Binary::Divide, Some(power), _) => self.value(&(left >> i128::from(power.ilog2()))),
            (Binary::Remainder, Some(power), _) => self.value(&(left & (power - 1))),
            (Binary::Add, _, ExprKind::Load(pointer, index))
                if prim == Prim::I32
                    && let Some(op) = widening(left.prim()) =>
            {
                let operands = [self.word(pointer), self.word(index), self.word(right)];
                narrow(self.draft.compute(op, operands))
            }
            _ => {
                let operands = [self.value(left), self.value(right)];
                self.draft.binary(op, prim, operands)
            }
        }
    }

    /// Jumps to the label if the condition has the value `when`.
    pub(super) fn jump_if(&mut self, condition: &Expr, when: bool, label: Label) {
        let (op, prim, left, right) = match &*condition.kind {
            ExprKind::Unary(Unary::Not, inner) => return self.jump_if(inner, !when, label),
            ExprKind::Compare(op, left, right) if !slot_type(left.ty).is_float() && !is_wide(slot_type(left.ty)) => {
                (*op, slot_type(left.ty), self.word(left), self.word(right))
            }
            _ => (Compare::NotEqual, Prim::Bool, self.word(condition), self.draft.constant(0)),
        };
        self.draft.jump_on(if when { op } else { op.negated() }, prim, [left, right], label);
    }
}

impl Draft {
    pub(super) fn literal(&mut self, prim: Prim, value: i128) -> Value {
        match prim {
            Prim::F32 => narrow(self.constant((f64::from_bits(value as u64) as f32).to_bits().into())),
            _ if is_wide(prim) => [value, value >> 64].map(|word| self.constant(word as u64)),
            _ => narrow(self.constant(value as u64)),
        }
    }

    /// Cuts a word to an integer type's bits, and extends it again.
    pub(super) fn wrap(&mut self, word: Slot, prim: Prim) -> Slot {
        match 64_u64.saturating_sub(prim.bits().into()) {
            0 => word,
            spare if prim.is_signed() => self.compute_with(Op::ExtendSign, word, spare),
            spare => self.compute_with(Op::And, word, u64::MAX >> spare),
        }
    }

    fn each_word(&mut self, prim: Prim, mut word: impl FnMut(&mut Self, usize) -> Slot) -> Value {
        [word(self, 0), if is_wide(prim) { word(self, 1) } else { UNUSED }]
    }

    fn select(&mut self, condition: Slot, prim: Prim, [then, otherwise]: [Value; 2]) -> Value {
        self.each_word(prim, |draft, half| draft.compute(Op::Select, [condition, then[half], otherwise[half]]))
    }

    pub(super) fn address(&mut self, element: Prim, pointer: Slot, index: Slot) -> Slot {
        let bytes = self.constant(element.bytes().into());
        self.compute(Op::MultiplyAdd, [index, bytes, pointer])
    }

    pub(super) fn load(&mut self, prim: Prim, pointer: Slot, index: Slot) -> Value {
        let op = match prim.bytes() {
            1 => by_sign(prim, Op::LoadU8, Op::LoadI8),
            2 => by_sign(prim, Op::LoadU16, Op::LoadI16),
            4 => by_sign(prim, Op::LoadU32, Op::LoadI32),
            8 => Op::Load64,
            _ => {
                let address = self.address(prim, pointer, index);
                return [0, 1].map(|half| self.compute_with(Op::Load64, address, half));
            }
        };
        narrow(self.compute(op, [pointer, index]))
    }

    /// Works on a float as a double. For a single, rounding that result again gives what the single operation would.
    fn in_doubles<const N: usize>(
        &mut self,
        prim: Prim,
        operands: [Value; N],
        operation: impl FnOnce(&mut Self, [Slot; N]) -> Slot,
    ) -> Value {
        let operands = operands.map(|operand| self.convert(operand, prim, Prim::F64)[0]);
        let result = operation(self, operands);
        self.convert(narrow(result), Prim::F64, prim)
    }

    fn math(&mut self, math: Math, prim: Prim, operands: [Value; 2]) -> Value {
        let function = self.constant(FUNCTIONS.iter().take_while(|&&other| other != math).count() as u64);
        self.in_doubles(prim, operands, |draft, [x, y]| draft.compute(Op::Math, [x, y, function]))
    }

    fn unary(&mut self, op: Unary, prim: Prim, value: Value) -> Value {
        let sign = 1 << (prim.bits().min(64) - 1);
        match op {
            Unary::Not => {
                let ones = match prim {
                    Prim::Bool => 1,
                    Prim::U32 => u32::MAX.into(),
                    _ => u64::MAX,
                };
                self.each_word(prim, |draft, half| draft.compute_with(Op::Xor, value[half], ones))
            }
            Unary::Negate if prim.is_float() => narrow(self.compute_with(Op::Xor, value[0], sign)),
            Unary::Negate => {
                let zero = self.literal(prim, 0);
                self.binary(Binary::Subtract, prim, [zero, value])
            }
            Unary::Abs => narrow(self.compute_with(Op::And, value[0], sign - 1)),
            Unary::RoundTiesEven => self.in_doubles(prim, [value], |draft, x| draft.compute(Op::RoundTiesEven, x)),
            Unary::RoundTiesAway => self.math(Math::Round, prim, [value; 2]),
            Unary::Math(math) => self.math(math, prim, [value; 2]),
            Unary::CountOnes => narrow(self.compute(Op::CountOnes, [value[0]])),
            Unary::TrailingZeros => narrow(self.compute(Op::TrailingZeros, [value[0]])),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, prim: Prim, operands: [Value; 2]) -> Value {
        use Binary::*;
        let [left, right] = operands;
        let (is_u32, is_i32) = (prim == Prim::U32, prim == Prim::I32);
        let bitwise =
            |draft: &mut Self, op| draft.each_word(prim, |draft, half| draft.compute(op, [left[half], right[half]]));
        let of_doubles = |draft: &mut Self, op| draft.in_doubles(prim, operands, |draft, both| draft.compute(op, both));
        let instruction = match op {
            And => return bitwise(self, Op::And),
            Or => return bitwise(self, Op::Or),
            Xor => return bitwise(self, Op::Xor),
            Pow => return self.math(Math::Pow, prim, operands),
            Atan2 => return self.math(Math::Atan2, prim, operands),
            Add if prim.is_float() => return of_doubles(self, Op::AddDouble),
            Subtract if prim.is_float() => return of_doubles(self, Op::SubtractDouble),
            Multiply if prim.is_float() => return of_doubles(self, Op::MultiplyDouble),
            Divide if prim.is_float() => return of_doubles(self, Op::DivideDouble),
            Remainder if prim.is_float() => return self.math(Math::Fmod, prim, operands),
            _ if is_wide(prim) => return self.wide_binary(op, prim, operands),
            Add if is_u32 => Op::AddU32,
            Add if is_i32 => Op::AddI32,
            Add => Op::Add,
            Subtract if is_u32 => Op::SubtractU32,
            Subtract if is_i32 => Op::SubtractI32,
            Subtract => Op::Subtract,
            Multiply if is_u32 => Op::MultiplyU32,
            Multiply if is_i32 => Op::MultiplyI32,
            Multiply => Op::Multiply,
            MultiplyHigh if is_u32 => {
                let product = self.compute(Op::Multiply, [left[0], right[0]]);
                return narrow(self.compute_with(Op::ShiftRight, product, 32));
            }
            MultiplyHigh => Op::MultiplyHigh,
            Divide => by_sign(prim, Op::Divide, Op::DivideSigned),
            Remainder => by_sign(prim, Op::Remainder, Op::RemainderSigned),
            Min => by_sign(prim, Op::Min, Op::MinSigned),
            Max => by_sign(prim, Op::Max, Op::MaxSigned),
            ShiftLeft if is_u32 => Op::ShiftLeftU32,
            ShiftLeft => {
                let shifted = self.compute(Op::ShiftLeft, [left[0], right[0]]);
                return narrow(self.wrap(shifted, prim));
            }
            ShiftRight => by_sign(prim, Op::ShiftRight, Op::ShiftRightSigned),
        };
        narrow(self.compute(instruction, [left[0], right[0]]))
    }

    fn wide_binary(&mut self, op: Binary, prim: Prim, [left, right]: [Value; 2]) -> Value {
        let instruction = match op {
            Binary::Min | Binary::Max => {
                let is_less = self.compare(Compare::Less, prim, [left, right]);
                return self.select(is_less, prim, if op == Binary::Min { [left, right] } else { [right, left] });
            }
            Binary::Remainder => {
                let quotient = self.wide_binary(Binary::Divide, prim, [left, right]);
                let product = self.wide_binary(Binary::Multiply, prim, [quotient, right]);
                return self.wide_binary(Binary::Subtract, prim, [left, product]);
            }
            Binary::Add => Op::WideAdd,
            Binary::Subtract => Op::WideSubtract,
            Binary::Divide => by_sign(prim, Op::WideDivide, Op::WideDivideSigned),
            Binary::ShiftLeft => Op::WideShiftLeft,
            Binary::ShiftRight => by_sign(prim, Op::WideShiftRight, Op::WideShiftRightSigned),
            _ => Op::WideMultiply,
        };
        self.push(Op::SetHigh, 0, [left[1], right[1]]);
        [self.compute(instruction, [left[0], right[0]]), self.compute(Op::High, [])]
    }

    fn compare(&mut self, op: Compare, prim: Prim, [left, right]: [Value; 2]) -> Slot {
        let instruction = match op {
            Compare::Greater => return self.compare(Compare::Less, prim, [right, left]),
            Compare::GreaterOrEqual => return self.compare(Compare::LessOrEqual, prim, [right, left]),
            _ if is_wide(prim) => {
                // The high words decide, unless they are equal.
                let high_type = if prim.is_signed() { Prim::I64 } else { Prim::U64 };
                let by_high = self.compare(op, high_type, [narrow(left[1]), narrow(right[1])]);
                let by_low = self.compare(op, Prim::U64, [left, right]);
                let is_tie = self.compute(Op::Equal, [left[1], right[1]]);
                return self.compute(Op::Select, [is_tie, by_low, by_high]);
            }
            Compare::NotEqual if prim.is_float() => {
                let is_equal = self.compare(Compare::Equal, prim, [left, right]);
                return self.compute_with(Op::Xor, is_equal, 1);
            }
            Compare::Equal if prim.is_float() => Op::EqualDouble,
            Compare::Less if prim.is_float() => Op::LessDouble,
            Compare::LessOrEqual if prim.is_float() => Op::AtMostDouble,
            Compare::Equal => Op::Equal,
            Compare::NotEqual => Op::NotEqual,
            Compare::Less => by_sign(prim, Op::Less, Op::LessSigned),
            Compare::LessOrEqual => by_sign(prim, Op::AtMost, Op::AtMostSigned),
        };
        let widened = if prim.is_float() { Prim::F64 } else { prim };
        let operands = [left, right].map(|operand| self.convert(operand, prim, widened)[0]);
        self.compute(instruction, operands)
    }

    /// Jumps if a comparison of integers of up to 64 bits holds.
    pub(super) fn jump_on(&mut self, op: Compare, prim: Prim, [left, right]: [Slot; 2], label: Label) {
        let instruction = match op {
            Compare::Greater => return self.jump_on(Compare::Less, prim, [right, left], label),
            Compare::GreaterOrEqual => return self.jump_on(Compare::LessOrEqual, prim, [right, left], label),
            Compare::Equal => Op::JumpIfEqual,
            Compare::NotEqual => Op::JumpIfNotEqual,
            Compare::Less => by_sign(prim, Op::JumpIfLess, Op::JumpIfLessSigned),
            Compare::LessOrEqual => by_sign(prim, Op::JumpIfAtMost, Op::JumpIfAtMostSigned),
        };
        self.push(instruction, label.0, [left, right]);
    }

    fn convert(&mut self, value: Value, from: Prim, to: Prim) -> Value {
        let low = value[0];
        match (from, to) {
            _ if from == to => value,
            (Prim::F32, _) => {
                let double = self.compute(Op::SingleToDouble, [low]);
                self.convert(narrow(double), Prim::F64, to)
            }
            (Prim::F64, Prim::F32) => narrow(self.compute(Op::DoubleToSingle, [low])),
            (Prim::F64, _) if is_wide(to) => {
                let low = self.compute(by_sign(to, Op::DoubleToWideUnsigned, Op::DoubleToWideSigned), [low]);
                [low, self.compute(Op::High, [])]
            }
            (Prim::F64, _) => {
                let word = self.compute(by_sign(to, Op::DoubleToUnsigned, Op::DoubleToSigned), [low]);
                narrow(self.wrap(word, to))
            }
            (_, Prim::F64) if is_wide(from) => {
                narrow(self.compute(by_sign(from, Op::WideUnsignedToDouble, Op::WideSignedToDouble), value))
            }
            (_, Prim::F32) if is_wide(from) => {
                narrow(self.compute(by_sign(from, Op::WideUnsignedToSingle, Op::WideSignedToSingle), value))
            }
            (_, Prim::F64) => narrow(self.compute(by_sign(from, Op::UnsignedToDouble, Op::SignedToDouble), [low])),
            (_, Prim::F32) => narrow(self.compute(by_sign(from, Op::UnsignedToSingle, Op::SignedToSingle), [low])),
            _ if is_wide(to) && is_wide(from) => value,
            _ if is_wide(to) && from.is_signed() => [low, self.compute_with(Op::ShiftRightSigned, low, 63)],
            _ if is_wide(to) => [low, self.constant(0)],
            _ if from == Prim::Bool || from.bits() < to.bits() && (to.is_signed() || !from.is_signed()) => narrow(low),
            _ => narrow(self.wrap(low, to)),
        }
    }
}
