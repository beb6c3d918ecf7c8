#include "runtime/threads.hpp"

#include <unistd.h>

#include <thread>

namespace recurra::detail {

kernels::Index own_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  static const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  if (reported > 0) return reported;
#endif
  return 1 << 20;
}

void Progress::wait_for(kernels::Index count) const {
  constexpr int kSpins = 2000;  // After these, the other thread may have lost its core.
  for (int spins = 0; count_.load(std::memory_order_acquire) < count;) {
    if (spins < kSpins) {
      ++spins;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    } else {
      std::this_thread::yield();
    }
  }
}

}  // namespace recurra::detail

#ifdef _OPENMP

#include <omp.h>
#include <pthread.h>

#include <algorithm>

#include "runtime/float_mode.hpp"

namespace recurra::detail {
namespace {

// OpenMP's own barrier makes a system call, which is too slow for once per time step.
struct Member {
  Progress* arrivals;
  kernels::Index size;
  kernels::Index awaited;
};

void wait(void* context) {
  Member& member = *static_cast<Member*>(context);
  member.awaited += member.size;
  member.arrivals->advance();
  member.arrivals->wait_for(member.awaited);
}

// libgomp's idle threads do not survive a fork, and the child would wait for them forever. Sending
// them home first also protects a child from the parallel regions of other libraries.
[[maybe_unused]] const int kForkHandler =
    pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

}  // namespace

int usable_threads(int requested) {
  return requested <= 1 ? 1 : std::min(requested, omp_get_num_procs());
}

void run_team(int threads, void (*body)(void*, const kernels::Team&), void* context) {
  Progress arrivals;
  // New threads inherit the mode, and go on to serve the process's other OpenMP libraries.
  const FloatMode standard(FloatMode::Denormals::kept);
#pragma omp parallel num_threads(threads)
  {
    const FloatMode mode;
    const int size = omp_get_num_threads();
    Member member = {&arrivals, size, 0};
    body(context, {omp_get_thread_num(), size, &wait, &member});
  }
}

}  // namespace recurra::detail

#else

namespace recurra::detail {

int usable_threads(int) { return 1; }

void run_team(int, void (*body)(void*, const kernels::Team&), void* context) {
  body(context, kAlone);
}

}  // namespace recurra::detail

#endif
