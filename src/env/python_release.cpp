#include "env/python_release.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "env/recipe.hpp"
#include "project/version.hpp"

namespace tpuport::env {
namespace {

using project::Requirement;

constexpr int kOldestMinor = 10;
/// The best first.
constexpr auto kPythons = std::to_array<std::string_view>({"3.12", "3.11", "3.10", "3.13"});

struct FirstWheels {
  std::string_view name;
  /// For Python 3.10 to 3.13 on x86-64 Linux, from uv's `--resolution lowest --only-binary :all:`.
  std::array<std::string_view, 4> releases;
};

constexpr auto kFirstWheels = std::to_array<FirstWheels>({
    {"h5py", {"3.6.0", "3.8.0", "3.10.0", "3.12.1"}},
    {"matplotlib", {"3.5.0", "3.6.0", "3.7.3", "3.9.2"}},
    {"numba", {"0.55.0", "0.57.0", "0.59.0", "0.61.0"}},
    {"numpy", {"1.21.2", "1.23.2", "1.26.0", "2.1.0"}},
    {"pandas", {"1.3.3", "1.5.0", "2.1.1", "2.2.3"}},
    {"pillow", {"8.3.2", "9.2.0", "10.0.0", "10.4.0"}},
    {"pyarrow", {"6.0.0", "10.0.1", "14.0.0", "18.0.0"}},
    {"pyyaml", {"6.0", "6.0", "6.0.1", "6.0.2"}},
    {"scikit-image", {"0.19.0", "0.20.0", "0.22.0", "0.25.0"}},
    {"scikit-learn", {"1.0.2", "1.1.3", "1.3.1", "1.5.2"}},
    {"scipy", {"1.7.2", "1.9.2", "1.11.2", "1.14.1"}},
    {"sentencepiece", {"0.1.96", "0.1.98", "0.2.0", "0.2.1"}},
    {"tokenizers", {"0.11.5", "0.13.2", "0.14.0", "0.15.1"}},
});

/// A limit such as ">=3.10.4" or "==3.11.7" is about the release, whatever its last number.
bool allows_release(const Requirement& limit, std::string_view python) {
  const auto [lowest, highest] = project::allowed_releases(limit);
  const auto release = project::release_of(python);
  return release && lowest <= *release && *release <= highest;
}

}  // namespace

std::vector<std::string_view> compiled_packages() {
  std::vector<std::string_view> names;
  std::ranges::transform(kFirstWheels, std::back_inserter(names), &FirstWheels::name);
  return names;
}

bool lacks_wheel(const Requirement& requirement, std::string_view python) {
  const auto* wheels = std::ranges::find(kFirstWheels, requirement.name, &FirstWheels::name);
  const auto release = project::release_of(python);
  if (wheels == kFirstWheels.end() || !release) return false;
  const auto column = static_cast<std::size_t>(std::clamp(release->minor - kOldestMinor, 0, 3));
  return project::ends_before(requirement.specifier, wheels->releases.at(column));
}

bool runs_on(Stack stack, std::string_view python) {
  return allows_release({.specifier = std::string(recipe_of(stack).python)}, python);
}

std::string choose_python(Stack stack, std::span<const Requirement> limits,
                          std::span<const Requirement> pinned) {
  return std::string(*std::ranges::min_element(kPythons, {}, [&](std::string_view python) {
    const auto objects = [&](const Requirement& limit) { return !allows_release(limit, python); };
    const auto lacks = [&](const Requirement& pin) { return lacks_wheel(pin, python); };
    // The pins of a project for an older Python are likeliest to have wheels for the oldest here.
    const bool is_too_new = std::ranges::any_of(limits, [&](const Requirement& limit) {
      return project::allowed_releases(limit).highest < project::release_of(python);
    });
    return std::tuple(!runs_on(stack, python), std::ranges::count_if(limits, objects),
                      std::ranges::count_if(pinned, lacks), is_too_new ? python : "");
  }));
}

}  // namespace tpuport::env
