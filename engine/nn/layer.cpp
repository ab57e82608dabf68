#include "engine/nn/layer.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/error.h"
#include "engine/sampling/history.h"

namespace millrace {

Sampling suited_to(const ModelShape& shape, Sampling sampling) {
  constexpr std::array kByReduce{EdgeValues::kMean, EdgeValues::kSum, EdgeValues::kNone};
  sampling.values = shape.type->has_aggregation
                        ? kByReduce.at(static_cast<std::size_t>(shape.reduce))
                        : shape.type->edge_values;
  // A sum is over the draws alone, and the history has the number of all the edges.
  if (shape.topology.timing) sampling.values = EdgeValues::kNone;
  sampling.self_loops = shape.type->self_loops && !shape.topology.typed();
  sampling.topology = shape.topology;
  return sampling;
}

std::vector<std::vector<Layer>> layers_of(const ModelShape& model) {
  std::vector<std::vector<Layer>> all;
  for (const Topology::Stage& stage : model.topology.stages(model.layers)) {
    std::vector<Layer>& layers = all.emplace_back();
    for (const std::uint32_t table : stage.tables)
      layers.emplace_back(model, all.size() - 1, table, stage.relations);
  }
  if (model.pair_features > 0) all.emplace_back().emplace_back(model);
  return all;
}

Layer::Layer(const ModelShape& model, std::uint64_t index, std::uint32_t table,
             std::span<const std::uint32_t> relations)
    : model_(model), index_(index), table_(table), scope_(fmt::to_string(index)) {
  const Topology& topology = model.topology;
  if (topology.typed() && !model.type->describe_typed)
    fail(Kind::kInvalid,
         "{} takes a graph without node types. Choose --model sage, gat or lightgcn.",
         model.type->title);
  input_of(table);
  for (const std::uint32_t r : relations) {
    const Topology::Relation& relation = topology.relations[r];
    if (relation.target != table) continue;
    incoming_.push_back({r, input_of(relation.source),
                         relation.edge_table ? input_of(*relation.edge_table) : Value::kNone,
                         scope_of(relation)});
  }
  if (topology.typed()) scope_ += "." + topology.tables[table].name;
  if (model.normalizes(index)) norm_ = layer_norm("norms.{}", outputs());
  if (topology.has_head() && is_last()) {
    describe_head(*this);
  } else {
    (topology.typed() ? model.type->describe_typed : model.type->describe)(*this);
  }
}

Layer::Layer(const ModelShape& model) : model_(model), index_(model.layers), table_(0) {
  append(
      {Op::kBatchRows, {}, {static_cast<std::int64_t>(model.pair_features)}, Rows::kDestinations});
  describe_scorer(*this);
}

/// As PyG names a relation's module: "0.author__writes__paper".
std::string Layer::scope_of(const Topology::Relation& relation) const {
  const Topology& topology = model_.topology;
  if (!topology.typed()) return scope_;
  const std::string source = topology.tables[relation.source].name + "__";
  const std::string target = "__" + topology.tables[relation.target].name;
  const bool whole = relation.name.starts_with(source) && relation.name.ends_with(target);
  return fmt::format("{}.{}", index_, whole ? relation.name : source + relation.name + target);
}

std::int64_t Layer::labelled_embedding() const {
  const Topology& topology = model_.topology;
  if (index_ > 0 || model_.on_links || topology.has_head() || table_ != topology.seeds[0]) return 0;
  return static_cast<std::int64_t>(topology.tables[table_].learned);
}

Layer::Value Layer::input_of(std::uint32_t table) {
  const auto found = std::ranges::find(steps_, table, &Step::number);
  if (found != steps_.end()) return static_cast<Value>(found - steps_.begin());
  return append({.op = Op::kInput,
                 .inputs = {},
                 .shape = {static_cast<std::int64_t>(model_.inputs(index_, table))},
                 .rows = Rows::kSources,
                 .needs_gradient = !reads_table(table),
                 .number = table});
}

Layer::Value Layer::append(Step step) {
  for (const Value value : step.inputs) {
    if (value == Value::kNone) continue;
    Step& read = steps_.at(static_cast<std::size_t>(value));
    ++read.readers;
    read.read_by_dense = step.op == Op::kDense;
    read.only_aggregated &=
        step.op == Op::kAggregate || step.op == Op::kJoin || step.op == Op::kSum;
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

Layer::Value Layer::linear(const std::string& name, Value rows, std::int64_t outputs,
                           Activation activation, std::int64_t unread) {
  const double bound = 1 / std::sqrt(width(rows) - unread);
  const Value weight = parameter({width(rows) - unread, outputs}, bound);
  const Value bias = parameter({outputs}, bound);
  save_as(name + ".weight", transpose(weight));
  save_as(name + ".bias", bias);
  return dense(rows, unread > 0 ? pad(weight, unread) : weight, bias, activation);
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

Layer::Value Layer::pad(Value array, std::int64_t count) {
  Shape shape = step(array).shape;
  shape.front() += count;
  return append({.op = Op::kPad, .inputs = {array}, .shape = shape, .number = count});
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

void Layer::save_in(const std::string& scope, std::string_view name, Value array, Shape shape) {
  if (shape.empty()) shape = step(array).shape;
  saved_.push_back({fmt::format(fmt::runtime(name), scope), array, std::move(shape)});
}

void Layer::save_as(std::string_view name, Value array, Shape shape) {
  save_in(scope_, name, array, std::move(shape));
}

void Layer::save_as(const Incoming& from, std::string_view name, Value array, Shape shape) {
  save_in(from.scope, name, array, std::move(shape));
}

void Layer::save_as_sum(std::string_view name, Value array) {
  // Another job's file may have it under a relation that this one leaves out.
  std::set<std::string> terms{fmt::format(fmt::runtime(name), scope_)};
  for (const Topology::Relation& relation : model_.topology.relations) {
    if (relation.target == table_)
      terms.insert(fmt::format(fmt::runtime(name), scope_of(relation)));
  }
  const auto save_whole = [&](const std::string& scope) {
    save_in(scope, name, array, {});
    saved_.back().terms.assign(terms.begin(), terms.end());
  };
  if (incoming_.empty()) save_whole(scope_);
  // By name, so that it does not depend on the order of a dataset's relations.
  const auto first = std::ranges::min_element(incoming_, {}, &Incoming::scope);
  for (const Incoming& from : incoming_) {
    if (&from == &*first) {
      save_whole(from.scope);
    } else {
      save_as(from, name, zeros(step(array).shape));
    }
  }
}

Layer::Norm Layer::layer_norm(const std::string& name, std::int64_t width) {
  const Norm norm{NormKind::kLayer, parameter({width}, 0, 1), parameter({width}, 0)};
  save_as(name + ".weight", norm.weight);
  save_as(name + ".bias", norm.bias);
  return norm;
}

Layer::Value Layer::history() {
  const std::int64_t values = history_width(model_.topology, table_);
  if (values == 0 || !model_.reads_features(index_, table_)) return Value::kNone;
  return append({Op::kBatchRows, {}, {values}, Rows::kDestinations});
}

Layer::Value Layer::source_rows() {
  return reads_table(table_) ? append({Op::kEdgeRows, {input()}, {inputs()}, Rows::kEdges})
                             : input();
}

Layer::Value Layer::own_rows() {
  return append({Op::kOwnRows, {input()}, {inputs()}, Rows::kDestinations});
}

Layer::Value Layer::aggregate(Value rows, Reduce reduce, bool with_self, std::uint32_t relation) {
  const std::int64_t width = step(rows).shape[0] * (with_self ? 2 : 1);
  return append({.op = Op::kAggregate,
                 .inputs = {rows},
                 .shape = {width},
                 .rows = Rows::kDestinations,
                 .relation = relation,
                 .reduce = reduce,
                 .with_self = with_self});
}

Layer::Value Layer::join(const std::vector<Part>& parts) {
  const Part& first = parts.front();
  // This reads each destination's own row along with its neighbours'.
  if (parts.size() == 2 && first.input == input() && first.relation && parts[1].input == input() &&
      !parts[1].relation)
    return aggregate(input(), first.reduce, /*with_self=*/true, *first.relation);
  Step step{
      .op = Op::kJoin, .inputs = {}, .shape = {0}, .rows = Rows::kDestinations, .parts = parts};
  for (const Part& part : parts) {
    step.inputs.push_back(part.input);
    step.shape[0] += width(part.input);
  }
  return append(std::move(step));
}

Layer::Value Layer::sum(const std::vector<Part>& parts) {
  Step step{.op = Op::kSum,
            .inputs = {},
            .shape = {width(parts[0].input)},
            .rows = Rows::kDestinations,
            .parts = parts};
  for (const Part& part : parts) step.inputs.push_back(part.input);
  return append(std::move(step));
}

Layer::Value Layer::attend(const Incoming& from, Value queries, Value own_scores) {
  return append({.op = Op::kAttend,
                 .inputs = {from.sources, queries, own_scores},
                 .shape = {width(own_scores) * width(from.sources)},
                 .rows = Rows::kDestinations,
                 .relation = from.relation});
}

Layer::Value Layer::attend(Value queries) {
  const std::int64_t heads = step(queries).shape[0] / 2;
  return append(
      {Op::kAttend, {input(), queries, Value::kNone}, {heads * inputs()}, Rows::kDestinations});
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
