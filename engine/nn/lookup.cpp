#include "engine/nn/lookup.h"

#include <ATen/ops/empty.h>

#include "engine/nn/autograd.h"

namespace millrace {

void look_up(Context& context, const ModelShape& shape, const LearnerData& data, const Batch& batch,
             const Batch& there, std::vector<Source>& sources) {
  for (std::uint32_t table = 0; table < sources.size(); ++table) {
    if (!shape.looks_up(table)) continue;
    const std::span nodes = batch.lookups[table];
    const std::uint64_t first = shape.topology.embeddings_before(table);
    const auto features = static_cast<std::int64_t>(shape.features_read(table));
    const auto width = static_cast<std::int64_t>(data.embeddings.width);
    const at::Tensor rows =
        context.tensor({std::ssize(nodes), features + width}, context.activation_type());
    if (features > 0)
      rows.narrow(1, 0, features).copy_(context.select(sources[table], there.lookups[table]));

    const at::Tensor learned = rows.narrow(1, features, width);
    const bool in_place = rows.is_cpu() && rows.scalar_type() == at::kFloat;
    const at::Tensor gathered = in_place ? learned : at::empty(learned.sizes(), at::kFloat);
    data.embeddings.gather(nodes, first, gathered.data_ptr<float>(), gathered.stride(0));
    if (!in_place) learned.copy_(gathered);

    const auto backward = [=, sink = data.row_gradients](const at::Tensor& gradient) {
      const at::Tensor own = gradient.narrow(1, features, width).to(at::kCPU, at::kFloat);
      sink->add(nodes, first, own.const_data_ptr<float>(), own.stride(0));
      return std::vector<at::Tensor>(1);
    };
    // Autograd follows an operation only if some input wants a gradient.
    sources[table] = {
        .hidden = with_gradient(rows, {at::empty({}, at::kFloat).requires_grad_()}, backward)};
  }
}

}  // namespace millrace
