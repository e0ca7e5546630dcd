# The Debian packages that building, the demo and `make test` need.
PACKAGES := gcc libc6-dev binutils pkg-config lua5.4 liblua5.4-dev libsodium-dev \
  lua-unit lua-argparse lua-dkjson lua-filesystem lua-readline \
  python3 mpich openmpi-bin libxml2-utils

# What the other targets need as well, when they are named beside `setup`.
PACKAGES_lint := clang-format clang-tidy lua-check
PACKAGES_fuzz := clang libclang-rt-dev
PACKAGES_bench := g++ libopenmpi-dev libsimgrid-dev
PACKAGES_test-browser := chromium
PACKAGES_test-hosts := iproute2
PACKAGES_test-packaging := luarocks git clang
PACKAGES += $(foreach goal,$(MAKECMDGOALS) $(FOR),$(PACKAGES_$(goal))) $(if $(SANITIZE),patchelf)

.PHONY: setup
## setup: install the Debian packages that are missing, also for the targets named after it
setup:
	@sh src/make/install-packages.sh $(sort $(PACKAGES))
