#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <stop_token>

#include "engine/features/encoding.h"
#include "engine/features/row_table.h"
#include "engine/graph/graph.h"

namespace millrace {

/// Whether the dataset's feat.bin is already the table of the encoding's inputs. Refuses a dataset
/// that cannot give them. `owner` is what the message calls the encoding's model.
bool is_encoded(const Encoding& encoding, const Dataset& dataset, const std::string& owner);

/// What the encoders that read the graph need of one relation into their table.
struct Neighborhood {
  Graph graph;
  RowTable inputs = {};  ///< Of its source, for a mean.
};
/// By the relations' names. A plain graph's is empty.
using Neighborhoods = std::map<std::string, Neighborhood>;

/// An encoding, ready for many rows. It must not outlive that.
class RowEncoders {
 public:
  RowEncoders(const Encoding& encoding, const Neighborhoods& neighborhoods);

  /// Makes a node's inputs of its `raw` values. `inputs` holds zeros.
  void apply(std::span<const double> raw, std::uint64_t node, std::span<float> inputs) const;
  /// Makes anew only those that come from the node's edges.
  void follow_graph(std::uint64_t node, std::span<float> inputs) const;

 private:
  struct Bound {
    const Encoder* encoder;
    Neighborhood around = {};
    std::map<double, std::size_t> places = {};  ///< Of its categories, by their codes.

    void from_values(std::span<const double> in, std::span<float> out) const;
    void from_graph(std::uint64_t node, std::span<float> out) const;
  };

  std::vector<Bound> encoders_;
};

/// Fills `out` with every node's inputs, as `type`. A value that
/// becomes no finite number is refused with its row and column.
void encode_features(const Encoding& encoding, const Dataset& dataset,
                     const Neighborhoods& neighborhoods, FeatureType type, std::span<std::byte> out,
                     const std::stop_token& stop);

/// Fills `out` with `each` times for every row: its own, if that is one more than the encoding has
/// ages, and then the dates of those. A missing one is later than any time.
void encode_dates(const Encoding& encoding, const Dataset& dataset, std::uint32_t each,
                  std::span<Time> out, const std::stop_token& stop);

/// The same for one row.
void encode_dates(const Encoding& encoding, std::span<const double> raw, Time own,
                  std::span<Time> out);

}  // namespace millrace
