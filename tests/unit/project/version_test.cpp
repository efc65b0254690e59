#include "project/version.hpp"

#include <gtest/gtest.h>

namespace tpuport::project {
namespace {

TEST(Version, IsAllowed) {
  for (const char* specifier : {"", "==1.26.4", "==1.26.*", "~=1.20", "~=1.26.1", ">=1.9,<2",
                                ">1.26", "!=1.25.*", "<=1.26.4.0"})
    EXPECT_TRUE(allows(specifier, "1.26.4+cpu")) << specifier;
  for (const char* specifier : {"==1.26", "~=1.25.0", "~=1.27", ">1.26.4", "<1.26.4", "!=1.*"})
    EXPECT_FALSE(allows(specifier, "1.26.4")) << specifier;
}

TEST(Version, EndsBefore) {
  for (const char* specifier : {"==1.23.1", "==1.22.*", "<1.23.2", "~=1.22.0", ">=1,<=1.23"})
    EXPECT_TRUE(ends_before(specifier, "1.23.2")) << specifier;
  for (const char* specifier : {"", "==1.23.*", "<=1.23.2", "~=1.22", ">=1.0", "!=1.0"})
    EXPECT_FALSE(ends_before(specifier, "1.23.2")) << specifier;
}

}  // namespace
}  // namespace tpuport::project
