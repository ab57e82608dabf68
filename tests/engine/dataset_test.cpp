#include "engine/dataset/dataset.h"

#include <cmath>

#include "engine/dataset/contents.h"
#include "engine/dataset/generate.h"
#include "store/dataset_check.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Ids = std::vector<std::uint32_t>;
using Longs = std::vector<std::int64_t>;

/// A path of three nodes, which each test damages in one way.
class SmallDataset : public testing::Test {
 protected:
  void SetUp() override {
    set_meta("NUM_EDGE 4\nFEAT_DIM 2\n");
    write_values(dir / "indptr.bin", Ids{0, 1, 3, 4});
    write_values(dir / "indices.bin", Ids{1, 0, 2, 1});
    write_values(dir / "feat.bin", std::vector<float>{1, 2, 3, 4, 5, 6});
    write_values(dir / "label.bin", Longs{0, 1, 1});
    write_values(dir / "train_set.bin", Ids{0, 1});
    write_values(dir / "valid_set.bin", Ids{2});
  }

  void set_meta(const std::string& rest) const {
    write_text(dir / "meta.txt",
               "NUM_NODE 3\nNUM_CLASS 2\nNUM_TRAIN_SET 2\nNUM_VALID_SET 1\n" + rest);
  }

  testing::AssertionResult refused(std::initializer_list<std::string_view> parts) const {
    const auto check = [&] {
      const Findings findings = check_dataset(open_dataset(dir.path()), {});
      if (!findings.errors.empty()) throw Error(Kind::kInvalid, findings.errors.front());
    };
    return throws(Kind::kInvalid, check, parts);
  }

  std::vector<Label> labels() const {
    std::vector<Label> out(3);
    load_labels(open_dataset(dir.path()), out, {});
    return out;
  }

  TempDir dir;
};

TEST_F(SmallDataset, IsSoundAsWritten) {
  const Findings findings = check_dataset(open_dataset(dir.path()), {});
  EXPECT_THAT(findings.errors, ElementsAre());
  EXPECT_THAT(findings.warnings, ElementsAre());
}

TEST_F(SmallDataset, TwiceTheEdgesIsPutDownToAnUndirectedGraph) {
  set_meta("NUM_EDGE 2\nFEAT_DIM 2\n");
  EXPECT_TRUE(
      refused({"indices.bin holds 4 edges", "NUM_EDGE 2", "both directions", "set NUM_EDGE to 4"}));
}

TEST_F(SmallDataset, TwiceTheEdgesIsPutDownToWideIdsWhenTheOffsetsAgreeWithMeta) {
  write_values(dir / "indices.bin", Longs{1, 0, 2, 1});
  EXPECT_TRUE(refused({"indices.bin holds 8 edges", "NUM_EDGE 4", "64-bit ids"}));
}

TEST_F(SmallDataset, AFileOfAnotherFormatIsRecognised) {
  write_text(dir / "indices.bin", std::string("\x93NUMPY\x01") + std::string(137, ' '));
  EXPECT_TRUE(refused({"indices.bin", ".npy", "tofile"}));
  write_text(dir / "indices.bin", "1\n0\n2\n1\n");
  EXPECT_TRUE(refused({"indices.bin", "It is text"}));
  write_text(dir / "indices.bin", std::string(7, '\0'));
  EXPECT_TRUE(refused({"7 bytes", "cut short"}));
}

TEST_F(SmallDataset, AMissingFileIsNamedWithItsLookalike) {
  std::filesystem::rename(dir / "indices.bin", dir / "Indices.npy");
  EXPECT_TRUE(refused({"indices.bin is missing", "Indices.npy"}));
  std::filesystem::remove(dir / "meta.txt");
  EXPECT_TRUE(refused({"meta.txt is missing", "NUM_NODE"}));
}

