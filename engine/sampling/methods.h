#pragma once

#include "engine/sampling/methods/labor.h"
#include "engine/sampling/methods/uniform_repeats.h"
#include "engine/sampling/methods/walks.h"
#include "engine/sampling/methods/weighted.h"

namespace millrace {

/// Calls `use` with the method's type, which has `room(hop, row)`, the entries that a destination
/// needs, and `draw(hop, row, draws)`, which fills them if there are any. Method::kUniform has
/// none, since each device has a faster way of its own.
template <class Use>
constexpr void with_method(Method method, const Use& use) {
  if (method == Method::kUniformRepeats) use(UniformReplace());
  if (method == Method::kWeighted) use(Weighted());
  if (method == Method::kWeightedRepeats) use(WeightedReplace());
  if (method == Method::kWalks) use(RandomWalks());
  if (method == Method::kLabor) use(Labor());
}

constexpr std::uint32_t room_for(const Hop& hop, Row row) {
  std::uint32_t room = row.degree < hop.fanout ? row.degree : hop.fanout;
  with_method(hop.method, [&](auto method) { room = decltype(method)::room(hop, row); });
  return room;
}

constexpr void draw_row(const Hop& hop, Row row, Draws draws) {
  if (draws.count > 0)
    with_method(hop.method, [&](auto method) { decltype(method)::draw(hop, row, draws); });
}

}  // namespace millrace
