//! Expressions as LLVM IR. None of them yields poison, so an unspecified value is never undefined behaviour.

use inkwell::context::Context;
use inkwell::intrinsics::Intrinsic;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicValue, BasicValueEnum, InstructionOpcode as Opcode, IntValue, PointerValue};
use inkwell::{AddressSpace, FloatPredicate, IntPredicate};

use super::Emitted;
use super::stmt::{Binding, Emitter};
use crate::kernel::{Binary, Compare, Expr, ExprKind, Prim, Special, Ty, Unary};
use crate::node::Math;

type Value<'c> = BasicValueEnum<'c>;

pub(super) fn value_type(context: &Context, ty: Ty) -> BasicTypeEnum<'_> {
    match ty {
        Ty::Ptr(_) => context.ptr_type(AddressSpace::default()).into(),
        Ty::Value(Prim::Bool) => context.bool_type().into(),
        Ty::Value(prim) => memory_type(context, prim),
    }
}

pub(super) fn memory_type(context: &Context, prim: Prim) -> BasicTypeEnum<'_> {
    match prim {
        Prim::Bool | Prim::I8 | Prim::U8 => context.i8_type().into(),
        Prim::I16 | Prim::U16 => context.i16_type().into(),
        Prim::I32 | Prim::U32 => context.i32_type().into(),
        Prim::I64 | Prim::U64 => context.i64_type().into(),
        Prim::I128 | Prim::U128 => context.i128_type().into(),
        Prim::F32 => context.f32_type().into(),
        Prim::F64 => context.f64_type().into(),
    }
}

