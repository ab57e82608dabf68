#include "services/node/default_rules.h"

#include <algorithm>
#include <bit>

#include <ranges>
#include "engine/dataset/weights.h"
#include "engine/features/fit.h"
#include "engine/nn/models.h"
#include "engine/sampling/methods.h"
#include "engine/tasks/regression.h"
#include "job/evaluation.h"
#include "job/links.h"
#include "job/shapes.h"
#include "job/subject.h"
#include "job/timing.h"
#include "services/api/job_spec.h"
#include "services/api/spec_fields.h"

namespace millrace {
namespace {

constexpr std::int64_t kUsualEmbedding = 64;

/// A bare edge list has nothing to learn but its links. GNNLab's folders are timed on random
/// labels.
v1::JobSpec with_task(const v1::JobSpec& given, const Dataset& dataset) {
  const auto has_columns = [&](std::size_t table) {
    return !dataset.schema().tables[table].edges_of && dataset.table(table).has_features();
  };
  const bool has_labels = dataset.typed() ? !dataset.targets.empty()
                                          : dataset.has_labels() || !dataset.manifest.imported;
  if (has_labels || given.defaults() == kGnnLabDefaults || given.timing_only() ||
      given.has_target() ||
      std::ranges::any_of(std::views::iota(std::size_t{0}, dataset.schema().tables.size()),
                          has_columns))
    return given;
  v1::JobSpec rule;
  rule.set_task(kLinkPrediction.name);
  return with_choices(given, rule);
}

/// Each rule sees what the user gave and what the rules before it chose, and cannot change those.
class Rules {
 public:
  Rules(v1::JobSpec given, const Dataset& dataset)
      : spec_(std::move(given)),
        open_architecture_(leaves_architecture_open(spec_)),
        dataset_(&dataset),
        subject_(&subject_of(config(), dataset)),
        stored_(stored_shape(config(), dataset)),
        shape_(shape_for(config(), stored_)) {}

  v1::JobSpec choices() const { return choices_in(spec_); }

  void inherit(const ModelCard& card) {
    JobConfig first = card.config;
    first.fanout = card.training_fanout;
    const bool same_model = !spec_.has_model() || spec_.model() == first.model->name;
    v1::JobSpec same;
    for (const Option& option : options()) {
      // Those that only some models have are not for another model.
      if (option.architecture && (option.type == Option::kFlag || !option.needs.holds ||
                                  (same_model && option.applies_to(first))))
        set_words(same, option, option.get(first));
    }
    same.mutable_fanout()->Assign(first.fanout.begin(), first.fanout.end());
    if (same_model && (!first.sample_type->weighted ||
                       (dataset_->typed() ? has_weights() : !dataset_->weights().empty())))
      same.set_sample_type(first.sample_type->name);
    if (first.sample_type->walks && same.has_sample_type() && !spec_.has_sample_type()) {
      same.set_num_random_walk(first.num_random_walk);
      same.set_random_walk_length(first.random_walk_length);
      same.set_random_walk_restart_prob(first.random_walk_restart_prob);
    }
    if (first.relation_fanout && dataset_->typed())
      same.set_relation_fanout(*first.relation_fanout);
    if (shape_.task->on_links() && card.objective.task->on_links()) {
      same.set_pair_features(first.pair_features);
      set_words(same, *find_option("loss"), find_option("loss")->get(first));
    }
    if (timed() && shape_.task->on_links() && (card.topology.timing || can_take_snapshot()))
      same.set_snapshot(!card.topology.timing);
    if (shape_.task->on_links() && card.split_seed && !spec_.no_eval() &&
        !(card.records_links && lists_links()))
      same.mutable_edge_split()->Assign(first.edge_split.begin(), first.edge_split.end());
    take(same);
    open_architecture_ &= first.model == &kSage && !first.sample_type->walks;
  }

  /// Random walks come with PinSAGE, which has no typed form.
  void model() {
    if (!dataset_->typed() || config().model != &kPinSage) return;
    v1::JobSpec rule;
    rule.set_model(JobConfig().model->name);
    take(rule);
  }

