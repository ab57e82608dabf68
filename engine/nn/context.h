#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "engine/features/row_table.h"
#include "engine/nn/dropout.h"
#include "engine/nn/model_shape.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// The rows that a block's sources name: those of a table, read straight from its store, or of a
/// hidden layer.
struct Source {
  RowTable table = {};
  std::span<const NodeId> nodes = {};  ///< The table's row for each destination.
  /// Of the table's values, afresh for each read. Edge e is its row e, and the destinations follow.
  std::optional<Dropout> dropout = {};
  at::Tensor hidden = {};        ///< Its first rows are the destinations'.
  bool only_aggregated = false;  ///< Nothing but `aggregate` and `join` takes `hidden`.
  /// If defined, whoever reads `hidden` still has to add this to each row, and to apply
  /// `activation`.
  at::Tensor bias = {};
  Dropout activation = kNoDropout;

  std::int64_t width() const {
    return hidden.defined() ? hidden.size(1) : static_cast<std::int64_t>(table.width);
  }
  bool needs_gradient() const { return hidden.defined() && hidden.requires_grad(); }
};

/// Some of the columns that `join` gives: as from `aggregate` without the destination's own row.
struct JoinPart {
  Source source;
  Block block;
  Reduce reduce = Reduce::kMean;
};

class RowMaker;

/// What `dense` multiplies. If it has a maker, its rows are written only then, a tile at a time, so
/// it must go to one call of `dense` and nowhere else.
struct DenseInput {
  // NOLINTNEXTLINE(*-explicit-*)
  DenseInput(at::Tensor its_rows, std::shared_ptr<const RowMaker> its_maker = {})
      : rows(std::move(its_rows)), maker(std::move(its_maker)) {}

  at::Tensor rows;
  std::shared_ptr<const RowMaker> maker;
};

/// How `finish` scales each row.
struct RowNorm {
  static constexpr float kEpsilon = 1e-5F;

  NormKind kind = NormKind::kNone;
  at::Tensor weight = {};
  at::Tensor bias = {};
};

/// The part of a softmax that is over keys which all the queries share. All is f32 and contiguous.
struct SharedKeys {
  at::Tensor queries;
  at::Tensor keys;
  float shift = 0;
  /// A query passes over a key whose name is either of its two. The keys' names rise.
  std::span<const std::uint32_t> query_names;
  std::span<const std::uint32_t> key_names;
  at::Tensor totals;
  at::Tensor query_gradient;
  at::Tensor key_gradient;
};

/// The fused operations that models are composed from, on one device, and their workspace. That is
/// reserved once and handed out afresh for each batch, so that no step allocates anything large.
///
/// The operations take contiguous tensors, take part in autograd, and return tensors in the
/// workspace. Tables and blocks are in the device's memory, and must outlive the backward pass.
/// The context must outlive those tensors, and any leaf that takes one as its gradient.
class Context {
 public:
  virtual ~Context() = default;

  /// For each destination, its neighbours' rows reduced to one, which is zero if it has none.
  /// With `with_self`, its own row follows.
  virtual at::Tensor aggregate(const Source& source, const Block& block, Reduce reduce,
                               bool with_self) = 0;

  /// For each destination and head, a sum of its neighbours' rows whose weights are the softmax of
  /// their scores, with `dropout` by edge and head. A score is LeakyReLU of the neighbour's row
  /// times the head's row of `queries`, plus the destination's row times the row that many heads
  /// later. Each destination's last edge is from itself.
  ///
  /// If `own_scores` is defined, it holds that second term in f32 for each destination and head.
  /// `queries` then has one row for each head, and no edge need be from the destination.
  virtual at::Tensor attend(const Source& source, const Block& block, const at::Tensor& queries,
                            const Dropout& dropout, const at::Tensor& own_scores) = 0;

  /// The parts side by side. Their blocks have the same destinations.
  virtual at::Tensor join(const std::vector<JoinPart>& parts) = 0;

  /// Their sum. They have one width, and none is a maximum.
  virtual at::Tensor sum(const std::vector<JoinPart>& parts);
  /// The part that is the rows of the first `count` destinations themselves.
  JoinPart own_part(const Source& source, std::uint64_t count) {
    const std::span numbers = iota(count + 1);
    return {source, {numbers, (source.hidden.defined() ? numbers : source.nodes).first(count)}};
  }

