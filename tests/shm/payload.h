#pragma once

#include <algorithm>
#include <span>

#include "shm/batch_queue.h"

namespace millrace {

/// Fills a slot with a pattern that no other ticket has.
inline void stamp(const WriteLease& lease) {
  const std::span words(reinterpret_cast<Ticket*>(lease.bytes().data()),
                        lease.bytes().size() / sizeof(Ticket));
  std::ranges::fill(words, lease.ticket() + 1);
}

/// Whether the slot holds that ticket's pattern, whole.
inline bool is_stamped(const ReadLease& lease, Ticket ticket) {
  const std::span words(reinterpret_cast<const Ticket*>(lease.bytes().data()),
                        lease.bytes().size() / sizeof(Ticket));
  return std::ranges::all_of(words, [&](Ticket word) { return word == ticket + 1; });
}

}  // namespace millrace