  /// The periods of links come first, since the other rules go by the training period.
  void periods() {
    if (!shape_.task->on_links()) return;
    const bool by_time = timed() || spec_.snapshot();
    Shares shares = by_time ? kTimedEdgeSplit : JobConfig().edge_split;
    for (const Split split : {kValidSplit, kTestSplit}) {
      const bool unused = spec_.no_eval() && (by_time || spec_.defaults() != kGnnLabDefaults);
      if (unused || shape_.listed_links.at(split - 1) > 0) shares.at(split) = 0;
    }
    if (shares == JobConfig().edge_split) return;
    v1::JobSpec rule;
    shares[kTrainSplit] = std::round(100 * (1 - shares[kValidSplit] - shares[kTestSplit])) / 100;
    rule.mutable_edge_split()->Assign(shares.begin(), shares.end());
    take(rule);
    measure();
  }

  /// Where two nodes seldom meet again, as with films and their viewers, who likes what tells far
  /// more than when.
  void snapshot() {
    if (!timed() || !shape_.task->on_links() || stored_.typed.seeds.size() == 1 ||
        !can_take_snapshot())
      return;
    const auto has_features = [&](std::uint32_t table) {
      return dataset_->table(table).has_features();
    };
    if (std::ranges::all_of(stored_.typed.seeds, has_features) ||
        spec_.sample_type() == kRecent.name || spec_.pair_features() ||
        share_of_repeats(*subject_, stored_.typed.timing.value_or(Timing()).training_end) >= 0.5)
      return;
    v1::JobSpec rule;
    rule.set_snapshot(true);
    take(rule);
    measure();
  }

  /// Where the graph is all that there is, dense layers only learn it by heart.
  void embeddings() {
    if (!dataset_->manifest.imported && !dataset_->typed()) return;
    if (spec_.timing_only() || spec_.degree_input() ||
        (spec_.has_node_embeddings() && spec_.node_embeddings() == 0))
      return;
    const Topology topology = stored_.topology();
    const auto lacks_features = [&](std::uint32_t table) {
      return !topology.tables[table].of_edges && !dataset_->table(table).has_features() &&
             topology.tables[table].rows <= kMostDefaultEmbeddings;
    };
    const bool all_fit = topology.nodes() <= kMostDefaultEmbeddings;
    const bool links = shape_.task->on_links();
    if (timed() && (!links || topology.seeds.size() != 2)) return;
    v1::JobSpec rule;
    if (!has_any_features() && all_fit && !timed() && !topology.on_edges() &&
        !needs_dense_layers()) {
      rule.set_model(kLightGcn.name);
      take(rule);
    }
    if (config().model->only_embeddings || spec_.has_node_embeddings() ||
        std::ranges::none_of(
            std::views::iota(0U, static_cast<std::uint32_t>(topology.tables.size())),
            lacks_features))
      return;
    rule.set_node_embeddings(kUsualEmbedding);
    // Who likes what is in no feature of the other end.
    if (dataset_->typed() &&
        !(links && all_fit && std::ranges::any_of(topology.seeds, lacks_features)))
      rule.set_embed("featureless");
    take(rule);
  }

  /// What a model with embeddings cannot do without, under any defaults.
  void embedded_model() {
    v1::JobSpec rule;
    if (config().model->only_embeddings) {
      const bool affords_more = has_many_links() && stored_.topology().nodes() <= 1'000'000;
      std::int64_t width = kUsualEmbedding * (affords_more ? 2 : 1);
      if (spec_.node_embeddings() > 0) width = spec_.node_embeddings();
      if (spec_.has_hidden()) width = spec_.hidden();
      rule.set_hidden(width);
      rule.set_node_embeddings(width);
    }
    if ((rule.has_node_embeddings() || spec_.node_embeddings() > 0) && !dataset_->typed() &&
        !dataset_->has_features())
      rule.set_degree_input(true);
    take(rule);
  }

