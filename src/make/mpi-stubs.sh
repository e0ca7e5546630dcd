#!/bin/sh
# Reads a preprocessed mpi.h, and writes what a library needs to export all of it.
#   c:  a weak stub for each function, which the adapter's own replaces, and each variable
#   ld: a linker script that gives each function its PMPI_ name
set -eu
export LC_ALL=C

header=$(tr '\n;' ' \n')
functions=$(echo "$header" | sed -n 's/.*\<P\(MPIX\{0,1\}_[A-Za-z0-9_]*\) *(.*/\1/p' | sort -u)

if [ "$1" = ld ]; then
  for name in $functions; do echo "P$name = $name;"; done
  exit
fi

functions="$functions $(echo "$header" | grep -o '\<OMPI_C_MPI_[A-Z_]*' | sort -u)"
variables=$(echo "$header" | sed 's/__attribute__ *((.*))\( *extern\)/\1/; s/__attribute__.*//' |
  sed -n 's/.*\<extern\>[^(]*\<\(\(ompi\|MPIR\{0,1\}\)_[A-Za-z0-9_]*\)[][0-9 ]*$/\1/p' | sort -u)

# The libraries of the C++ bindings, which mpicxx links, need these private names in order to load.
functions="$functions MPII_Errhandler_set_cxx MPII_Keyval_set_proxy MPII_Op_set_cxx
  ompi_attr_create_keyval ompi_errhandler_create ompi_errhandler_invoke ompi_op_set_cxx_callback"
variables="$variables ompi_errcode_intern_lastused ompi_errcodes_intern ompi_registered_datareps
  ompi_mpi_errors_throw_exceptions"

echo 'void refuse_function(const char *name, const void *return_address);'
echo '#pragma GCC visibility push(default)'
for name in $functions; do
  echo "__attribute__((weak)) void $name(void)"
  echo "{ refuse_function(\"$name\", __builtin_return_address(0)); }"
done
# Only their addresses matter. A program's copy of one may be larger than this, but not smaller.
for name in $variables; do echo "void *$name;"; done
