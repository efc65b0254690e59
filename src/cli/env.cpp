#include "commands/env.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "report/env.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::cli {
namespace {

env::TorchBuild torch_build_named(const std::string& name) {
  if (name == "auto") return env::TorchBuild::cpu_if_available;
  if (name == "cpu") return env::TorchBuild::cpu;
  if (name == "default") return env::TorchBuild::standard;
  throw support::Error(fmt::format("TPUPORT_TORCH_BUILD is `{}`", name),
                       "Set it to auto, cpu or default.");
}

class Env final : public Command {
 public:
  Syntax syntax() override {
    return {
        .options =
            {
                {"project", &project_, "The project, or a script or folder in it"},
                {"--stack",
                 &stack_,
                 "By default, what the project uses",
                 {env::kStackNames.begin(), env::kStackNames.end()}},
                {"--with", &request_.more_packages, "Also install these packages"},
                {"-r,--requirements", &manifests_, "Read these files instead of the project's own"},
                {"--unpinned", &request_.plan.unpinned, "Ignore the project's version limits"},
                {"--tpu", &request_.plan.tpu,
                 "Add the stack's own libtpu, for a machine with a TPU"},
                {"--no-libtpu", &no_libtpu_, "Leave out the TPU compiler, which only `fit` needs"},
                {"--libtpu-only", &libtpu_only_, "Install the TPU compiler and no environment"},
                {"--python", &request_.build.python, "The Python to build on: a version or a path"},
                {"--path", &folder_, "Build in this folder instead of the cache"},
                {"--torch-build",
                 &torch_build_,
                 "auto tries the small CPU wheels first [env: TPUPORT_TORCH_BUILD]",
                 {"auto", "cpu", "default"}},
                {"--dry-run", &request_.dry_run, "Show the packages and build nothing"},
            },
        .formats = {"full", "json"},
        .examples = "Examples:\n  tpuport env\n  tpuport env --with einops --unpinned"};
  }

  ExitCode run(const Console& console) override {
    request_.project = project_;
    request_.manifests.assign(manifests_.begin(), manifests_.end());
    request_.folder = folder_;
    if (stack_) request_.plan.stack = env::stack_named(*stack_);
    request_.build.torch_build = torch_build_named(torch_build_);
    request_.build.progress = console.reporter();
    request_.with_libtpu = !no_libtpu_;
    if (libtpu_only_) {
      const std::filesystem::path library = commands::install_compiler(request_);
      console.print(console.wants_json() ? report::serialize(report::libtpu_json(library))
                                         : report::libtpu_text(library, console.painter()));
      return ExitCode::fine;
    }

    const commands::EnvResult result = commands::build_env(request_);
    console.print(console.wants_json() ? report::serialize(report::env_json(result))
                                       : report::env_text(result, console.painter()));
    return ExitCode::fine;
  }

 private:
  commands::EnvRequest request_;
  std::string project_ = ".";
  std::vector<std::string> manifests_;
  std::optional<std::string> folder_;
  std::optional<std::string> stack_;
  bool no_libtpu_ = false;
  bool libtpu_only_ = false;
  std::string torch_build_ = support::environment_variable("TPUPORT_TORCH_BUILD").value_or("auto");
};

}  // namespace

std::unique_ptr<Command> make_env() {
  return std::make_unique<Env>();
}

}  // namespace tpuport::cli
