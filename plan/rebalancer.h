#pragma once

#include <cstdint>
#include <optional>

namespace millrace {

/// A running job's totals so far, over all its workers.
struct Load {
  double seconds = 0;
  std::uint64_t batches = 0;  ///< That the trainers have taken.
  double trainers_waited = 0;
  double samplers_worked = 0;
};

/// Judges from a job's progress whether it has too few samplers or too many. It speaks only after
/// two periods in a row have agreed, each of a second and of several batches for every sampler.
class Rebalancer {
 public:
  struct Advice {
    int change = 0;            ///< 1 to add a sampler, or -1 to take one away.
    double waiting = 0;        ///< The share of their time that the trainers waited for batches.
    double busy_samplers = 0;  ///< How many samplers were at work, on average.
  };

  std::optional<Advice> observe(const Load& load, int trainers, int samplers);

 private:
  std::optional<Load> start_;  ///< Of the present period.
  int last_change_ = 0;
};

}  // namespace millrace
