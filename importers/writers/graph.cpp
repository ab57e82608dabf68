#include "importers/writers/graph.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/text.h"
#include "importers/io/merge_sorter.h"
#include "importers/io/record_sorter.h"
#include "importers/writers/appender.h"
#include "importers/writers/edge_survey.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kValuesPerWrite = 1 << 17;

/// Maps floats to integers in the opposite order, and back.
std::uint32_t falling(std::uint32_t bits) {
  return bits >> 31 != 0 ? bits : bits ^ 0x7FFF'FFFF;
}

/// An edge as one integer that sorts into CSC order: its target, its source, and then any row and
/// weight.
template <class Record>
struct Packing {
  static constexpr bool kWide = sizeof(Record) > sizeof(std::uint64_t);

  Record pack(NodeId src, NodeId dst, std::uint64_t row, float weight, Time /*time*/) const {
    const Record ends = std::uint64_t{dst} << node_bits | src;
    if (!kWide) return ends;
    const Record with_row = ends << row_bits | (row_bits > 0 ? row : 0);
    return with_row << 32 | falling(std::bit_cast<std::uint32_t>(weight));
  }

  std::uint32_t rest_bits() const { return kWide ? row_bits + 32 : 0; }
  std::uint64_t ends(Record record) const { return record >> rest_bits(); }
  NodeId dst(Record record) const { return ends(record) >> node_bits; }
  NodeId src(Record record) const { return ends(record) & ((std::uint64_t{1} << node_bits) - 1); }
  static std::uint32_t row(Record record) { return record >> 32; }
  static float weight(Record record) {
    return std::bit_cast<float>(falling(static_cast<std::uint32_t>(record)));
  }

  RecordSorter<Record> sorter(const EdgeFeed& feed, const Path& scratch, const Work& work) const {
    const Record largest =
        pack(feed.sources - 1, feed.targets - 1, 0, 0, 0) | ((Record{1} << rest_bits()) - 1);
    return {largest, feed.expected * (feed.undirected ? 2 : 1), scratch, work};
  }

  std::uint32_t node_bits;
  std::uint32_t row_bits;
};

/// The same with a time between the target and the source, which takes 192 bits.
struct TimedRecord {
  Uint128 ends() const { return Uint128{high} << 64 | low; }
  bool operator==(const TimedRecord&) const = default;
  bool operator<(const TimedRecord& other) const {
    return ends() != other.ends() ? ends() < other.ends() : rest < other.rest;
  }

  std::uint64_t high;
  std::uint64_t low;
  std::uint64_t rest;
};

template <>
struct Packing<TimedRecord> {
  static constexpr bool kWide = true;

  TimedRecord pack(NodeId src, NodeId dst, std::uint64_t row, float weight, Time time) const {
    const auto since = static_cast<std::uint64_t>(time - kAlways);
    return {std::uint64_t{dst} << 32 | since >> 32, since << 32 | src,
            (row_bits > 0 ? row : 0) << 32 | falling(std::bit_cast<std::uint32_t>(weight))};
  }

  static Uint128 ends(TimedRecord record) { return record.ends(); }
  static NodeId dst(TimedRecord record) { return record.high >> 32; }
  static NodeId src(TimedRecord record) { return record.low; }
  static Time time(TimedRecord record) { return static_cast<Time>(record.ends() >> 32) + kAlways; }
  static std::uint32_t row(TimedRecord record) { return record.rest >> 32; }
  static float weight(TimedRecord record) { return Packing<Uint128>::weight(record.rest); }

  static MergeSorter<TimedRecord> sorter(const EdgeFeed& /*feed*/, const Path& scratch,
                                         const Work& work) {
    return {scratch, work};
  }

  std::uint32_t node_bits;
  std::uint32_t row_bits;
};

/// Counted by each thread for itself.
struct alignas(kCacheLine) WorkerStats {
  std::uint64_t loops_read = 0;
  std::uint64_t loops_stored = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t other_weights = 0;  ///< Duplicates that weigh other than the edge before them.
  std::uint64_t not_one = 0;
  std::uint64_t negative = 0;
};

