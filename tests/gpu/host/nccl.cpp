// NCCL, played by UCC.

#include "engine/collective/collective.h"
#include "tests/gpu/host/runtime.h"

namespace millrace {
namespace {

/// With the worst that NCCL can do: a gradient's sum lands only once something waits for it, and
/// every abort cuts one short.
class PlayedNccl final : public Collective {
 public:
  explicit PlayedNccl(const Group& members)
      : Collective(members), ucc_(make_ucc_collective(members)) {}

  void sum_gradient(std::span<float> values) override {
    std::vector<float> sum(values.begin(), values.end());
    ucc_->sum_gradient(sum);
    gpu::enqueue(gpu::Stream::kReduce,
                 [values, sum = std::move(sum)] { std::ranges::copy(sum, values.begin()); });
  }
  void sum(std::span<double> values) override { ucc_->sum(values); }
  void sum_rows(std::span<float> values) override { ucc_->sum_rows(values); }
  void leave() override {
    gpu::finish(gpu::Stream::kReduce);
    ucc_->leave();
  }
  bool abort() noexcept override {
    gpu::finish(gpu::Stream::kReduce);
    return false;
  }

 private:
  std::unique_ptr<Collective> ucc_;
};

}  // namespace

std::string nccl_version() {
  return "played by UCC";
}

std::unique_ptr<Collective> make_nccl_collective(const Group& group) {
  return std::make_unique<PlayedNccl>(group);
}

}  // namespace millrace
