//! How one small kernel reads in each form. The integration tests check what kernels compute.

use super::cuda::source;
use super::llvm;
use crate::kernel::Prim::*;
use crate::kernel::{Atomic, Build, Builder, Effect, Expr, Kernel, Special, Ty, VarKind};

fn sum(threads: u32, fenced: bool) -> Kernel {
    let mut k = Builder::default();
    let price = k.parameter("Unit Price", Ty::Ptr(I16), VarKind::ReadOnly);
    let total = k.parameter("total", Ty::Ptr(U64), VarKind::Fixed);
    let rows = k.parameter("class", U32.into(), VarKind::Fixed);
    let sum = k.variable("total", Expr::zero(I64));
    k.stride("row", Expr::special(Special::Thread) * 4, rows, 128, |k, row| {
        let prices = k.load_vector("prices", price.offset(row), 4);
        k.comment("filter price > 0\\");
        k.unrolled("i", 4, |k, i| {
            let price = k.bind("price", prices.at(i).to(I64));
            k.when(price.above(0) & !price.equals(7), |k| k.set(&sum, &*sum + (&price - 1) * 3));
        });
    });
    k.when(Expr::bool(fenced), |k| k.perform(Effect::Fence));
    k.atomic(Atomic::Add, total, sum.to(U64));
    let kernel = k.finish("Sum", threads);
    kernel.verify().unwrap();
    kernel
}

#[test]
fn cuda_reads_as_written_by_hand() {
    let expected = r#"
extern "C" __global__ void __launch_bounds__(32) sum_kernel(
    const i16* __restrict__ unit_price,
    u64* total,
    u32 class_) {
  i64 total_2 = 0;
  for (u32 row = threadIdx.x * 4; row < class_; row += 128) {
    __align__(16) i16 prices[4];
    load_vector(prices, unit_price + row);

    // filter price > 0\ //
    #pragma unroll
    for (u32 i = 0; i < 4; i++) {
      i64 price = (i64)prices[i];
      if (price > 0 && price != 7) total_2 += (price - 1) * 3;
    }
  }
  atomicAdd(total, (u64)total_2);
}
"#;
    let text = source(&sum(32, false));
    assert!(text.ends_with(expected), "{text}");
}

#[test]
fn a_source_holds_only_the_pieces_that_it_calls() {
    let pieces = |fenced| -> Vec<String> {
        let text = source(&sum(32, fenced));
        text.lines().filter_map(|line| Some(line.strip_prefix("// ")?.split_once(':')?.0.into())).collect()
    };
    assert_eq!(pieces(false), ["load_vector"]);
    assert_eq!(pieces(true), ["load_vector", "device_fence", "reduce_add"]);
}

#[test]
fn text_form() {
    let expected = r"kernel<32> sum(readonly unit_price: *i16, total: *u64, class: u32)
  let mut total_2: i64 = 0
  for row: u32 from %thread * 4 below class by 128
    let prices: *i16 = load_vector(unit_price + row, 4)
    // filter price > 0\ //
    for i: u32 from 0 below 4 by 1 unrolled
      let price: i64 = i64(prices[i])
      if (price > 0) & !(price == 7)
        total_2 = total_2 + ((price - 1) * 3)
  atomic_add(total, u64(total_2))
";
    assert_eq!(sum(32, false).to_string(), expected);
}

#[test]
fn llvm_is_optimised_for_the_host() {
    let text = llvm::text(&sum(1, false)).unwrap();
    assert!(text.lines().any(|line| line.starts_with("define void @sum_kernel(")), "{text}");
    assert!(text.contains("\"target-features\"=\"+") || text.contains("\"target-features\"=\"-"), "{text}");
    assert!(text.contains("atomicrmw add") && !text.contains("alloca"), "{text}");
    assert!(llvm::text(&sum(32, false)).unwrap_err().to_string().contains("one thread"));
}
