import platform
import sys

# NVIDIA publishes these wheels for x86-64 Linux.
collect_ignore_glob = (
    [] if (sys.platform, platform.machine()) == ("linux", "x86_64") else ["test_*"]
)
