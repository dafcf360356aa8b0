"""The names under which a record lists what was emulated."""

SCALED_MM = "scaled_mm"
RETARGET = "retarget"
LOWERED = "lowered"
# Blackwell's tensor cores in software. Such a run is checked, and not timed.
TCGEN05 = "tcgen05"

# Raise one when its emulation changes speed or meaning: runs that used the older one become stale.
VERSIONS = {SCALED_MM: 1, RETARGET: 1, LOWERED: 1, TCGEN05: 2}
