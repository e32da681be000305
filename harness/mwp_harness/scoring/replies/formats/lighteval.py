"""lighteval's details, with `doc` and `model_response` objects."""

from mwp_harness.scoring.replies.formats import ReplyFormat

FORMAT = ReplyFormat(
    keys={"doc", "model_response"},
    shape="type(doc) == 'object' && type(model_response.text) == 'array'",
    paths={"question": "", "prompt": "doc.query", "reply": "model_response.text"},
)
