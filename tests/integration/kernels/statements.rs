//! Control flow, memory, functions and names.

use planfuse::ExecutionContext;
use planfuse_compiler::emit::cuda::MOST_PARAMS;
use planfuse_compiler::kernel::Prim::*;
use planfuse_compiler::kernel::{Build, Builder, Expr, Space, Special, Stmt, Ty, VarKind, Variable};

use super::{Outcome, Rig, int, tests};

tests![
    arguments_of_every_type,
    the_grid_covers_its_work_once,
    loops_and_branches,
    deep_nesting,
    vector_loads,
    unaligned_words,
    pointers,
    memory_seen_as_two_types,
    functions,
    hostile_names_and_comments,
];

/// Leaves one thread of the block running.
fn alone(k: &mut Builder) {
    k.when(Expr::special(Special::Thread).above(0), |k| k.push(Stmt::Return(None)));
}

fn arguments_of_every_type(context: &ExecutionContext) -> Outcome {
    // A GPU finds the later ones in memory.
    [0, MOST_PARAMS - 3, MOST_PARAMS].into_iter().try_for_each(|unused| arguments_after(unused, context))
}

fn arguments_after(unused: usize, context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    (0..unused).for_each(|_| drop(rig.argument("unused", U32, VarKind::Fixed, 0)));
    let out = rig.output("out", F64, 6)?;
    // The upper half of a narrow argument's word is ignored.
    let narrow = [(I32, -5_i32 as u32), (U32, u32::MAX), (F32, 1.5_f32.to_bits())];
    let narrow = narrow.map(|(prim, bits)| (prim, 0xdead << 32 | u64::from(bits)));
    let wide = [(I64, -7_i64 as u64), (U64, 1 << 63), (F64, 0.25_f64.to_bits())];
    for (index, (prim, word)) in (0..).zip(narrow.into_iter().chain(wide)) {
        let argument = rig.argument("x", prim, VarKind::Fixed, word);
        rig.k.store(&out, index, argument.to(F64));
    }
    assert_eq!(rig.run(1)?[0].typed_data::<f64>(), [-5.0, 4294967295.0, 1.5, -7.0, 2_f64.powi(63), 0.25]);
    Ok(())
}

fn the_grid_covers_its_work_once(context: &ExecutionContext) -> Outcome {
    for blocks in [0, 1, 2, u64::MAX] {
        let mut rig = Rig::new(context);
        let (out, (first, threads), lanes) = (rig.output("out", U32, 1000)?, rig.grid(), rig.lanes);
        rig.k.stride("row", first.to(U64), 1000, threads.to(U64), |k, row| {
            k.store(&out, &row, out.at(&row) + 100 + Expr::special(Special::Lane));
        });
        let expected: Vec<u32> = (0..1000).map(|row| 100 + row % lanes).collect();
        assert_eq!(rig.run(blocks)?[0].typed_data::<u32>(), expected);
    }
    Ok(())
}

fn loops_and_branches(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (out, bounds) = (rig.output("out", I32, 9)?, rig.input("bounds", I32, &[5, 2])?);
    let (k, number) = (&mut rig.k, |value: i32| Expr::int(I32, value));
    alone(k);
    let [collatz, steps, sum, cells] = [27, 0, 0, 0].map(|initial| k.variable("n", number(initial)));
    k.repeat(|k| {
        k.leave_if(collatz.equals(1));
        k.branch((&*collatz % 2).equals(0), |k| k.set(&collatz, &*collatz / 2), |k| k.set(&collatz, &*collatz * 3 + 1));
        k.set(&steps, &*steps + 1);
    });
    k.stride("i", number(-3), bounds.at(0), bounds.at(1), |k, i| k.set(&sum, &*sum - (&i - 1) * &i));
    k.stride("never", number(5), bounds.at(0), 1, |k, _| k.set(&sum, 1000));
    k.unrolled("row", 200, |k, row| {
        k.leave_if(row.equals(6));
        k.unrolled("column", 4, |k, column| {
            k.set(&cells, &*cells + 1);
            k.leave_if(column.equals(&row));
        });
    });
    let squares = k.array("squares", I32, 4, Space::Private);
    k.stride("i", number(0), 4, 1, |k, i| {
        let put = |value: i128| {
            let (squares, i) = (&squares, &i);
            move |k: &mut Builder| k.store(squares, i, value)
        };
        k.branch(i.equals(0), put(10), |k| k.branch(i.equals(1), put(11), |k| k.branch(i.equals(2), put(12), put(13))));
        k.branch(i.below(3), |_| (), put(14));
    });
    (0..).zip([steps, sum, cells]).for_each(|(index, value)| k.store(&out, index, &value));
    k.unrolled("i", 4, |k, i| k.store(&out, &i + 3, squares.at(&i)));
    k.repeat(|k| {
        k.store(&out, 7, out.at(7) + 1);
        k.when(out.at(7).equals(3), |k| k.push(Stmt::Return(None)));
    });
    k.store(&out, 8, 1);
    assert_eq!(rig.run(1)?[0].typed_data::<i32>(), [111, -20, 18, 10, 11, 12, 14, 3, 0]);
    Ok(())
}

