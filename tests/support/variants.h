#pragma once

#include <cmath>
#include <numeric>
#include <string>

#include "engine/nn/learner.h"
#include "engine/nn/learner_config.h"
#include "engine/sampling/events.h"
#include "engine/sampling/methods.h"
#include "engine/sampling/pair_features.h"
#include "engine/tasks/tasks.h"
#include "tests/support/typed_graph.h"

namespace millrace {

struct Variant {
  std::string name;
  ModelShape shape;
  const Task* task = &kClassification;
  const SamplerType* method = &kUniform;
  double input_dropout = 0;
  std::optional<TypedGraph::Examples> typed = {};
  bool timed = false;
  std::uint64_t learned = 0;
  LinkLoss loss = LinkLoss::kLogistic;
};

/// Each model that reads features, with each aggregation if it has a choice.
inline std::vector<std::pair<const ModelType*, Reduce>> every_model() {
  std::vector<std::pair<const ModelType*, Reduce>> all;
  for (const ModelType* const model : kModels) {
    for (const Reduce reduce : {Reduce::kMean, Reduce::kSum, Reduce::kMax}) {
      if (!model->only_embeddings && (model->has_aggregation || reduce == Reduce::kMean))
        all.emplace_back(model, reduce);
    }
  }
  return all;
}

/// Each of those, plain and with each option, and each task. Then the same for typed graphs, with
/// each kind of example.
inline std::vector<Variant> variants() {
  std::vector<Variant> all;
  for (const auto& [kind, reduce] : every_model()) {
    for (int options = 0; options < 4; ++options) {
      all.push_back(
          {fmt::format("{}, reduce {}, options {}", kind->name, static_cast<int>(reduce), options),
           {19, 12, 5, 3, kind, reduce, kind->has_heads ? 3U : 1U, options % 2 == 1, options >= 2},
           kTaskTypes.at((all.size() / 4 + options) % kTaskTypes.size()),
           kind == &kPinSage ? &kRandomWalks : &kUniform,
           options == 1 || options == 2 ? 0.25 : 0});
    }
  }
  const std::size_t plain = all.size();
  for (std::size_t i = 0, turn = 0; i < plain; ++i) {
    if (!all[i].shape.type->describe_typed) continue;
    Variant variant = all[i];
    variant.typed = static_cast<TypedGraph::Examples>(turn++ % 3);
    variant.name += fmt::format(", typed {}", static_cast<int>(*variant.typed));
    if (variant.task->on_links()) variant.task = &kClassification;
    if (variant.typed == TypedGraph::kOfLinks) variant.task = find_task("link");
    // Of each four, the one with most options also has times, and so each kind of example does.
    variant.timed = turn % 4 == 0;
    if (variant.timed) variant.name += ", timed";
    all.push_back(variant);
  }
  return all;
}

/// Each model with embeddings, for labels and by each loss of links. A typed one has them for its
/// first and last node types, unless it needs them for all.
inline std::vector<Variant> embedded_variants() {
  std::vector<Variant> all;
  for (const ModelType* const kind : kModels) {
    for (std::size_t turn = 0; turn < (kind->describe_typed ? 6U : 3U); ++turn) {
      Variant variant{fmt::format("{}, embedded {}", kind->name, turn), {19, 5, 5, 3, kind}};
      variant.learned = kind->only_embeddings ? 5 : 3;
      variant.loss = static_cast<LinkLoss>(turn % 3);
      if (turn % 3 > 0) variant.task = &kLinkPrediction;
      if (turn >= 3) variant.typed = turn == 3 ? TypedGraph::kOfNodes : TypedGraph::kOfLinks;
      variant.timed = turn == 4 && !kind->only_embeddings;
      all.push_back(variant);
    }
  }
  return all;
}

/// One batch of a small random graph, with all that a learner of the variant needs.
struct VariantProblem {
  static constexpr NodeId kNodes = TypedGraph::kPurchaseCount;
  static constexpr NodeId kSeeds = TypedSeeds::kCount;

