#include "store/examples.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include "base/huge_buffer.h"
#include "base/parallel.h"
#include "engine/sampling/history.h"
#include "engine/sampling/ranking_pairs.h"
#include "engine/sampling/sampler.h"
#include "job/links.h"
#include "job/schedule.h"
#include "job/shapes.h"

namespace millrace {
namespace {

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
  sampled_ = config.without_graph ? without_edges() : graphs();
}

Graphs Examples::without_edges() {
  const Topology topology = shape_.topology();
  zeros_.resize(topology.rows() + 1);
  ones_.resize(topology.rows(), 1);
  Graphs empty = graphs();
  for (std::uint32_t r = 0; r < empty.size(); ++r) {
    if (topology.is_end(r)) continue;
    empty[r].offsets = std::span(zeros_).first(empty[r].offsets.size());
    empty[r].norms = std::span(ones_).first(empty[r].norms.size());
  }
  return empty;
}

std::uint64_t Examples::degree_of(std::uint32_t table, NodeId row, Time horizon) const {
  const Topology& topology = shape_.typed;
  const auto past = [&](std::uint32_t r, NodeId to) {
    return TimedRelation::of(graphs()[r]).past_of(to, topology.is_end(r) ? kLatestTime : horizon);
  };
  const auto of_node = [&](std::uint32_t type, NodeId node) {
    std::uint64_t degree = 0;
    for (std::uint32_t r = 0; r < topology.relations.size(); ++r)
      degree += topology.relations[r].target == type ? past(r, node).count : 0;
    return degree;
  };
  if (!topology.tables[table].of_edges) return of_node(table, row);
  std::uint64_t least = UINT64_MAX;
  for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
    if (topology.relations[r].target == table && past(r, row).count > 0)
      least = std::min(least, of_node(topology.relations[r].source, *past(r, row).sources));
  }
  return least == UINT64_MAX ? 0 : least;
}

std::vector<Examples::Setting> Examples::settings(const BatchKey& key) const {
  const Topology& topology = shape_.typed;
  const auto horizon_at = [&](std::optional<Time> time) {
    return time && topology.timing ? topology.timing->horizon(*time) : kLatestTime;
  };
  std::vector<Setting> all;
  if (!shape_.task->on_links()) {
    for (const NodeId example : seeds(key)) {
      const auto time =
          times_.bytes().empty() ? std::nullopt : std::optional(times_.as<Time>()[example]);
      const NodeId row = topology.forecasts() ? example_rows_.as<NodeId>()[example] : example;
      all.push_back({degree_of(topology.seeds[0], row, horizon_at(time)), time});
    }
    return all;
  }
  const auto add = [&](NodeId source, NodeId target, std::optional<Time> time) {
    all.push_back({std::min(degree_of(topology.seeds.front(), source, horizon_at(time)),
                            degree_of(topology.seeds.back(), target, horizon_at(time))),
                   time});
  };
  for (const std::uint64_t place : places(key)) {
    if (topology.timing) {
      const Event& event = events_of(split_of(key.phase))[place];
      add(event.source, event.target, event.time);
    } else {
      const Link link = link_splits().at(split_of(key.phase), place);
      add(link.source, link.target - topology.link_shift(), std::nullopt);
    }
  }
  return all;
}

std::string Examples::validation_digest(const Labels& labels) const {
  if (shape_.task->on_links()) {
    const std::vector<Link> links = held_out(kValidSplit);
    return fmt::format("{}-{}", digest_of(std::as_bytes(std::span(links))), config_->negatives);
  }
  const std::uint64_t width = shape_.task->has_targets() ? shape_.classes : 0;
  const std::uint64_t trained =
      config_->downsample ? by_class_.as<NodeId>().size() - 1 : shape_.splits[kTrainSplit];
  std::vector<std::uint32_t> words;
  for (const NodeId node : splits_.as<NodeId>().subspan(trained, shape_.splits[kValidSplit])) {
    words.insert(words.end(), {node, width > 0 ? 0 : static_cast<NodeId>(labels.classes[node])});
    for (const float value : labels.values.subspan(node * width, width))
      words.push_back(std::bit_cast<std::uint32_t>(value));
  }
  return digest_of(std::as_bytes(std::span(words)));
}

std::unique_ptr<Sampler> Examples::cpu_sampler() const {
  const Sampling sampling = sampling_of(*config_, shape_);
  return with_lookups(make_cpu_sampler(sampled_, dates_, sampling, batch_bounds(*config_, shape_)),
                      sampling.topology);
}

