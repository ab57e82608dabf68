#pragma once

#include <array>
#include <string_view>

#include "engine/sampling/sampling.h"

namespace millrace {

class Layer;

/// A kind of model. Each has a file in models/, and a line in the table below.
struct ModelType {
  std::string_view name;
  std::string_view title;
  /// Composes one layer. Training, inference and the memory plan all follow from that.
  void (*describe)(Layer& layer);
  /// The same for one node type of a typed graph. Null for a model that has no such form.
  void (*describe_typed)(Layer& layer) = nullptr;

  // What it needs of a block.
  EdgeValues edge_values = EdgeValues::kMean;  ///< Unless it has an aggregation.
  bool self_loops = false;

  bool has_aggregation = false;  ///< It takes --aggregation.
  bool has_heads = false;
  bool only_embeddings =
      false;  ///< It reads no features, and its layers keep the embeddings' width.
  /// Its own defaults for a job's options, as in "heads=4 fanout=5,5".
  std::string_view defaults = {};
  std::string_view gnnlab_defaults = {};  ///< Further ones, for --defaults gnnlab.
};

/// The last layer of a model of any kind whose topology has a head.
void describe_head(Layer& layer);
/// What the features of a pair add to the logit of its link.
void describe_scorer(Layer& layer);

extern const ModelType kSage, kGcn, kGat, kPinSage, kGin, kLightGcn;
inline constexpr std::array kModels{&kSage, &kGcn, &kGat, &kPinSage, &kGin, &kLightGcn};

}  // namespace millrace
