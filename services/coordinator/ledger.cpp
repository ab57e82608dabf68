#include "services/coordinator/ledger.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace millrace {

std::uint64_t Claim::bytes() const {
  std::uint64_t sum = own_bytes;
  for (const auto& [name, bytes] : shared) sum += bytes;
  return sum;
}

std::vector<std::string> Ledger::job_ids() const {
  const auto ids = std::views::keys(claims_);
  return {ids.begin(), ids.end()};
}

Claim Ledger::total() const {
  Claim sum;
  for (const auto& [id, claim] : claims_) {
    sum.cores += claim.cores;
    sum.ports += claim.ports;
    sum.own_bytes += claim.own_bytes;
    sum.shared.insert(claim.shared.begin(), claim.shared.end());
  }
  return sum;
}

std::uint64_t Ledger::added_by(const Claim& claim) const {
  const Claim held = total();
  std::uint64_t added = claim.own_bytes;
  for (const auto& [name, bytes] : claim.shared) added += held.shared.contains(name) ? 0 : bytes;
  return added;
}

std::uint64_t Ledger::unclaimed(const Offer& offer) const {
  return offer.memory_bytes - std::min(offer.memory_bytes, total().bytes());
}

std::optional<std::string> Ledger::lacking(const Claim& claim, const Offer& offer,
                                           const std::string& node) const {
  const Claim held = total();
  const std::uint64_t free = std::min(unclaimed(offer), offer.free_bytes);
  if (const std::uint64_t needed = added_by(claim); needed > free) {
    return fmt::format("{} of memory: node {} has {} free, of {}", human_bytes(needed), node,
                       human_bytes(free), human_bytes(offer.memory_bytes));
  }
  if (held.cores + claim.cores > offer.cores) {
    return fmt::format("{}: node {} has {} free, of {}{}", counted(claim.cores, "core"), node,
                       offer.cores - held.cores, offer.cores,
                       claim.cores > 1 ? ". Jobs with fewer --threads run side by side" : "");
  }
  // A job that wants more than all of them is the node agent's to refuse.
  if (offer.ports && held.ports > 0 && held.ports + claim.ports > *offer.ports) {
    return fmt::format("{} for metrics: node {} has {} free, of its --worker-metrics-ports",
                       counted(claim.ports, "port"), node, *offer.ports - held.ports);
  }
  return std::nullopt;
}

}  // namespace millrace
