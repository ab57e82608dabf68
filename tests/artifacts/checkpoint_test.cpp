#include "artifacts/checkpoint.h"

#include <boost/hash2/xxhash.hpp>

#include "artifacts/checkpoint_folder.h"
#include "tests/support/configs.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Checkpoints : public testing::Test {
 protected:
  Path write(std::uint64_t steps) {
    state.steps = steps;
    write_checkpoint(dir / checkpoint_name(steps), state, arrays());
    return dir / checkpoint_name(steps);
  }

  LearnerArrays arrays() const {
    const std::span all(values);
    return {{"weights", all.first(2)},
            {"adam_mean", all.subspan(2, 2)},
            {"adam_square", all.subspan(4, 2)},
            {"best_weights", all.last(2)},
            {"another", all.first(3)}};
  }

  std::uint64_t newest() {
    const std::optional<CheckpointFile> file = newest_checkpoint(dir.path(), warn);
    return file ? file->state().steps : 0;
  }

  TempDir dir;
  Checkpoint state;
  std::vector<float> values{1, -2, 3, 1e-42F, 5, 6, 7, 0.1F};
  std::vector<std::string> warnings;
  Warn warn = [this](const std::string& warning) { warnings.push_back(warning); };
};

TEST_F(Checkpoints, EveryValueComesBackToTheBit) {
  state.epoch_so_far = {1.0 / 3, 2, 3};
  state.kept = {2, 10, {0.9, 0.1 + 0.2, 0.4}};
  state.history = {{1, 5, 0.7, 0.2, {}, false, 1e-9},
                   {2, 10, 0.6, std::nullopt, {0.9, 0.1 + 0.2, 0.4}, true, 2}};
  state.model = {{"lr", "0.1"}};
  state.dataset = {{"labels", "ab"}};
  const Path path = write(12);
  const CheckpointFile file(path);
  EXPECT_THAT(file.arrays().at("adam_mean"), ElementsAre(3, 1e-42F));
  EXPECT_THAT(file.arrays().at("another"), ElementsAre(1, -2, 3));
  EXPECT_EQ(file.state().kept.value_or(SavedModel()).valid, (Metrics{0.9, 0.1 + 0.2, 0.4}));
  write_checkpoint(dir / "again", file.state(), file.arrays());
  EXPECT_EQ(read_text(dir / "again"), read_text(path));
}

TEST_F(Checkpoints, AnyFlippedByteOrCutFallsBackToTheOneBeforeWithAWarning) {
  write(1);
  const Path path = write(2);
  const std::string whole = read_text(path);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 2;
    for (const std::string& damaged : {flipped, whole.substr(0, at)}) {
      write_text(path, damaged);
      warnings.clear();
      ASSERT_EQ(newest(), 1U) << at;
      ASSERT_THAT(warnings, ElementsAre(HasSubstr("000000002.ckpt is damaged")));
    }
  }
}

TEST_F(Checkpoints, ALaterReleasesIsRefusedAndNotPassedOver) {
  write(1);
  const Path path = write(2);
  std::string text = read_text(path);
  text.resize(text.size() - sizeof(std::uint64_t));
  text[text.find("\"format_version\"") + std::size("\"format_version\"")] = '9';
  boost::hash2::xxhash_64 hash;
  hash.update(text.data(), text.size());
  const std::uint64_t checksum = hash.result();
  write_text(path, text.append(reinterpret_cast<const char*>(&checksum), sizeof checksum));
  EXPECT_TRUE(throws(Kind::kInvalid, [&] { newest(); }, {"version 9", "Upgrade"}));
}

TEST_F(Checkpoints, ARenamedOneIsPassedOver) {
  write(1);
  std::filesystem::rename(write(2), dir / checkpoint_name(9));
  EXPECT_EQ(newest(), 1U);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("renamed")));
}

TEST_F(Checkpoints, OnlyTheLastFewStayAndALaterDamagedOneCannotPushThemOut) {
  JobConfig config = least_config();
  config.out_dir = dir.path();
  config.keep_checkpoints = 2;
  for (const std::string& name :
       {checkpoint_name(99), checkpoint_name(1) + ".partial", std::string("checkpoint-3.ckpt")})
    write_text(dir / name, "other");
  Checkpointer checkpointer(config);
  for (state.steps = 2; state.steps <= 5; ++state.steps)
    ASSERT_TRUE(checkpointer.write(state, arrays(), warn));
  EXPECT_THAT(list_checkpoints(dir.path()), ElementsAre(99, 5, 4));
  EXPECT_FALSE(entry_exists(dir / (checkpoint_name(1) + ".partial")));
  EXPECT_TRUE(entry_exists(dir / "checkpoint-3.ckpt"));
}

}  // namespace
}  // namespace millrace