  explicit VariantProblem(const Variant& variant) {
    std::mt19937 generator(1);
    TestGraph graph = TestGraph::random(kNodes, 7, generator);
    graph.weigh([](std::size_t /*edge*/) { return 1.0F; });
    const Random random(0, Purpose::kFeatures);
    for (std::size_t i = 0; i < features.size(); ++i) features[i] = random.at(i).bell();
    for (std::size_t i = 0; i < classes.size(); ++i) classes[i] = static_cast<Label>(i % 5);
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = i % 7 == 0 ? NAN : static_cast<float>(generator() % 2);

    TypedGraph typed(variant.typed.value_or(TypedGraph::kOfNodes), generator);
    if (variant.timed) typed.add_times(Timing::kEvents, generator);
    ModelShape shape = variant.shape;
    shape.topology = variant.typed ? typed.topology
                                   : DatasetShape{kNodes, graph.neighbors.size(), 19}.topology();
    shape.on_links = variant.task->on_links();
    embed(shape, variant.learned);
    if (variant.task->on_links() && variant.shape.residual)
      shape.pair_features = PairFeatures::width(shape.topology);
    const Fanout fanout(shape.topology.has_head() ? 2 : 3, variant.typed ? 2 : 3);
    const Sampling sampling = suited_to(shape, {fanout, 0, variant.method});
    config = {.shape = shape,
              .bounds = bound_batch(kSeeds, sampling),
              .dropout = 0.2,
              .threads = 2,
              .input_dropout = variant.input_dropout,
              .objective = {variant.task, 5}};
    if (variant.task->has_classes()) config.objective.class_weights = {1, 2, 0.5, 3, 1};
    std::vector<std::uint32_t> pairs(variant.task->on_links() ? 40 : 0);
    for (std::uint32_t& end : pairs) end = generator() % (kSeeds * shape.topology.seeds.size());
    config.objective.link_loss = variant.loss;
    if (variant.loss == LinkLoss::kSoftmax) share_negatives(pairs);
    config.bounds.pairs = pairs.size() / 2;
    config.bounds.pair_features = shape.pair_features;
    slot.resize(config.bounds.bytes());
    Graphs graphs = variant.typed ? typed.views() : Graphs{graph.view()};
    const std::vector<float> norms(kNodes, 0.7F);
    for (Graph& relation : std::span(graphs).first(variant.typed ? graphs.size() : 0))
      relation.norms = norms;
    TypedSeeds(typed).sample(
        *with_lookups(make_cpu_sampler(graphs, typed.dates(), sampling, config.bounds),
                      shape.topology),
        slot);
    if (!pairs.empty()) add_pairs(slot, pairs);
    if (shape.pair_features > 0) {
      std::vector<Event> scored;
      for (std::size_t i = 0; i < pairs.size(); i += 2)
        scored.push_back({50 * kDay, pairs[i], pairs[i + 1]});
      add_pair_features(shape.topology, graphs, scored, slot);
    }
    batch = read_batch(slot);
    tighten_bounds(variant);
  }

  /// So that a footprint that counts too little has no slack to hide in.
  void tighten_bounds(const Variant& variant) {
    for (std::size_t i = 0; i < 3; ++i)
      config.bounds.layers[i].rows.assign(batch.rows[i].begin(), batch.rows[i].end());
    for (const Block& block : batch.blocks) {
      config.bounds.layers[block.layer].relation_edges[block.relation] = block.sources.size();
      if (!variant.typed)
        config.bounds.layers[block.layer] = {block.destinations(), block.sources.size()};
    }
  }

  void share_negatives(std::vector<std::uint32_t>& pairs) {
    // A false pair has its true one's source.
    for (std::size_t i = 20; i < 40; i += 2) pairs[i] = pairs[i - 20];
    pairs.insert(pairs.end(), {0, 1, 2, 3, 5, 8, 9, 11});
    config.training_objective = config.objective;
    config.training_objective->shared_negatives = config.bounds.shared_negatives = 8;
  }

  void embed(ModelShape& shape, std::uint64_t width) {
    for (std::size_t place = 0; Topology::Table& table : shape.topology.tables) {
      if (!table.of_edges && (place++ != 1 || shape.type->only_embeddings)) table.learned = width;
    }
    memory.resize(Embeddings::bytes_needed(shape.topology) / sizeof(float));
    embeddings = Embeddings::in(memory, shape.topology);
    for (std::size_t i = 0; i < embeddings.values.size(); ++i)
      embeddings.values[i] = 0.3F * Random(0, Purpose::kEmbeddings).at(i).bell();
    row_gradients = std::make_unique<RowGradients>(shape.topology, shape.topology.embeddings());
  }

  /// That of all the embeddings, since the last call.
  std::vector<float> take_embedding_gradient() const {
    std::vector<float> all(embeddings.values.size());
    for (std::size_t i = 0; const std::uint32_t row : row_gradients->rows())
      std::copy_n(&row_gradients->values()[i++ * embeddings.width], embeddings.width,
                  &all[row * embeddings.width]);
    row_gradients->clear();
    return all;
  }

  /// The tables overlap. A GPU caches so many halves of each.
  LearnerData data(std::uint64_t cached_halves = 0) const {
    LearnerData all{{}, {classes, values}, {}, embeddings, row_gradients.get()};
    for (const Topology::Table& table : config.shape.topology.tables) {
      all.features.push_back(
          {.table = {reinterpret_cast<const std::byte*>(features.data()), table.width},
           .rows = table.rows,
           .gpu_cache_rows = table.rows * cached_halves / 2});
    }
    return all;
  }

  std::vector<float> features = std::vector<float>(std::size_t{kNodes} * 19);
  std::vector<Label> classes = std::vector<Label>(kNodes);
  std::vector<float> values = std::vector<float>(std::size_t{kNodes} * 5);
  std::vector<float> memory;
  Embeddings embeddings;
  std::unique_ptr<RowGradients> row_gradients;
  LearnerConfig config;
  std::vector<std::byte> slot;
  Batch batch;
};

inline std::string file_of(Learner& learner) {
  std::string file;
  learner.export_weights([&](std::span<const std::byte> bytes) {
    file.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  });
  return file;
}

inline double relative_distance(std::span<const float> actual, std::span<const float> expected) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(actual[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace millrace