template <class Record>
class GraphWriter {
 public:
  GraphWriter(const EdgeFeed& feed, const ImportOptions& options, Path folder, const Work& work)
      : feed_(&feed),
        folder_(std::move(folder)),
        work_(&work),
        drop_duplicates_(!feed.has_rows &&
                         ((feed.undirected && !feed.has_times) || options.drop_duplicates)),
        drop_loops_(options.drop_self_loops),
        packing_{static_cast<std::uint32_t>(std::bit_width(feed.sources - 1)),
                 feed.has_rows || (feed.has_times && !drop_duplicates_) ? 32U : 0U},
        degree_buffer_(feed.targets * sizeof(std::uint32_t), "the nodes' degrees"),
        degrees_(degree_buffer_.as<std::uint32_t>()),
        sends_(feed.undirected ? 0 : feed.sources),
        neighbors_(folder_ / "indices.bin"),
        stats_list_(work.threads) {
    if (feed.weighted) weights_.emplace(folder_ / "edge_weight.bin");
    if (feed.has_rows) rows_.emplace(folder_ / arrays::kEdgeRows.file);
    if (kTimed) times_.emplace(folder_ / arrays::kEdgeTimes.file);
  }

  std::uint64_t write(Report& report) {
    {
      auto sorter = packing_.sorter(*feed_, folder_ / "sorting", *work_);
      feed_->for_each([&](const Edges& edges) { add(edges, sorter); });
      work_->progress->begin("sorting the edges");
      sorter.drain(
          [&](std::span<Record> records, const InTurn& in_turn) { store(records, in_turn); });
    }
    work_->progress->begin("saving the graph");
    write_offsets(degrees_, folder_);
    neighbors_.sync();
    if (rows_) rows_->sync();
    if (times_) times_->sync();
    summarise(report);
    if (weights_) finish_weights(*weights_, report);
    return stored_;
  }

 private:
  using Packed = Packing<Record>;

  static constexpr bool kTimed = std::is_same_v<Record, TimedRecord>;

  Time time_of(const Edges& edges, std::size_t edge, NodeId source) const {
    if (!kTimed) return 0;
    return feed_->has_times ? edges.times[edge] : feed_->source_times[source];
  }

  void add(const Edges& edges, auto& sorter) {
    constexpr std::size_t kStep = 1024;
    std::array<Record, 2 * kStep> records{};
    WorkerStats stats = stats_list_[edges.thread];
    const Packed packing = packing_;
    const bool one_type = feed_->one_type;
    const bool undirected = feed_->undirected;
    for (std::size_t first = 0; first < edges.src.size(); first += kStep) {
      Record* out = records.data();
      for (std::size_t i = first; i < std::min(first + kStep, edges.src.size()); ++i) {
        const NodeId src = edges.src[i];
        const NodeId dst = edges.dst[i];
        const float weight = Packed::kWide && weights_ ? edges.weights[i] : 1;
        const std::uint64_t row = edges.first_row + i;
        stats.not_one += static_cast<int>(weight != 1);
        stats.negative += static_cast<int>(weight < 0);
        if (src == dst && one_type) {
          ++stats.loops_read;
          if (!drop_loops_) *out++ = packing.pack(src, dst, row, weight, time_of(edges, i, src));
          continue;
        }
        *out++ = packing.pack(src, dst, row, weight, time_of(edges, i, src));
        if (undirected) {
          // NOLINTNEXTLINE(readability-suspicious-call-argument)
          *out++ = packing.pack(dst, src, row, weight, time_of(edges, i, dst));
        } else {
          sends_.add(src);
        }
      }
      sorter.add(edges.thread, {records.data(), out});
    }
    stats_list_[edges.thread] = stats;
  }

  void store(std::span<Record> records, const InTurn& in_turn) {
    std::uint64_t duplicates = 0;
    std::uint64_t other_weights = 0;
    const auto is_duplicate = [&](Record before, Record record) {
      if (packing_.ends(before) != packing_.ends(record)) return false;
      ++duplicates;
      other_weights += static_cast<int>(before != record);
      return true;
    };
    const Record last = records.back();
    Record before = records.front();
    std::size_t kept = 1;
    for (const Record record : records.subspan(1)) {
      if (!is_duplicate(std::exchange(before, record), record) || !drop_duplicates_)
        records[kept++] = record;
    }
    records = records.first(kept);
    std::uint64_t offset = 0;
    in_turn([&] {
      if (last_ && is_duplicate(*last_, records.front()) && drop_duplicates_)
        records = records.subspan(1);
      last_ = last;
      offset = std::exchange(stored_, stored_ + records.size());
      // Sums need no thread of their own.
      stats_list_[0].duplicates += duplicates;
      stats_list_[0].other_weights += other_weights;
    });
    for (std::size_t first = 0; first < records.size(); first += kValuesPerWrite) {
      write_records(records.subspan(first, std::min(kValuesPerWrite, records.size() - first)),
                    offset + first);
    }
    neighbors_.start_sync();
  }

