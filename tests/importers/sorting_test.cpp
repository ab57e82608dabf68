#include <map>
#include <random>
#include <set>
#include <thread>

#include "base/arithmetic.h"
#include "engine/dataset/dataset.h"
#include "importers/import.h"
#include "importers/io/record_sorter.h"
#include "importers/nodes/names.h"
#include "importers/writers/graph.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace::importers {
namespace {

constexpr std::uint64_t kLittleMemory = 64 * kKiB;

template <class T>
std::vector<T> values_in(const Path& path) {
  const InputFile file(path);
  std::vector<T> values(file.size() / sizeof(T));
  file.read(0, std::span(values));
  return values;
}

template <class Record>
void expect_sorted(std::vector<Record> records) {
  const TempDir folder;
  Progress progress;
  const Work work{&progress, {}, 3, kLittleMemory};
  RecordSorter<Record> sorter(~Record{0}, records.size(), folder / "scratch", work);
  sorter.add(0, std::span(records).first(records.size() / 2));
  sorter.add(2, std::span(records).subspan(records.size() / 2));
  std::vector<Record> sorted;
  sorter.drain([&](std::span<Record> some, const InTurn& in_turn) {
    EXPECT_LE(some.size_bytes(), kLittleMemory / work.threads);
    in_turn([&] { sorted.insert(sorted.end(), some.begin(), some.end()); });
  });
  std::ranges::sort(records);
  EXPECT_TRUE(sorted == records);
}

TEST(Sorting, RecordsOfAnySkewAreSortedWithinTheMemory) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const int shift : {0, 40, 62, -1}) {
    std::vector<std::uint64_t> narrow(20'000);
    std::vector<Uint128> wide;
    for (std::uint64_t& record : narrow) {
      record = random() >> (shift < 0 ? random() % 64 : shift);
      wide.push_back(Uint128{record} << 32 | random() % 3);
    }
    expect_sorted(narrow);
    expect_sorted(wide);
  }
  expect_sorted<std::uint64_t>({});
}

TEST(Sorting, NamesAreSortedByTheirBytesHoweverLongTheyAgree) {
  std::mt19937_64 random(3);  // NOLINT(bugprone-random-generator-seed)
  Names names;
  std::set<std::string> expected;
  for (int i = 0; i < 3000; ++i) {
    const std::string name =
        std::string(random() % 30, 'x') + (i % 2 == 0 ? "é" : "") + std::to_string(random() % 90);
    EXPECT_EQ(names.add(name).is_new, expected.insert(name).second);
  }
  EXPECT_TRUE(std::ranges::equal(names.sorted(), expected, {}, &Names::Entry::text));
}

TEST(Sorting, TheEarliestPiecesFaultIsTheOneReported) {
  Progress progress;
  std::array<int, 4> piece_of{};
  int next = 0;
  const auto take = [&](int thread) { return (piece_of.at(thread) = next++) < 100; };
  const auto process = [&](int thread, const InTurn& in_turn) {
    const int piece = piece_of.at(thread);
    if (piece == 5) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (piece == 5 || piece == 6) fail(Kind::kInvalid, "piece {}", piece);
    in_turn([] {});
  };
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { run_pipeline({&progress, {}, 4}, take, process); },
                     {"piece 5"}));
}

/// By target and source, each edge's weights.
using Weights = std::map<std::pair<std::int64_t, std::int64_t>, std::vector<float>>;

Weights read_back(const Path& folder) {
  const std::vector ids = values_in<std::int64_t>(folder / "node_ids.bin");
  const std::vector offsets = values_in<std::uint32_t>(folder / "indptr.bin");
  const std::vector sources = values_in<NodeId>(folder / "indices.bin");
  const std::vector weights = values_in<float>(folder / "edge_weight.bin");
  const std::vector sums = values_in<float>(folder / "prob_prefix_table.bin");
  EXPECT_TRUE(std::ranges::is_sorted(ids));
  Weights edges;
  for (std::size_t node = 0; node < ids.size(); ++node) {
    float sum = 0;
    for (std::size_t edge = offsets.at(node); edge < offsets.at(node + 1); ++edge) {
      edges[{ids[node], ids.at(sources.at(edge))}].push_back(weights.at(edge));
      EXPECT_EQ(sums.at(edge), sum += weights[edge]);
    }
  }
  return edges;
}

TEST(Sorting, AGraphIsTheSameInAnyMemoryAndOnAnyThreads) {
  const TempDir folder;
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  const auto draw_id = [&]() -> std::int64_t {
    // A hub, small ids with gaps, and ids of every size and sign.
    const std::array<std::int64_t, 4> ids{
        7, 7, static_cast<std::int64_t>(random() % 900 * 3),
        static_cast<std::int64_t>(random() % 50 * 0x1234'5678'9ABC'DEF1)};
    return ids.at(random() % 4);
  };
  std::string text;
  Weights directed;
  Weights undirected;
  for (int line = 0; line < 10'000; ++line) {
    const std::int64_t src = draw_id();
    const std::int64_t dst = draw_id();
    const auto weight = static_cast<float>(random() % 3);
    text += fmt::format("{} {} {}\n", src, dst, weight);
    directed[{dst, src}].push_back(weight);
    for (const auto& ends : {std::pair(src, dst), std::pair(dst, src)}) {
      std::vector<float>& kept = undirected[ends];
      kept = {std::max(weight, kept.empty() ? 0 : kept[0])};
    }
  }
  for (auto& [ends, weights] : directed) std::ranges::sort(weights, std::greater());
  write_text(folder / "edges", text);

  ImportOptions options;
  options.source = folder / "edges";
  options.out = {folder / "out", true};
  Progress progress;
  for (const Work& work :
       {Work{&progress, {}, 3, kLittleMemory}, Work{&progress, {}, 1, 64 * kMiB}}) {
    for (const bool both_ways : {false, true}) {
      options.undirected = both_ways;
      const Counts counts = import_dataset(options, work).counts;
      EXPECT_TRUE(read_back(folder / "out") == (both_ways ? undirected : directed));
      EXPECT_EQ(open_dataset(folder / "out").shape.edges,
                counts.edges_read + counts.reverse_edges_added - counts.duplicates_dropped);
      EXPECT_EQ(counts.duplicates_kept, both_ways ? 0 : 10'000 - directed.size());
    }
  }
}

TEST(Sorting, OffsetsAreWideOnlyFromTwoToThe32Edges) {
  const TempDir narrow;
  write_offsets(std::array<std::uint32_t, 2>{UINT32_MAX - 1, 1}, narrow.path());
  EXPECT_THAT(values_in<std::uint32_t>(narrow / "indptr.bin"),
              testing::ElementsAre(0, UINT32_MAX - 1, UINT32_MAX));
  const TempDir wide;
  write_offsets(std::array<std::uint32_t, 2>{UINT32_MAX, 1}, wide.path());
  EXPECT_THAT(values_in<std::uint64_t>(wide / "indptr64.bin"),
              testing::ElementsAre(0, UINT32_MAX, 1ULL << 32));
  EXPECT_FALSE(entry_exists(wide / "indptr.bin"));
}

}  // namespace
}  // namespace millrace::importers
