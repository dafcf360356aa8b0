"""The names under which a record lists what was emulated."""

SCALED_MM = "scaled_mm"
RETARGET = "retarget"
LOWERED = "lowered"
# Blackwell's tensor cores in software. Such a run is checked, and not timed.
TCGEN05 = "tcgen05"
# Triton's kernels on the CPU. Nor is such a run timed.
INTERPRETER = "triton"
# What a run that is only checked ran on, in words.
UNTIMED = {TCGEN05: "on Blackwell's tensor cores in software", INTERPRETER: "in Triton's interpreter"}

# Raise one when its emulation changes speed or meaning: runs that used the older one become stale.
VERSIONS = {SCALED_MM: 1, RETARGET: 1, LOWERED: 1, TCGEN05: 2, INTERPRETER: 1}
