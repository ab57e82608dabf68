#include <gmock/gmock.h>

#include "engine/dataset/periods.h"
#include "engine/sampling/events.h"
#include "engine/sampling/methods.h"
#include "engine/sampling/pair_features.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"
#include "tests/support/typed_graph.h"

namespace millrace {
namespace {

using testing::ElementsAre;

/// One type and one relation. Node 0 hears from node k on day k, and node 3 from 4 on days 2 and 4.
struct Star {
  explicit Star(Timing::Examples examples) {
    topology = {{{"users", false, 7, 1}},
                {{.name = "mails", .edges = 8, .timed = true, .max_degree = 6}}};
    topology.links = 0;  // So that it has no head.
    topology.timing = {examples};
    for (Time& time : times) time *= kDay;
  }

  Graphs graphs() const {
    return {{.offsets = graph.offsets, .neighbors = graph.neighbors, .times = times}};
  }

  Batch sample(const Fanout& fanout, const SamplerType& method, Time day,
               const BatchKey& key = {}) {
    const Sampling sampling{.fanout = fanout, .method = &method, .topology = topology};
    const BatchBounds bounds = bound_batch(1, sampling);
    slot.resize(std::min(most_bytes, bounds.bytes()));
    make_cpu_sampler(graphs(), Dates(1), sampling, bounds.within(slot.size()))
        ->sample_at(key, {std::array{NodeId{0}}, std::array{day * kDay}}, slot);
    return read_batch(slot);
  }

