//! Every operation on every type, at the edges of its range, against Rust's own arithmetic.

use planfuse::ExecutionContext;
use planfuse_compiler::kernel::Prim::*;
use planfuse_compiler::kernel::{Binary, Build, Compare, Expr, ExprKind, Prim, Ty, Unary, Var};

use super::{Outcome, Rig, int, tests};

tests![arithmetic, comparisons, conversions, constants, nested_expressions, products_are_not_fused];

const PRIMS: [Prim; 13] = [Bool, I8, U8, I16, U16, I32, U32, I64, U64, I128, U128, F32, F64];
const COMPARES: [Compare; 6] = {
    use Compare::*;
    [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
};

// Values are held as `ExprKind::Const` holds them.

fn float(value: i128) -> f64 {
    f64::from_bits(value as u64)
}

fn rounded(prim: Prim, value: f64) -> i128 {
    (if prim == F32 { f64::from(value as f32) } else { value }).to_bits().into()
}

fn wrapped(prim: Prim, value: i128) -> i128 {
    let spare = if prim == Bool { 127 } else { 128 - prim.bits() };
    if prim.is_signed() { value << spare >> spare } else { ((value as u128) << spare >> spare) as i128 }
}

fn to_bits(prim: Prim, value: i128) -> i128 {
    if prim == F32 { (float(value) as f32).to_bits().into() } else { value }
}

fn from_bits(prim: Prim, bits: i128) -> i128 {
    if prim == F32 { rounded(F32, f32::from_bits(bits as u32).into()) } else { wrapped(prim, bits) }
}

fn edges(prim: Prim) -> Vec<i128> {
    let top = 1_i128 << (prim.bits() - 1);
    let mut values: Vec<i128> = if prim.is_float() {
        let finite = [0.0, -0.0, 1.0, -1.5, 0.1, 0.49999999999999994, 2.5, 3.5, -7.0, 200.7, 3e9, -1e18, 1e30, 3e38];
        let extreme = [1e300, 1e-40, 5e-324, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        finite.iter().chain(&extreme).map(|&value| rounded(prim, value)).collect()
    } else {
        let (pattern, just_past_a_tie) = (0x1234_5678_9abc_def1_8fed_cba9_8765_4321, (1 << 100) + (1 << 47) + 1);
        let values = [0, 1, 2, 7, 31, -1, -9, top, top.wrapping_sub(1), top >> 1, 1 << 31, (1 << 32) + 5, pattern];
        values.iter().chain(&[just_past_a_tie, prim.bits() as i128 - 1]).map(|&value| wrapped(prim, value)).collect()
    };
    values.sort_unstable();
    values.dedup();
    values
}

fn unary(op: Unary, prim: Prim, a: i128) -> Option<i128> {
    Some(match op {
        Unary::Not => wrapped(prim, !a),
        Unary::Negate if prim.is_float() => rounded(prim, -float(a)),
        Unary::Negate => binary(Binary::Subtract, prim, 0, a)?,
        Unary::Abs => rounded(prim, float(a).abs()),
        Unary::RoundTiesEven => rounded(prim, float(a).round_ties_even()),
        Unary::RoundTiesAway => rounded(prim, float(a).round()),
        Unary::Math(_) => return None,
        Unary::CountOnes => a.count_ones().into(),
        Unary::TrailingZeros => (a != 0).then_some(a.trailing_zeros())?.into(),
    })
}

fn binary(op: Binary, prim: Prim, a: i128, b: i128) -> Option<i128> {
    use Binary::*;
    if prim.is_float() {
        // A double holds so many more digits than a single that rounding twice does no harm.
        let (a, b) = (float(a), float(b));
        return Some(rounded(prim, [a + b, a - b, a * b, a / b, a % b][op as usize]));
    }
    let (x, y) = (a as u128, b as u128);
    let distance = u32::try_from(b).ok().filter(|&distance| distance < prim.bits());
    let fits = |value: Option<i128>| value.filter(|&value| wrapped(prim, value) == value);
    let value = match (op, prim.is_signed()) {
        (Add, true) => fits(a.checked_add(b))?,
        (Subtract, true) => fits(a.checked_sub(b))?,
        (Multiply, true) => fits(a.checked_mul(b))?,
        (Divide, true) => fits(a.checked_div(b))?,
        (Remainder, true) => fits(a.checked_div(b)).map(|_| a % b)?,
        (Min, true) => a.min(b),
        (Max, true) => a.max(b),
        (ShiftLeft, true) => fits(a.checked_mul(2_i128.checked_pow(distance?)?))?,
        (ShiftRight, true) => a >> distance?,
        (Add, false) => a.wrapping_add(b),
        (Subtract, false) => a.wrapping_sub(b),
        (Multiply, false) => a.wrapping_mul(b),
        (Divide, false) => x.checked_div(y)? as i128,
        (Remainder, false) => x.checked_rem(y)? as i128,
        (Min, false) => x.min(y) as i128,
        (Max, false) => x.max(y) as i128,
        (ShiftLeft, false) => a << distance?,
        (ShiftRight, false) => (x >> distance?) as i128,
        (MultiplyHigh, _) => ((x * y) >> prim.bits()) as i128,
        (Pow | Atan2, _) => return None,
        (And, _) => a & b,
        (Or, _) => a | b,
        (Xor, _) => a ^ b,
    };
    Some(wrapped(prim, value))
}

fn compare(op: Compare, prim: Prim, a: i128, b: i128) -> bool {
    fn outcomes<T: PartialOrd>(a: T, b: T) -> [bool; 6] {
        [a == b, a != b, a < b, a <= b, a > b, a >= b]
    }
    let outcomes = match prim {
        F32 | F64 => outcomes(float(a), float(b)),
        U128 => outcomes(a as u128, b as u128),
        _ => outcomes(a, b),
    };
    outcomes[op as usize]
}

fn convert(from: Prim, to: Prim, a: i128) -> Option<i128> {
    Some(match (from, to) {
        (F32 | F64, F32 | F64) => rounded(to, float(a)),
        (F32 | F64, _) => {
            let (whole, limit) = (float(a).trunc(), 2_f64.powi(to.bits() as i32 - i32::from(to.is_signed())));
            let range = if to.is_signed() { -limit..limit } else { 0.0..limit };
            range.contains(&whole).then_some(if to == U128 { whole as u128 as i128 } else { whole as i128 })?
        }
        (U128, F32) => rounded(to, (a as u128 as f32).into()),
        (U128, F64) => rounded(to, a as u128 as f64),
        (_, F32) => rounded(to, (a as f32).into()),
        (_, F64) => rounded(to, a as f64),
        _ => wrapped(to, a),
    })
}

/// Nothing, where the IR leaves the result unspecified.
fn evaluate(expr: &Expr, variables: &[(Var, i128)]) -> Option<i128> {
    let value = |operand| evaluate(operand, variables);
    match &*expr.kind {
        ExprKind::Var(var) => variables.iter().find(|(known, _)| known == var).map(|(_, value)| *value),
        ExprKind::Const(value) => Some(*value),
        ExprKind::Unary(op, a) => unary(*op, a.prim(), value(a)?),
        ExprKind::Binary(op, a, b) => binary(*op, a.prim(), value(a)?, value(b)?),
        ExprKind::Compare(op, a, b) => Some(compare(*op, a.prim(), value(a)?, value(b)?).into()),
        ExprKind::Select(condition, a, b) => Some([value(b)?, value(a)?][value(condition)? as usize]),
        ExprKind::Convert(a) => convert(a.prim(), expr.prim(), value(a)?),
        ExprKind::Reinterpret(a) => {
            let defined = value(a).filter(|&value| !a.prim().is_float() || !float(value).is_nan());
            Some(from_bits(expr.prim(), to_bits(a.prim(), defined?)))
        }
        other => panic!("{other:?} has no reference value"),
    }
}

/// Checks the expressions that `cases` makes of two operands, on every pair of edge values.
fn check(context: &ExecutionContext, prim: Prim, mut cases: impl FnMut(&Expr, &Expr) -> Vec<Expr>) -> Outcome {
    let (mut rig, edges) = (Rig::new(context), edges(prim));
    let (count, pairs) = (edges.len() as u32, edges.len() * edges.len());
    let packed =
        edges.iter().flat_map(|&edge| to_bits(prim, edge).to_le_bytes().into_iter().take(prim.bytes() as usize));
    let values = rig.input("values", prim, &packed.collect::<Vec<u8>>())?;
    let operands = ["a", "b"].map(|name| rig.k.variable(name, Expr::zero(prim)));
    let cases = cases(&operands[0], &operands[1]);
    let [ExprKind::Var(a), ExprKind::Var(b)] = [&*operands[0].kind, &*operands[1].kind] else { panic!("no variables") };
    let pair = |slot: usize| [(*a, edges[slot % pairs / edges.len()]), (*b, edges[slot % edges.len()])];
    let expected: Vec<_> = (0..cases.len() * pairs).map(|slot| evaluate(&cases[slot / pairs], &pair(slot))).collect();
    assert!(expected.iter().any(Option::is_some));

    let defined = rig.input("defined", Bool, &expected.iter().map(|e| e.is_some().into()).collect::<Vec<u8>>())?;
    let (results, (first, threads)) = (rig.output("results", U128, expected.len())?, rig.grid());
    rig.k.stride("pair", first, int(count * count), threads, |k, pair| {
        k.set(&operands[0], values.at(&pair / int(count)));
        k.set(&operands[1], values.at(&pair % int(count)));
        for (position, case) in (0..).zip(&cases) {
            let slot = &pair + int(position * count * count);
            let place = results.offset(&slot).reinterpret(Ty::Ptr(case.prim()));
            k.when(defined.at(&slot), |k| k.store(&place, 0, case));
        }
    });
    for (slot, (&bits, expected)) in rig.run(2)?[0].typed_data::<i128>().iter().zip(expected).enumerate() {
        let case = &cases[slot / pairs];
        let found = from_bits(case.prim(), bits);
        let both_nan = |expected| case.prim().is_float() && float(found).is_nan() && float(expected).is_nan();
        if let Some(expected) = expected.filter(|&expected| expected != found && !both_nan(expected)) {
            return Err(format!("{case:?} of {:x?} is {found:#x}, not {expected:#x}", pair(slot)).into());
        }
    }
    Ok(())
}

fn operations(prim: Prim) -> (Vec<Unary>, Vec<Binary>) {
    use {Binary::*, Unary::*};
    let arithmetic = [Add, Subtract, Multiply, Divide, Remainder];
    let integer = [&arithmetic[..], &[Min, Max, And, Or, Xor, ShiftLeft, ShiftRight]].concat();
    match prim {
        Bool => (vec![Not], vec![And, Or, Xor]),
        I8 | U8 | I16 | U16 => (vec![], vec![]),
        F32 | F64 => (vec![Negate, Abs, RoundTiesEven, RoundTiesAway], arithmetic.into()),
        U32 | U64 => (vec![Not, Negate, CountOnes, TrailingZeros], [integer, vec![MultiplyHigh]].concat()),
        I32 | I64 | I128 | U128 => (vec![Not, Negate], integer),
    }
}

fn arithmetic(context: &ExecutionContext) -> Outcome {
    PRIMS.into_iter().filter(|&prim| !operations(prim).0.is_empty()).try_for_each(|prim| {
        let (unary, binary) = operations(prim);
        check(context, prim, |a, b| {
            let twice = unary.iter().map(|&op| a.unary(op).unary(op));
            unary.iter().map(|&op| a.unary(op)).chain(twice).chain(binary.iter().map(|&op| a.binary(op, b))).collect()
        })
    })
}

fn comparisons(context: &ExecutionContext) -> Outcome {
    let cases = |a: &Expr, b: &Expr| {
        let uses = |op| [a.compare(op, b), !a.compare(op, b), a.compare(op, b).select(a, b)];
        COMPARES.into_iter().flat_map(uses).collect()
    };
    PRIMS.into_iter().try_for_each(|prim| check(context, prim, cases))
}

fn conversions(context: &ExecutionContext) -> Outcome {
    PRIMS.into_iter().try_for_each(|prim| {
        let same_size = PRIMS.into_iter().filter(|&to| to.bits() == prim.bits() && to != Bool && prim != Bool);
        check(context, prim, |a, _| {
            PRIMS.iter().map(|&to| a.to(to)).chain(same_size.clone().map(|to| a.reinterpret(to))).collect()
        })
    })
}

fn constants(context: &ExecutionContext) -> Outcome {
    PRIMS.into_iter().try_for_each(|prim| {
        check(context, prim, |a, b| {
            let uses = |edge| {
                let constant = Expr::new(prim, ExprKind::Const(edge));
                [constant.below(a), constant.to(F64), a.below(b).select(&constant, a), constant]
            };
            edges(prim).into_iter().flat_map(uses).collect()
        })
    })
}

/// Finds mistakes in C's precedence and in the types of its literals.
fn nested_expressions(context: &ExecutionContext) -> Outcome {
    struct Trees<'e>(u64, [&'e Expr; 2]);

    impl Trees<'_> {
        fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
            self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            choices[(self.0 >> 33) as usize % choices.len()].clone()
        }

        fn tree(&mut self, prim: Prim, depth: u32) -> Expr {
            let ((unary, binary), operands) = (operations(prim), self.1);
            let (other, below) = (self.pick(&[Bool, I32, U32, I64, U64]), depth.saturating_sub(1));
            let kind = match self.pick(if depth == 0 { &[0, 0, 1] } else { &[1, 2, 3, 3, 3, 3, 3, 4, 5] }) {
                0 => return self.pick(&operands).to(prim),
                1 => ExprKind::Const(self.pick(&edges(prim))),
                2 => ExprKind::Unary(self.pick(&unary), self.tree(prim, below)),
                3 => ExprKind::Binary(self.pick(&binary), self.tree(prim, below), self.tree(prim, below)),
                4 => ExprKind::Select(self.tree(Bool, below), self.tree(prim, below), self.tree(prim, below)),
                _ if prim != Bool => ExprKind::Convert(self.tree(other, below)),
                _ => ExprKind::Compare(self.pick(&COMPARES), self.tree(other, below), self.tree(other, below)),
            };
            Expr::new(prim, kind)
        }
    }

    [Bool, I32, U32, I64, U64, F64].into_iter().try_for_each(|prim| {
        check(context, I32, |a, b| {
            let mut trees = Trees(prim as u64, [a, b]);
            (0..60).map(|_| trees.tree(prim, 3)).collect()
        })
    })
}

fn products_are_not_fused(context: &ExecutionContext) -> Outcome {
    let cases = |a: &Expr, b: &Expr| vec![a * b - Expr::float(a.prim(), 1.0), a * a + b];
    [F32, F64].into_iter().try_for_each(|prim| check(context, prim, cases))
}
