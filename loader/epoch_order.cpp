#include "loader/epoch_order.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/random.h"

namespace millrace {

EpochOrder::EpochOrder(const LoaderRequest& request, std::uint64_t examples)
    : request_(&request),
      own_((examples + request.ranks - 1 - request.rank) / request.ranks),
      batches_(request.drop_last
                   ? examples / request.ranks / request.batch_size
                   : std::min(ceil_div(ceil_div(examples, request.ranks), request.batch_size),
                              examples / request.ranks)) {
  if (examples > 0 && examples < request.ranks)
    fail(Kind::kInvalid, "{} cannot be dealt to {} ranks. Pass distributed=False.",
         counted(examples, "example"), request.ranks);
}

std::uint64_t EpochOrder::start_of(std::uint64_t index) const {
  return std::min(index * request_->batch_size, own_ - (batches_ - index));
}

std::vector<std::uint64_t> EpochOrder::places(std::uint64_t epoch, std::uint64_t index) const {
  const Permutation shuffle(own_,
                            Random(request_->seed, Purpose::kShuffle).at(epoch).at(request_->rank));
  std::vector<std::uint64_t> places;
  for (std::uint64_t own = start_of(index); own < start_of(index + 1); ++own)
    places.push_back((request_->shuffle ? shuffle[own] : own) * request_->ranks + request_->rank);
  return places;
}

}  // namespace millrace