  /// Where there are few labels for each row, embeddings learn those by heart before the features
  /// have taught anything.
  void embedding_rate() {
    if (shape_.task->on_links() || config().node_embeddings == 0 ||
        config().model->only_embeddings || !has_any_features())
      return;
    measure();
    const Topology topology = model_shape(config(), shape_).topology;
    const auto rows = static_cast<double>(
        std::max<std::uint64_t>(1, topology.embeddings_before(topology.tables.size())));
    v1::JobSpec rule;
    rule.set_embedding_lr(
        std::clamp(std::round(50 * static_cast<double>(examples()) / rows), 5.0, 1000.0) / 10'000);
    take(rule);
  }

  /// A node's label is told from its neighbours alone, so it reads many of those.
  void lightgcn() {
    if (!config().model->only_embeddings) return;
    v1::JobSpec rule;
    const bool links = shape_.task->on_links();
    rule.mutable_fanout()->Resize(layers_for(spec_, stored_.typed.seeds.size() == 2 ? 2 : 3) - 1,
                                  5);
    rule.add_fanout(links || stored_.typed.on_edges() ? 10 : 100);
    rule.set_learning_rate(0.01);
    take(rule);
    open_architecture_ = false;
  }

  /// The softmax ranks all of a source's targets, where one false pair for each link does not.
  void links() {
    if (!shape_.task->on_links()) return;
    v1::JobSpec rule;
    if (!spec_.no_eval() && (config().edge_split[kTrainSplit] < 1 || lists_links()))
      rule.set_refit(true);
    if (!timed() && !spec_.has_negatives()) rule.set_loss("softmax");
    take(rule);
    if (config().loss != LinkLoss::kSoftmax) return;
    // Nodes of two types have no common neighbour.
    rule.set_pair_features(stored_.typed.seeds.size() == 1 && shape_.edges <= kMostRankedEdges);
    take(rule);
    // The more targets there are, the finer it must tell them apart, unless a scorer does that.
    const auto targets = static_cast<double>(shape_.nodes - stored_.typed.link_shift());
    rule.set_temperature(spec_.pair_features()
                             ? 0.25
                             : std::clamp(std::round(300 / std::cbrt(targets)), 7.0, 25.0) / 100);
    rule.set_shared_negatives(is_large() ? 1024 : 512);
    if (config().node_embeddings > 0 && is_large()) rule.set_embedding_lr(0.2);
    if (has_many_links()) rule.set_batch_size(4096);
    take(rule);
  }

  /// A node's history holds much of what another hop would bring. A model soon learns what was true
  /// only of the training period, so it takes small steps.
  void timed_model() {
    if (!timed()) return;
    v1::JobSpec rule;
    rule.set_sample_type(kRecent.name);
    rule.set_degree_input(false);
    if (shape_.task->on_links()) rule.set_pair_features(true);
    if (const int hidden = is_large() ? 128 : 64; takes_architecture(hidden)) {
      // A forecast of a value competes with a moving average, and a mean of ten is noisier.
      const bool averages = shape_.task == &kRegression && stored_.typed.forecasts();
      const int layers = layers_for(spec_, examples_have_references() ? 3 : 2);
      rule.mutable_fanout()->Resize(layers - 1, averages ? 3 : 10);
      rule.add_fanout(averages ? 40 : 10);
      rule.set_hidden(hidden);
      rule.set_learning_rate(0.002);
      rule.set_dropout(averages ? 0 : 0.2);
      rule.set_input_dropout(has_sparse_features() ? 0.5 : 0);
      rule.set_weight_decay(is_large() || shape_.task->on_links() ? 0 : 0.0005);
    }
    take(rule);
    open_architecture_ = false;
  }

  /// A wide table of mostly zeros counts words or tags, and a model soon learns it by heart. Dense
  /// columns need a deeper model, and none of them can be spared.
  void architecture_and_regularisation() {
    v1::JobSpec rule;
    rule.set_degree_input(false);
    const bool sparse = open_architecture_ && has_sparse_features();
    const bool large = is_large();
    // One layer is linear, which keeps who is like whom in words' counts and in embeddings.
    const bool linear =
        config().loss == LinkLoss::kSoftmax && (sparse || config().node_embeddings > 0);
    if (const int hidden = large && !linear ? 256 : 64; takes_architecture(hidden)) {
      const bool links = shape_.task->on_links();
      const int layers = layers_for(spec_, depth(linear, sparse || links));
      rule.mutable_fanout()->Resize(layers, layers > 2 ? 10 : 15);
      // Nodes of two types have no common neighbour.
      if (links && stored_.typed.seeds.size() == 1) rule.set_pair_features(true);
      rule.set_hidden(hidden);
      rule.set_layer_norm(!sparse && layers > 1);
      rule.set_learning_rate(large ? 0.003 : 0.01);
      rule.set_dropout(dropout(sparse, large));
      rule.set_input_dropout(sparse ? 0.5 : 0);
      // A product of two embeddings has no gradient at zero, where decay would hold them.
      rule.set_weight_decay(sparse && !large && !links ? 0.0005 : 0);
      rule.set_degree_input(affords_degree());
    }
    take(rule);
  }

  void sampler() {
    if (with_defaults(spec_).has_sample_type() || !has_weights()) return;
    v1::JobSpec rule;
    rule.set_sample_type(kWeightedReplace.name);
    take(rule);
  }

  void batch_size() {
    v1::JobSpec rule;
    // A batch of links hides its own edges, so it must be a small part of the graph.
    const std::uint64_t least = shape_.task->on_links() ? 1 : 32;
    rule.set_batch_size(static_cast<std::int64_t>(
        std::clamp<std::uint64_t>(std::bit_floor(examples() / (timed() ? 64 : 16)), least, 1024)));
    take(rule);
  }

  /// A job that is given its length runs all of it, at one rate, and so can be made longer.
  void length() {
    const std::uint64_t steps = config().model->only_embeddings && has_many_links() ? 4000 : 2000;
    constexpr std::uint64_t kStepsBetweenValidations = 20;
    if (spec_.has_epochs() || spec_.has_max_steps()) return;
    const std::uint64_t batches = ceil_div(std::max<std::uint64_t>(1, examples()),
                                           static_cast<std::uint64_t>(spec_.batch_size()));
    v1::JobSpec rule;
    rule.set_epochs(
        static_cast<std::int64_t>(std::clamp<std::uint64_t>(ceil_div(steps, batches), 10, 300)));
    rule.set_lr_schedule("cosine");
    if (validates()) {
      rule.set_eval_every(static_cast<std::int64_t>(
          std::clamp<std::uint64_t>(kStepsBetweenValidations / batches, 1, 5)));
      rule.set_patience(timed() ? 10 : 30);
    }
    take(rule);
  }

  /// Accuracy hardly moves when one of two classes is rare.
  void selection() {
    if (!validates()) return;
    v1::JobSpec rule;
    if (shape_.task->labels == LabelKind::kClass && shape_.classes == 2)
      rule.set_select_metric(kMetricNames[kRocAuc]);
    if (shape_.task->on_links() && timed()) rule.set_select_metric(kMetricNames[kPrAuc]);
    if (config().loss != LinkLoss::kLogistic && !timed() && ranks_links(config(), shape_))
      rule.set_select_metric(kMetricNames[kRecallAt20]);
    take(rule);
  }

  /// A slot of a given size was sized for the fanout.
  void evaluation() {
    if (!validates() && shape_.splits[kTestSplit] == 0) return;
    if (spec_.has_slot_bytes()) return;
    const Fanout fanout =
        default_eval_fanout(config(), shape_for(config(), stored_shape(config(), *dataset_)));
    v1::JobSpec rule;
    rule.mutable_eval_fanout()->Assign(fanout.begin(), fanout.end());
    take(rule);
  }

 private:
  JobConfig config() const { return to_config(with_defaults(spec_)); }
  void measure() {
    stored_ = stored_shape(config(), *dataset_);
    shape_ = shape_for(config(), stored_);
  }
  /// The rates that go with a rule's model also hold for fine-tuning a model of its width.
  bool takes_architecture(int hidden) const {
    return open_architecture_ && (!spec_.has_hidden() || spec_.hidden() == hidden);
  }
  bool can_take_snapshot() const {
    return has_all_the_times(*dataset_, stored_.typed.links.value_or(0));
  }
  bool lists_links() const { return shape_.listed_links[0] + shape_.listed_links[1] > 0; }
  int depth(bool linear, bool shallow) const {
    if (linear && !spec_.layer_norm()) return 1;
    return shallow ? 2 : 3;
  }
  /// The degree makes a second copy of the features, which a table near the size of memory cannot
  /// afford.
  bool affords_degree() const {
    return (dataset_->typed() || dataset_->has_features()) &&
           (stored_.values() + (dataset_->typed() ? 0 : stored_.nodes * stored_.columns)) *
                   size_of(shape_.feature_type) <=
               8192 * kMiB;
  }
  bool is_large() const { return examples() >= 100'000; }
  bool has_many_links() const { return shape_.task->on_links() && examples() >= 500'000; }
  bool timed() const { return stored_.typed.timing.has_value(); }

  /// Such an event spends its first hop on the rows that it names, as an edge's head does.
  bool examples_have_references() const {
    const Topology& topology = stored_.typed;
    return topology.timing && topology.timing->examples == Timing::kEvents && !topology.links &&
           std::ranges::any_of(topology.relations, [&](const Topology::Relation& relation) {
             return relation.referenced && relation.target == topology.seeds[0];
           });
  }

  bool has_any_features() const {
    for (std::size_t place = 0; const Schema::Table& table : dataset_->schema().tables) {
      if (dataset_->table(place++).has_features() && !(table.edges_of && spec_.snapshot()))
        return true;
    }
    return false;
  }

  /// Whether the user's flags are for another model than LightGCN.
  bool needs_dense_layers() const {
    return spec_.has_aggregation() || spec_.residual() || spec_.layer_norm() ||
           spec_.has_input_dropout() || spec_.has_dropout() || spec_.has_embed() ||
           config().sample_type->walks;
  }

  bool has_weights() const {
    return dataset_->typed()
               ? std::ranges::any_of(stored_.typed.relations, &Topology::Relation::weighted)
               : has_drawable_weights(*dataset_);
  }
  /// Whether the widest table has.
  bool has_sparse_features() const {
    const auto width = [](const Dataset& table) {
      return table.shape.feature_dim + table.shape.columns;
    };
    const Dataset& widest =
        dataset_->typed() ? *std::ranges::max_element(dataset_->tables, {}, width) : *dataset_;
    return width(widest) >= 100 && feature_density(widest, stored_.typed.timing) <= 0.2;
  }
  void take(const v1::JobSpec& rule) { spec_ = with_choices(spec_, rule); }
  /// A value or a product passes dropout's noise on, where a choice of class hides it.
  double dropout(bool sparse, bool large) const {
    if (!shape_.task->has_classes()) return 0.1;
    return sparse && !large ? 0.7 : 0.35;
  }
  std::uint64_t examples() const { return shape_.splits[kTrainSplit]; }
  bool validates() const {
    return !spec_.no_eval() && shape_.splits[kValidSplit] > 0 &&
           (subject_->has_labels() || shape_.task->on_links());
  }

  v1::JobSpec spec_;
  bool open_architecture_;  ///< Neither the user nor an earlier rule has chosen one.
  const Dataset* dataset_;
  const Dataset* subject_;
  DatasetShape stored_;
  DatasetShape shape_;
};

}  // namespace

v1::JobSpec choose_defaults(const v1::JobSpec& given, const Dataset& dataset,
                            const std::optional<SavedCard>& initial) {
  if (given.revision() < 2 || !given.chosen().empty()) return {};
  Rules rules(with_task(given, dataset), dataset);
  if (initial) rules.inherit(read_model_card(*initial));
  rules.model();
  rules.periods();
  if (given.defaults() != kGnnLabDefaults) {
    rules.snapshot();
    rules.embeddings();
  }
  rules.embedded_model();
  if (given.defaults() != kGnnLabDefaults) {
    rules.lightgcn();
    rules.links();
    rules.timed_model();
    rules.architecture_and_regularisation();
    rules.embedding_rate();
    rules.sampler();
    rules.batch_size();
    rules.length();
    rules.selection();
  }
  rules.evaluation();
  return rules.choices();
}

}  // namespace millrace
