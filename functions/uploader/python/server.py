"""Serves handler.py on a free loopback port, for tests and benchmarks. See ../README.md."""

import os
import runpy
import sys
from pathlib import Path

folder = Path(__file__).resolve().parent
os.environ.update(BIND_ADDRESS="127.0.0.1", PORT="0")
sys.argv[1:] = [str(folder)]
sys.dont_write_bytecode = True
runpy.run_path(str(folder.parents[1] / "templates/python/index.py"), run_name="__main__")