  void write_records(std::span<const Record> records, std::uint64_t offset) {
    const Packed packing = packing_;
    std::vector<NodeId> sources(records.size());
    std::uint64_t loops = 0;
    for (std::size_t i = 0; i < records.size();) {
      const std::size_t start = i;
      const NodeId dst = packing.dst(records[i]);
      for (; i < records.size() && packing.dst(records[i]) == dst; ++i) {
        sources[i] = packing.src(records[i]);
        loops += static_cast<int>(sources[i] == dst);
      }
      // Only the first and the last row can be shared with another thread.
      const std::atomic_ref degree(degrees_[dst]);
      if (start > 0 && i < records.size()) {
        degree.store(i - start, std::memory_order_relaxed);
      } else if (degree.fetch_add(i - start, std::memory_order_relaxed) + (i - start) >
                 UINT32_MAX) {
        fail(Kind::kInvalid,
             "more than {} edges lead to one node, which is the limit. Pass --drop-duplicates.",
             commas(UINT32_MAX));
      }
    }
    if (feed_->one_type) std::atomic_ref(stats_list_[0].loops_stored) += loops;
    neighbors_.write(offset, std::span(sources));
    if (rows_) {
      std::vector<std::uint32_t> rows(records.size());
      std::ranges::transform(records, rows.begin(), Packed::row);
      rows_->write(offset, std::span(rows));
    }
    if constexpr (kTimed) {
      std::vector<Time> times(records.size());
      std::ranges::transform(records, times.begin(), Packed::time);
      if (times_) times_->write(offset, std::span(times));
    }
    if (!weights_) return;
    std::vector<float> weights(records.size());
    std::ranges::transform(records, weights.begin(), Packed::weight);
    weights_->write(offset, std::span(weights));
  }

  std::uint64_t total(std::uint64_t WorkerStats::* field) const {
    std::uint64_t sum = 0;
    for (const WorkerStats& stats : stats_list_) sum += stats.*field;
    return sum;
  }

  void summarise(Report& report) const {
    Counts& counts = report.counts;
    const std::uint64_t loops_read = total(&WorkerStats::loops_read);
    if (feed_->undirected) counts.reverse_edges_added = counts.edges_read - loops_read;
    (drop_duplicates_ ? counts.duplicates_dropped : counts.duplicates_kept) =
        total(&WorkerStats::duplicates);
    counts.self_loops_kept = total(&WorkerStats::loops_stored);
    report.max_degree = std::ranges::max(degrees_);
    if (drop_loops_) counts.self_loops_dropped = loops_read;
    for (std::size_t node = 0; feed_->one_type && node < degrees_.size(); ++node) {
      if (degrees_[node] == 0 && (feed_->undirected || !sends_.has(node))) ++counts.isolated_nodes;
    }
  }

  void finish_weights(const OutputFile& file, Report& report) const {
    const Path path = folder_ / "edge_weight.bin";
    if (total(&WorkerStats::not_one) == 0) {
      std::filesystem::remove(path);
      report.note("weights", "all 1, so not stored");
      return;
    }
    file.sync();
    report.weighted = true;
    if (const std::uint64_t count = total(&WorkerStats::other_weights);
        count > 0 && drop_duplicates_) {
      report.note("weights", "{} had another weight, and the largest was kept",
                  counted(count, "duplicate"));
    }
    if (const std::uint64_t count = total(&WorkerStats::negative); count > 0) {
      report.note("weights", "{} below 0, so there is no prob_prefix_table.bin to sample by",
                  commas(count));
      return;
    }
    const InputFile weights(path);
    Appender<float> sums(folder_ / "prob_prefix_table.bin");
    std::vector<float> some(kValuesPerWrite);
    std::uint64_t edge = 0;
    for (const std::uint32_t degree : degrees_) {
      double sum = 0;
      for (const std::uint64_t end = edge + degree; edge < end; ++edge) {
        if (edge % some.size() == 0) {
          check_stop(work_->stop);
          weights.read(edge, std::span(some).first(std::min(some.size(), stored_ - edge)));
        }
        sum += some[edge % kValuesPerWrite];
        sums.add(static_cast<float>(sum));
      }
    }
    sums.finish();
  }

