#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <array>
#include "engine/dataset/feature_type.h"
#include "engine/graph/time.h"

namespace millrace {

/// One number per layer, from the input layer on: the last applies to the seeds.
using Fanout = std::vector<std::int32_t>;
constexpr std::int32_t kAllNeighbors = -1;
constexpr std::int32_t kMaxFanout = 100'000;
constexpr std::uint64_t kWidestEmbedding = 4096;

/// How a job keeps its examples from their future. docs/time.md has the rules.
struct Timing {
  enum Examples : std::uint8_t {
    kLatest,    ///< They have no time, and see all that the dataset has.
    kEvents,    ///< Each is a row or an edge with a time, and sees what is strictly earlier.
    kForecasts  ///< Each is a node at a time of the target's, and sees all up to that time.
  };

  Examples examples = kLatest;
  TimeUnit unit = TimeUnit::kMicroseconds;
  Time training_end = 0;    ///< The time of the last training example.
  Time validation_end = 0;  ///< For links, the last time that is not tested.
  /// A bit for each of kCycles that the training examples span twice.
  std::uint8_t cycles = 0;

  bool operator==(const Timing&) const = default;

  /// The latest event that an example at that time sees.
  constexpr Time horizon(Time time) const { return examples == kEvents ? time - 1 : time; }
};

constexpr std::array<Time, 3> kCycles{kDay, 7 * kDay, 31'556'952 * kSecond};

/// The tables and relations that a job samples and a model reads, and where its examples are. A
/// plain graph has one of each, with no names.
///
/// Labels on edges make the rows of their table the seeds. Two more relations then lead to each row
/// from its edge's ends, and one more layer, the head, reads those. With times, labels on nodes
/// have a head too, which reads no relation.
struct Topology {
  struct Table {
    std::string name = {};
    bool of_edges = false;
    std::uint64_t rows = 0;
    std::uint64_t width = 0;               ///< Of the model's inputs. Only edges may have none.
    FeatureType type = FeatureType::kF32;  ///< Of the bytes that hold them.
    bool encoded = false;                  ///< They are not its feat.bin as it is.
    bool timed = false;
    /// The times in a row that a model reads as ages: a node's own, and then its columns of dates.
    std::uint32_t dates = 0;
    /// Of a table of edges, the last so many inputs hold labels, which its head does not read.
    std::uint64_t hidden = 0;
    std::uint64_t learned = 0;  ///< The width of its nodes' embeddings, which follow their inputs.

    bool operator==(const Table&) const = default;
  };

  struct Relation {
    std::string name = {};
    std::uint32_t source = 0;
    std::uint32_t target = 0;
    std::optional<std::uint32_t> reverse = {};
    std::optional<std::uint32_t> edge_table = {};  ///< Only if that has inputs.
    std::uint64_t edges = 0;
    bool weighted = true;  ///< A sampler that draws by weight has weights to go by.
    /// In place of the job's: one number for all layers, or one for each. 0 leaves it out of one.
    Fanout fanout = {};
    // With times.
    bool timed = false;       ///< As Schema::has_edge_times.
    bool referenced = false;  ///< Its sources are the nodes that its targets' own cells name.
    std::uint64_t max_degree = UINT32_MAX;

    bool operator==(const Relation&) const = default;

    std::optional<std::int32_t> own_fanout(std::size_t layer) const {
      if (fanout.empty()) return std::nullopt;
      return fanout[std::min(layer, fanout.size() - 1)];
    }
  };

  /// What one layer computes rows for, and along which relations. Both lists rise.
  struct Stage {
    std::vector<std::uint32_t> tables;
    std::vector<std::uint32_t> relations;
  };

  std::vector<Table> tables{1};
  std::vector<Relation> relations{1};
  /// The table of the examples. For links between two types, the sources' and then the targets'.
  std::vector<std::uint32_t> seeds{0};
  std::optional<std::uint32_t> links = {};  ///< The relation that a typed job on links predicts.
  std::string target = {};                  ///< The labels that any other typed job learns.
  std::optional<Timing> timing = {};

  bool operator==(const Topology&) const = default;

  bool typed() const { return !tables.front().name.empty(); }
  bool on_edges() const { return tables[seeds.front()].of_edges; }
  bool has_head() const { return on_edges() || (timing && !links); }
  bool forecasts() const { return timing && timing->examples == Timing::kForecasts; }
  /// Whether it leads from an end of each edge to that edge's row.
  bool is_end(std::uint32_t relation) const { return tables[relations[relation].target].of_edges; }
  /// Whether it may have a pair that a job on links predicts: it joins the same types, either way.
  bool has_links(std::uint32_t relation) const {
    const auto ends = [&](std::uint32_t r) {
      return std::minmax(relations[r].source, relations[r].target);
    };
    return !typed() || (links && ends(relation) == ends(*links));
  }
  /// Pairs number the nodes of two types through: a target is its own number plus this.
  std::uint32_t link_shift() const {
    return seeds.size() == 1 ? 0 : static_cast<std::uint32_t>(tables[seeds[0]].rows);
  }
  /// What pairs add to the numbers of that table's nodes.
  std::uint32_t link_shift(std::uint32_t table) const {
    return table == seeds.back() ? link_shift() : 0;
  }

  /// Of all the tables.
  std::uint64_t rows() const;
  std::uint64_t values() const;
  /// The rows of the node types, and the edges of the relations but for the ends.
  std::uint64_t nodes() const;
  std::uint64_t edges() const;
  bool has_edge_features() const;
  std::uint64_t date_bytes() const;
  /// The embeddings of all the tables have one width, and are numbered through. That is 0 for none.
  std::uint64_t embedding_width() const;
  std::uint64_t embeddings_before(std::size_t table) const;
  std::uint64_t embeddings() const { return embeddings_before(tables.size()); }

  /// A table's part of a cache that has so many of all the `rows`. Each gets the same share.
  std::uint64_t share_of(std::uint64_t cached, std::size_t table) const;

  /// Only what the seeds' outputs depend on, from the input layer on. `layers` counts any head.
  std::vector<Stage> stages(std::size_t layers) const;

  /// "offsets of writes" for a typed graph's table or relation, and else just "offsets".
  static std::string name_of(std::string_view array, const std::string& part);
  /// The array in such a name.
  static std::string_view kind_of(std::string_view name) {
    return name.substr(0, name.find(" of "));
  }
};

std::string to_json(const Topology& topology);

/// Nothing if the text is damaged.
std::optional<Topology> parse_topology(const std::string& json);

}  // namespace millrace
