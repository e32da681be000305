"""vLLM's `RequestOutput`, as its offline `generate` returns it."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"prompt", "outputs"},
    shape="request_id || type(outputs[0]) == 'object'",
    paths={"id": "id || (!prompt && request_id) || `null`", "reply": "outputs"},
)
