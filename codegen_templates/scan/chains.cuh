// Finds, in parallel, the records of a stream in which each record says where the next one starts.
//
// A block takes a window of the stream. Each thread works out, for every byte of its own segment, where the chain
// would leave the segment if a record started there. A few hops over those answers then find the real chain.

constexpr u32 SEGMENT = 16, GROUP = SEGMENT * 16, WINDOW = SEGMENT * THREADS;
constexpr u32 NO_RECORD = ~0u;

__shared__ u16 segment_exits[WINDOW];
// From each byte of a group's first segment, by which short records always enter it.
__shared__ u16 group_exits[THREADS];
__shared__ u16 segment_entries[THREADS];
__shared__ u32 next_window;

// Transposed, so that threads do not collide on a bank.
__device__ __forceinline__ u16& exit_from(u32 at) { return segment_exits[at % SEGMENT * THREADS + at / SEGMENT]; }

struct Window {
  // This thread's records start from `first` and before `end`.
  u32 first, end;
  // The weight of the window's records before those, and of all of them.
  u64 before, total;
  // The first record after the window. It may lie past the stream's end.
  u32 next;
};

// A record starts at `start`. `step(at, weight)` adds the weight of a record and gives the start of the next; it must
// move on, and bear any bytes before `end`. All threads call this together.
template <typename Step> __device__ __forceinline__ Window follow_chain(u32 start, u32 end, Step step) {
  u32 thread = threadIdx.x, own = thread * SEGMENT, size = lesser(WINDOW, end - start);
  u32 nexts[SEGMENT];
  u64 weight = 0;
  #pragma unroll
  for (u32 i = 0; i < SEGMENT; i++) nexts[i] = own + i < size ? step(start + own + i, weight) - start : WINDOW;
  __syncthreads();
  #pragma unroll
  for (u32 i = SEGMENT; i-- > 0;) {
    exit_from(own + i) = nexts[i] < own + SEGMENT ? exit_from(nexts[i]) : lesser(nexts[i], WINDOW);
  }
  segment_entries[thread] = WINDOW;
  __syncthreads();
  u32 group = thread / SEGMENT * GROUP, at = group + thread % SEGMENT;
  while (at < group + GROUP) at = exit_from(at);
  group_exits[thread] = at;
  __syncthreads();
  if (thread < WINDOW / GROUP) {
    for (at = 0; at < thread * GROUP;) {
      at = at % GROUP < SEGMENT ? group_exits[at / GROUP * SEGMENT + at % GROUP] : exit_from(at);
    }
    for (; at < (thread + 1) * GROUP; at = exit_from(at)) segment_entries[at / SEGMENT] = at;
  }
  __syncthreads();

  Window window;
  window.first = segment_entries[thread] < size ? start + segment_entries[thread] : NO_RECORD;
  window.end = start + lesser(own + SEGMENT, size);
  weight = 0;
  for (at = window.first; at < window.end;) at = step(at, weight);
  if (window.first != NO_RECORD && at >= start + size) next_window = at;
  window.before = sum_before(weight, window.total);
  window.next = next_window;
  return window;
}
