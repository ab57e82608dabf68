#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/nn/model_shape.h"

namespace millrace {

/// One layer of a model for one table's nodes, as a list of operations. A model's file builds it,
/// with no libtorch. `Model` runs the list, and footprint.cpp counts the memory that it takes.
class Layer {
 public:
  using Shape = std::vector<std::int64_t>;
  /// The result of an operation: a matrix with a row for each source, edge or destination of the
  /// block, or else an array made of parameters.
  enum class Value : std::int16_t { kNone = -1, kInput };  // NOLINT(performance-enum-size)
  enum class Activation : std::uint8_t { kNone, kRelu, kReluAndDropout };
  struct Norm {
    NormKind kind = NormKind::kNone;
    Value weight = Value::kNone;
    Value bias = Value::kNone;
  };

  /// A relation that leads to the layer's table.
  struct Incoming {
    std::uint32_t relation;
    Value sources;  ///< As `input`, for its source.
    Value edges;    ///< Likewise for its edges' features, or kNone.
    std::string scope;
  };
  /// Some of a row's columns: the input's rows reduced along a relation, or without one the
  /// destination's own.
  struct Part {
    Value input;
    std::optional<std::uint32_t> relation = {};
    Reduce reduce = Reduce::kMean;
  };

  Layer(const ModelShape& model, std::uint64_t index, std::uint32_t table,
        std::span<const std::uint32_t> relations);

  /// The scorer of pairs, which follows the model's layers and has a row for each pair.
  explicit Layer(const ModelShape& model);

  bool scores_pairs() const { return index_ == model_.layers; }
  const ModelShape& model() const { return model_; }
  std::uint64_t index() const { return index_; }
  std::int64_t inputs() const { return width(input()); }
  std::int64_t outputs() const { return static_cast<std::int64_t>(model_.outputs(index_)); }
  bool is_last() const { return model_.is_last(index_); }
  std::uint32_t table() const { return table_; }
  const std::vector<Incoming>& incoming() const { return incoming_; }
  std::int64_t width(Value rows) const { return step(rows).shape[0]; }
  /// Whether that table's input lies in a store, and is no tensor.
  bool reads_table(std::uint32_t table) const {
    return model_.layer_wise || (model_.reads_features(index_, table) && !model_.looks_up(table));
  }
  /// The last so many of a node's own inputs are an embedding that could learn its label by heart.
  std::int64_t labelled_embedding() const;

  // Parameters, and arithmetic on them.

  /// It starts uniformly within `bound` of `centre`.
  Value parameter(Shape shape, double bound, double centre = 0);
  Value zeros(Shape shape);
  /// As PyTorch's `Linear` of that name, over all but the last `unread` of the rows' columns.
  Value linear(const std::string& name, Value rows, std::int64_t outputs, Activation activation,
               std::int64_t unread = 0);
  /// The bound that Glorot's initialisation has for such a matrix.
  static double glorot(std::int64_t rows, std::int64_t columns);
  /// A run of its first dimension.
  Value narrow(Value array, std::int64_t first, std::int64_t count);
  /// Adds so many zeros to its first dimension.
  Value pad(Value array, std::int64_t count);
  /// Swaps its last two dimensions.
  Value transpose(Value array);
  Value view(Value array, Shape shape);
  Value divide(Value array, std::int64_t by);
  /// Multiplies the two with broadcasting, sums over the last dimension, and views that as `shape`.
  Value inner(Value a, Value b, Shape shape);
  /// Saves a view of a parameter under PyG's name, with the shape given or else its own. "{}" in
  /// the name stands for the layer's number, and in a typed graph for its node type too.
  void save_as(std::string_view name, Value array, Shape shape = {});
  /// There it stands for the relation.
  void save_as(const Incoming& from, std::string_view name, Value array, Shape shape = {});
  /// For what PyG has once for each relation, and so adds up. One gets the array, and the rest
  /// zeros.
  void save_as_sum(std::string_view name, Value array);
  /// A layer norm, with parameters that are saved as NAME.weight and NAME.bias.
  Norm layer_norm(const std::string& name, std::int64_t width);

