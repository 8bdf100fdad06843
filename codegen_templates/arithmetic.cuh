// Arithmetic that C lacks an operator for.
//
// In these files a piece is a paragraph that opens with `// name:`. A kernel's source holds the pieces that it
// calls, and the earlier pieces that those call. Every source begins with prelude.cuh.

// make_u128: C has no literals of 128 bits.
__device__ __forceinline__ u128 make_u128(u64 high, u64 low) { return (u128)high << 64 | low; }

// lesser: the minimum of integers of any width.
template <typename T> __device__ __forceinline__ T lesser(T a, T b) { return b < a ? b : a; }

// greater: the maximum of integers of any width.
template <typename T> __device__ __forceinline__ T greater(T a, T b) { return a < b ? b : a; }
