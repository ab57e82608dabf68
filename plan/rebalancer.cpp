#include "plan/rebalancer.h"

#include <utility>

namespace millrace {

std::optional<Rebalancer::Advice> Rebalancer::observe(const Load& load, int trainers,
                                                      int samplers) {
  // While the trainers are starting, the samplers are idle for no fault of their number.
  if (load.batches == 0) return std::nullopt;
  if (!start_) start_ = load;
  const double seconds = load.seconds - start_->seconds;
  if (seconds < 1 || std::cmp_less(load.batches - start_->batches, 4 * samplers))
    return std::nullopt;

  Advice advice{.waiting = (load.trainers_waited - start_->trainers_waited) / seconds / trainers,
                .busy_samplers = (load.samplers_worked - start_->samplers_worked) / seconds};
  start_ = load;
  // If the samplers are waiting too, it is for slots, and more of them would not help. The gap
  // between the two rules keeps a sampler from coming and going for ever.
  if (advice.waiting > 0.1 && advice.busy_samplers > 0.75 * samplers) advice.change = 1;
  if (advice.waiting < 0.05 && advice.busy_samplers < 0.6 * (samplers - 1)) advice.change = -1;
  if (advice.change == 0 || advice.change != last_change_) {
    last_change_ = advice.change;
    return std::nullopt;
  }
  last_change_ = 0;
  return advice;
}

}  // namespace millrace
