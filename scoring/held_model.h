#pragma once

#include <deque>

#include "predict/inference.h"
#include "predict/node_names.h"
#include "scoring/column_drift.h"
#include "scoring/column_reader.h"

namespace millrace {

/// A model and its dataset, all in memory. It reads no file once it has been made, and changes only
/// in its spare room.
class HeldModel {
 public:
  struct Table {
    Table(const PredictionTask& task, const PredictionTask& training, std::uint32_t place);

    std::optional<NodeNames> names;  ///< Of a node type, or of the edges that are examples.
    std::vector<Time> times;         ///< Of its rows, if the model reads any.
    ColumnReader columns;
    mutable ColumnDrift drift;
  };

  struct Relation {
    bool has_own_times = false;
    bool is_set = false;  ///< Import has dropped its duplicates.
  };

  /// Plans first, and throws Error{Kind::kNoRoom} if it does not fit. Drift is measured from
  /// `trained_on`, or without that from the dataset.
  HeldModel(const SafetensorsFile& weights, Dataset dataset,
            const std::optional<Dataset>& trained_on, int workers, const MemoryBudget& budget,
            const importers::Work& work);

  const Dataset& dataset() const { return dataset_; }
  const PredictionTask& task() const { return task_; }
  const Topology& topology() const { return task_.shape.topology; }
  const ServingPlan& plan() const { return plan_; }
  const Inference& rows() const { return inference_; }
  const Table& table(std::uint32_t place) const { return tables_[place]; }
  const Relation& relation(std::uint32_t r) const { return relations_[r]; }
  /// With their spare rows and edges.
  const Graphs& graphs() const { return graphs_; }

  TimeUnit unit() const { return topology().timing.value_or(Timing()).unit; }
  /// The first time at which an example sees the whole dataset, and an event at that time too.
  Time time_after(Time event) const;
  Time default_time() const { return time_after(kAlways); }

  /// Throws Error{Kind::kNotFound}, which names the id.
  NodeId find(std::uint32_t table, const RequestJson& id) const;
  AnswerJson id_of(std::uint32_t table, NodeId node) const;

 private:
  Dataset dataset_;
  PredictionTask task_;
  ServingPlan plan_;
  Inference inference_;
  std::deque<Table> tables_;
  std::vector<Relation> relations_;
  Graphs graphs_;
};

}  // namespace millrace
