#include "evaluation/importance.h"

#include <numeric>

#include "job/checks.h"
#include "job/shapes.h"

namespace millrace {
namespace {

constexpr std::uint64_t kShuffles = 3;
constexpr std::uint64_t kMostExamples = 10'000;
/// A table with more has its neighbouring columns shuffled together.
constexpr std::size_t kMostColumns = 128;
/// A wider block, such as a text's embedding, counts as one column.
constexpr std::uint64_t kWidestSplitBlock = 32;

/// The inputs that one column makes.
struct InputRun {
  std::string name;
  std::uint64_t first = 0;
  std::uint64_t width = 0;
};

std::string column_name(const Encoding& encoding, const Encoder& encoder, std::uint64_t input) {
  if (encoder.method == Encoder::kDegree) return Topology::name_of("degree", encoder.relation);
  if (encoder.method == Encoder::kMean) return Topology::name_of("mean", encoder.relation);
  const std::uint64_t place = encoder.first + std::min(input, encoder.width - 1);
  const Column& column = column_at(encoding.columns, place);
  if (column.one_hot || column.width > kWidestSplitBlock)
    return column.name.empty() ? "features" : column.name;
  return value_name(encoding.columns, place);
}

std::vector<InputRun> columns_in(const Encoding& encoding) {
  std::vector<InputRun> runs;
  std::uint64_t next = 0;
  for (const Encoder& encoder : encoding.encoders) {
    for (std::uint64_t input = 0; input < encoder.inputs(); ++input, ++next) {
      if (encoder.is_constant()) continue;
      const std::string name = column_name(encoding, encoder, input);
      if (runs.empty() || runs.back().name != name) runs.push_back({name, next});
      runs.back().width = next + 1 - runs.back().first;
    }
  }
  std::vector<InputRun> joined;
  const std::size_t each = ceil_div(runs.size(), kMostColumns);
  for (std::size_t i = 0; i < runs.size(); i += each) {
    const InputRun& last = runs[std::min(i + each, runs.size()) - 1];
    joined.push_back({&last == &runs[i] ? last.name : runs[i].name + " to " + last.name,
                      runs[i].first, last.first + last.width - runs[i].first});
  }
  return joined;
}

/// The same part of each of some rows.
struct RowParts {
  std::byte* first = nullptr;
  std::uint64_t rows = 0;
  std::uint64_t stride = 0;
  std::uint64_t bytes = 0;

  template <class T>
  static RowParts whole(std::span<T> values, std::uint64_t rows) {
    const std::uint64_t each = rows == 0 ? 0 : values.size_bytes() / rows;
    // NOLINTNEXTLINE(*-const-cast): a Batch views a slot that is the evaluator's own.
    return {const_cast<std::byte*>(std::as_bytes(values).data()), rows, each, each};
  }

