#pragma once

#include "engine/dataset/dataset.h"
#include "engine/features/encoding.h"
#include "engine/features/row_table.h"
#include "engine/graph/graph.h"
#include "loader/host_share.h"
#include "loader/request.h"

namespace millrace {

/// The name of a table's, a relation's or a target's segment.
inline std::string segment_of(std::string_view array, std::size_t place) {
  return fmt::format("{} {}", array, place);
}

/// The part of a dataset that a request needs, in the host's shared memory.
///
/// - A table has the segments features, times and by_arrival.
/// - A relation has offsets, neighbors, edge_rows, edge_times, weights and weight_sums. If links
///   are held out of it, it has those as valid_links and test_links.
/// - A target has labels, targets, masks, train, valid, test and warnings.
/// - The examples have sources, targets, times and their rows in a table, with no number.
///
/// Each exists only where there is such a thing.
struct LoadedData {
  LoaderRequest request;
  Dataset dataset;
  Topology topology = {};  ///< With the request's fanouts and times, and the features' widths.
  std::vector<Encoding> encodings = {};
  Segments segments = {};
  std::map<int, std::string> mapped_files = {};  ///< Their `write_stamp`s, by descriptor.

  /// Loads all that `request` needs.
  void load(HostShare& share);

  Graphs graphs() const;
  RowTable features(std::size_t table) const;
  std::uint64_t examples() const;
  /// Whether the links of a split are taken out of the graph.
  bool holds_out() const {
    return request.relation >= 0 && request.split >= 0 && request.target < 0 && !request.timed;
  }
  /// Whether it is left out of the batches, and of memory.
  bool skips(std::size_t relation) const {
    return request.fanouts[relation].empty() && std::cmp_not_equal(relation, request.relation);
  }
};

constexpr std::array kSplitNames{"train", "valid", "test"};

// The steps of loading, each in the file of its name.
void load_relations(LoadedData& data, HostShare& share);
void load_tables(LoadedData& data, HostShare& share);
void load_examples(LoadedData& data, HostShare& share);

/// The encoders of all the tables, as a request may bring them.
std::string encoders_text(const LoadedData& data);

/// The periods of a relation's events, as `millrace train` has them by default.
Timing link_periods(const Dataset& dataset, std::size_t relation);

/// Whether so many more bytes leave room for the batches and the user's model.
bool fits_easily(std::uint64_t bytes);
UniqueFd reopen(const InputFile& file);

}  // namespace millrace
