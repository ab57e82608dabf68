#include "store/examples.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/huge_buffer.h"
#include "base/parallel.h"
#include "engine/sampling/sampler.h"
#include "job/schedule.h"
#include "job/shapes.h"

namespace millrace {
namespace {

Split split_of(const BatchKey& key) {
  if (key.phase == Phase::kValid) return kValidSplit;
  return key.phase == Phase::kTest ? kTestSplit : kTrainSplit;
}

Random epoch_random(std::uint64_t seed, Purpose purpose, const BatchKey& key) {
  const Random random = Random(seed, purpose).at(key.epoch);
  return key.phase == Phase::kTrain ? random : random.at(UINT32_MAX);
}

template <class T>
std::vector<T> distinct(std::vector<T> values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

}  // namespace

Examples::Examples(const JobConfig& config, const SharedJob& job, bool to_pin)
    : config_(&config),
      shape_(job.shape),
      graphs_(job.map_graphs(to_pin)),
      splits_(job.map(arrays::kSplitNodes)),
      by_class_(job.map(kByClass)),
      node_keys_(job.map(kNodeKeys)),
      sides_(job.map(kSides)),
      times_(job.map(arrays::kRowTimes)),
      example_rows_(job.map(arrays::kExampleRows)),
      events_(job.map(kEvents)),
      arrivals_(job.map(kArrivals)) {
  if (shape_.task->on_links() && config.revision >= 2 && !shape_.typed.timing)
    negatives_.emplace(link_splits(), node_keys_.as<std::uint32_t>(), sides_.as<Side>());
  for (const Topology::Table& table : shape_.typed.tables)
    dates_.emplace_back(
        date_memory_.emplace_back(job.map(Topology::name_of(kDates, table.name), to_pin))
            .as<Time>());
}

std::unique_ptr<Sampler> Examples::cpu_sampler() const {
  return make_cpu_sampler(graphs(), dates_, sampling_of(*config_, shape_),
                          batch_bounds(*config_, shape_));
}

std::vector<std::uint64_t> Examples::places(const BatchKey& key) const {
  const std::uint64_t size =
      key.phase == Phase::kRefit ? shape_.seeds() : shape_.splits.at(split_of(key));
  const std::uint64_t first = key.index * config_->batch_size;
  std::vector<std::uint64_t> places(std::min(config_->batch_size, size - first));
  std::iota(places.begin(), places.end(), first);
  // False pairs are made from their batch's true ones, which must be a fair sample of the split.
  if (key.evaluates() && !negatives_) return places;
  const BatchKey epoch = key.evaluates() ? BatchKey{key.phase} : key;
  const Permutation shuffle(size, epoch_random(config_->seed, Purpose::kShuffle, epoch));
  for (std::uint64_t& place : places) place = shuffle[place];
  return places;
}

NodeId Examples::training_node(std::uint64_t place, const BatchKey& key) const {
  if (!config_->downsample) return splits_.as<NodeId>()[place];
  const std::span nodes = by_class_.as<NodeId>().subspan(1);
  const std::uint64_t rare = by_class_.as<NodeId>()[0];
  if (place < rare) return nodes[place];
  return nodes[rare +
               Permutation(nodes.size() - rare,
                           epoch_random(config_->seed, Purpose::kDownsample, key))[place - rare]];
}

std::vector<NodeId> Examples::seeds(const BatchKey& key) const {
  const Split split = split_of(key);
  const std::uint64_t trained =
      config_->downsample ? by_class_.as<NodeId>().size() - 1 : shape_.splits[kTrainSplit];
  const std::span held = splits_.as<NodeId>().subspan(
      trained + (split == kTestSplit ? shape_.splits[kValidSplit] : 0));
  std::vector<NodeId> seeds;
  for (const std::uint64_t place : places(key))
    seeds.push_back(split == kTrainSplit ? training_node(place, key) : held[place]);
  return seeds;
}

std::vector<NodeId> Examples::training_nodes() const {
  std::vector<NodeId> nodes(shape_.splits[kTrainSplit]);
  for (std::uint64_t place = 0; place < nodes.size(); ++place)
    nodes[place] = training_node(place, {});
  return nodes;
}

LinkSplits Examples::link_splits() const {
  const std::span held = splits_.as<Link>();
  return {graphs()[shape_.typed.links.value_or(0)],
          {held.first(shape_.splits[kValidSplit]), held.subspan(shape_.splits[kValidSplit])},
          shape_.typed.link_shift()};
}

std::vector<Link> Examples::pairs(const BatchKey& key) const {
  const LinkSplits splits = link_splits();
  std::vector<Link> pairs;
  for (const std::uint64_t place : places(key)) pairs.push_back(splits.at(split_of(key), place));
  // Every validation has the same false pairs.
  const Random random =
      BatchKey{key.phase, key.phase == Phase::kValid ? 0 : key.epoch, key.index}.random(
          config_->seed, Purpose::kNegatives);
  if (negatives_) {
    negatives_->add(split_of(key), config_->negatives, random, pairs);
    return pairs;
  }
  // Revision 1 takes any two nodes.
  const auto nodes = static_cast<NodeId>(shape_.nodes);
  for (std::uint64_t left = pairs.size() * config_->negatives; left > 0; --left) {
    const NodeId one = random.at(left).at(0).below(nodes);
    const std::uint64_t step = 1 + std::uint64_t{random.at(left).at(1).below(nodes - 1)};
    pairs.push_back({one, static_cast<NodeId>((one + step) % nodes)});
  }
  return pairs;
}

void Examples::sample(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const {
  if (shape_.typed.timing) {
    sample_timed(sampler, key, slot);
  } else if (shape_.task->on_links()) {
    sample_pairs(sampler, key, slot);
  } else {
    sampler.sample(key, seeds(key), slot);
  }
}

std::vector<Event> Examples::events(const BatchKey& key) const {
  const std::span listed = arrivals_.as<std::uint64_t>();
  const auto reverse = shape_.typed.relations[shape_.typed.links.value_or(0)].reverse;
  const Events all{events_.as<Event>().first(listed[0]), listed.subspan(1),
                   shape_.typed.seeds.size() == 1,
                   reverse ? TimedRelation::of(graphs()[*reverse]) : TimedRelation()};
  // Validation and the test are the last events of their periods: a first model may have trained
  // on the others.
  const auto [train, valid, test] = shape_.splits;
  const std::uint64_t untested =
      std::ranges::upper_bound(all.all, shape_.typed.timing.value_or(Timing()).validation_end, {},
                               &Event::time) -
      all.all.begin();
  const std::array<std::uint64_t, 3> earlier{0, train, train + valid};
  std::vector<std::uint64_t> chosen = places(key);
  std::vector<Event> pairs;
  for (std::uint64_t& place : chosen) {
    place += earlier.at(split_of(key));
    if (place >= train)
      place += (place < train + valid ? untested : all.all.size() - test) - train - valid;
    pairs.push_back(all.all[place]);
  }
  // An event is always evaluated against the same false pairs.
  const Random random = BatchKey{key.phase, key.evaluates() ? 0 : key.epoch}.random(
      config_->seed, Purpose::kNegatives);
  for (std::uint64_t turn = 0; turn < config_->negatives; ++turn) {
    for (const std::uint64_t place : chosen)
      pairs.push_back(all.corrupt(place, !key.evaluates(), random.at(place).at(turn)));
  }
  return pairs;
}

void Examples::sample_timed(Sampler& sampler, const BatchKey& key,
                            std::span<std::byte> slot) const {
  const Topology& topology = shape_.typed;
  if (topology.links) {
    const std::vector<Event> all = events(key);
    sample_events(sampler, key, all, all.size() / (1 + config_->negatives),
                  topology.seeds.size() == 1, slot);
    if (config_->pair_features) add_pair_features(topology, graphs(), all, slot);
    return;
  }
  const std::vector<NodeId> examples = seeds(key);
  std::vector<NodeId> nodes = examples;
  std::vector<Time> times(nodes.size(), topology.timing.value_or(Timing()).training_end);
  for (std::size_t i = 0; i < nodes.size() && !times_.bytes().empty(); ++i) {
    times[i] = times_.as<Time>()[examples[i]];
    if (topology.forecasts()) nodes[i] = example_rows_.as<NodeId>()[examples[i]];
  }
  sampler.sample_at(key, {nodes, times}, slot);
  if (topology.forecasts())
    std::ranges::copy(examples,
                      BatchWriter(slot).add(BatchArray::kExamples, examples.size()).begin());
}

void Examples::sample_pairs(Sampler& sampler, const BatchKey& key,
                            std::span<std::byte> slot) const {
  const std::vector<Link> all = pairs(key);
  std::vector<NodeId> ends;
  ends.reserve(2 * all.size());
  for (const auto [source, target] : all) ends.insert(ends.end(), {source, target});
  // The graph has only the training edges.
  std::vector<std::uint64_t> hidden(key.evaluates() ? 0 : all.size() / (1 + config_->negatives));
  for (std::size_t i = 0; i < hidden.size(); ++i)
    hidden[i] = pair_key(all[i].source, all[i].target);
  std::vector<NodeId> nodes = distinct(ends);
  for (NodeId& end : ends)
    end = static_cast<NodeId>(std::ranges::lower_bound(nodes, end) - nodes.begin());
  const NodeId shift = shape_.typed.link_shift();
  const std::span targets(shift > 0 ? std::ranges::lower_bound(nodes, shift) : nodes.end(),
                          nodes.end());
  for (NodeId& target : targets) target -= shift;
  sampler.sample(key, std::span(nodes).first(nodes.size() - targets.size()), slot,
                 distinct(std::move(hidden)), targets);
  add_pairs(slot, ends);
  if (!config_->pair_features) return;
  std::vector<Event> scored;
  scored.reserve(all.size());
  for (const auto [source, target] : all) scored.push_back({0, source, target - shift});
  add_pair_features(shape_.typed, graphs(), scored, slot);
}

void presample(const JobConfig& config, const DatasetShape& shape, const Examples& examples,
               int threads, const std::stop_token& stop,
               const std::function<void(const Batch&)>& visit) {
  const Schedule schedule(config, shape.splits);
  const std::uint64_t per_epoch = schedule.batches_in(Phase::kTrain, 0);
  std::atomic<std::uint64_t> next = 0;
  for_each_chunk(threads, 1, stop, [&](std::uint64_t /*thread*/, std::uint64_t /*count*/) {
    const std::unique_ptr<Sampler> sampler = examples.cpu_sampler();
    const HugeBuffer slot(slot_bytes(config, shape), "a batch for pre-sampling");
    for (std::uint64_t i = 0; (i = next++) < per_epoch * config.presample_epochs;) {
      check_stop(stop);
      const BatchKey key{Phase::kPresample, i / per_epoch, i % per_epoch};
      examples.sample(*sampler, key, slot.as<std::byte>());
      visit(read_batch(slot.as<std::byte>()));
    }
  });
}

}  // namespace millrace