  TestGraph graph{{{1, 2, 3, 4, 5, 6}, {}, {}, {4, 4}, {}, {}, {}}};
  std::vector<Time> times{1, 2, 3, 4, 5, 6, 2, 4};
  Topology topology;
  std::vector<std::byte> slot;
  std::uint64_t most_bytes = UINT64_MAX;
};

TEST(TimedSampler, AForecastSeesItsOwnInstantAndAnEventDoesNot) {
  Star forecasts(Timing::kForecasts);
  EXPECT_THAT(forecasts.sample({2}, kRecent, 4).blocks[0].sources, ElementsAre(3, 4));
  Star events(Timing::kEvents);
  EXPECT_THAT(events.sample({2}, kRecent, 4).blocks[0].sources, ElementsAre(2, 3));
  EXPECT_THAT(events.sample({2}, kRecent, 1).blocks[0].sources, ElementsAre());
}

TEST(TimedSampler, ANeighbourShowsAllThatTheExampleSeesAndNoMore) {
  Star star(Timing::kForecasts);
  const Batch early = star.sample({kAllNeighbors, 2}, kRecent, 3);
  EXPECT_THAT(early.nodes[0], ElementsAre(0, 2, 3));
  EXPECT_THAT(early.blocks[0].offsets, ElementsAre(0, 3, 3, 4));
  const Batch later = star.sample({kAllNeighbors, 2}, kRecent, 4);
  EXPECT_THAT(later.nodes[0], ElementsAre(0, 3, 4));
  EXPECT_THAT(later.blocks[0].offsets, ElementsAre(0, 4, 6, 6));
}

TEST(TimedSampler, UniformDrawsTakeEachEarlierEdgeEquallyOften) {
  Star star(Timing::kEvents);
  for (const SamplerType* const method : std::span(kTimedSamplers).subspan(1)) {
    std::array<double, 7> counts{};
    for (std::uint64_t index = 0; index < 1000; ++index) {
      const Batch batch = star.sample({2}, *method, 6, {Phase::kTrain, 0, index});
      for (const NodeId source : batch.blocks[0].sources) ++counts.at(source);
    }
    EXPECT_THAT(counts,
                testing::Pointwise(testing::DoubleNear(60),
                                   std::array{0.0, 400.0, 400.0, 400.0, 400.0, 400.0, 0.0}));
    EXPECT_EQ(counts[6], 0);
  }
}

TEST(TimedSampler, AHistoryHoldsTheAgesAndTheCountsOfEarlierEvents) {
  Star star(Timing::kEvents);
  const std::span history = star.sample({1}, kRecent, 4).histories[0];
  ASSERT_EQ(history.size(), 32U);
  EXPECT_THAT(history.first(7), testing::Each(2));
  // Three events in all and in each window down to a week, and none in the last 24 hours.
  EXPECT_THAT(history.subspan(7, 8), ElementsAre(0.5, 0.5, 0.5, 0.5, 0.5, 0, 0, 0));
  // A day is 16.3 octaves of a second, which the fourth ramp has.
  EXPECT_THAT(history.subspan(15, 7),
              ElementsAre(0, 0, 0, testing::FloatNear(0.75F, 0.01F), 2, 2, 2));
  EXPECT_GT(history[22], history[23]);
  EXPECT_THAT(history.last(8), testing::Each(0));
}

TEST(TimedSampler, CountsTheEventsUpToATimeHoweverUnevenlyTheyCame) {
  std::mt19937_64 generator(1);
  for (std::uint32_t count = 0; count < 2000; count += 1 + count / 4) {
    std::vector<Time> times(count);
    for (Time& time : times)
      time = static_cast<Time>(generator() >> (3 + generator() % 61)) * (count % 2 == 0 ? 1 : -1);
    std::ranges::sort(times);
    for (const Time time : times) {
      for (const Time horizon : {time - 1, time})
        ASSERT_EQ(count_until(times.data(), count, horizon),
                  std::ranges::upper_bound(times, horizon) - times.begin());
    }
  }
}

TEST(TimedSampler, ABatchTooLargeForItsSlotNamesTheFlag) {
  Star star(Timing::kEvents);
  for (star.most_bytes = 64; star.most_bytes < 1000; star.most_bytes += 52)
    EXPECT_TRUE(throws(Kind::kFailed, [&] { star.sample({9, 9}, kRecent, 9); }, {"--slot-bytes"}));
}

TEST(TimedSampler, NoLaterEdgeOrDateChangesABit) {
  for (unsigned trial = 0; trial < 54; ++trial) {
    std::mt19937 generator(trial);
    TypedGraph graph(static_cast<TypedGraph::Examples>(trial / 3 % 3), generator);
    graph.add_times(trial % 2 == 0 ? Timing::kEvents : Timing::kForecasts, generator);
    const Sampling sampling{.fanout = {trial % 5 == 0 ? kAllNeighbors : 3, 2},
                            .method = kTimedSamplers.at(trial % 3),
                            .topology = graph.topology};
    const BatchBounds bounds = bound_batch(TypedSeeds::kCount, sampling);
    TypedSeeds seeds(graph);
    const Time now = TypedGraph::draw_time(generator);
    std::ranges::fill(seeds.times, now);
    const auto sample = [&] {
      std::vector<std::byte> slot(bounds.bytes());
      seeds.sample(*make_cpu_sampler(graph.views(), graph.dates(), sampling, bounds), slot,
                   {static_cast<Phase>(trial / 27)});
      return slot;
    };
    const std::vector before = sample();
    for (std::size_t r = 0; r < graph.times.size(); ++r) {
      for (std::size_t edge = 0; edge < graph.times[r].size(); ++edge) {
        if (graph.times[r][edge] < now + (trial % 2)) continue;
        graph.times[r][edge] += kHour;
        graph.relations[r].neighbors[edge] = 0;
        graph.edge_rows[r][edge] = 0;
      }
    }
    for (Time& date : graph.user_dates) date += date > now ? kDay : 0;
    ASSERT_TRUE(sample() == before) << trial;
  }
}

TEST(Events, AFalseTargetHasBeenATargetByThenAndANewOneIsNoClue) {
  const std::vector<Event> all{{1, 0, 5}, {2, 1, 6}, {3, 2, 5}, {4, 3, 7}, {5, 0, 8}};
  std::vector<std::uint64_t> room(9);
  const Events events{all, Events::find_arrivals(all, room)};
  EXPECT_THAT(events.arrivals, ElementsAre(0, 1, 3, 4));
  for (std::uint64_t turn = 0; turn < 20; ++turn) {
    const Random random(turn, Purpose::kNegatives);
    EXPECT_EQ(events.corrupt(2, /*trains=*/true, random), (Event{3, 2, 6}));
    EXPECT_THAT(events.corrupt(3, /*trains=*/false, random).target, testing::AnyOf(5, 6));
    const Event trained = events.corrupt(3, /*trains=*/true, random);
    EXPECT_TRUE(trained.target == 7 && trained.source < 3);
  }
}

TEST(Events, TwoNodesWithoutAPastAreTheirOwnFalsePair) {
  const std::vector<Event> all{{1, 0, 2}, {2, 1, 3}, {3, 1, 4}};
  const TestGraph sent({{2}, {3, 4}, {}, {}, {}});
  const std::vector<Time> times{1, 2, 3};
  std::vector<std::uint64_t> room(5);
  const Events events{.all = all,
                      .arrivals = Events::find_arrivals(all, room),
                      .outgoing = {sent.offsets.data(), sent.neighbors.data(), times.data()}};
  const Random random(1, Purpose::kNegatives);
  EXPECT_EQ(events.corrupt(1, /*trains=*/true, random), all[1]);
  EXPECT_EQ(events.corrupt(2, /*trains=*/true, random), (Event{3, 0, 4}));
  EXPECT_EQ(events.corrupt(1, /*trains=*/false, random), (Event{2, 1, 2}));
}

TEST(PairFeatures, CountCommonNeighboursAndAreTheSameWithAndWithoutThePairsOwnEdge) {
  const auto features_of = [](const TestGraph& graph) {
    const Topology topology = DatasetShape{5, graph.neighbors.size()}.topology();
    std::vector<float> row(PairFeatures::width(topology));
    PairFeatures(topology, {graph.view()}).write({0, 1}, 0, row.data());
    return row;
  };
  const std::vector row = features_of(TestGraph({{2, 3, 4}, {2, 3, 4}, {0, 1}, {0, 1}, {0, 1}}));
  EXPECT_THAT(std::span(row).first(3), ElementsAre(1, 1, 1));
  EXPECT_EQ(row, features_of(TestGraph({{1, 2, 3, 4}, {0, 2, 3, 4}, {0, 1}, {0, 1}, {0, 1}})));
  EXPECT_THAT(features_of(TestGraph({{2}, {3}, {0}, {1}, {}})),
              ElementsAre(0.5, 0.5, 0, 0, 0, 0, 0));
}

TEST(PairFeatures, CountOnlyEarlierContacts) {
  const Star star(Timing::kEvents);
  std::vector<float> row(PairFeatures::width(star.topology));
  for (const auto& [day, contacts] : {std::pair(2, 0), {4, 1}, {5, 2}}) {
    PairFeatures(star.topology, star.graphs()).write({4, 3}, day * kDay, row.data());
    EXPECT_EQ(row[7], count_input(contacts)) << day;
  }
}

TEST(Periods, TheNthTimeIsThatOfTheSortedFile) {
  std::mt19937_64 generator(1);
  std::vector<Time> times(300);
  for (Time& time : times)
    time =
        static_cast<Time>(generator() >> (3 + generator() % 61)) * (generator() % 3 == 0 ? -1 : 1);
  const TempDir folder;
  write_values(folder / "times.bin", times);
  std::ranges::sort(times);
  for (std::size_t rank = 0; rank < times.size(); rank += 13)
    EXPECT_EQ(nth_time(InputFile(folder / "times.bin"), rank), times[rank]);
}

}  // namespace
}  // namespace millrace
