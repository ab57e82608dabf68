#include "engine/nn/layer.h"

#include <fmt/format.h>

#include <cmath>

namespace millrace {

Sampling suited_to(const ModelShape& shape, Sampling sampling) {
  constexpr std::array kByReduce{EdgeValues::kMean, EdgeValues::kSum, EdgeValues::kNone};
  sampling.values = shape.type->has_aggregation
                        ? kByReduce.at(static_cast<std::size_t>(shape.reduce))
                        : shape.type->edge_values;
  sampling.self_loops = shape.type->self_loops;
  return sampling;
}

Layer::Layer(const ModelShape& model, std::uint64_t index) : model_(model), index_(index) {
  append({Op::kInput, {}, {inputs()}, Rows::kSources, !reads_table()});
  if (model.normalizes(index)) norm_ = layer_norm("norms.{}", outputs());
  model.type->describe(*this);
}

Layer::Value Layer::append(Step step) {
  for (const Value value : step.inputs) {
    if (value == Value::kNone) continue;
    Step& read = steps_.at(static_cast<std::size_t>(value));
    ++read.readers;
    read.read_by_dense = step.op == Op::kDense;
    step.needs_gradient |= read.needs_gradient;
  }
  steps_.push_back(std::move(step));
  return static_cast<Value>(steps_.size() - 1);
}

Layer::Value Layer::parameter(Shape shape, double bound, double centre) {
  return append({.op = Op::kParameter,
                 .inputs = {},
                 .shape = std::move(shape),
                 .needs_gradient = true,
                 .bound = bound,
                 .centre = centre});
}

Layer::Value Layer::zeros(Shape shape) {
  return append({Op::kZeros, {}, std::move(shape)});
}

double Layer::glorot(std::int64_t rows, std::int64_t columns) {
  return std::sqrt(6 / static_cast<double>(rows + columns));
}

Layer::Value Layer::narrow(Value array, std::int64_t first, std::int64_t count) {
  Shape shape = step(array).shape;
  shape.front() = count;
  return append({.op = Op::kNarrow, .inputs = {array}, .shape = shape, .number = first});
}

Layer::Value Layer::transpose(Value array) {
  Shape shape = step(array).shape;
  std::swap(shape.back(), shape.at(shape.size() - 2));
  return append({Op::kTranspose, {array}, shape});
}

Layer::Value Layer::view(Value array, Shape shape) {
  return append({Op::kView, {array}, std::move(shape)});
}

Layer::Value Layer::divide(Value array, std::int64_t by) {
  return append({.op = Op::kDivide, .inputs = {array}, .shape = step(array).shape, .number = by});
}

Layer::Value Layer::inner(Value a, Value b, Shape shape) {
  return append({Op::kInner, {a, b}, std::move(shape)});
}

void Layer::save_as(std::string_view name, Value array, Shape shape) {
  if (shape.empty()) shape = step(array).shape;
  saved_.push_back({fmt::format(fmt::runtime(name), index_), array, std::move(shape)});
}

Layer::Norm Layer::layer_norm(const std::string& name, std::int64_t width) {
  const Norm norm{NormKind::kLayer, parameter({width}, 0, 1), parameter({width}, 0)};
  save_as(name + ".weight", norm.weight);
  save_as(name + ".bias", norm.bias);
  return norm;
}

Layer::Value Layer::source_rows() {
  return reads_table() ? append({Op::kEdgeRows, {input()}, {inputs()}, Rows::kEdges}) : input();
}

Layer::Value Layer::own_rows() {
  return append({Op::kOwnRows, {input()}, {inputs()}, Rows::kDestinations});
}

Layer::Value Layer::aggregate(Value rows, Reduce reduce, bool with_self) {
  const std::int64_t width = step(rows).shape[0] * (with_self ? 2 : 1);
  return append({.op = Op::kAggregate,
                 .inputs = {rows},
                 .shape = {width},
                 .rows = Rows::kDestinations,
                 .reduce = reduce,
                 .with_self = with_self});
}

Layer::Value Layer::attend(Value queries) {
  const std::int64_t heads = step(queries).shape[0] / 2;
  return append({Op::kAttend, {input(), queries}, {heads * inputs()}, Rows::kDestinations});
}

Layer::Value Layer::dense(Value rows, Value weight, Value bias, Activation activation) {
  return append({.op = Op::kDense,
                 .inputs = {rows, weight, bias},
                 .shape = step(bias).shape,
                 .rows = step(rows).rows,
                 .activation = activation});
}

Layer::Value Layer::finish(Value rows, Value other, const Norm& norm, Activation activation) {
  return append({.op = Op::kFinish,
                 .inputs = {rows, other, norm.weight, norm.bias},
                 .shape = step(rows).shape,
                 .rows = step(rows).rows,
                 .norm = norm.kind,
                 .activation = activation});
}

Layer::Value Layer::end_with_dense(Value rows, Value weight, Value bias) {
  if (model_.skips(index_) || model_.normalizes(index_)) return end(dense(rows, weight, bias));
  return dense(rows, weight, bias, is_last() ? Activation::kNone : Activation::kReluAndDropout);
}

Layer::Value Layer::end(Value rows, Value other, NormKind otherwise) {
  if (is_last()) return add(rows, other);
  if (model_.skips(index_)) {
    if (other != Value::kNone) rows = add(rows, other);
    other = own_rows();
  }
  return finish(rows, other, model_.normalizes(index_) ? norm_ : Norm{otherwise},
                Activation::kReluAndDropout);
}

}  // namespace millrace
