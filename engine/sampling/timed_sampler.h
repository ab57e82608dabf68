#pragma once

#include "base/arithmetic.h"
#include "engine/sampling/bounds.h"
#include "engine/sampling/methods.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/timed_hop.h"

namespace millrace {

/// Where a timed sampler's arrays lie in its one piece of memory.
class TimedLayout {
 public:
  /// `memory` is not read. With null, only `bytes` means anything.
  explicit TimedLayout(const BatchBounds& bounds, std::byte* memory = nullptr) : memory_(memory) {
    for (std::uint32_t table = 0; table < bounds.topology.tables.size(); ++table) {
      const std::uint64_t rows = bounds.nodes_of(table);
      tables.push_back({take<NodeId>(rows), take<Time>(rows), take<Time>(rows)});
      most_rows = std::max(most_rows, rows);
      histories.push_back(
          take<float>(capped_product({rows, history_width(bounds.topology, table)})));
    }
    visible = take<std::uint32_t>(most_rows);
    ends = take<std::uint64_t>(most_rows);
    offsets = take<std::uint32_t>(most_rows);
    sources = take<std::uint32_t>(bounds.most_draws());
    edge_rows = take<std::uint32_t>(bounds.topology.has_edge_features() ? bounds.most_draws() : 0);
  }

  std::uint64_t bytes() const { return used_; }

  std::uint64_t most_rows = 0;
  std::vector<TimedRows> tables;
  std::vector<float*> histories;  ///< By table.
  // For one block at a time.
  std::uint32_t* visible = nullptr;
  std::uint64_t* ends = nullptr;
  std::uint32_t* offsets = nullptr;
  std::uint32_t* sources = nullptr;
  std::uint32_t* edge_rows = nullptr;

 private:
  template <class T>
  T* take(std::uint64_t count) {
    const std::uint64_t first = used_;
    used_ =
        std::min(used_ + round_up(capped_product({count, sizeof(T)}), kCacheLine), kSizeCeiling);
    return memory_ ? reinterpret_cast<T*>(memory_ + first) : nullptr;
  }

  std::byte* memory_;
  std::uint64_t used_ = 0;
};

/// Samples a tree for each seed, of what existed at the seed's time. Two examples share no row,
/// since they see different pasts of a node.
///
/// The `Device` holds the layout's memory and runs the work on rows. cpu/timed_sampler.cpp has one.
template <class Device>
class TimedSampler final : public Sampler {
 public:
  /// `graphs` and `dates` have addresses that the device can follow.
  TimedSampler(std::unique_ptr<Device> device, Graphs graphs, Dates dates, Sampling sampling,
               const BatchBounds& bounds)
      : device_(std::move(device)),
        graphs_(std::move(graphs)),
        dates_(std::move(dates)),
        sampling_(std::move(sampling)),
        timing_(sampling_.topology.timing.value_or(Timing())),
        plans_{sampling_.plan(false), sampling_.plan(true)},
        arrays_(bounds, device_->memory()) {}

 private:
  std::size_t write(const BatchKey& key, const AllSeeds& seeds, std::span<std::byte> slot,
                    std::span<const std::uint64_t> /*hidden*/) override {
    try {
      BatchWriter writer(slot, key);
      write_tree(key, seeds, writer);
      device_->finish();
      return writer.bytes();
    } catch (...) {
      device_->abandon();  // No copy may land in the slot once it has been given back.
      throw;
    }
  }

  void write_tree(const BatchKey& key, const AllSeeds& seeds, BatchWriter& writer) {
    const Topology& topology = sampling_.topology;
    known_.assign(topology.tables.size(), 0);
    for (std::size_t which = 0; const std::uint32_t table : topology.seeds) {
      const Seeds& given = seeds.at(which++);
      grow(table, given.nodes.size(), writer);
      device_->copy_in(arrays_.tables[table].nodes, given.nodes);
      device_->copy_in(arrays_.tables[table].now, given.times);
      device_->copy_in(arrays_.tables[table].reached, given.times);
    }
    const std::vector<HopPlan>& plan = plans_.at(key.evaluates() ? 1 : 0);
    for (std::size_t number = 0; number < plan.size(); ++number) {
      const HopPlan& layer = plan[plan.size() - 1 - number];
      const std::vector<std::uint32_t> destinations = known_;
      const bool is_input = number + 1 == plan.size();
      writer.add_layer(layer, destinations);
      if (is_input) start_histories();
      for (const HopPlan::Draw& draw : layer.draws) {
        const TimedHop hop = hop_for(draw, key, number);
        write_block(hop, draw.relation, destinations[topology.relations[draw.relation].target],
                    !is_input, writer);
        if (is_input) add_to_histories(hop, draw.relation);
      }
    }
    for (std::uint32_t table = 0; table < known_.size(); ++table) {
      device_->copy_out(writer.add(BatchArray::kNodes, known_[table], table),
                        arrays_.tables[table].nodes);
      device_->copy_out(
          writer.add_table(BatchArray::kHistory,
                           std::uint64_t{known_[table]} * history_width(topology, table), table),
          arrays_.histories[table]);
    }
  }