  // Rows. `Context` says what each of these computes. The last one is the layer's output.

  /// For `aggregate`: the features, or the output of the layer before.
  static Value input() { return Value::kInput; }
  /// For `join`: each destination's history, where the layer reads its features and there are
  /// times. Otherwise kNone.
  Value history();
  /// The same as a matrix, which `dense` can take, and `aggregate` after that.
  Value source_rows();
  /// The input's row for each destination.
  Value own_rows();
  Value aggregate(Value rows, Reduce reduce, bool with_self = false, std::uint32_t relation = 0);
  /// The parts side by side.
  Value join(const std::vector<Part>& parts);
  /// Their sum.
  Value sum(const std::vector<Part>& parts);
  Value attend(Value queries);
  Value attend(const Incoming& from, Value queries, Value own_scores);
  Value dense(Value rows, Value weight, Value bias, Activation activation = Activation::kNone);
  Value finish(Value rows, Value other, const Norm& norm, Activation activation);
  Value add(Value rows, Value other) { return finish(rows, other, {}, Activation::kNone); }
  /// The last product, and then `end`.
  Value end_with_dense(Value rows, Value weight, Value bias);
  /// Adds `other` if there is one. A hidden layer then gets any residual and layer norm, ReLU and
  /// dropout. Without a layer norm, `otherwise` scales its rows.
  Value end(Value rows, Value other = Value::kNone, NormKind otherwise = NormKind::kNone);

  // What was built.

  enum class Op : std::uint8_t {
    kParameter,
    kZeros,
    kNarrow,
    kTranspose,
    kView,
    kDivide,
    kInner,
    kPad,
    kBatchRows,  ///< Histories, or features of pairs.
    kInput,
    kEdgeRows,
    kOwnRows,
    kAggregate,
    kJoin,
    kSum,
    kAttend,  ///< From here on they take parameters.
    kDense,
    kFinish
  };
  /// What a result has a row for.
  enum class Rows : std::uint8_t { kNone, kSources, kEdges, kDestinations };
  struct Step {
    Op op;
    std::vector<Value> inputs;
    Shape shape;  ///< Of an array, or of one row.
    Rows rows = Rows::kNone;
    bool needs_gradient = false;
    int readers = 0;
    bool read_by_dense = false;
    bool only_aggregated = true;  ///< By all its readers.
    // The operation's other arguments.
    std::int64_t number = 0;  ///< For an input, its table.
    std::uint32_t relation = 0;
    std::vector<Part> parts = {};
    double bound = 0;
    double centre = 0;
    Reduce reduce = Reduce::kSum;
    bool with_self = false;
    NormKind norm = NormKind::kNone;
    Activation activation = Activation::kNone;
  };
  struct Saved {
    std::string name;
    Value array;
    Shape shape;
    /// If any, it is loaded as the sum of the arrays of these names that a file has.
    std::vector<std::string> terms = {};
  };

  /// Each comes after its inputs.
  const std::vector<Step>& steps() const { return steps_; }
  const Step& step(Value value) const { return steps_.at(static_cast<std::size_t>(value)); }
  const std::vector<Saved>& saved() const { return saved_; }

 private:
  Value append(Step step);
  Value input_of(std::uint32_t table);
  std::string scope_of(const Topology::Relation& relation) const;
  void save_in(const std::string& scope, std::string_view name, Value array, Shape shape);

  ModelShape model_;
  std::uint64_t index_;
  std::uint32_t table_;
  std::string scope_;
  std::vector<Incoming> incoming_;
  Norm norm_;
  std::vector<Step> steps_;
  std::vector<Saved> saved_;
};

/// For each of the model's layers, one for each table that it computes rows for. Any scorer
/// follows.
std::vector<std::vector<Layer>> layers_of(const ModelShape& model);

}  // namespace millrace