TEST_F(SmallDataset, ABrokenLinkIsAnErrorAndNotAMissingOptionalFile) {
  std::filesystem::remove(dir / "feat.bin");
  std::filesystem::create_symlink("/no/such/disk/feat.bin", dir / "feat.bin");
  EXPECT_TRUE(refused({"cannot open", "feat.bin"}));
}

TEST_F(SmallDataset, AnIdPastTheLastNodeIsRefusedWithItsPosition) {
  write_values(dir / "valid_set.bin", Ids{UINT32_MAX});
  EXPECT_TRUE(refused({"valid_set.bin", "position 0", "that is -1"}));
  write_values(dir / "indices.bin", Ids{1, 0, 3, 1});
  EXPECT_TRUE(refused({"indices.bin holds node id 3 at position 2", "NUM_NODE 3", "count from 1"}));
  EXPECT_EQ(check_dataset(open_dataset(dir.path()), {}).errors.size(), 2U);
}

TEST_F(SmallDataset, WrongOffsetsAreRefused) {
  write_values(dir / "indptr.bin", Ids{0, 3, 1, 4});
  EXPECT_TRUE(refused({"indptr.bin falls from 3 to 1 at position 2"}));
  write_values(dir / "indptr.bin", Ids{1, 1, 3, 4});
  EXPECT_TRUE(refused({"must start at 0"}));
  write_values(dir / "indptr.bin", Ids{0, 1, 3, 9});
  EXPECT_TRUE(refused({"ends at offset 9", "4 edges"}));
  write_values(dir / "indptr.bin", Ids{0, 1, 3});
  EXPECT_TRUE(refused({"holds 3 offsets", "lacks its last offset"}));
  write_values(dir / "indptr.bin", Ids{0, 1, 3, 4, 4});
  EXPECT_TRUE(refused({"set NUM_NODE to 4"}));
}

TEST_F(SmallDataset, WideOffsetsAreReadUnderTheirOwnName) {
  write_values(dir / "indptr.bin", Longs{0, 1, 3, 4});
  EXPECT_TRUE(refused({"Rename it to indptr64.bin"}));
  std::filesystem::rename(dir / "indptr.bin", dir / "indptr64.bin");
  std::vector<EdgeOffset> offsets(4);
  load_offsets(open_dataset(dir.path()), offsets, {});
  EXPECT_THAT(offsets, ElementsAre(0, 1, 3, 4));
}

TEST_F(SmallDataset, FeaturesOfAnotherTypeOrWidthAreExplained) {
  write_values(dir / "feat.bin", std::vector<Half>(6));
  EXPECT_TRUE(refused({"feat.bin holds 12 bytes", "need 24", "FEAT_DATA_TYPE F16"}));
  write_values(dir / "feat.bin", std::vector<double>(6));
  EXPECT_TRUE(refused({"f64"}));
  write_values(dir / "feat.bin", std::vector<float>(9));
  EXPECT_TRUE(refused({"set FEAT_DIM to 3"}));
  write_values(dir / "feat.bin", std::vector<float>{1, 2, 3, NAN, 5, 6});
  EXPECT_TRUE(refused({"NaN at row 1, column 1"}));
}

TEST_F(SmallDataset, IntegerFeaturesAreNotReadAsZeros) {
  write_values(dir / "feat.bin", Ids{0, 1, 0, 0, 7, 1});
  EXPECT_TRUE(refused({"feat.bin holds 32-bit integers", "float32"}));
}

TEST_F(SmallDataset, AMaskIsNotReadAsAListOfIds) {
  set_meta("NUM_EDGE 4\nFEAT_DIM 2\nNUM_TEST_SET 3\n");
  write_values(dir / "test_set.bin", Ids{0, 0, 1});
  EXPECT_TRUE(refused({"test_set.bin", "a mask", "flatnonzero"}));
}