  /// Swaps them in random pairs, so that doing it again puts them back. Any that `stays` is left.
  void swap(Random random, const std::vector<bool>& stays = {}) const {
    if (bytes == 0) return;
    const Permutation order(rows, random);
    for (std::uint64_t i = 0; i + 1 < rows; i += 2) {
      const std::uint64_t one = order[i];
      const std::uint64_t other = order[i + 1];
      if (stays.empty() || !(stays[one] || stays[other]))
        std::swap_ranges(first + one * stride, first + one * stride + bytes,
                         first + other * stride);
    }
  }
};

/// Gives each destination other nodes' neighbours. Degrees and self-loops stay.
void shuffle_edges(const Batch& batch, const Topology& topology, std::uint32_t r, Random random) {
  const Topology::Relation& relation = topology.relations[r];
  for (const Block& block : batch.blocks) {
    if (block.relation != r) continue;
    const bool has_graph_ids = block.layer == 0 && !topology.timing &&
                               (batch.lookups.empty() || batch.lookups[relation.source].empty());
    std::vector<bool> loops(block.sources.size());
    for (std::uint32_t to = 0; to < block.destinations() && relation.source == relation.target;
         ++to) {
      for (std::uint32_t at = block.offsets[to]; at < block.offsets[to + 1]; ++at)
        loops[at] = block.sources[at] == (has_graph_ids ? batch.nodes[relation.target][to] : to);
    }
    for (const std::span array : {block.sources, block.edge_rows})
      RowParts::whole(array, loops.size()).swap(random.at(block.layer), loops);
  }
}

/// Something that the model reads. One of the two is set.
struct Suspect {
  std::string name;
  bool is_relation = false;
  RowParts stored = {};
  std::function<void(const Batch&, Random)> in_batch = {};
};

/// It adds the features' mappings to `memory`.
std::vector<Suspect> suspects_in(const Topology& topology, const SharedJob& job,
                                 const JobInputs& inputs, const Embeddings& embeddings,
                                 std::vector<Mapping>& memory) {
  std::vector<Suspect> suspects;
  for (std::uint32_t place = 0; place < topology.tables.size(); ++place) {
    const Topology::Table& table = topology.tables[place];
    const std::string of = table.name.empty() ? "" : table.name + ".";
    if (table.width > 0) {
      const std::string name = Topology::name_of(arrays::kFeatureTable.name, table.name);
      std::byte* const rows = memory.emplace_back(job.map(name, /*to_pin=*/true)).bytes().data();
      const std::uint64_t size = size_of(table.type);
      for (const InputRun& run : columns_in(inputs.encodings[place]))
        suspects.push_back(
            {of + run.name, false,
             RowParts{rows + run.first * size, table.rows, table.width * size, run.width * size}});
    }
    if (table.learned > 0) {
      const std::span rows = embeddings.values.subspan(
          topology.embeddings_before(place) * table.learned, table.rows * table.learned);
      suspects.push_back({of + "(embedding)", false, RowParts::whole(rows, table.rows)});
    }
    if (topology.timing && (!table.of_edges || place == topology.seeds[0])) {
      suspects.push_back(
          {of + "(history)", false, {}, [place](const Batch& batch, Random random) {
             RowParts::whole(batch.histories[place], batch.nodes[place].size()).swap(random);
           }});
    }
  }
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
    if (topology.is_end(r)) continue;
    suspects.push_back({topology.typed() ? topology.relations[r].name : "edges",
                        true,
                        {},
                        [&topology, r](const Batch& batch, Random random) {
                          shuffle_edges(batch, topology, r, random);
                        }});
  }
  return suspects;
}

}  // namespace

Figures measure_importance(const JobConfig& config, const SharedJob& job, const JobInputs& inputs,
                           Evaluator& evaluator, Phase phase,
                           const std::function<void(double)>& on_progress) {
  const Topology topology = model_shape(config, job.shape).topology;
  std::vector<Mapping> memory;
  std::vector suspects = suspects_in(topology, job, inputs, evaluator.embeddings(), memory);
  if (config.pair_features) {
    suspects.push_back({"(pair features)", false, {}, [](const Batch& batch, Random random) {
                          RowParts::whole(batch.pair_features, batch.pairs.size() / 2).swap(random);
                        }});
  }

  const Metrics whole = evaluator.measure_some(phase, kMostExamples, {});
  Metric metric = selected_metric(config, job.shape);
  if (!whole.at(metric)) metric = whole[kRocAuc] ? kRocAuc : kLoss;
  Figures all{{"metric", kMetricNames.at(metric)},
              {"split", phase == Phase::kValid ? "validation" : "test"},
              {"score", whole.at(metric).value_or(0)},
              {"columns", Figures::array()},
              {"relations", Figures::array()}};
  for (double done = 0; const Suspect& suspect : suspects) {
    std::array<double, kShuffles> costs{};
    for (std::uint64_t turn = 0; turn < kShuffles; ++turn) {
      const Random random = Random(config.seed, Purpose::kShuffle).at(turn);
      suspect.stored.swap(random);
      const Metrics shuffled =
          evaluator.measure_some(phase, kMostExamples, [&](const Batch& batch) {
            if (suspect.in_batch) suspect.in_batch(batch, random.at(batch.key.index));
          });
      suspect.stored.swap(random);
      const double change = shuffled.at(metric).value_or(0) - whole.at(metric).value_or(0);
      costs.at(turn) = (lower_is_better(metric) ? change : -change) + 0.0;
    }
    const auto [least, most] = std::ranges::minmax(costs);
    all[suspect.is_relation ? "relations" : "columns"].push_back(
        {{"name", suspect.name},
         {"cost", std::reduce(costs.begin(), costs.end()) / kShuffles},
         {"spread", (most - least) / 2}});
    on_progress(++done / static_cast<double>(suspects.size()));
  }
  for (const char* const kind : {"columns", "relations"})
    std::ranges::stable_sort(all[kind].get_ref<Figures::array_t&>(), std::greater(),
                             [](const Figures& each) { return each.at("cost").get<double>(); });
  return all;
}

}  // namespace millrace
