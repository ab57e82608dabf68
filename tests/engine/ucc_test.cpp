#include "tests/engine/collective_suite.h"

namespace millrace {
namespace {

INSTANTIATE_TEST_SUITE_P(Ucc, Collectives,
                         testing::Values(CollectiveLibrary{
                             std::chrono::seconds(2), [] { return 4; }, make_ucc_collective,
                             [](Collective& ucc, std::span<float> values) {
                               ucc.sum_gradient(values);
                             }}));

}  // namespace
}  // namespace millrace