  /// The slot is asked for room first, which keeps the arrays within the bounds.
  void grow(std::uint32_t table, std::uint64_t rows, const BatchWriter& writer) {
    writer.require((known_[table] + rows) * (1 + history_width(sampling_.topology, table)));
    known_[table] += rows;
  }

  TimedHop hop_for(const HopPlan::Draw& draw, const BatchKey& key, std::size_t number) const {
    const Topology::Relation& relation = sampling_.topology.relations[draw.relation];
    const Graph& graph = graphs_[draw.relation];
    TimedHop::Method method =
        draw.method->replaces ? TimedHop::kUniformReplace : TimedHop::kUniform;
    if (draw.method == &kRecent && relation.timed) method = TimedHop::kRecent;
    return {TimedRelation::of(graph),
            graph.edge_rows.data(),
            timing_,
            relation.referenced,
            method,
            draw.fanout == kAllNeighbors ? TimedHop::kAll : draw.fanout,
            hop_random(sampling_, key, number, draw.relation),
            key.evaluates(),
            arrays_.tables[relation.target],
            arrays_.visible,
            arrays_.ends};
  }

  void write_block(const TimedHop& hop, std::uint32_t r, std::uint32_t rows, bool grows,
                   BatchWriter& writer) {
    const Topology::Relation& relation = sampling_.topology.relations[r];
    const std::span offsets = writer.add_offsets(rows, r);
    device_->for_each_node(hop.rows, rows, hop.graph, MeasureDraws{hop});
    const std::span sources = writer.add(
        BatchArray::kSources, rows == 0 ? 0 : device_->sum(hop.ends, rows), relation.source);
    const std::uint32_t known = known_[relation.source];
    if (grows) grow(relation.source, sources.size(), writer);
    device_->for_each_draw(
        rows, WriteDraws{hop, arrays_.offsets, arrays_.sources,
                         relation.edge_table ? arrays_.edge_rows : nullptr,
                         grows ? arrays_.tables[relation.source] : TimedRows(), known});
    offsets.back() = sources.size();
    device_->copy_out(offsets.first(rows), arrays_.offsets);
    device_->copy_out(sources, arrays_.sources);
    if (relation.edge_table)
      device_->copy_out(writer.add(BatchArray::kEdgeRows, sources.size(), *relation.edge_table),
                        arrays_.edge_rows);
  }

  void start_histories() {
    columns_.clear();
    for (std::uint32_t table = 0; table < known_.size(); ++table) {
      const std::uint32_t dates = sampling_.topology.tables[table].dates;
      device_->for_each(
          known_[table],
          WriteOwnHistory{timing_, arrays_.tables[table], dates_[table].data(), dates,
                          arrays_.histories[table], history_width(sampling_.topology, table)});
      columns_.push_back(TimeEncoder{timing_.unit, timing_.cycles}.own_inputs(dates));
    }
  }

  /// The input layer has every relation that a history has, in the same order.
  void add_to_histories(const TimedHop& hop, std::uint32_t r) {
    const Topology& topology = sampling_.topology;
    const std::uint32_t table = topology.relations[r].target;
    if (history_inputs(topology, r) == 0) return;
    device_->for_each_node(
        hop.rows, known_[table], hop.graph,
        WriteRelationHistory{timing_, hop.rows, hop.graph, hop.visible, topology.relations[r].timed,
                             arrays_.histories[table] + columns_[table],
                             history_width(topology, table)});
    columns_[table] += history_inputs(topology, r);
  }

  std::unique_ptr<Device> device_;
  Graphs graphs_;
  Dates dates_;
  Sampling sampling_;
  Timing timing_;
  std::array<std::vector<HopPlan>, 2> plans_;  ///< For training, and for evaluation.
  TimedLayout arrays_;
  std::vector<std::uint32_t> known_;    ///< Each table's rows so far.
  std::vector<std::uint32_t> columns_;  ///< Likewise the values in each of its histories.
};

}  // namespace millrace
