#pragma once

#include <mutex>
#include <optional>

#include "engine/features/encoding.h"

namespace millrace {

/// Holds the columns of recent requests against those that a model was trained on. Any thread may
/// call. Dates are left out, since they always move on.
class ColumnDrift {
 public:
  struct Figures {
    std::size_t column = 0;
    /// The population stability index, against a sample of the table's rows.
    double stability = 0;
    /// The share of values that are beyond training's range, or of a category that it lacked.
    double unseen = 0;
  };

  /// Of rows with times, the sample has those up to `until`. The last `hidden` inputs hold labels,
  /// which no request has yet. The encoding must outlive this.
  ColumnDrift(const Encoding& encoding, const Dataset& table, std::optional<Time> until,
              std::uint64_t hidden);

  void observe(std::span<const double> row);
  /// Over about the last thousand rows. There are none before the hundredth.
  std::vector<Figures> figures() const;

 private:
  struct Watched {
    const Column* column;
    const Encoder* encoder;
    bool is_category;
    /// Rising: the commonest codes, or the deciles. After their bins come "other" and "missing".
    std::vector<double> marks = {};
    std::vector<double> known_codes = {};  ///< Rising.
    std::vector<double> expected = {};     ///< Each bin's share.
    std::vector<double> counts = {};
    double unseen = 0;

    /// Of an array, its length.
    double value_in(std::span<const double> row) const;
    std::size_t bin_of(double value) const;
    bool is_unseen(double value) const;
  };

  const Encoding* encoding_;
  mutable std::mutex mutex_;
  std::vector<Watched> watched_;
  double rows_ = 0;
};

}  // namespace millrace
