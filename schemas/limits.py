"""The fixed limits. Those that an agent may change are fields of `AgentSettings`."""

KIB = 1024
MIB = 1024 * KIB

MESSAGE_CHARACTERS = 32_000
ACTIONS_OFFERED = 128
RESULT_BYTES = 256 * KIB
RESULT_NESTING = 64
RESPONSE_BYTES = 8 * MIB
FAILURE_CHARACTERS = 2000
SCRIPT_BYTES = 2 * MIB
SCRIPT_NESTING = 100
WINDOW_BYTES = 512 * KIB
VARIABLES_BYTES = 512 * KIB
BUNDLE_BYTES = 512 * KIB
TURN_HISTORY_BYTES = 20 * MIB
MESSAGE_ID_BYTES = 200
REMEMBERED_MESSAGE_IDS = 1000
DELEGATION_DEPTH = 5
ACTOR_CHARACTERS = 200
# A question with its call. One turn's result can hold two of them, whole.
QUESTION_BYTES = 192 * KIB

# Temporal refuses 2 MiB. The rest is room for metadata and for what a codec adds.
PAYLOAD_BYTES = 1792 * KIB
