#include "worker/replica.h"

#include <unistd.h>

#include "artifacts/model_card.h"
#include "engine/collective/collective.h"
#include "engine/sampling/sampler.h"
#include "job/links.h"
#include "job/shapes.h"
#include "shm/batch_queue.h"
#include "store/examples.h"
#include "worker/meter.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

Objective objective_of(const JobConfig& config, const SharedJob& job, const Labels& labels,
                       const JobFacts& facts, const ModelCard* measured) {
  Objective objective = objective_for(config, job.shape, /*trains=*/false);
  objective.positive = facts.positive;
  if (config.balance_classes)
    objective.class_weights =
        balanced_weights(objective, labels, Examples(config, job).training_nodes());
  if (objective.task->labels == LabelKind::kValues)
    standardize(objective, labels, Examples(config, job).training_nodes());
  if (!measured) return objective;
  objective.positive = static_cast<Label>(measured->positive.value_or(objective.positive));
  objective.deviations = measured->objective.deviations;
  for (std::size_t i = 0; i < objective.means.size(); ++i)
    objective.means[i] =
        static_cast<float>(measured->target_means.at(i) -
                           (facts.target_offsets.empty() ? 0 : facts.target_offsets[i]));
  return objective;
}

/// The logits of a model that knows only how common each class is. A model of embeddings alone
/// starts there, or they would all learn that first, and little else.
std::vector<float> prior_of(const JobConfig& config, const SharedJob& job,
                            const Objective& objective, const Labels& labels) {
  if (!config.model->only_embeddings || !objective.task->has_classes()) return {};
  std::vector<float> logits =
      balanced_weights(objective, labels, Examples(config, job).training_nodes());
  for (std::size_t i = 0; i < logits.size(); ++i)
    logits[i] =
        std::log((objective.class_weights.empty() ? 1 : objective.class_weights[i]) / logits[i]);
  return logits;
}

decltype(LearnerData::offer_mirror) mirror_offerer(const JobConfig& config, const SharedJob& job,
                                                   const WorkerPlacement& placement,
                                                   std::span<std::byte> queue) {
  if (!mirrors_queue(config, job.shape, placement.device)) return {};
  return [=](const auto& handle) {
    if (handle) {
      BatchQueue::attach(queue).offer_mirror({placement.device.gpu, *handle});
    } else {
      BatchQueue::attach(queue).withdraw_mirror(Clock::now() + std::chrono::seconds(1));
    }
  };
}

}  // namespace

Replica::Replica(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 std::span<std::byte> batch_memory, const Await& await, const Warn& warn,
                 const ModelCard* measured)
    : config_(&config),
      job_(&job),
      labels_(job.map(arrays::kLabelTable)),
      targets_(job.map(arrays::kTargets)),
      features_(map_features(config, job, placement)),
      labels_view_{labels_.as<Label>(), targets_.as<float>()},
      facts_(parse_facts(job.map(kFacts).as<const char>())),
      objective_(objective_of(config, job, labels_view_, facts_, measured)),
      embeddings_(config, job, placement.rank),
      learner_({.shape = model_shape(config, job.shape),
                .bounds = batch_bounds(config, job.shape),
                .learning_rate = config.learning_rate,
                .weight_decay = config.weight_decay,
                .dropout = config.dropout,
                .seed = config.seed,
                .threads = config.threads,
                .input_dropout = config.input_dropout,
                .clip_norm = config.clip_norm,
                .objective = objective_,
                .training_objective = config.on_links() ? std::optional(objective_for(
                                                              config, job.shape, /*trains=*/true))
                                                        : std::nullopt,
                .prior = prior_of(config, job, objective_, labels_view_),
                .metadata = model_card(config, job.shape, objective_, facts_),
                .on_gpu = placement.device.is_gpu(),
                .precision = config.precision,
                .await = await,
                .warn = warn},
               {features_, labels_view_, batch_memory, embeddings_.table(), &embeddings_.gradient(),
                mirror_offerer(config, job, placement, batch_memory)}) {
  remove_openmp_registration(getpid());
  if (job.checkpoint.empty()) take_initial_model();
}

void Replica::restart() {
  learner_.restart();
  take_initial_model();
}

std::optional<SafetensorsFile> Replica::initial_model() const {
  if (config_->init_from.empty()) return std::nullopt;
  return SafetensorsFile(InputFile(config_->init_from, job_->descriptor(kInitialModel)));
}

void Replica::take_initial_model() {
  const std::optional<SafetensorsFile> saved = initial_model();
  if (saved) learner_.start_from(*saved, facts_.inherited_layers);
  embeddings_.start(saved ? &*saved : nullptr);
}

