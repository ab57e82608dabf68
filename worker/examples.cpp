#include "worker/examples.h"

#include <algorithm>
#include <numeric>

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
      offsets_(job.map(kOffsets, to_pin)),
      neighbors_(job.map(kNeighbors, to_pin)),
      weight_sums_(job.map(kWeightSums, to_pin)),
      norms_(job.map(kNorms, to_pin)),
      splits_(job.map(kSeeds)),
      by_class_(job.map(kByClass)) {}

Graph Examples::graph() const {
  const std::span offsets = offsets_.as<EdgeOffset>();
  const std::span sums = weight_sums_.as<std::uint32_t>();
  return {offsets, neighbors_.as<NodeId>().first(offsets.back()),
          sums.empty() ? sums : sums.first(offsets.back()), norms_.as<float>()};
}

std::vector<std::uint64_t> Examples::places(const BatchKey& key) const {
  const std::uint64_t size = shape_.splits.at(split_of(key));
  const std::uint64_t first = key.index * config_->batch_size;
  std::vector<std::uint64_t> places(std::min(config_->batch_size, size - first));
  std::iota(places.begin(), places.end(), first);
  if (split_of(key) != kTrainSplit) return places;
  const Permutation shuffle(size, epoch_random(config_->seed, Purpose::kShuffle, key));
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

std::vector<NodeId> Examples::ends(const BatchKey& key) const {
  const Graph edges = graph();
  const std::span held = splits_.as<std::uint64_t>().subspan(
      key.phase == Phase::kTest ? shape_.splits[kValidSplit] : 0);
  std::vector<NodeId> ends;
  for (const std::uint64_t place : places(key)) {
    if (split_of(key) == kTrainSplit) {
      const auto row = std::ranges::upper_bound(edges.offsets, place) - edges.offsets.begin() - 1;
      ends.insert(ends.end(), {edges.neighbors[place], static_cast<NodeId>(row)});
    } else {
      ends.insert(ends.end(),
                  {static_cast<NodeId>(held[place] >> 32), static_cast<NodeId>(held[place])});
    }
  }
  // Every validation has the same false pairs.
  const Random random =
      BatchKey{key.phase, key.phase == Phase::kValid ? 0 : key.epoch, key.index}.random(
          config_->seed, Purpose::kNegatives);
  const auto nodes = static_cast<NodeId>(shape_.nodes);
  for (std::uint64_t left = ends.size() / 2 * config_->negatives; left > 0; --left) {
    const NodeId one = random.at(left).at(0).below(nodes);
    ends.insert(
        ends.end(),
        {one, static_cast<NodeId>(
                  (std::uint64_t{one} + 1 + random.at(left).at(1).below(nodes - 1)) % nodes)});
  }
  return ends;
}

void Examples::sample(Sampler& sampler, const BatchKey& key, std::span<std::byte> slot) const {
  if (shape_.task != Task::kLink) {
    sampler.sample(key, seeds(key), slot);
    return;
  }
  std::vector<NodeId> pairs = ends(key);
  std::vector<std::uint64_t> hidden;
  // The graph has only the training edges.
  for (std::size_t i = 0;
       split_of(key) == kTrainSplit && i < pairs.size() / (1 + config_->negatives); i += 2)
    hidden.push_back(pair_key(pairs[i], pairs[i + 1]));
  const std::vector<NodeId> nodes = distinct(pairs);
  sampler.sample(key, nodes, slot, distinct(std::move(hidden)));
  for (NodeId& end : pairs)
    end = static_cast<NodeId>(std::ranges::lower_bound(nodes, end) - nodes.begin());
  add_pairs(slot, pairs);
}

}  // namespace millrace