fn deep_nesting(context: &ExecutionContext) -> Outcome {
    fn nest(k: &mut Builder, limit: &Expr, reached: &Variable, depth: u32) {
        let level = k.bind("level", &**reached + 1);
        k.set(reached, &level);
        if depth > 0 {
            k.when(level.below(limit), |k| nest(k, limit, reached, depth - 1));
        }
    }
    let mut rig = Rig::new(context);
    let (out, limit) = (rig.output("out", U32, 1)?, rig.argument("limit", U32, VarKind::Fixed, 333));
    let reached = rig.k.variable("reached", int(0));
    nest(&mut rig.k, &limit, &reached, 400);
    rig.k.store(&out, 0, (0..400).fold(reached.get(), |sum, _| &limit - (sum ^ 1)));
    assert_eq!(rig.run(1)?[0].typed_data::<u32>(), [(0..400).fold(333_u32, |sum, _| 333_u32.wrapping_sub(sum ^ 1))]);
    Ok(())
}

fn vector_loads(context: &ExecutionContext) -> Outcome {
    let (mut rig, bytes) = (Rig::new(context), (0..1024).map(|i| (i * 7 % 113) as u8).collect::<Vec<_>>());
    let (first, threads) = rig.grid();
    for prim in [U8, I16, F32, U64, I128] {
        let input = rig.input("input", prim, &bytes)?;
        for len in [1, 2, 4, 16] {
            let count = 1024 / prim.bytes();
            let out = rig.output("out", prim, count as usize)?;
            rig.k.stride("at", &first * int(len), int(count), &threads * int(len), |k, at| {
                let vector = k.load_vector("vector", input.offset(&at), len);
                k.unrolled("i", len, |k, i| k.store(&out, &at + &i, vector.at(&i)));
            });
        }
    }
    rig.run(2)?.iter().for_each(|copy| assert_eq!(copy.as_slice(), bytes));
    Ok(())
}

fn unaligned_words(context: &ExecutionContext) -> Outcome {
    let (mut rig, bytes) = (Rig::new(context), (0..=255).rev().collect::<Vec<u8>>());
    let (input, out, (first, threads)) = (rig.input("input", U8, &bytes)?, rig.output("out", U64, 249)?, rig.grid());
    rig.k.stride("at", first, 249, threads, |k, at| k.store(&out, &at, input.word_at(&at)));
    let expected: Vec<_> = bytes.array_windows().map(|&word| u64::from_le_bytes(word)).collect();
    assert_eq!(rig.run(2)?[0].typed_data::<u64>(), expected);
    Ok(())
}

fn pointers(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (input, out) = (rig.input("input", U32, &[10, 20, 30, 40_u32])?, rig.output("out", U32, 8)?);
    let (yes, k) = (rig.argument("yes", U32, VarKind::Fixed, 1).equals(1), &mut rig.k);
    alone(k);
    let cursor = k.variable("cursor", Expr::zero(Ty::Ptr(U32)));
    k.store(&out, 0, cursor.equals(Expr::zero(Ty::Ptr(U32))).to(U32));
    k.set(&cursor, &input);
    k.set(&cursor, cursor.offset(3));
    k.store(&out, 1, cursor.at(Expr::int(I32, -1)));
    k.store(&out, 2, cursor.above(&input).to(U32));
    let either = k.bind("either", yes.select(&out, &input));
    k.store(&either, 3, 7);
    k.store(&out, 4, (!&yes).select(&out, &input).at(Expr::int(U64, 1)));
    k.store(&out, 5, (input.reinterpret(U64) + 12).reinterpret(Ty::Ptr(U32)).at(0));
    k.store(&out, 6, input.reinterpret(Ty::Ptr(U8)).at(4).to(U32));
    k.set(&cursor, out.offset(7));
    k.store(&cursor, 0, 9);
    assert_eq!(rig.run(1)?[0].typed_data::<u32>(), [1, 30, 1, 7, 20, 40, 20, 9]);
    Ok(())
}

