"""Stands as lib/rowcast.py while `flash` swaps two folders.

A folder hides it. So it runs only if the power failed between the renames, and undoes the first.
"""

import os
import sys

os.rename(__file__.rpartition("/")[0] + "/.rowcast-old.partial", __file__[:-3])
os.remove(__file__)
del sys.modules["rowcast"]
globals().update(__import__("rowcast").__dict__)
