#include "engine/features/encode.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/feature_type.h"
#include "engine/features/cpu/row_sums.h"
#include "engine/features/load.h"
#include "engine/features/raw_rows.h"

namespace millrace {
namespace {

constexpr std::uint64_t kEncodedPerChunk = 1 << 15;

}  // namespace

RowEncoders::RowEncoders(const Encoding& encoding, const Neighborhoods& neighborhoods) {
  for (const Encoder& encoder : encoding.encoders) {
    Bound& bound = encoders_.emplace_back(&encoder);
    if (const auto found = neighborhoods.find(encoder.relation); found != neighborhoods.end())
      bound.around = found->second;
    for (std::size_t i = 0; i < encoder.categories.size(); ++i)
      bound.places.emplace(encoder.code(i), i);
  }
}

void RowEncoders::apply(std::span<const double> raw, std::uint64_t node,
                        std::span<float> inputs) const {
  for (const Bound& bound : encoders_) {
    const Encoder& encoder = *bound.encoder;
    const std::span made = inputs.first(encoder.inputs());
    if (encoder.reads_graph()) {
      bound.from_graph(node, made);
    } else {
      bound.from_values(raw.subspan(encoder.first, encoder.width), made);
    }
    inputs = inputs.subspan(made.size());
  }
}

void RowEncoders::follow_graph(std::uint64_t node, std::span<float> inputs) const {
  for (const Bound& bound : encoders_) {
    const std::span made = inputs.first(bound.encoder->inputs());
    if (bound.encoder->reads_graph()) bound.from_graph(node, made);
    inputs = inputs.subspan(made.size());
  }
}

void RowEncoders::Bound::from_values(std::span<const double> in, std::span<float> out) const {
  const bool missing = std::isnan(in[0]);
  if (out.empty()) return;
  if (missing && encoder->flags_missing) out.back() = 1;
  if (encoder->method == Encoder::kCopy) {
    std::ranges::transform(in, out.begin(), [&](double value) {
      constexpr double kLargest = std::numeric_limits<float>::max();
      if (std::abs(value) > kLargest) return INFINITY;
      return static_cast<float>(std::isnan(value) ? encoder->missing : value);
    });
  } else if (missing) {
    return;
  } else if (encoder->method != Encoder::kOneHot) {
    out[0] = static_cast<float>(encoder->interpolate(in[0]));
    for (std::size_t i = 1; const double period : encoder->periods) {
      const double angle = 2 * std::numbers::pi * std::fmod(in[0], period) / period;
      out[i++] = static_cast<float>(std::sin(angle));
      out[i++] = static_cast<float>(std::cos(angle));
    }
  } else if (const auto found = places.find(in[0]); found != places.end()) {
    out[found->second] = 1;
  } else if (encoder->other) {
    out[encoder->categories.size()] = 1;
  }
}

void RowEncoders::Bound::from_graph(std::uint64_t node, std::span<float> out) const {
  const Graph& graph = around.graph;
  const EdgeOffset degree =
      graph.offsets.empty() ? 0 : graph.offsets[node + 1] - graph.offsets[node];
  if (encoder->method == Encoder::kDegree) {
    from_values(std::array{std::log1p(degree)}, out);
    return;
  }
  // The kernel writes a whole row of the source.
  thread_local std::vector<float> mean;
  mean.resize(around.inputs.width);
  const std::array ends{0U, static_cast<std::uint32_t>(degree)};
  mean_rows(around.inputs, {ends, graph.neighbors.data() + graph.offsets[node]}, 0, mean.data());
  std::copy_n(mean.begin(), out.size(), out.begin());
}

bool is_encoded(const Encoding& encoding, const Dataset& dataset, const std::string& owner) {
  return RawRows(encoding, dataset, owner).are_stored_so() && encoding.copies_all();
}

void encode_features(const Encoding& encoding, const Dataset& dataset,
                     const Neighborhoods& neighborhoods, FeatureType type, std::span<std::byte> out,
                     const std::stop_token& stop) {
  const RawRows rows(encoding, dataset, "the model");
  const RowEncoders encoders(encoding, neighborhoods);
  const std::uint64_t values = encoding.values();
  const std::uint64_t width = encoding.inputs();
  // Without missing values, NaN is damage.
  if (dataset.features() && !dataset.manifest.raw)
    load_features(*dataset.features(), dataset.shape.nodes, dataset.shape.feature_dim,
                  dataset.shape.feature_type, encoding.copies_all() ? type : FeatureType::kF32, {},
                  stop);
  const std::uint64_t widest =
      std::max({values, width, dataset.shape.feature_dim + dataset.shape.columns});
  const bool keeps_missing = std::ranges::any_of(
      encoding.encoders, [](const Encoder& encoder) { return std::isnan(encoder.missing); });
  const std::uint64_t at_once = std::max<std::uint64_t>(1, kEncodedPerChunk / widest);
  const auto encode = [&](std::uint64_t first, std::span<float> inputs) {
    std::ranges::fill(inputs, 0);
    std::vector<double> raw;
    for (std::uint64_t row = 0, count = inputs.size() / width; row < count; ++row) {
      if (row % at_once == 0) {
        raw.resize(std::min(at_once, count - row) * values);
        rows.read(first + row, raw);
      }
      encoders.apply(std::span(raw).subspan(row % at_once * values, values), first + row,
                     inputs.subspan(row * width, width));
    }
    for (std::size_t at = 0; (at += find_unusable(inputs.subspan(at), type)) < inputs.size();
         ++at) {
      if (keeps_missing && std::isnan(inputs[at])) continue;
      fail(Kind::kInvalid,
           "{} gives row {} (counting from 0) the value {} for {}, which the model takes as it is, "
           "and {} cannot hold it. Correct that value.",
           dataset.title(), commas(first + at / width), inputs[at],
           excerpt(encoding.input_names().at(at % width)), name_of(type));
    }
  };
  store_table({dataset.shape.nodes, width, encode, "the model's inputs from " + dataset.title()},
              type, out, stop);
}

void encode_dates(const Encoding& encoding, std::span<const double> raw, Time own,
                  std::span<Time> out) {
  auto next = out.begin();
  if (out.size() > encoding.ages()) *next++ = own;
  for (const Encoder& encoder : encoding.encoders) {
    if (encoder.method != Encoder::kAge) continue;
    const double time = raw[encoder.first] * kSecond;
    const Time date = std::abs(time) < 0x1p61 ? std::llround(time) : INT64_MAX;
    // A day without an hour may stand for any instant of it.
    *next++ = date % kDay == 0 ? date + kDay - 1 : date;
  }
}

void encode_dates(const Encoding& encoding, const Dataset& dataset, std::uint32_t each,
                  std::span<Time> out, const std::stop_token& stop) {
  Encoding dated = encoding;
  std::erase_if(dated.encoders,
                [](const Encoder& encoder) { return encoder.method != Encoder::kAge; });
  const bool own_time = each > dated.ages();
  const RawRows rows(dated, dataset, "the model");
  const std::uint64_t values = dated.encoders.empty() ? 0 : dated.values();
  const auto encode = [&](std::uint64_t first, std::uint64_t count) {
    std::vector<Time> own(own_time ? count : 0);
    if (own_time) read_times(*dataset.find(arrays::kRowTimes), first, own);
    std::vector<double> raw(count * values);
    rows.read(first, raw);
    for (std::uint64_t row = 0; row < count; ++row) {
      encode_dates(dated, std::span(raw).subspan(row * values, values), own_time ? own[row] : 0,
                   out.subspan((first + row) * each, each));
    }
  };
  for_each_chunk(dataset.shape.nodes, std::max<std::uint64_t>(1, kEncodedPerChunk / (1 + values)),
                 stop, encode);
}

}  // namespace millrace
