"""When each rule of the Supervisor came in.

A recording stores the revision that it ran under, and replay leaves out every later rule, so that an old
recording still gives its commands. A change to what the same frames give takes a new revision, and a name here.
"""

FIRST = 0  # that of a recording which states none

NEVER_CLAMP_UP = 1
TIGHTEST_INPUT_TIMEOUT = 1
FINITE_COMMANDS = 1
TARGET_GUARD = 1
FROZEN_GUARD = 1

CURRENT = 1
