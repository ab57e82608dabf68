#include "engine/nn/layer.h"

#include <fmt/format.h>

#include <cmath>

namespace millrace {

Layer::Layer(const ModelShape& shape, std::uint64_t index, Parameters& parameters)
    : shape_(shape), index_(index) {
  if (!shape.normalizes(index)) return;
  norm_ = {RowNorm::kLayer, parameters.add({outputs()}, 0, 1), parameters.add({outputs()}, 0)};
  weights_.push_back({fmt::format("norms.{}.weight", index), norm_.weight.detach()});
  weights_.push_back({fmt::format("norms.{}.bias", index), norm_.bias.detach()});
}

double Layer::glorot(std::int64_t rows, std::int64_t columns) {
  return std::sqrt(6 / static_cast<double>(rows + columns));
}

void Layer::publish(const std::string& name, const at::Tensor& view,
                    std::vector<std::int64_t> shape) {
  weights_.push_back({fmt::format("convs.{}.{}", index_, name), view.detach()});
  if (!shape.empty()) weights_.back().shape = std::move(shape);
}

at::Tensor Layer::end(const LayerInput& in, const DenseInput& input, const at::Tensor& weight,
                      const at::Tensor& bias) const {
  if (is_last()) return in.context->dense(input, weight, bias, {});
  if (!shape_.skips(index_) && !shape_.normalizes(index_))
    return in.context->dense(input, weight, bias, in.dropout);
  return finish(in, in.context->dense(input, weight, bias, {}));
}

at::Tensor Layer::finish(const LayerInput& in, at::Tensor sum, at::Tensor other,
                         RowNorm::Kind otherwise) const {
  Context& context = *in.context;
  if (is_last()) return context.finish(sum, other, {}, {});
  if (shape_.skips(index_)) {
    if (other.defined()) sum = context.finish(sum, other, {}, {});
    other = context.leading_rows(in.source, sum.size(0));
  }
  return context.finish(sum, other, shape_.normalizes(index_) ? norm_ : RowNorm{otherwise},
                        in.dropout);
}

}  // namespace millrace
