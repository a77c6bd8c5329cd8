"""Says where the interpreter really is, behind any wrapper script or virtual environment."""

import json
import os
import sys
import sysconfig

version = "%d.%d" % sys.version_info[:2]
if sys.hexversion < 0x03090000:
    sys.exit("%s is Python %s: the template needs 3.9 or later" % (sys.executable, version))
base = {"installed_base": sys.base_prefix, "platbase": sys.base_exec_prefix}
json.dump({
    "executable": os.path.realpath(os.path.join(sys.base_prefix, "bin", "python" + version)),
    "version": version,
    "libraries": [sysconfig.get_path(name, vars=base) for name in ("stdlib", "platstdlib")],
}, sys.stdout)
