"""The responses of Ollama's `generate` and `chat`, with the problem's id or question added."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"model", "done"},
    shape="type(done) == 'boolean' && (message || done_reason)",
    paths={"reply": "not_null(message, response)"},
)
