#pragma once

#include <cstdint>
#include <vector>

#include "loader/request.h"

namespace millrace {

/// Deals the examples to the ranks, in turn, and cuts a rank's into batches. A rank has the same
/// ones in every epoch, so two ranks share none even if they count their epochs differently.
///
/// All ranks have the same number of batches. Where one is an example short of its last batch, that
/// takes one from the batch before. Batches of one cannot, so fewer examples than there are ranks
/// are then left out.
class EpochOrder {
 public:
  /// Refuses to leave a rank without any batch while another has one.
  EpochOrder(const LoaderRequest& request, std::uint64_t examples);

  std::uint64_t batches() const { return batches_; }
  /// The places of a batch's examples among all.
  std::vector<std::uint64_t> places(std::uint64_t epoch, std::uint64_t index) const;

 private:
  std::uint64_t start_of(std::uint64_t index) const;

  const LoaderRequest* request_;
  std::uint64_t own_;
  std::uint64_t batches_;
};

}  // namespace millrace
