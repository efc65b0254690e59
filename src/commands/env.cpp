#include "commands/env.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "env/cache.hpp"
#include "env/choice.hpp"
#include "env/libtpu.hpp"
#include "project/files.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;

env::Needs needs_of(const EnvRequest& request, const fs::path& root) {
  const fs::path path = support::absolute_path(request.project);
  env::Needs needs = env::read_needs(fs::is_regular_file(path) ? path.parent_path() : path, root,
                                     request.manifests);
  for (const std::string& text : request.more_packages) env::add_package(needs, text);
  return needs;
}

}  // namespace

EnvResult build_env(const EnvRequest& request) {
  const fs::path root = project::find_root(request.project);
  env::PlanOptions options = request.plan;
  if (!options.stack && request.manifests.empty() && fs::is_regular_file(request.project))
    options.stack = env::stack_of(request.project, false, root);
  EnvResult result = {.plan = env::make_plan(needs_of(request, root), options)};
  const env::Stack stack = result.plan.stack;
  const std::string contents = fmt::format("{}\n{}", request.build.python.value_or(""),
                                           fmt::join(result.plan.packages, "\n"));
  result.folder = request.folder ? support::absolute_path(*request.folder)
                                 : env::cached_environment(stack, contents);
  if (request.dry_run) return result;

  result.changed = env::build_environment(result.plan, result.folder, request.build);
  result.interpreter = env::find_interpreter(result.folder, root, stack);
  env::remember(stack, root, result.folder);
  if (!request.with_libtpu || !env::kPlatformHasLibtpu) return result;
  try {
    result.changed |= env::install_libtpu(result.folder, request.build.progress);
    result.libtpu = env::libtpu_in(result.folder);
  } catch (const support::Error& error) {
    if (support::is_interrupted()) throw;
    request.build.progress(
        fmt::format("{}. Only `fit` needs it. {}", error.what(), error.next_step()));
  }
  return result;
}

fs::path install_compiler(const EnvRequest& request) {
  const fs::path folder =
      support::absolute_path(request.folder.value_or(support::cache_directory()));
  if (!request.dry_run) env::install_libtpu(folder, request.build.progress);
  return env::libtpu_in(folder);
}

}  // namespace tpuport::commands