TEST_F(SmallDataset, LabelsStoredAsFloatsLeaveNanUnlabelled) {
  write_values(dir / "label.bin", std::vector<float>{0, NAN, 1});
  EXPECT_THAT(labels(), ElementsAre(0, kUnlabelled, 1));
  write_values(dir / "label.bin", std::vector<double>{0, -NAN, 1});
  EXPECT_THAT(labels(), ElementsAre(0, kUnlabelled, 1));
  // What casting that NaN to an integer gives.
  write_values(dir / "label.bin", Longs{0, INT64_MIN, 1});
  EXPECT_THAT(labels(), ElementsAre(0, kUnlabelled, 1));
  write_values(dir / "label.bin", std::vector<std::int32_t>{-100, 1, -1});
  EXPECT_THAT(labels(), ElementsAre(kUnlabelled, 1, kUnlabelled));
}

TEST_F(SmallDataset, WrongLabelsAreRefused) {
  write_values(dir / "label.bin", Longs{1, 2, 1});
  EXPECT_TRUE(refused({"gives node 1 the label 2", "NUM_CLASS 2", "count from 1"}));
  write_values(dir / "label.bin", std::vector<double>{0, 0.5, 1});
  EXPECT_TRUE(refused({"gives node 1 the label 0.5"}));
  write_values(dir / "label.bin", Longs{-1, -1, 1});
  EXPECT_TRUE(refused({"nothing to learn"}));
}

TEST_F(SmallDataset, HalfALabelFileIsNotTakenForNarrowLabels) {
  std::filesystem::resize_file(dir / "label.bin", 12);
  EXPECT_TRUE(refused({"label.bin", "cut short"}));
}

TEST_F(SmallDataset, UnlabelledNodesLeaveTheSplitsAndLeaksAreNoted) {
  write_values(dir / "valid_set.bin", Ids{1});
  Ids seeds(3);
  const std::vector<Label> node_labels{kUnlabelled, 1, 0};
  const LoadedSplits loaded = load_splits(open_dataset(dir.path()), node_labels, seeds, {});
  EXPECT_THAT(loaded.sizes, ElementsAre(1, 1, 0));
  EXPECT_THAT(std::span(seeds).first(2), ElementsAre(1, 1));
  EXPECT_THAT(loaded.warnings,
              ElementsAre(HasSubstr("1 unlabelled node"), HasSubstr("shares 1 node")));
}

TEST_F(SmallDataset, AManifestFromALaterReleaseIsRefusedAndAnotherToolsIsNot) {
  write_text(dir / "manifest.json",
             R"({"format": "millrace-dataset", "format_version": 5, "requires": []})");
  EXPECT_TRUE(refused({"format version 5", "Upgrade"}));
  write_text(dir / "manifest.json",
             R"({"format": "millrace-dataset", "format_version": 1, "requires": ["edge-types"]})");
  EXPECT_TRUE(refused({"edge-types", "Upgrade"}));
  write_text(dir / "manifest.json", R"({"format": "millrace-dataset", "form)");
  EXPECT_TRUE(refused({"damaged"}));
  write_text(dir / "manifest.json", R"({"files": 7})");
  EXPECT_EQ(open_dataset(dir.path()).shape.nodes, 3U);
}

TEST(Generate, WritesASoundDatasetOfTheSizeAskedFor) {
  for (const std::uint64_t nodes : {1, 7, 30'000}) {
    const TempDir dir;
    const DatasetShape shape = generate_dataset(
        {.nodes = nodes, .classes = std::min<std::uint64_t>(nodes, 5)}, dir / "g", {});
    const Findings findings = check_dataset(open_dataset(dir / "g"), {});
    EXPECT_THAT(findings.errors, ElementsAre());
    EXPECT_THAT(findings.warnings, ElementsAre());
    if (nodes > 1000) {
      EXPECT_NEAR(static_cast<double>(shape.edges) / static_cast<double>(nodes), 20, 0.5);
    }
  }
}

TEST(Generate, LeavesNothingWhenInterrupted) {
  const TempDir dir;
  const std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(throws(Kind::kCancelled, [&] { generate_dataset({}, dir / "g", stop.get_token()); }));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

}  // namespace
}  // namespace millrace
