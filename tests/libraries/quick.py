# XLA:CPU compiles the same graphs several times sooner with these, as `verify --quick-compile` has.
XLA_FLAGS = "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
