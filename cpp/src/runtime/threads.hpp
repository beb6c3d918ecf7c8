// All that the engine knows of OpenMP. Without it, there is one thread.
#pragma once

#include <atomic>

#include "kernels/kernels.hpp"

namespace recurra::detail {

// A count that only grows, and that other threads may spin on.
class alignas(64) Progress {
 public:
  void reach(kernels::Index count) { count_.store(count, std::memory_order_release); }
  void advance() { count_.fetch_add(1, std::memory_order_release); }
  void wait_for(kernels::Index count) const;

 private:
  std::atomic<kernels::Index> count_{0};
};

// `requested`, but no more than the process may run on.
int usable_threads(int requested);

// The bytes of one core's L2 cache.
kernels::Index own_cache_bytes();

// Calls body(team) on up to `threads` threads, each in the kernels' floating-point mode. The
// caller is member 0. A team may be smaller than asked for.
void run_team(int threads, void (*body)(void* context, const kernels::Team&), void* context);

template <class Body>
void in_team(int threads, Body body) {
  run_team(
      threads,
      [](void* context, const kernels::Team& team) { (*static_cast<Body*>(context))(team); },
      &body);
}

inline constexpr kernels::Team kAlone = {0, 1, nullptr, nullptr};

}  // namespace recurra::detail