  const EdgeFeed* feed_;
  Path folder_;
  const Work* work_;
  bool drop_duplicates_;
  bool drop_loops_;
  Packed packing_;
  HugeBuffer degree_buffer_;
  std::span<std::uint32_t> degrees_;
  Bits sends_;
  OutputFile neighbors_;
  std::optional<OutputFile> weights_;
  std::optional<OutputFile> rows_;
  std::optional<OutputFile> times_;
  std::vector<WorkerStats> stats_list_;
  std::optional<Record> last_;
  std::uint64_t stored_ = 0;
};

template <class Offset>
void write_sums(std::span<const std::uint32_t> degrees, const Path& path) {
  Appender<Offset> file(path);
  Offset sum = 0;
  file.add(sum);
  for (const std::uint32_t degree : degrees) file.add(sum += degree);
  file.finish();
}

}  // namespace

bool is_undirected(const EdgeSource& source, const ImportOptions& options) {
  return options.undirected.value_or(!source.undirected_because.empty());
}

std::uint64_t write_csc(const EdgeFeed& feed, const ImportOptions& options, const Path& folder,
                        const Work& work, Report& report) {
  report.undirected = feed.undirected;
  if (feed.has_times || !feed.source_times.empty())
    return GraphWriter<TimedRecord>(feed, options, folder, work).write(report);
  return feed.weighted || feed.has_rows
             ? GraphWriter<Uint128>(feed, options, folder, work).write(report)
             : GraphWriter<std::uint64_t>(feed, options, folder, work).write(report);
}

std::uint64_t write_graph(Numbering& numbering, const EdgeSource& source,
                          const ImportOptions& options, const Path& folder, const Work& work,
                          Report& report) {
  const std::uint64_t nodes = numbering.ids().size();
  const bool undirected = is_undirected(source, options);
  const auto survey_and = [&](const EdgeVisit& visit) {
    EdgeSurvey survey(source, nodes, work.threads);
    numbering.for_each_edge([&](const Edges& edges) {
      survey.add(edges);
      visit(edges);
    });
    survey.check(options, report);
  };
  const std::uint64_t stored = write_csc({.sources = nodes,
                                          .targets = nodes,
                                          .expected = numbering.expected_edges(),
                                          .weighted = source.weight.has_value(),
                                          .undirected = undirected,
                                          .for_each = survey_and},
                                         options, folder, work, report);
  const Counts& counts = report.counts;
  if (undirected) {
    report.note("direction", "undirected, by {}: {} read, {} added",
                options.undirected ? "--undirected" : source.undirected_because,
                counted(counts.edges_read, "edge"),
                counted(counts.reverse_edges_added, "reverse edge"));
  } else {
    report.note("direction", "as given: {} read (--undirected adds their reverses)",
                counted(counts.edges_read, "edge"));
  }
  const auto note_fate = [&](const char* topic, std::uint64_t dropped, std::uint64_t kept,
                             std::string_view flag) {
    if (kept > 0) {
      report.note(topic, "{} kept ({} drops them)", commas(kept), flag);
    } else {
      report.note(topic, "{}", dropped > 0 ? commas(dropped) + " dropped" : "none");
    }
  };
  note_fate("duplicates", counts.duplicates_dropped, counts.duplicates_kept, "--drop-duplicates");
  note_fate("self-loops", counts.self_loops_dropped, counts.self_loops_kept, "--drop-self-loops");
  report.note("isolated", "{}",
              counts.isolated_nodes > 0
                  ? counted(counts.isolated_nodes, "node") + " with no edge, kept"
                  : "none");
  return stored;
}

void write_offsets(std::span<const std::uint32_t> degrees, const Path& folder) {
  if (std::accumulate(degrees.begin(), degrees.end(), std::uint64_t{0}) > UINT32_MAX) {
    write_sums<std::uint64_t>(degrees, folder / "indptr64.bin");
  } else {
    write_sums<std::uint32_t>(degrees, folder / "indptr.bin");
  }
}

}  // namespace millrace::importers
