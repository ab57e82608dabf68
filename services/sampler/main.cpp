#include "services/common/worker_main.h"
#include "worker/sampler_loop.h"

int main(int argc, char** argv) {
  using namespace millrace;
  worker_main(Role::kSampler, {argv, argv + argc}, [](WorkerContext& worker) {
    run_sampler(worker.config, worker.job, worker.rank, worker.meter);
  });
}