/// Empty for a plain model whose "edge_split" tells which edges it has not seen, so that PyG loads
/// it.
std::vector<std::uint64_t> Replica::trained_links(bool refitted) const {
  const std::optional<SafetensorsFile> first = initial_model();
  TrainedLinks trained;
  if (first && first->has(kTrainedLinks)) trained.words = first->read_integers(kTrainedLinks);
  const Topology& topology = job_->shape.typed;
  const bool plain = !refitted && trained.words.empty() && !config_->snapshot &&
                     !config_->ignore_times && config_->loss == LinkLoss::kLogistic &&
                     config_->node_embeddings == 0;
  if (config_->on_links() && !topology.timing && !plain)
    trained.add(links(refitted).graph(), topology.link_shift(),
                job_->map(kNodeKeys).as<std::uint32_t>());
  return std::move(trained.words);
}

ArraySet Replica::links(bool refitted) const {
  return (refitted ? job_->for_refit() : *job_).map_relation(job_->shape.typed.links.value_or(0));
}

bool Replica::has_learnt_every_edge() const {
  return refits_on_all_edges(*config_, job_->shape) &&
         links(/*refitted=*/true).graph().offsets.back() == job_->shape.splits[kTrainSplit];
}

void Replica::save(const LinkScore& score, bool refitted) {
  job_->check_contents();
  Metadata more = link_score_card(*config_, score);
  if (refitted) more["refitted"] = "true";
  const SavedEmbeddings embeddings = embeddings_.saved();
  std::vector<NamedArray> arrays = embeddings.arrays();
  const std::vector<std::uint64_t> words = trained_links(refitted);
  if (!words.empty()) {
    more["records_links"] = "true";
    arrays.insert(arrays.begin(),
                  {kTrainedLinks, {std::ssize(words)}, std::as_bytes(std::span(words)), "I64"});
  }
  write_atomically(config_->out_dir / kModelFile, [&](const OutputFile& file) {
    std::uint64_t end = 0;
    const auto append = [&](std::span<const std::byte> bytes) {
      file.write(std::exchange(end, end + bytes.size()), bytes);
    };
    learner_.export_weights(append, more, arrays);
  });
}

std::vector<FeatureData> Replica::map_features(const JobConfig& config, const SharedJob& job,
                                               const WorkerPlacement& placement) {
  const Topology topology = job.shape.topology();
  std::vector<FeatureData> all(topology.tables.size());
  for (std::size_t place = 0; place < all.size(); ++place) {
    const Topology::Table& table = topology.tables[place];
    if (table.width == 0) continue;
    const auto map = [&](std::string_view array, bool to_pin) {
      return feature_memory_.emplace_back(job.map(Topology::name_of(array, table.name), to_pin))
          .bytes();
    };
    const int fd = job.descriptor(Topology::name_of(arrays::kFeatureTable.name, table.name));
    const bool mapped = !is_segment(fd);
    const bool pins = placement.device.is_gpu() && !mapped;
    const std::span bytes = map(arrays::kFeatureTable.name, pins);
    const std::span cache = map(kFeatureCache, false);
    RowTable rows = feature_table(config, job.shape, place, bytes);
    rows.cache = {cache.data(), cache.size() / rows.cached_row_bytes(),
                  reinterpret_cast<const std::uint32_t*>(map(kRanks, false).data())};
    all[place] = {rows,
                  table.rows,
                  topology.typed() ? current_path(fd) : config.dataset / "feat.bin",
                  pins ? bytes : std::span<std::byte>(),
                  mapped,
                  topology.share_of(placement.cache_rows, place)};
  }
  return all;
}

std::uint64_t Replica::feature_bytes(const Batch& batch) const {
  std::uint64_t bytes = 0;
  for (const auto& [table, rows] : batch.feature_rows())
    bytes += rows.size() * features_[table].table.row_bytes();
  return bytes;
}

double time_trainer(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                    const Warn& warn) {
  const Mapping room = job.map(kBatchQueue);
  std::vector<Batch> batches;
  {
    const Examples examples(config, job);
    const std::unique_ptr<Sampler> sampler = examples.cpu_sampler();
    const std::uint64_t size = slot_bytes(config, job.shape);
    for (std::uint64_t i = 0; i < std::min<std::uint64_t>(config.queue_slots, 4); ++i) {
      // Past the epochs that ranked the cache, whose batches would hit it more than others do.
      const BatchKey key{Phase::kPresample, config.presample_epochs + i, 0};
      const std::span slot = room.bytes().subspan(i * round_up(size, kCacheLine), size);
      examples.sample(*sampler, key, slot);
      batches.push_back(read_batch(slot));
    }
  }

  if (placement.device.is_gpu()) select_gpu(placement.device);
  Collective alone({.allgather = {}, .abandoned = [] { return false; }});
  JobConfig single = config;
  single.trainers = single.hosts = 1;
  single.sampler_devices.clear();
  Replica replica(
      single, job, placement, room.bytes(),
      [&](const std::function<bool()>& done) { alone.await(done, "finish a batch"); }, warn);
  return median_seconds([&](std::uint64_t i) {
    const Batch& batch = batches[i % batches.size()];
    replica.learner().learn(batch, 1.0 / static_cast<double>(batch.examples(
                                             objective_for(config, job.shape, /*trains=*/true))));
    replica.learner().update();
    replica.embeddings().update(1);
    replica.learner().take_scores(kBatchesInFlight - 1);
  });
}

}  // namespace millrace