std::vector<std::uint64_t> Examples::places(const BatchKey& key) const {
  const std::uint64_t size =
      key.phase == Phase::kRefit ? shape_.seeds() : shape_.splits.at(split_of(key.phase));
  const std::uint64_t first = key.index * config_->batch_size;
  std::vector<std::uint64_t> places(std::min(config_->batch_size, size - first));
  std::iota(places.begin(), places.end(), first);
  // False pairs are made from their batch's true ones, which must be a fair sample of the split.
  if (key.evaluates() && !negatives_) return places;
  const BatchKey epoch = key.evaluates() ? BatchKey{key.phase} : key;
  // A refit's graph has a held-out link in both directions, or not at all if the user listed it.
  const std::uint64_t among = key.phase == Phase::kRefit && refits_on_all_edges(*config_, shape_)
                                  ? link_splits().size(kTrainSplit)
                                  : size;
  const Permutation shuffle(std::max(size, among),
                            epoch_random(config_->seed, Purpose::kShuffle, epoch));
  for (std::uint64_t& place : places) place = shuffle[place] % among;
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
  const Split split = split_of(key.phase);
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
  for (const std::uint64_t place : places(key))
    pairs.push_back(splits.at(split_of(key.phase), place));
  // Every validation has the same false pairs.
  const Random random =
      BatchKey{key.phase, key.phase == Phase::kValid ? 0 : key.epoch, key.index}.random(
          config_->seed, Purpose::kNegatives);
  if (negatives_) {
    const std::size_t links = pairs.size();
    if (key.evaluates() || config_->loss == LinkLoss::kLogistic) {
      negatives_->add(split_of(key.phase), config_->negatives, random, pairs);
    } else if (config_->loss == LinkLoss::kBpr) {
      add_uniform_negatives(undirected(), links, config_->negatives, random, pairs);
    }
    if (!key.evaluates() && config_->hard_negatives > 0)
      add_hard_negatives(undirected(), links, config_->hard_negatives,
                         key.random(config_->seed, Purpose::kRanking).at(0), pairs);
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

const UndirectedLinks& Examples::undirected() const {
  std::call_once(listed_, [&] {
    const LinkSplits splits = link_splits();
    undirected_ = std::make_unique<UndirectedLinks>(splits.training, splits.shift);
  });
  return *undirected_;
}

std::vector<Link> Examples::held_out(Split split) const {
  std::vector<Link> links;
  if (!shape_.typed.timing) {
    std::ranges::copy(link_splits().held_out.at(split - 1), std::back_inserter(links));
    return links;
  }
  for (const Event& event : events_of(split))
    links.push_back({event.source, event.target + shape_.typed.link_shift()});
  return links;
}

Time Examples::start_of(Split split) const {
  return shape_.typed.timing ? events_of(split).front().time : kLatestTime;
}

/// Validation and the test are the last events of their periods: a first model may have trained on
/// the others.
std::span<const Event> Examples::events_of(Split split) const {
  const std::span all = events_.as<const Event>().first(arrivals_.as<std::uint64_t>()[0]);
  if (split == kTrainSplit) return all.first(shape_.splits[kTrainSplit]);
  const auto untested = std::ranges::upper_bound(
      all, shape_.typed.timing.value_or(Timing()).validation_end, {}, &Event::time);
  return all.first(split == kValidSplit ? untested - all.begin() : all.size())
      .last(shape_.splits.at(split));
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
  std::vector<std::uint64_t> chosen = places(key);
  std::vector<Event> pairs;
  const std::array periods{events_of(kTrainSplit), events_of(kValidSplit), events_of(kTestSplit)};
  for (std::uint64_t& place : chosen) {
    // A refit's places go on through the later periods.
    std::size_t split = split_of(key.phase);
    while (place >= periods.at(split).size()) place -= periods.at(split++).size();
    place += periods.at(split).data() - all.all.data();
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
  const Objective objective = objective_for(*config_, shape_, !key.evaluates());
  const NodeId shift = shape_.typed.link_shift();
  std::ranges::copy(shared_negatives(shift, shape_.nodes - shift, objective.shared_negatives,
                                     key.random(config_->seed, Purpose::kNegatives)),
                    std::back_inserter(ends));
  // The graph has only the training edges.
  const std::size_t links = all.size() / (1 + objective.negatives);
  std::vector<std::uint64_t> hidden(key.evaluates() ? 0 : links);
  for (std::size_t i = 0; i < hidden.size(); ++i)
    hidden[i] = pair_key(all[i].source, all[i].target);
  std::vector<NodeId> nodes = distinct(ends);
  for (NodeId& end : ends)
    end = static_cast<NodeId>(std::ranges::lower_bound(nodes, end) - nodes.begin());
  const std::span targets(shift > 0 ? std::ranges::lower_bound(nodes, shift) : nodes.end(),
                          nodes.end());
  for (NodeId& target : targets) target -= shift;
  sampler.sample(key, std::span(nodes).first(nodes.size() - targets.size()), slot,
                 distinct(std::move(hidden)), targets);
  add_pairs(slot, ends);
  if (config_->pair_features) add_scorer_inputs(key, all, links, slot);
}

/// The first `links` of `all` are the true ones.
void Examples::add_scorer_inputs(const BatchKey& key, std::span<const Link> all, std::size_t links,
                                 std::span<std::byte> slot) const {
  if (scores_apart(*config_) && !key.evaluates()) {
    add_scorer_examples(undirected(), all.first(links),
                        key.random(config_->seed, Purpose::kRanking).at(1), slot);
    return;
  }
  std::vector<Link> pairs(all.begin(), all.end());
  for (Link& pair : pairs) pair.target -= shape_.typed.link_shift();
  scorer_graph().add_features(pairs, 0, slot);
}

ScorerGraph Examples::scorer_graph() const {
  return scores_apart(*config_) ? ScorerGraph{{}, {undirected().graph()}}
                                : ScorerGraph{shape_.typed, graphs()};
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