  // The same three, for `dense` alone.
  virtual DenseInput aggregate_for_dense(const Source& source, const Block& block, Reduce reduce,
                                         bool with_self) {
    return aggregate(source, block, reduce, with_self);
  }
  virtual DenseInput attend_for_dense(const Source& source, const Block& block,
                                      const at::Tensor& queries, const Dropout& dropout,
                                      const at::Tensor& own_scores) {
    return attend(source, block, queries, dropout, own_scores);
  }
  virtual DenseInput join_for_dense(const std::vector<JoinPart>& parts) { return join(parts); }

  /// `input` times `weight`, which has a row for each of the input's columns, plus `bias`.
  /// With `activation`, ReLU and then that dropout follow. The parameters are f32.
  ///
  /// With a bias several times as wide as the weight, the input's columns and the weight's rows are
  /// that many groups, each of which gives its own part of the output.
  virtual at::Tensor dense(const DenseInput& input, const at::Tensor& weight,
                           const at::Tensor& bias, const std::optional<Dropout>& activation) = 0;

  /// The same, for `aggregate`, `join` and `sum` alone, which may get it in a cheaper form.
  virtual Source dense_for_aggregate(const DenseInput& input, const at::Tensor& weight,
                                     const at::Tensor& bias, const Dropout& activation) = 0;

  /// Adds `other` to `input` if it is defined, normalises each row, and applies `activation`
  /// likewise.
  virtual at::Tensor finish(const at::Tensor& input, const at::Tensor& other, const RowNorm& norm,
                            const std::optional<Dropout>& activation) = 0;

  /// Adds to each of the `totals` the exponentials of its query's products with the keys, less
  /// `shift`. Over that total they are shares, and it sets both gradients to the sums of the other
  /// matrix's rows by those shares. No tensor takes part in autograd.
  virtual void softmax_over_keys(const SharedKeys& op);

  /// For a device that is faster in one operation than with Classification's: sets the two `sums`
  /// of a batch that it learns from, and returns the gradient. Otherwise that is undefined.
  virtual at::Tensor cross_entropy(const at::Tensor& /*logits*/, const at::Tensor& /*labels*/,
                                   const at::Tensor& /*class_weights*/,
                                   const at::Tensor& /*sums*/) {
    return {};
  }

  /// The rows that `indices` names.
  at::Tensor select(const Source& source, std::span<const std::uint32_t> indices);

  /// The rows of the first `count` destinations.
  at::Tensor leading_rows(const Source& source, std::int64_t count);

  /// 0, 1, 2 and so on.
  std::span<const std::uint32_t> iota(std::uint64_t count);

  at::Device device() const { return device_; }
  virtual at::ScalarType activation_type() const { return at::kFloat; }

  /// An uninitialised tensor in the workspace.
  at::Tensor tensor(at::IntArrayRef shape, at::ScalarType type = at::kFloat);

  /// An uninitialised array in the workspace.
  template <class T>
  std::span<T> array(std::uint64_t count) {
    return {static_cast<T*>(take(count * sizeof(T))), count};
  }

  /// A tensor over memory on the device that something else owns.
  at::Tensor view(void* data, at::IntArrayRef shape, at::ScalarType type) const;

  /// Frees the whole workspace. Throws if a tensor in it is still alive.
  virtual void reset();

 protected:
  Context(at::Device device, std::uint64_t alignment) : device_(device), alignment_(alignment) {}

  void set_workspace(std::span<std::byte> memory) { workspace_ = memory; }

  virtual void* take(std::uint64_t bytes);

 private:
  at::Device device_;
  std::uint64_t alignment_;
  std::span<std::byte> workspace_;
  std::uint64_t used_ = 0;
  std::atomic<int> live_tensors_ = 0;
};

/// A batch as it lies on a learner's device.
struct DeviceBatch {
  Batch batch;
  std::vector<RowTable> features;  ///< By table.
  at::Tensor targets;
  // For the forward pass to fill:
  at::Tensor sums;        ///< Two doubles: the loss, and the classes got right.
  at::Tensor prediction;  ///< As in Outcome, for each target.

  std::vector<Source> sources() const {
    std::vector<Source> all;
    all.reserve(features.size());
    for (const RowTable& table : features) all.push_back({table, batch.nodes[all.size()]});
    return all;
  }
};

}  // namespace millrace
