# The Debian packages that building and running ranklab need.
PACKAGES := gcc libc6-dev binutils pkg-config lua5.4 liblua5.4-dev libsodium-dev libdw-dev \
  lua-unit lua-argparse lua-dkjson lua-filesystem libreadline8 libstdc++6

# What a target needs as well, when it is named beside `setup`. Alone, `setup` prepares for `test`.
PACKAGES_test := groff-base python3 mpich openmpi-bin
PACKAGES_test-newest-lua := $(PACKAGES_test)
PACKAGES_lint := clang-format clang-tidy lua-check libclang-rt-dev libopenmpi-dev
PACKAGES_fuzz := clang libclang-rt-dev
PACKAGES_bench := g++ git libmpich-dev libopenmpi-dev libsimgrid-dev mpich openmpi-bin spin
PACKAGES_test-browser := chromium
PACKAGES_test-hosts := $(PACKAGES_test) iproute2
PACKAGES_test-mpi := $(PACKAGES_test) libmpich-dev libopenmpi-dev g++ python3-mpi4py
PACKAGES_test-packaging := luarocks git clang
PACKAGES += $(foreach goal,$(or $(filter-out setup,$(MAKECMDGOALS)),test),$(PACKAGES_$(goal)))
PACKAGES += $(if $(SANITIZE),patchelf)

.PHONY: setup
## setup: install the Debian packages that are missing, also for the targets named after it
setup:
	@sh src/make/install-packages.sh $(sort $(PACKAGES))
