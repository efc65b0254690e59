#include "program/jax_files.hpp"

#include "program/devices.hpp"
#include "program/program.hpp"
#include "program/references.hpp"

namespace tpuport::program {
namespace {

FileSet leading_to(const Program& program, Words packages) {
  FileSet files;
  for (const std::string_view package : packages) {
    for (const ast::Expr* reference : references_into(program, package)) {
      files.insert(&program.file_of(*reference));
    }
  }
  return program.imports().with_importers(std::move(files));
}

}  // namespace

JaxFiles find_jax_files(const Program& program) {
  return program.devices().jax_files();
}

JaxFiles search_for_jax_files(const Program& program) {
  JaxFiles files{.all = leading_to(program, {"jax", "flax", "optax", "equinox", "haiku", "numpyro",
                                             "blackjax", "diffrax"}),
                 .keras = leading_to(
                     program, {"keras", "keras_hub", "keras_cv", "keras_nlp", "tensorflow.keras"})};
  files.all.insert(files.keras.begin(), files.keras.end());
  if (files.all.empty()) return files;
  for (const File* file : leading_to(program, {"torch.nn.Module", "torch.nn.Sequential",
                                               "torch.optim", "torch.cuda", "torch_xla"})) {
    files.all.erase(file);
    files.keras.erase(file);
  }
  return files;
}

}  // namespace tpuport::program