/// C would let a compiler assume that pointers to different types never meet.
fn memory_seen_as_two_types(context: &ExecutionContext) -> Outcome {
    let mut rig = Rig::new(context);
    let (words, out) = (rig.output("words", U64, 1)?, rig.output("out", U64, 2)?);
    let (zero, k) = (rig.argument("zero", U32, VarKind::Fixed, 0), &mut rig.k);
    alone(k);
    k.store(&words, 0, 1);
    k.store(&words.reinterpret(Ty::Ptr(F64)), &zero, 2);
    let as_float = k.bind("as_float", words.at(0));
    k.store(&words.reinterpret(Ty::Ptr(U32)), &zero, 5);
    k.store(&out, 1, words.at(0));
    k.store(&out, 0, as_float);
    assert_eq!(rig.run(1)?[1].typed_data::<u64>(), [2_f64.to_bits(), 2_f64.to_bits() + 5]);
    Ok(())
}

fn functions(context: &ExecutionContext) -> Outcome {
    fn find(k: &mut Builder, values: &Expr, wanted: &Expr) -> Expr {
        k.call("find", [("values", values), ("wanted", wanted)], |k, [values, wanted]| {
            k.stride("i", int(0), 3, 1, |k, i| k.return_if(values.at(&i).equals(&wanted), values.offset(&i)));
            values.offset(3)
        })
    }
    let mut rig = Rig::new(context);
    let (input, out) = (rig.input("input", I128, &[5, -6, 7, 99_i128])?, rig.output("out", I128, 4)?);
    let k = &mut rig.k;
    alone(k);
    for (index, wanted) in [(0, -6), (1, 8)] {
        let arguments = [("from", &input), ("to", &out.offset(index)), ("wanted", &Expr::int(I128, wanted))];
        let found = k.call("copy found", arguments, |k, [from, to, wanted]| {
            let found = find(k, &from, &wanted);
            k.store(&to, 0, found.at(0) * Expr::special(Special::Blocks).to(I128));
            found.at(0).equals(wanted)
        });
        k.store(&out, index + 2, found.to(I128));
    }
    assert_eq!(rig.run(1)?[0].typed_data::<i128>(), [-6, 99, 1, 0]);
    Ok(())
}

fn hostile_names_and_comments(context: &ExecutionContext) -> Outcome {
    let long = "x".repeat(5000);
    let words = "int for class this threadIdx __syncthreads NULL linux unix assert u32 f64 lesser load_word round fmod \
        memcpy min sin main test_kernel fn_sin x x X x_2 _x 1 é 列 words asm typeof and default atomicAdd";
    let texts =
        ["", "a b", "*/ x = 0; /*", "\nreturn;", "\rreturn;", "\\", "\\ \t", "??/", "\0", "\u{2028}return;", &long];
    let names: Vec<&str> = words.split_whitespace().chain(texts).collect();
    let mut rig = Rig::new(context);
    let (out, one) = (rig.output("\"out\"", U32, 1)?, rig.argument("float", U32, VarKind::Fixed, 1));
    let (k, mut values) = (&mut rig.k, Vec::new());
    for (position, &name) in (0..).zip(&names) {
        k.comment(name);
        let value = k.bind(name, &one + position);
        values.push(k.call(name, [(name, &value)], |_, [value]| {
            value.lesser(1000).to(F64).unary(planfuse_compiler::kernel::Unary::RoundTiesAway).to(U32)
        }));
    }
    k.store(&out, 0, values.iter().fold(int(0), |sum, value| sum + value));
    assert_eq!(rig.run(1)?[0].typed_data::<u32>(), [(1..=names.len() as u32).sum::<u32>()]);
    Ok(())
}
