"""The names under which a record lists what was emulated."""

SCALED_MM = "scaled_mm"
RETARGET = "retarget"
LOWERED = "lowered"

# Raise one when its emulation changes speed or meaning: runs that used the older one become stale.
VERSIONS = {SCALED_MM: 1, RETARGET: 1, LOWERED: 1}
