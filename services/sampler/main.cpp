#include "services/program/worker_main.h"
#include "worker/sampler_loop.h"

namespace millrace {
namespace {

void sample(WorkerContext& worker) {
  run_sampler(worker.config, worker.job, worker.placement, worker.meter, worker.warn,
              worker.retire);
}

v1::Timings time_sampling(WorkerContext& worker) {
  const SamplingTimes times =
      time_sampler(worker.config, worker.job, worker.placement, worker.warn);
  v1::Timings timings;
  timings.set_cpu_sample(times.cpu);
  if (times.gpu) timings.set_gpu_sample(*times.gpu);
  return timings;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  using namespace millrace;
  worker_main(Role::kSampler, {argv, argv + argc}, {sample, time_sampling});
}
