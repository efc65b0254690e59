#include "project/manifests.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "scratch_project.hpp"
#include "support/error.hpp"

namespace tpuport::project {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;

/// Each requirement of the file as "line: requirement (group)".
std::vector<std::string> read(const std::string& name, const std::string& text,
                              std::map<std::string, std::string> others = {}) {
  others.emplace(name, text);
  const ScratchProject project(others);
  std::vector<std::string> lines;
  for (const Requirement& one : read_requirements(name, kind_by_name(name))) {
    lines.push_back(fmt::format("{}: {}{}", one.line, one.to_pip(),
                                one.group.empty() ? "" : " (" + one.group + ")"));
  }
  return lines;
}

TEST(Manifests, PipFile) {
  EXPECT_THAT(read("requirements.txt", R"(# comment
--extra-index-url https://example.test/whl
 Flash_Attn >= 2.0 , <3  # fast
jax[CUDA12] ; sys_platform == "linux"
numpy==2.0 \
    --hash=sha256:00
-e git+https://example.test/org/apex.git@v1#egg=apex
-e .
-r base.txt
)",
                   {{"base.txt", "tqdm\n-r requirements.txt\n"}}),
              ElementsAre("3: flash-attn>=2.0,<3", R"(4: jax[cuda12] ; sys_platform == "linux")",
                          "5: numpy==2.0", "7: git+https://example.test/org/apex.git@v1#egg=apex",
                          "1: tqdm"));
}

TEST(Manifests, CondaExportSavedAsPipFile) {
  EXPECT_THAT(read("requirements.txt", "einops=0.3.0=pypi_0\n"), ElementsAre("1: einops==0.3.0"));
}

TEST(Manifests, NamesThatPipRefusesStandForTheRealOnes) {
  EXPECT_THAT(read("requirements.txt", "PyTorch >= 1.0\nsklearn\n"),
              ElementsAre("1: torch>=1.0", "2: scikit-learn"));
}

TEST(Manifests, Pyproject) {
  EXPECT_THAT(read("pyproject.toml", R"([project]
dependencies = ["torch>=2"]
optional-dependencies.gpu = ["triton"]
[tool.poetry.dependencies]
python = "^3.10"
timm = "^0.9.2"
mine = { path = "/srv/mine" }
)"),
              UnorderedElementsAre("2: torch>=2", "3: triton (gpu)", "6: timm>=0.9.2,<0.10",
                                   "7: /srv/mine"));
  EXPECT_THROW(read("pyproject.toml", "[project"), support::Error);
}

TEST(Manifests, Setuptools) {
  EXPECT_THAT(
      read("setup.py",
           "BASE = ['torch']\nLOOP = LOOP\n"
           "setup(install_requires=BASE + LOOP + ['tqdm'], extras_require={'gpu': ['cupy']})\n"),
      UnorderedElementsAre("1: torch", "3: tqdm", "3: cupy (gpu)"));
  EXPECT_THAT(read("setup.cfg",
                   "[options]\npackages = find\ninstall_requires =\n  torch==2.1\n"
                   "[options.extras_require]\ngpu = cupy\n"),
              ElementsAre("4: torch==2.1", "6: cupy (gpu)"));
}

TEST(Manifests, CondaEnvironment) {
  EXPECT_THAT(
      read("env.yml", "dependencies:\n- pytorch::pytorch=2.1=py3_cuda\n- pip:\n  - xformers\n"),
      ElementsAre("2: torch==2.1.*", "4: xformers"));
  EXPECT_THAT(read("template.yml", "a: {{ b }}: ["), ElementsAre());
}

TEST(Manifests, InstallCommands) {
  EXPECT_THAT(read("Dockerfile", R"(RUN apt-get install triton && python3 -m pip install -U \
    "torch>=2" -f links -r more.txt $EXTRA > log
# pip install apex
RUN echo pip install cupy; conda install -y -c nvidia cudnn=8
)"),
              ElementsAre("2: torch>=2", "4: cudnn==8.*"));
}

TEST(Requirement, AllowedReleases) {
  const auto range = [](std::string_view text) {
    const auto [low, high] = allowed_releases(*parse_pip_requirement(text));
    return fmt::format("{}.{} {}.{}", low.major, low.minor, high.major, high.minor);
  };
  EXPECT_EQ(range("torch==2.1.0+cu118"), "2.1 2.1");
  EXPECT_EQ(range("torch~=2.9.0"), "2.9 2.9");
  EXPECT_EQ(range("torch~=2.9"), "2.9 2.9999");
  EXPECT_EQ(range("torch>=1.13,!=2.0,<2.4"), "1.13 2.3");
  EXPECT_EQ(range("torch<2"), "0.0 1.9999");
  EXPECT_EQ(range("https://example.test/torch_xla-2.5.0-cp310-linux.whl"), "2.5 2.5");
}

}  // namespace
}  // namespace tpuport::project
