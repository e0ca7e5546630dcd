"""The main program of a forkserver for PyTorch scripts. The runner starts it by its path."""

import os
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder] + [entry for entry in sys.path if entry != folder]
    kept, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    from ranklab_torch import forkserver

    sys.dont_write_bytecode = kept
    forkserver.main(folder)
