#include "env/builder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/file.h>

#include "env/interpreter.hpp"
#include "env/recipe.hpp"
#include "support/descriptor.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"

namespace tpuport::env {
namespace {

namespace fs = std::filesystem;

/// torch_xla links against libpython, which the loader does not find for a Python from uv, conda
/// or pyenv. It does search torch_xla/lib, so a link there spares every user LD_LIBRARY_PATH.
constexpr const char* kLinkLibpython = R"py(
import os, sys, sysconfig
name = "libpython%d.%d.so.1.0" % sys.version_info[:2]
link = os.path.join(sysconfig.get_path("platlib"), "torch_xla", "lib", name)
folders = [os.path.join(sys.base_prefix, "lib"), sysconfig.get_config_var("LIBDIR") or ""]
for library in (os.path.join(folder, name) for folder in folders):
    if os.path.exists(library) and not os.path.lexists(link):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(library, link)
)py";

std::string as_lines(const std::vector<std::string>& lines) {
  return fmt::format("{}\n", fmt::join(lines, "\n"));
}

class Builder {
 public:
  Builder(const Plan& plan, fs::path folder, const BuildOptions& options)
      : plan_(plan), folder_(std::move(folder)), options_(options) {}

  bool build() {
    const support::Descriptor lock = lock_folder();
    // Written last, so that an interrupted build is taken up again.
    const fs::path record = folder_ / "tpuport-plan.sha256";
    const std::string digest = support::sha256_hex(as_lines(plan_.packages));
    const bool has_python = fs::exists(python_in(folder_));
    if (has_python && fs::exists(record) && support::read_file(record) == digest) return false;

    fs::remove(record);
    if (!has_python) create();
    install();
    if (plan_.stack == Stack::torch_xla)
      support::run({.arguments = {python_in(folder_), "-I", "-c", kLinkLibpython}});
    check_import();
    support::write_file(record, digest);
    return true;
  }

 private:
  /// A second build of the same environment waits for the first.
  [[nodiscard]] support::Descriptor lock_folder() const {
    fs::create_directories(folder_);
    support::Descriptor lock(open(folder_.c_str(), O_RDONLY | O_CLOEXEC));
    flock(lock.number(), LOCK_EX);
    if (!fs::is_empty(folder_) && !fs::exists(folder_ / "pyvenv.cfg")) {
      throw support::Error(fmt::format("{} holds files and is not a virtual environment",
                                       support::display_path(folder_)),
                           "Name a new folder with --path.");
    }
    return lock;
  }

  /// Runs outside the project, so that its own uv settings (a CUDA index, say) do not apply.
  [[nodiscard]] bool uv(std::vector<std::string> arguments) const {
    return run_uv(std::move(arguments), scratch_.path(), options_.progress);
  }

  void create() const {
    std::string python = options_.python.value_or(std::string(recipe_of(plan_.stack).python));
    if (python.contains('/')) python = support::absolute_path(python);
    if (!uv({"venv", "--no-project", "--allow-existing", "--python", python, folder_})) {
      throw support::Error(fmt::format("uv could not create an environment with Python {}", python),
                           "Install such a Python, or name one with --python.");
    }
  }

  [[nodiscard]] bool try_install(bool cpu_wheels) const {
    std::vector<std::string> arguments = {
        "pip", "install", "--python", python_in(folder_), "--requirements", "packages.txt"};
    // `verify` discards what a script writes, bytecode included, so each run would compile torch.
    arguments.emplace_back("--compile-bytecode");
    if (!plan_.constraints.empty())
      arguments.insert(arguments.end(), {"--constraints", "constraints.txt"});
    if (cpu_wheels) arguments.insert(arguments.end(), {"--torch-backend", "cpu"});
    bool lacks_pkg_resources = false;
    const auto watch = [&](std::string_view line) {
      lacks_pkg_resources |= line.contains("No module named 'pkg_resources'");
      options_.progress(line);
    };
    if (run_uv(arguments, scratch_.path(), watch)) return true;
    if (!lacks_pkg_resources) return false;
    options_.progress(
        "An old setup.py needs pkg_resources; trying a setuptools that still has it.");
    support::write_file(scratch_.path() / "build.txt", "setuptools<81\n");
    arguments.insert(arguments.end(), {"--build-constraints", "build.txt"});
    return uv(std::move(arguments));
  }

  void install() const {
    support::write_file(scratch_.path() / "packages.txt", as_lines(plan_.packages));
    support::write_file(scratch_.path() / "constraints.txt", as_lines(plan_.constraints));
    if (try_install(options_.torch_build != TorchBuild::standard)) return;
    if (options_.torch_build == TorchBuild::cpu_if_available) {
      options_.progress("That failed with PyTorch's CPU wheels; trying the default build (7 GB).");
      if (try_install(false)) return;
    }
    throw support::Error("uv could not install the packages; its reason is above",
                         "If an old version limit is in the way, add --unpinned. To choose the "
                         "packages yourself, list them in a file and pass --requirements.");
  }

  void check_import() const {
    // These may look for a chip as they are imported, and ask the cloud's metadata server.
    if (plan_.stack == Stack::vllm || plan_.stack == Stack::torch_tpu) return;
    const std::string_view module = stack_name(plan_.stack);
    const support::Outcome outcome = support::run(
        {.arguments = {python_in(folder_), "-I", "-c", fmt::format("import {}", module)},
         .environment = {
             {"PJRT_DEVICE", "CPU"}, {"TPU_SKIP_MDS_QUERY", "1"}, {"KERAS_BACKEND", "jax"}}});
    if (outcome.succeeded()) return;
    const auto lines = support::split_lines(support::trim(outcome.errors));
    throw support::Error(
        fmt::format("{} is installed but cannot be imported: {}", module,
                    lines.empty() ? "Python crashed" : lines.back()),
        outcome.errors.contains("libpython")
            ? "Install Python's shared library (python3-dev on Debian and Ubuntu), then run this "
              "again."
            : fmt::format("Remove {} and try another Python with --python.", folder_.string()));
  }

  const Plan& plan_;
  fs::path folder_;
  const BuildOptions& options_;
  support::TemporaryDirectory scratch_;
};

}  // namespace

bool run_uv(std::vector<std::string> arguments, const fs::path& directory,
            const support::Progress& progress) {
  const auto program = support::find_program("uv");
  if (!program) {
    throw support::Error("uv, which builds the environment, is not installed",
                         "Run `pip install uv`, then this command again.");
  }
  arguments.insert(arguments.begin(), *program);
  return support::run({.arguments = std::move(arguments),
                       .directory = directory,
                       .merge_errors = true,
                       .on_line = progress})
      .succeeded();
}

bool build_environment(const Plan& plan, const fs::path& folder, const BuildOptions& options) {
#if !defined(__linux__) || !defined(__x86_64__)
  if (plan.stack == Stack::vllm || local_stack(plan.stack) == Stack::torch_xla) {
    throw support::Error(fmt::format("{} exists only for x86-64 Linux", stack_name(plan.stack)),
                         "Run this on such a machine.");
  }
#endif
  return Builder(plan, support::absolute_path(folder), options).build();
}

}  // namespace tpuport::env