impl<'c> Emitter<'_, 'c> {
    pub fn expr(&self, expr: &Expr) -> Emitted<Value<'c>> {
        crate::deeper(|| self.evaluate(expr))
    }

    pub fn int(&self, expr: &Expr) -> Emitted<IntValue<'c>> {
        Ok(self.expr(expr)?.into_int_value())
    }

    pub fn pointer(&self, expr: &Expr) -> Emitted<PointerValue<'c>> {
        Ok(self.expr(expr)?.into_pointer_value())
    }

    /// This block, and the number of blocks.
    pub fn grid(&self) -> [Value<'c>; 2] {
        let params = self.target.get_params();
        [params[params.len() - 2], params[params.len() - 1]]
    }

    fn evaluate(&self, expr: &Expr) -> Emitted<Value<'c>> {
        let (builder, prim, ty) = (&self.builder, expr.prim(), value_type(self.context, expr.ty));
        Ok(match &*expr.kind {
            ExprKind::Var(var) => match self.bindings[var.0 as usize] {
                Binding::Value(value) => value,
                Binding::Slot(slot) => builder.build_load(ty, slot, "")?,
                Binding::Undefined => return Err("a variable is not defined".into()),
            },
            ExprKind::Const(value) => self.constant(prim, *value),
            ExprKind::Special(Special::Thread | Special::Lane) => ty.const_zero(),
            ExprKind::Special(Special::Block) => self.grid()[0],
            ExprKind::Special(Special::Blocks) => self.grid()[1],
            ExprKind::Unary(op, operand) => self.unary(*op, prim, self.expr(operand)?)?,
            ExprKind::Binary(op, left, right) => self.binary(*op, prim, self.expr(left)?, self.expr(right)?)?,
            ExprKind::Compare(op, a, b) => self.compare(*op, a.ty, self.expr(a)?, self.expr(b)?)?.into(),
            ExprKind::Select(condition, then, otherwise) => {
                builder.build_select(self.int(condition)?, self.expr(then)?, self.expr(otherwise)?, "")?
            }
            ExprKind::Convert(operand) => self.convert(self.expr(operand)?, operand.prim(), prim)?,
            ExprKind::Reinterpret(operand) => {
                let opcode = match (operand.ty, expr.ty) {
                    (Ty::Ptr(_), Ty::Value(_)) => Opcode::PtrToInt,
                    (Ty::Value(_), Ty::Ptr(_)) => Opcode::IntToPtr,
                    _ => Opcode::BitCast,
                };
                builder.build_cast(opcode, self.expr(operand)?, ty, "")?
            }
            ExprKind::Load(pointer, index) => {
                let value = builder.build_load(memory_type(self.context, prim), self.element(pointer, index)?, "")?;
                if prim == Prim::Bool { builder.build_cast(Opcode::Trunc, value, ty, "")? } else { value }
            }
            ExprKind::Offset(pointer, index) => self.element(pointer, index)?.into(),
            ExprKind::LoadWord(pointer) => {
                let word = builder.build_load(ty, self.pointer(pointer)?, "")?;
                word.as_instruction_value().ok_or("a load is no instruction")?.set_alignment(1)?;
                word
            }
        })
    }

    fn constant(&self, prim: Prim, value: i128) -> Value<'c> {
        match value_type(self.context, prim.into()) {
            BasicTypeEnum::FloatType(ty) => ty.const_float(f64::from_bits(value as u64)).into(),
            ty => ty.into_int_type().const_int_arbitrary_precision(&[value as u64, (value >> 64) as u64]).into(),
        }
    }

    pub fn element(&self, pointer: &Expr, index: &Expr) -> Emitted<PointerValue<'c>> {
        let wide = self.convert(self.expr(index)?, index.prim(), Prim::I64)?;
        self.advance(self.pointer(pointer)?, pointer.prim(), wide.into_int_value())
    }

    pub fn advance(&self, pointer: PointerValue<'c>, element: Prim, count: IntValue<'c>) -> Emitted<PointerValue<'c>> {
        // SAFETY: a single index is valid for every element type.
        Ok(unsafe { self.builder.build_gep(memory_type(self.context, element), pointer, &[count], "") }?)
    }

    fn intrinsic(&self, name: &str, types: &[BasicTypeEnum<'c>], arguments: &[Value<'c>]) -> Emitted<Value<'c>> {
        let function = Intrinsic::find(name).and_then(|found| found.get_declaration(self.module, types)).ok_or(name)?;
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.into()).collect();
        Ok(self.builder.build_call(function, &arguments, "")?.try_as_basic_value().basic().ok_or(name)?)
    }

    fn of_c_library(&self, math: Math, operands: &[Value<'c>]) -> Emitted<Value<'c>> {
        let (name, double) = (math.name(), operands[0].get_type().into_float_type());
        let declare =
            || self.module.add_function(name, double.fn_type(&vec![double.into(); operands.len()], false), None);
        let operands: Vec<_> = operands.iter().map(|&operand| operand.into()).collect();
        let call = self.builder.build_call(self.module.get_function(name).unwrap_or_else(declare), &operands, "")?;
        Ok(call.try_as_basic_value().basic().ok_or(name)?)
    }

    fn unary(&self, op: Unary, prim: Prim, value: Value<'c>) -> Emitted<Value<'c>> {
        let (builder, types) = (&self.builder, [value.get_type()]);
        match op {
            Unary::Not => Ok(builder.build_not(value.into_int_value(), "")?.into()),
            Unary::Negate if prim.is_float() => Ok(builder.build_float_neg(value.into_float_value(), "")?.into()),
            Unary::Negate => Ok(builder.build_int_neg(value.into_int_value(), "")?.into()),
            Unary::Abs => self.intrinsic("llvm.fabs", &types, &[value]),
            Unary::RoundTiesEven => self.intrinsic("llvm.roundeven", &types, &[value]),
            Unary::RoundTiesAway => self.intrinsic("llvm.round", &types, &[value]),
            Unary::Math(math @ (Math::Floor | Math::Ceil | Math::Trunc | Math::Sqrt)) => {
                self.intrinsic(&format!("llvm.{}", math.name()), &types, &[value])
            }
            Unary::Math(math) => self.of_c_library(math, &[value]),
            Unary::CountOnes => self.intrinsic("llvm.ctpop", &types, &[value]),
            Unary::TrailingZeros => self.intrinsic("llvm.cttz", &types, &[value, self.constant(Prim::Bool, 0)]),
        }
    }

    pub fn binary(&self, op: Binary, prim: Prim, left: Value<'c>, mut right: Value<'c>) -> Emitted<Value<'c>> {
        let by_type = |float, signed, unsigned| match prim {
            _ if prim.is_float() => float,
            _ if prim.is_signed() => signed,
            _ => unsigned,
        };
        let extreme = |signed, unsigned| {
            self.intrinsic(if prim.is_signed() { signed } else { unsigned }, &[left.get_type()], &[left, right])
        };
        let opcode = match op {
            Binary::Pow => return self.of_c_library(Math::Pow, &[left, right]),
            Binary::Atan2 => return self.of_c_library(Math::Atan2, &[left, right]),
            Binary::Min => return extreme("llvm.smin", "llvm.umin"),
            Binary::Max => return extreme("llvm.smax", "llvm.umax"),
            Binary::MultiplyHigh => {
                let wide = if prim == Prim::U32 { Prim::U64 } else { Prim::U128 };
                let (left, right) = (self.convert(left, prim, wide)?, self.convert(right, prim, wide)?);
                let product = self.binary(Binary::Multiply, wide, left, right)?;
                let high = self.binary(Binary::ShiftRight, wide, product, self.constant(wide, prim.bits().into()))?;
                return self.convert(high, wide, prim);
            }
            Binary::Add => by_type(Opcode::FAdd, Opcode::Add, Opcode::Add),
            Binary::Subtract => by_type(Opcode::FSub, Opcode::Sub, Opcode::Sub),
            Binary::Multiply => by_type(Opcode::FMul, Opcode::Mul, Opcode::Mul),
            Binary::Divide => by_type(Opcode::FDiv, Opcode::SDiv, Opcode::UDiv),
            Binary::Remainder => by_type(Opcode::FRem, Opcode::SRem, Opcode::URem),
            Binary::And => Opcode::And,
            Binary::Or => Opcode::Or,
            Binary::Xor => Opcode::Xor,
            Binary::ShiftLeft => Opcode::Shl,
            Binary::ShiftRight if prim.is_signed() => Opcode::AShr,
            Binary::ShiftRight => Opcode::LShr,
        };
        if matches!(op, Binary::ShiftLeft | Binary::ShiftRight) {
            // The processor masks the distance too, so this costs nothing.
            right = self.binary(Binary::And, prim, right, self.constant(prim, (prim.bits() - 1).into()))?;
        }
        Ok(self.builder.build_binop(opcode, left, right, "")?)
    }

    pub fn compare(&self, op: Compare, ty: Ty, left: Value<'c>, right: Value<'c>) -> Emitted<IntValue<'c>> {
        let (float, signed, unsigned) = match op {
            Compare::Equal => (FloatPredicate::OEQ, IntPredicate::EQ, IntPredicate::EQ),
            Compare::NotEqual => (FloatPredicate::UNE, IntPredicate::NE, IntPredicate::NE),
            Compare::Less => (FloatPredicate::OLT, IntPredicate::SLT, IntPredicate::ULT),
            Compare::LessOrEqual => (FloatPredicate::OLE, IntPredicate::SLE, IntPredicate::ULE),
            Compare::Greater => (FloatPredicate::OGT, IntPredicate::SGT, IntPredicate::UGT),
            Compare::GreaterOrEqual => (FloatPredicate::OGE, IntPredicate::SGE, IntPredicate::UGE),
        };
        Ok(match (left, right) {
            (Value::FloatValue(a), Value::FloatValue(b)) => self.builder.build_float_compare(float, a, b, "")?,
            (Value::PointerValue(a), Value::PointerValue(b)) => self.builder.build_int_compare(unsigned, a, b, "")?,
            _ => {
                let predicate = if ty.prim().is_signed() { signed } else { unsigned };
                self.builder.build_int_compare(predicate, left.into_int_value(), right.into_int_value(), "")?
            }
        })
    }

    pub fn convert(&self, value: Value<'c>, from: Prim, to: Prim) -> Emitted<Value<'c>> {
        let ty = value_type(self.context, to.into());
        let opcode = match (from.is_float(), to.is_float()) {
            _ if value.get_type() == ty => return Ok(value),
            (true, false) => {
                let name = if to.is_signed() { "llvm.fptosi.sat" } else { "llvm.fptoui.sat" };
                return self.intrinsic(name, &[ty, value.get_type()], &[value]);
            }
            (true, true) if to == Prim::F64 => Opcode::FPExt,
            (true, true) => Opcode::FPTrunc,
            (false, true) if from.is_signed() => Opcode::SIToFP,
            (false, true) => Opcode::UIToFP,
            (false, false) if to.bits() < from.bits() => Opcode::Trunc,
            (false, false) if from.is_signed() => Opcode::SExt,
            (false, false) => Opcode::ZExt,
        };
        Ok(self.builder.build_cast(opcode, value, ty, "")?)
    }
}
