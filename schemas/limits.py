"""The fixed limits. Those that an agent may change are fields of `AgentSettings`."""

KIB = 1024
MIB = 1024 * KIB

MESSAGE_CHARACTERS = 32_000
ACTIONS_OFFERED = 128
RESULT_BYTES = 256 * KIB
SCRIPT_BYTES = 2 * MIB
SCRIPT_NESTING = 100
WINDOW_BYTES = 512 * KIB

# Temporal refuses 2 MiB. The rest is room for metadata and for what a codec adds.
PAYLOAD_BYTES = 1792 * KIB
