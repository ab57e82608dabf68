#pragma once

// The work on one row of a batch with times, which the CPU's and the GPU's samplers share.

#include "engine/random.h"
#include "engine/sampling/history.h"

namespace millrace {

/// A table's rows in a batch.
struct TimedRows {
  NodeId* nodes = nullptr;
  Time* now = nullptr;  ///< The time of each one's example.
  /// The time of the last event on the way to it. A seed has its example's.
  Time* reached = nullptr;
};

/// One hop along one relation.
struct TimedHop {
  enum Method : std::uint8_t { kRecent, kUniform, kUniformReplace };
  static constexpr std::uint32_t kAll = UINT32_MAX;

  TimedRelation graph;
  const std::uint32_t* graph_edge_rows;
  Timing timing;
  bool referenced;
  Method method;
  std::uint32_t fanout;
  /// No draw depends on a node's number, which later rows may change. In training it goes by the
  /// row's place in the batch. Otherwise it goes by the example's time, and is the same in any
  /// batch.
  Random random;
  bool by_time;
  TimedRows rows;
  std::uint32_t* visible;  ///< For each destination, the edges that it sees.
  std::uint64_t* ends;     ///< Of its draws, in the block.

  constexpr std::uint32_t draws_from(std::uint32_t count) const {
    if (method == kUniformReplace && fanout != kAll && count > 0) return fanout;
    return count < fanout ? count : fanout;
  }

  /// Of one of the draws, among the `count` edges. Uniform draws are evenly spaced from a random
  /// start, so each edge is as likely as any other, and they span the node's whole past.
  constexpr std::uint32_t position(Random own, std::uint32_t count, std::uint32_t draws,
                                   std::uint32_t turn) const {
    if (method == kRecent || fanout == kAll) return count - draws + turn;
    if (method == kUniformReplace) return own.at(turn).below(count);
    return static_cast<std::uint32_t>((std::uint64_t{turn} * count + own.below(count)) / draws);
  }
};

/// Leaves the number of a destination's draws in `ends`, to be summed.
struct MeasureDraws {
  TimedHop hop;

  constexpr void operator()(std::uint64_t row) const {
    // An event does not see others of its own instant, but does see what its own cells name.
    const Time now = hop.rows.now[row];
    const bool is_own = hop.referenced && hop.rows.reached[row] == now;
    hop.visible[row] =
        hop.graph.past_of(hop.rows.nodes[row], is_own ? now : hop.timing.horizon(now)).count;
    hop.ends[row] = hop.draws_from(hop.visible[row]);
  }
};

struct WriteDraws {
  TimedHop hop;
  std::uint32_t* offsets;
  std::uint32_t* sources;
  std::uint32_t* edge_rows;  ///< Null unless the edges have features.
  /// The source's table, which gets a row for each edge from `known` on. In the input layer it is
  /// null, and the sources are the graph's ids.
  TimedRows children;
  std::uint32_t known;

  constexpr void operator()(std::uint64_t row) const {
    const auto first = static_cast<std::uint32_t>(row == 0 ? 0 : hop.ends[row - 1]);
    const auto draws = static_cast<std::uint32_t>(hop.ends[row] - first);
    offsets[row] = first;
    const Time now = hop.rows.now[row];
    const Random own = hop.random.at(hop.by_time ? static_cast<std::uint64_t>(now) : row);
    const EdgeOffset start = hop.graph.offsets[hop.rows.nodes[row]];
    for (std::uint32_t turn = 0; turn < draws; ++turn) {
      const EdgeOffset edge = start + hop.position(own, hop.visible[row], draws, turn);
      const std::uint32_t entry = first + turn;
      if (edge_rows) edge_rows[entry] = hop.graph_edge_rows[edge];
      sources[entry] = children.nodes ? known + entry : hop.graph.neighbors[edge];
      if (!children.nodes) continue;
      children.nodes[known + entry] = hop.graph.neighbors[edge];
      children.now[known + entry] = now;
      children.reached[known + entry] =
          hop.graph.times ? hop.graph.times[edge] : hop.rows.reached[row];
    }
  }
};

/// The part of a row's history that it has by itself.
struct WriteOwnHistory {
  Timing timing;
  TimedRows rows;
  const Time* dates;  ///< Of the table's rows. One that is missing is later than any time.
  std::uint32_t dates_each;
  float* histories;
  std::uint32_t width;

  constexpr void operator()(std::uint64_t row) const {
    const TimeEncoder encoder{timing.unit, timing.cycles};
    const Time now = rows.now[row];
    for (std::uint32_t i = 1; i < kHistoryMultiple; ++i) histories[(row + 1) * width - i] = 0;
    float* out = encoder.write_age(now - rows.reached[row], histories + row * width);
    out = encoder.write_phases(rows.reached[row], out);
    for (std::uint32_t i = 0; i < dates_each; ++i) {
      // A later date, such as that of closing an account, was not known yet.
      const Time date = dates[std::uint64_t{rows.nodes[row]} * dates_each + i];
      out = encoder.write_age(date <= timing.horizon(now) ? now - date : -1, out);
    }
  }
};

/// The part that one relation adds.
struct WriteRelationHistory {
  Timing timing;
  TimedRows rows;
  TimedRelation graph;
  const std::uint32_t* visible;  ///< As a hop along it has just measured.
  bool timed;
  float* histories;  ///< At that part of the first row.
  std::uint32_t width;

  constexpr void operator()(std::uint64_t row) const {
    if (timed) {
      const PastEvents past{nullptr, graph.times + graph.offsets[rows.nodes[row]], visible[row]};
      TimeEncoder{timing.unit, timing.cycles}.write_events(past, rows.now[row],
                                                           histories + row * width);
    } else {
      histories[row * width] = count_input(visible[row]);
    }
  }
};

}  // namespace millrace
