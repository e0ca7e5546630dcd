# The PyTorch adapter, which is Python and only needs copying. It lies beside the C module.

TORCH_SOURCES := $(patsubst src/adapters/%,%,$(call files,src/adapters/torch,*.py))
TORCH_FILES := $(addprefix $(dir $(MODULE)),$(TORCH_SOURCES))
all: $(TORCH_FILES)
$(TORCH_FILES): $(dir $(MODULE))%: src/adapters/%
	@mkdir -p $(@D) && cp $< $@

.PHONY: install-torch test-torch
install-module: install-torch
install-torch:
	rm -rf $(call staged,$(LUA_LIBDIR)/ranklab/torch)
	for file in $(TORCH_SOURCES); do \
	  install -D -m 644 "src/adapters/$$file" $(call staged,$(LUA_LIBDIR)/ranklab)/"$$file" || exit; done

TORCH_VERSION := 2.14
TORCH_PYTHON ?= $(CURDIR)/.build/torch/bin/python
$(CURDIR)/.build/torch/bin/python:
	@command -v micromamba >/dev/null || { echo "Set TORCH_PYTHON, or install micromamba."; exit 1; }
	micromamba create -q -y -p $(call quote,$(CURDIR)/.build/torch) -c conda-forge \
	  pytorch-cpu=$(TORCH_VERSION) numpy

## test-torch: run PyTorch scripts under the adapter and beside gloo, with TORCH_PYTHON or a new environment
test-torch: all $(filter $(CURDIR)/.build/%,$(TORCH_PYTHON))
	@TORCH_PYTHON=$(call quote,$(TORCH_PYTHON)) $(RUN_TESTS) $(or $(ONLY),tests/torch)
