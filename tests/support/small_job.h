#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "engine/dataset/generate.h"
#include "job/shapes.h"
#include "tests/support/configs.h"
#include "tests/support/files.h"
#include "worker/runner/local_job.h"

namespace millrace {

/// A job on a small generated graph, for the real loops to run as processes.
class SmallJob : public testing::Test {
 protected:
  void SetUp() override {
    shape = generate_dataset({.nodes = 400, .feature_dim = 8, .classes = 4}, dir / "graph", {});
    config.dataset = dir / "graph";
    config.out_dir = dir.path();
    config.fanout = {3, 3};
    config.batch_size = 13;  // Seven batches, the last of two seeds.
    config.hidden = 8;
    config.epochs = 2;
    config.learning_rate = 0.01;
    config.dropout = 0.5;
  }

  /// Returns the saved weights.
  std::vector<float> train() {
    result = run_local_job(config, gpus);
    const Path path = config.out_dir / "model.safetensors";
    std::vector<float> weights(parameter_count(model_shape(config, shape)));
    const InputFile file(path);
    file.read(file.size() / sizeof(float) - weights.size(), std::span(weights));
    std::filesystem::remove(path);
    return weights;
  }

  TempDir dir;
  DatasetShape shape;
  JobConfig config = least_config();
  GpuList gpus;
  LocalResult result;
};

}  // namespace millrace
