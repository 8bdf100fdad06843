// Runs a grid on one thread of the host, with a fiber for each of its threads.
//
// Fibers change places at barriers, warp operations and atomics, in an order that looks random but is the same on
// every run. What would hang a GPU or fault on it ends the launch with a message.

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <mutex>
#include <vector>

// As in shim.h.
struct EmulatedKernel {
  void (*entry)(const uint64_t* words);
  uint32_t *thread, *block, *blocks;
  char *shared, *shared_end;
  int is_running;
};

// Saves the registers that a call preserves, stores the stack pointer in `from`, and resumes the stack `to`.
extern "C" void emulated_switch(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl emulated_switch
  .hidden emulated_switch
emulated_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace {

constexpr size_t STACK_BYTES = 1 << 20, PAGE = 4096, MESSAGE_BYTES = 512;
constexpr int POISON = 0xA5;

enum State { READY, AT_BARRIER, AT_EXCHANGE, AT_ACTIVE_LANES, DONE };

struct Fiber {
  void* stack_pointer;
  State state;
  uint32_t mask, from, votes;
  // Where it waits: a hash of all return addresses on its stack.
  uint64_t site;
  uint64_t given, received;
};

struct Block {
  std::vector<Fiber> fibers;
  std::vector<char> shared;
  // For each warp, the lanes that wait at an exchange.
  std::vector<uint32_t> exchanging;
  uint32_t at_barrier = 0, done = 0;
};

// Mapping a stack costs more than most fibers run, and scans launch from threads that live for one chunk. So a launch
// borrows its stacks from those that earlier launches have given back.
class Stacks {
  static inline std::mutex lock;
  static inline std::vector<std::vector<char*>> spare;
  std::vector<char*> all;

 public:
  Stacks() {
    std::lock_guard<std::mutex> guard(lock);
    if (spare.empty()) return;
    all = std::move(spare.back());
    spare.pop_back();
  }

  ~Stacks() {
    std::lock_guard<std::mutex> guard(lock);
    spare.push_back(std::move(all));
  }

  char* top(size_t index) {
    while (all.size() <= index) {
      int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
      void* stack = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
      if (stack == MAP_FAILED || mprotect(stack, PAGE, PROT_NONE) != 0) return nullptr;
      all.push_back((char*)stack);
    }
    // Staggered, or all stacks would share a few sets of the cache.
    return all[index] + STACK_BYTES - index % 32 * 128;
  }
};

struct Grid {
  EmulatedKernel* kernel;
  const uint64_t* words;
  char* message;
  Stacks stacks;
  std::vector<Block> blocks;
  Block* block = nullptr;
  Fiber* fiber = nullptr;
  void* scheduler = nullptr;
  uint64_t seed = 1;
  sigjmp_buf failure;

  uint32_t random() { return (seed = seed * 6364136223846793005 + 1442695040888963407) >> 33; }
};

thread_local Grid* grid __attribute__((tls_model("initial-exec")));

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...) {
  EmulatedKernel& kernel = *grid->kernel;
  int written = snprintf(grid->message, MESSAGE_BYTES, "block %u, thread %u: ", *kernel.block, *kernel.thread);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(grid->message + written, MESSAGE_BYTES - written, format, arguments);
  va_end(arguments);
  siglongjmp(grid->failure, 1);
}

void suspend(State state) {
  grid->fiber->state = state;
  emulated_switch(&grid->fiber->stack_pointer, grid->scheduler);
}

void start() {
  grid->kernel->entry(grid->words);
  grid->block->done++;
  suspend(DONE);
}

__attribute__((noinline)) uint64_t call_site() {
  uint64_t hash = 0;
  for (auto frame = (void**)__builtin_frame_address(0); frame; frame = (void**)frame[0]) {
    hash = (hash ^ (uint64_t)frame[1]) * 0x9E3779B97F4A7C15;
  }
  return hash;
}

// The lanes that have asked at one place since the last pass count as converged.
void answer_active_lanes(Block& block) {
  for (size_t first = 0; first < block.fibers.size(); first++) {
    if (block.fibers[first].state != AT_ACTIVE_LANES) continue;
    Fiber* warp = &block.fibers[first / 32 * 32];
    uint32_t mask = 0;
    for (int lane = 0; lane < 32; lane++) {
      if (warp[lane].state == AT_ACTIVE_LANES && warp[lane].site == block.fibers[first].site) mask |= 1u << lane;
    }
    for (int lane = 0; lane < 32; lane++) {
      if (mask >> lane & 1) warp[lane].state = READY, warp[lane].received = mask;
    }
  }
}

// Runs each thread of the block that can run, until it next waits or pauses.
void pass(Block& block) {
  uint32_t threads = block.fibers.size(), thread = grid->random() % threads;
  uint32_t step = grid->random() % 2 ? 1 : threads - 1;
  bool any_ran = false;
  for (uint32_t turn = 0; turn < threads; turn++, thread = (thread + step) % threads) {
    if (block.fibers[thread].state != READY) continue;
    any_ran = true;
    *grid->kernel->thread = thread;
    grid->fiber = &block.fibers[thread];
    emulated_switch(&grid->scheduler, grid->fiber->stack_pointer);
  }
  grid->fiber = nullptr;
  answer_active_lanes(block);
  for (State state : {AT_EXCHANGE, AT_BARRIER}) {
    for (uint32_t waiting = 0; !any_ran && waiting < threads; waiting++) {
      if (block.fibers[waiting].state != state) continue;
      *grid->kernel->thread = waiting;
      fail("waits at a %s that not all threads reach", state == AT_BARRIER ? "barrier" : "warp operation");
    }
  }
}

void set_up(uint32_t blocks, uint32_t threads) {
  grid->blocks.resize(blocks);
  size_t next_stack = 0;
  for (Block& block : grid->blocks) {
    block.shared.assign(grid->kernel->shared_end - grid->kernel->shared, POISON);
    block.exchanging.resize(threads / 32);
    block.fibers.resize(threads);
    for (Fiber& fiber : block.fibers) {
      auto top = (void**)grid->stacks.top(next_stack++);
      if (!top) fail("there is no memory for a stack");
      // Six registers, among them a null frame pointer; where to resume; and a null return address.
      fiber.stack_pointer = memset(top - 8, 0, 8 * sizeof *top);
      top[-2] = (void*)start;
    }
  }
}

void schedule(void (*poll)(void*), void* poller) {
  EmulatedKernel& kernel = *grid->kernel;
  for (bool any_left = true; any_left; poll(poller)) {
    any_left = false;
    size_t first = grid->random();
    for (size_t turn = 0; turn < grid->blocks.size(); turn++) {
      *kernel.block = (first + turn) % grid->blocks.size();
      Block& block = *(grid->block = &grid->blocks[*kernel.block]);
      if (block.done == block.fibers.size()) continue;
      any_left = true;
      if (kernel.shared) memcpy(kernel.shared, block.shared.data(), block.shared.size());
      for (uint32_t passes = 1 + grid->random() % 6; passes > 0; passes--) pass(block);
      if (kernel.shared) memcpy(block.shared.data(), kernel.shared, block.shared.size());
    }
  }
}

struct sigaction previous_handlers[NSIG];

void on_fault(int signal, siginfo_t* info, void* context) {
  if (grid && grid->fiber) {
    if (signal == SIGFPE) fail("an integer division by zero, or one that overflows");
    fail("an access to %p, outside all allocations", info->si_addr);
  }
  // Not a kernel's fault: the instruction runs again, under the handler that was there before.
  sigaction(signal, &previous_handlers[signal], nullptr);
}

__attribute__((constructor)) void catch_faults() {
  struct sigaction action = {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (int signal : {SIGSEGV, SIGBUS, SIGFPE}) sigaction(signal, &action, &previous_handlers[signal]);
}

// How the compiler's sanitizer describes a check.
struct Check {
  const char* file;
  uint32_t line, column;
};

}  // namespace

extern "C" {

// Returns whether the grid ran to its end. If not, `message`, of MESSAGE_BYTES, says why.
bool emulated_launch(EmulatedKernel* kernel, const uint64_t* words, uint32_t blocks, uint32_t threads,
                     void (*poll)(void*), void* poller, char* message) {
  // A kernel's indexes and shared memory are globals of its library.
  while (__atomic_exchange_n(&kernel->is_running, 1, __ATOMIC_ACQUIRE)) usleep(100);
  *kernel->blocks = blocks;
  grid = new Grid{kernel, words, message};
  message[0] = 0;
  if (sigsetjmp(grid->failure, 1) == 0) {
    set_up(blocks, threads);
    schedule(poll, poller);
  }
  delete grid;
  grid = nullptr;
  __atomic_store_n(&kernel->is_running, 0, __ATOMIC_RELEASE);
  return message[0] == 0;
}

void emulated_pause(bool always) {
  if (always || grid->random() % 2) suspend(READY);
}

void emulated_barrier() {
  Block& block = *grid->block;
  uint64_t site = grid->fiber->site = call_site();
  if (++block.at_barrier < block.fibers.size()) return suspend(AT_BARRIER);
  block.at_barrier = 0;
  for (Fiber& fiber : block.fibers) {
    if (fiber.site != site) fail("threads wait at different barriers");
    fiber.state = READY;
  }
  emulated_pause(false);
}

uint64_t emulated_exchange(uint32_t mask, uint64_t value, uint32_t from) {
  uint32_t thread = *grid->kernel->thread, &waiting = grid->block->exchanging[thread / 32];
  Fiber &self = *grid->fiber, *warp = &self - thread % 32;
  if (!(mask >> thread % 32 & mask >> from & 1)) fail("a warp operation names a lane outside its mask");
  self.mask = mask, self.from = from, self.given = value, self.site = call_site();
  waiting |= 1u << thread % 32;
  if ((waiting & mask) != mask) {
    suspend(AT_EXCHANGE);
    return self.received;
  }
  waiting &= ~mask;
  uint32_t votes = 0;
  for (int lane = 0; lane < 32; lane++) votes |= (warp[lane].given & 1) << lane;
  for (int lane = 0; lane < 32; lane++) {
    if (!(mask >> lane & 1)) continue;
    if (warp[lane].site != self.site || warp[lane].mask != mask) fail("lanes wait at different warp operations");
    warp[lane].state = READY, warp[lane].received = warp[warp[lane].from].given, warp[lane].votes = votes & mask;
  }
  emulated_pause(false);
  return self.received;
}

uint32_t emulated_ballot(uint32_t mask, bool vote) {
  emulated_exchange(mask, vote, *grid->kernel->thread % 32);
  return grid->fiber->votes;
}

uint32_t emulated_active_lanes() {
  grid->fiber->site = call_site();
  suspend(AT_ACTIVE_LANES);
  return grid->fiber->received;
}

void __ubsan_handle_type_mismatch_v1_abort(Check* check, void* address) {
  fail("a misaligned access to %p at %s:%u", address, check->file, check->line);
}

void __ubsan_handle_out_of_bounds_abort(Check* check, void*) {
  fail("an index is outside its array at %s:%u", check->file, check->line);
}

}  // extern "C"
