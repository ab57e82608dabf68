#include "engine/dataset/meta.h"

#include "tests/support/errors.h"

namespace millrace {
namespace {

TEST(Meta, ReadsTheSameHoweverItWasTyped) {
  for (const char* const text : {
           "NUM_NODE\t12\nNUM_EDGE\t34\n",
           "NUM_NODE 12\r\nNUM_EDGE 34",
           "NUM_NODE 12\rNUM_EDGE 34\r",
           "\xEF\xBB\xBFNUM_NODE 12\nNUM_EDGE 34\n",
           "\n  num_node   12  \n\n\t\nNum_Edge 34\n",
           "NUM_NODE=12\nNUM_EDGE: 34\n",
           "\"NUM_NODE\",\"12\"\n,\nNUM_EDGE;34;\n",
           "My graph, 2026\n# sizes\nNUM_EDGE 34 # directed\nNUM_NODE 12.0\nNUM_NODE 12\n",
       }) {
    const Meta meta = parse_meta(text, "meta.txt");
    EXPECT_EQ(meta.nodes, 12U) << text;
    EXPECT_EQ(meta.edges, 34U) << text;
  }
}

TEST(Meta, ANumberThatCouldBeMisreadIsRefusedWithItsLine) {
  for (const std::string value :
       {"2,708", "2.708", "2.000", "2 708", "2.7e3", "-5", "0x10", "", "12abc"}) {
    EXPECT_TRUE(throws(Kind::kInvalid, [&] { parse_meta("\r\nNUM_NODE " + value, "meta.txt"); },
                       {"meta.txt, line 2", "NUM_NODE", value, "plain digits"}));
  }
}

TEST(Meta, ContradictionsLimitsAndOtherEncodingsAreNamed) {
  const auto refused = [](std::string_view text, std::string_view cause) {
    return throws(Kind::kInvalid, [&] { parse_meta(text, "meta.txt"); }, {cause});
  };
  EXPECT_TRUE(refused("NUM_NODE 1\nNUM_NODE 2\n", "second, different value"));
  EXPECT_TRUE(refused("NUM_NODE 4294967296", "the limit is 4,294,967,295"));
  EXPECT_TRUE(refused("NUM_EDGE 99999999999999999999999", "the limit is"));
  EXPECT_TRUE(refused("FEAT_DATA_TYPE F64", "F32 or F16"));
  EXPECT_TRUE(refused(std::string_view("\xFF\xFEN\0U\0M\0", 8), "UTF-16"));
}

TEST(Meta, AnUnknownKeyGivesAWarningAndGnnlabsLinkKeysDoNot) {
  const Meta meta = parse_meta("FEAT_TYPE F16\nNUM_LINK_TRAIN_SET 5\n", "meta.txt");
  EXPECT_THAT(meta.warnings, testing::ElementsAre(testing::HasSubstr("FEAT_TYPE")));
}

}  // namespace
}  // namespace millrace
